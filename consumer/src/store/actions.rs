//! Who replayed or discarded what.

use hookonce_schemas::time::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, PgConnection};

/// A record names this many of the events that a change touched.
const IDS_RECORDED_MAX: usize = 1000;

#[derive(Debug, Serialize, Deserialize, JsonSchema, FromRow)]
pub struct Record {
    pub done_at: Time,
    pub consumer: String,
    pub actor: String,
    pub action: String,
    pub selection: String,
    pub count: i64,
    pub event_ids: Vec<String>,
}

/// A change as it goes on record.
pub struct Deed<'a> {
    pub actor: Option<&'a str>,
    pub action: &'a str,
    pub selection: String,
    pub count: usize,
    pub event_ids: &'a [String],
}

pub async fn add(db: &mut PgConnection, consumer: &str, deed: Deed<'_>) -> sqlx::Result<()> {
    let query = "
        INSERT INTO hookonce.actions (consumer, actor, action, selection, count, event_ids)
        VALUES ($1, coalesce($2, session_user), $3, $4, $5, $6)";
    let query = sqlx::query(query)
        .bind(consumer)
        .bind(deed.actor)
        .bind(deed.action)
        .bind(deed.selection)
        .bind(deed.count as i64);
    query.bind(&deed.event_ids[..deed.event_ids.len().min(IDS_RECORDED_MAX)]).execute(db).await.map(drop)
}

pub async fn newest(db: &mut PgConnection, consumer: &str, count_max: u32) -> sqlx::Result<Vec<Record>> {
    let query = sqlx::query_as("SELECT * FROM hookonce.actions WHERE consumer = $1 ORDER BY id DESC LIMIT $2");
    query.bind(consumer).bind(i64::from(count_max)).fetch_all(db).await
}
