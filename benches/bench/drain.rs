//! How fast one consumer process works off a backlog.

use std::process::Command;

use crate::Figures;
use crate::rig::{Database, services};
use crate::work::{self, SCHEMA, UPSERT};

const EVENTS: u64 = 300_000;

/// What a careful hand-written handler does, less HTTP, JSON and ordering.
const TRANSACTION_PER_EVENT: &str = r"
\set entity random(1, 5000)
\set event random(1, 1000000000000000)
BEGIN;
INSERT INTO seen VALUES ('evt_' || :event) ON CONFLICT DO NOTHING;
INSERT INTO subscriptions VALUES ('sub_' || :entity, 'cus_' || :entity, 'active', 1, now()) ON CONFLICT (id) DO UPDATE SET (customer, status, quantity, changed_at) = (excluded.customer, excluded.status, excluded.quantity, excluded.changed_at);
COMMIT;
";

/// A new broker is slow until Java has compiled it, which would distort the first ratio.
pub async fn warm_up() {
    let rig = work::rig(SCHEMA, UPSERT).await;
    let bodies = work::updates(0..50_000);
    work::drain(&rig, work::publish(&rig, bodies).await).await;
}

pub async fn beside_a_transaction_per_event() -> Figures {
    let rig = work::rig(SCHEMA, UPSERT).await;
    let bodies = work::updates(work::with_repeats(0..EVENTS));
    let records = work::publish(&rig, bodies).await;
    let ours = records as f64 / work::drain(&rig, records).await.0;
    work::check_rows(&rig, EVENTS).await;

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
