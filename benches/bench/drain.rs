//! How fast one consumer process works off a backlog.

use std::process::Command;

use crate::Figures;
use crate::rig::{Database, Rig, services};
use crate::work::{self, ENTITIES, SCHEMA, UPSERT};

const EVENTS: u64 = 300_000;
const HELD: u64 = 100_000;

/// What a careful hand-written handler does, less HTTP, JSON and ordering.
const TRANSACTION_PER_EVENT: &str = r"
\set entity random(1, 5000)
\set event random(1, 1000000000000000)
BEGIN;
INSERT INTO seen VALUES ('evt_' || :event) ON CONFLICT DO NOTHING;
INSERT INTO subscriptions VALUES ('sub_' || :entity, 'cus_' || :entity, 'active', 1, now()) ON CONFLICT (id) DO UPDATE SET (customer, status, quantity, changed_at) = (excluded.customer, excluded.status, excluded.quantity, excluded.changed_at);
COMMIT;
";

/// Its events wait for a row that never comes, or are dead for a field that they lack.
const HOLDING: &str = r#"
[consumers.team.handlers.waiting]
source = "stripe"
types = "early"
fields = { id = "@entity" }
upsert = { table = "subscriptions", key = "id", missing = "wait" }
entity = "@id"

[consumers.team.handlers.dead]
source = "stripe"
types = "broken"
fields = { id = "$.absent" }
upsert = { table = "subscriptions", key = "id" }
"#;

/// Deliveries a second, after `before` records that are handled already.
async fn rate(rig: &Rig, before: u64) -> f64 {
    let records = work::publish(
        rig,
        work::with_repeats(EVENTS).map(|number| work::body("customer.subscription.updated", number, ENTITIES)),
    )
    .await;
    let (seconds, _) = work::drain(rig, before + records).await;
    work::check_rows(rig, EVENTS).await;
    records as f64 / seconds
}

/// A new broker is slow until Java has compiled it, which would distort the first ratio.
pub async fn warm_up() {
    let rig = work::rig(SCHEMA, UPSERT).await;
    let bodies = (0..50_000).map(|number| work::body("customer.subscription.updated", number, ENTITIES));
    work::drain(&rig, work::publish(&rig, bodies).await).await;
}

pub async fn beside_a_transaction_per_event() -> Figures {
    let rig = work::rig(SCHEMA, UPSERT).await;
    let ours = rate(&rig, 0).await;

    let db =
        Database::new(&format!("{SCHEMA} CREATE TABLE seen (id text COLLATE \"C\" PRIMARY KEY); CHECKPOINT")).await;
    rig.write("script.sql", TRANSACTION_PER_EVENT);
    let printed = services::run(
        Command::new("pgbench")
            .current_dir(&rig.dir)
            .args("-n -M prepared -c 8 -T 10 -f script.sql".split(' '))
            .arg(&db.url),
    );
    let theirs: f64 = printed.split_once("tps = ").unwrap().1.split(' ').next().unwrap().parse().unwrap();
    vec![
        ("drain.upsert_per_second", ours),
        ("drain.transaction_per_event_per_second", theirs),
        ("drain.ratio", ours / theirs),
    ]
}

pub async fn beside_held_events() -> Figures {
    let mut rates = Vec::new();
    for (event_type, count) in [("early", 0), ("early", HELD), ("broken", HELD)] {
        let rig = work::rig(SCHEMA, &format!("{UPSERT}{HOLDING}")).await;
        // Numbers of their own, so that their IDs and rows are not those of the live events.
        work::publish(&rig, (EVENTS..EVENTS + count).map(|number| work::body(event_type, number, u64::MAX))).await;
        work::drain(&rig, count).await.1.stop().await;
        rates.push(rate(&rig, count).await);
        assert_eq!(rig.db.rows("SELECT count(*) FROM hookonce.held").await, [count.to_string()]);
    }
    vec![
        ("held.none_per_second", rates[0]),
        ("held.waiting_ratio", rates[1] / rates[0]),
        ("held.dead_ratio", rates[2] / rates[0]),
    ]
}
