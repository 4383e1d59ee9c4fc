//! The guarantees at their edges: while events wait, with hostile values, when things stall, and across changes.

mod changes;
mod fetches;
mod order;
mod size;
mod stalls;
mod values;

use serde_json::Value;
use sqlx::{Connection, PgConnection};

use crate::rig::*;

/// For many events at once, in order.
async fn send(rig: &Rig, url: &str, bodies: &[Value]) {
    rig.write("events.jsonl", bodies.iter().map(|body| format!("{body}\n")).collect::<String>());
    rig.cli(&format!("send shop events.jsonl --url {url}")).await.expect(0, &[]);
}

/// The team's own application, in the middle of something.
async fn application(db: &Database, sql: &str) -> PgConnection {
    let mut application = PgConnection::connect(&db.url).await.unwrap();
    database::rows(&mut application, sql).await.unwrap();
    application
}

const BLOCKED: &str =
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
/// So that only the events themselves can have a waiting one tried.
const STOP_TIMERS: &str = "UPDATE hookonce.held SET due_at = now() + interval '1 day'";
