//! Running totals, so that `status` never has to count the ledger.

use std::collections::BTreeMap;

use hookonce_schemas::names::counted;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, PgConnection, Row};

use crate::model::outcome::{Tally, UNTIMED_FIX};
use crate::model::program::UNREADABLE;

pub(crate) async fn add(
    db: &mut PgConnection,
    tallies: &BTreeMap<i32, Tally>,
    with_duplicates: bool,
) -> sqlx::Result<()> {
    if tallies.is_empty() {
        return Ok(());
    }
    let query = "
        INSERT INTO hookonce.counts AS total (shard, handler, applied, stale, skipped, duplicates, ties, reconciled, no_rows, queued, untimed)
        SELECT pg_backend_pid() % 32, * FROM unnest($1::int[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bigint[], $8::bigint[], $9::bigint[], $10::bigint[])
        ON CONFLICT (handler, shard) DO UPDATE SET
            applied = total.applied + excluded.applied, stale = total.stale + excluded.stale,
            skipped = total.skipped + excluded.skipped, duplicates = total.duplicates + excluded.duplicates,
            ties = total.ties + excluded.ties, reconciled = total.reconciled + excluded.reconciled, no_rows = total.no_rows + excluded.no_rows,
            queued = total.queued + excluded.queued, untimed = total.untimed + excluded.untimed";
    let column = |count: fn(&Tally) -> i64| tallies.values().map(count).collect::<Vec<_>>();
    sqlx::query(query)
        .bind(tallies.keys().copied().collect::<Vec<_>>())
        .bind(column(|it| it.applied))
        .bind(column(|it| it.stale))
        .bind(column(|it| it.skipped))
        .bind(column(if with_duplicates { |it| it.duplicates } else { |_| 0 }))
        .bind(column(|it| it.ties))
        .bind(column(|it| it.reconciled))
        .bind(column(|it| it.no_rows))
        .bind(column(|it| it.queued))
        .bind(column(|it| it.untimed))
        .execute(db)
        .await
        .map(drop)
}

pub(crate) async fn has_applied(db: &mut PgConnection, handler: i32) -> sqlx::Result<bool> {
    let query = "SELECT EXISTS (SELECT FROM hookonce.counts WHERE handler = $1 AND applied > 0)";
    sqlx::query_scalar(query).bind(handler).fetch_one(db).await
}

/// Of every handler that has met an event, by `consumer.handler`.
pub(crate) async fn totals(db: &mut PgConnection) -> sqlx::Result<Vec<(String, Tally)>> {
    let query = "SELECT consumer || '.' || name, * FROM hookonce.totals WHERE applied + stale + skipped + waiting + dead + queued > 0";
    sqlx::query(query)
        .try_map(|row: sqlx::postgres::PgRow| Ok((row.try_get(0)?, Tally::from_row(&row)?)))
        .fetch_all(db)
        .await
}

#[derive(Debug, Serialize, Deserialize, JsonSchema, sqlx::FromRow)]
pub struct HandlerStatus {
    pub name: String,
    pub applied: i64,
    pub duplicates: i64,
    pub stale: i64,
    pub skipped: i64,
    pub ties: i64,
    /// Events that no webhook had brought before the reconciler did.
    pub reconciled: i64,
    /// Those of the applied events whose statements changed no row.
    #[serde(default)]
    #[sqlx(default)]
    pub no_rows: i64,
    pub waiting: i64,
    pub dead: i64,
    pub discarded: i64,
    /// Tasks that a worker has yet to run.
    #[serde(default)]
    #[sqlx(default)]
    pub queued: i64,
    /// Events that had no time of their own, and were ordered by that of their receipt.
    #[serde(default)]
    pub untimed: i64,
}

impl HandlerStatus {
    pub fn warning(&self) -> Option<String> {
        let events = counted(self.untimed, "event");
        (self.untimed > 0).then(|| {
            format!("{} ordered {events} by the time of receipt, for want of their own; {UNTIMED_FIX}", self.name)
        })
    }
}

/// Those of these names, in their order, and any other that still holds events.
pub async fn of_handlers(db: &mut PgConnection, consumer: &str, names: &[&str]) -> sqlx::Result<Vec<HandlerStatus>> {
    let query = "
        SELECT *, (SELECT coalesce(sum((to_jsonb(counts) ->> 'untimed')::bigint), 0)::bigint FROM hookonce.counts WHERE handler = id) AS untimed
        FROM hookonce.totals
        WHERE consumer = $1 AND (name = ANY($2) OR waiting + dead > 0 OR (to_jsonb(totals) ->> 'queued')::bigint > 0 OR name = $3 AND discarded > 0)
        ORDER BY array_position($2, name), id";
    sqlx::query_as(query).bind(consumer).bind(names).bind(UNREADABLE).fetch_all(db).await
}
