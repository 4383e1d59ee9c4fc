//! The only SQL on the `hookonce` schema in a consumer's database, a file for each table. No decisions are made here.
//!
//! Rows are locked in one order (ledger, entity versions, once keys, the team's own, calls, counts, positions), each table in the
//! order of its key, and held rows are never waited for. So two processes seldom deadlock.

pub(crate) mod counts;
pub mod held;
pub(crate) mod hints;
pub(crate) mod key_definitions;
pub(crate) mod ledger;
pub(crate) mod migrations;
pub(crate) mod once_keys;
pub mod outbox;
pub mod positions;
pub(crate) mod registry;
pub(crate) mod versions;

use std::time::Duration;

use hookonce_schemas::config::{Consumer, Mistakes};
use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, PgConnection, Row};

pub use hookonce_database::{connect, parse_url};

use crate::model::sql::literal;

type Query = sqlx::query::Query<'static, sqlx::Postgres, sqlx::postgres::PgArguments>;

pub fn options(consumer: &Consumer) -> Result<PgConnectOptions, Mistakes> {
    let url = consumer.database.as_ref().map_or("", |url| url.expose());
    parse_url(url).map_err(|why| Mistakes::one(&consumer.place, why))
}

/// Opens a batch's transaction, and gives the consumer's stored generation. Every setting is local to the
/// transaction, so that a pooler can share the connection.
pub(crate) async fn begin(
    db: &mut PgConnection,
    consumer: &str,
    timeout: Duration,
    durable: bool,
) -> sqlx::Result<Option<i64>> {
    let synchronous =
        if durable { hookonce_database::DURABLE } else { "set_config('synchronous_commit', 'off', true)" };
    let sql = format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED;
        SET LOCAL statement_timeout = {};
        SET LOCAL lock_timeout = '5s';
        -- A frozen process must not keep its successor waiting.
        SET LOCAL idle_in_transaction_session_timeout = '10s';
        -- A plan that was made while a table was empty would scan it for ever.
        SET LOCAL plan_cache_mode = force_custom_plan;
        SET LOCAL jit = off;
        SELECT (SELECT generation FROM hookonce.consumers WHERE name = {}), {synchronous}",
        timeout.as_millis().clamp(1, i32::MAX as u128),
        literal(consumer),
    );
    let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(db).await?;
    rows.first().map_or(Ok(None), |row| row.try_get(0))
}

/// One column of some rows, to bind as an array.
pub(crate) fn column<'r, R, T>(rows: &'r [R], value: impl Fn(&'r R) -> T) -> Vec<T> {
    rows.iter().map(value).collect()
}
