//! Which tenants have events that are held. It only reads.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, PgConnection};

const NAMED_MAX: i64 = 20;

#[derive(Debug, Serialize, Deserialize, JsonSchema, FromRow)]
pub struct HeldOfTenant {
    pub source: String,
    pub tenant: String,
    /// Events, tasks and calls.
    pub dead: i64,
    pub waiting: i64,
}

/// Of `only` one tenant, or of those that have the most dead letters.
pub async fn held(
    db: &mut PgConnection,
    consumer: &str,
    sources: &[&str],
    only: Option<&str>,
) -> sqlx::Result<Vec<HeldOfTenant>> {
    if sources.is_empty() {
        return Ok(Vec::new());
    }
    let query = "
        SELECT source, tenant, count(*) FILTER (WHERE state = 'dead') AS dead, count(*) FILTER (WHERE state = 'waiting') AS waiting
        FROM (
            SELECT split_part(source, '/', 1) AS source, split_part(source, '/', 2) AS tenant, state
            FROM hookonce.entries JOIN hookonce.handlers ON handlers.id = handler WHERE consumer = $1) entry
        WHERE source = ANY($2) AND tenant <> '' AND tenant = coalesce($3, tenant)
        GROUP BY source, tenant ORDER BY dead DESC, waiting DESC, source, tenant LIMIT $4";
    sqlx::query_as(query).bind(consumer).bind(sources).bind(only).bind(NAMED_MAX).fetch_all(db).await
}
