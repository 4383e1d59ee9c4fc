//! What held events cost the live ones. A machine's speed drifts by more than that, so the three cases take turns.

use crate::rig::Rig;
use crate::work::{self, FAILING, SCHEMA, UPSERT};
use crate::{Figures, figures};

const HELD: u64 = 100_000;
const TURNS: u64 = 9;
const EVENTS_A_TURN: u64 = 50_000;
const EVENTS: u64 = TURNS * EVENTS_A_TURN;

/// Events of the type "early" wait for a row that never comes.
const WAITING: &str = r#"
[consumers.team.handlers.waiting]
source = "stripe"
types = "early"
fields = { id = "@entity" }
upsert = { table = "subscriptions", key = "id", missing = "wait" }
entity = "@id"
"#;

struct Case {
    rig: Rig,
    held: u64,
    records: u64,
    seconds: f64,
}

impl Case {
    async fn holding(held: u64, event_type: &str) -> Self {
        let rig = work::rig(SCHEMA, &format!("{UPSERT}{WAITING}{FAILING}")).await;
        // Numbers of their own, so that their IDs and rows are not those of the live events.
        work::publish(&rig, (EVENTS..EVENTS + held).map(|number| work::body(event_type, number, u64::MAX))).await;
        work::drain(&rig, 0..held).await.consumer.stop().await;
        Self { rig, held, records: held, seconds: 0.0 }
    }

    async fn take_turn(&mut self, turn: u64) {
        let (rig, numbers) = (&self.rig, work::with_repeats(turn * EVENTS_A_TURN..(turn + 1) * EVENTS_A_TURN));
        let added = work::publish(rig, work::updates(numbers)).await;
        let drained = work::drain(rig, self.records..self.records + added).await;
        self.records += added;
        self.seconds += added as f64 / drained.rate;
        drained.consumer.stop().await;
    }
}

pub async fn beside_none() -> Figures {
    let mut cases =
        [Case::holding(0, "early").await, Case::holding(HELD, "early").await, Case::holding(HELD, "broken").await];
    for turn in 0..TURNS {
        for place in 0..cases.len() {
            cases[(turn as usize + place) % cases.len()].take_turn(turn).await;
        }
    }
    for case in &cases {
        work::check_rows(&case.rig, EVENTS).await;
        assert_eq!(case.rig.db.rows("SELECT count(*) FROM hookonce.held").await, [case.held.to_string()]);
    }
    let [none, waiting, dead] = cases.map(|case| (case.records - case.held) as f64 / case.seconds);
    figures("held", [("none_per_second", none), ("waiting_ratio", waiting / none), ("dead_ratio", dead / none)])
}
