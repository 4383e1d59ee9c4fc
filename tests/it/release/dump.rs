//! The dump holds all that the other tests take it to.

use super::fixture::text;
use crate::rig::*;

#[tokio::test]
async fn it_has_rows_in_every_table_and_of_every_kind() {
    let db = Database::new(&text("recorded/dump.sql")).await;
    let tables = db.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'hookonce'").await;
    assert_eq!(tables.len(), 24, "{tables:?}");
    let kinds = [
        "held WHERE state = 'waiting'",
        "held WHERE state = 'dead' AND entity IS NOT NULL",
        "held JOIN hookonce.handlers ON handlers.id = handler WHERE name = '(unreadable)'",
        "ledger HAVING count(DISTINCT outcome) = cardinality(enum_range(NULL::hookonce.outcome))",
        "calls WHERE status = 200",
        "calls WHERE finished_at IS NOT NULL AND status IS NULL",
        "outbox WHERE attempts = 0",
        "outbox WHERE lease IS NOT NULL AND path = '/parcels/slow'",
        "outbox WHERE error IS NOT NULL AND NOT dead",
        "outbox WHERE dead",
        "log JOIN hookonce.positions USING (source) WHERE number < next_offset",
        "log JOIN hookonce.positions USING (source) WHERE number >= next_offset HAVING count(DISTINCT source) = 2",
        "migrations HAVING count(DISTINCT role) = 3",
    ];
    for wanted in tables.iter().map(String::as_str).chain(kinds) {
        assert_eq!(db.rows(&format!("SELECT EXISTS (SELECT FROM hookonce.{wanted})")).await, ["t"], "{wanted}");
    }
}
