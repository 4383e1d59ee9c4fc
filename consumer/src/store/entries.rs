//! What `dlq` lists: held events, failed tasks and failed calls together. It only reads.

use std::collections::BTreeMap;

use hookonce_schemas::export;
use hookonce_schemas::names::bounded;
use hookonce_schemas::time::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::postgres::PgRow;
use sqlx::types::Json;
use sqlx::{AssertSqlSafe, FromRow, PgConnection, Row};

use super::tasks::{self, Failed};
use super::{Query, column, held, migrations};
use crate::model::filter::{Filter, State};

/// An entity can have many held events, and each a body of megabytes.
pub const DETAILS_MAX: usize = 20;
pub const CAUSES_MAX: usize = 1000;

#[derive(Debug, Serialize, Deserialize, JsonSchema, FromRow)]
pub struct Entry {
    #[serde(skip)]
    id: i64,
    pub consumer: String,
    pub handler: String,
    pub event_id: String,
    pub source: String,
    /// Or the shop or account, for a source that has no `tenants`.
    #[serde(default)]
    pub tenant: Option<String>,
    #[serde(rename = "type")]
    pub event_type: String,
    pub entity: Option<String>,
    /// `waiting` or `dead`.
    pub state: String,
    pub error: String,
    pub cause_id: String,
    pub attempts: i32,
    pub held_at: Time,
    pub retry_at: Option<Time>,
    /// It has been replayed and not yet tried, or it is a call or a task that is under way. Its error is an earlier attempt's.
    #[serde(default)]
    pub is_under_way: bool,
    /// Only for a call, whose event was applied.
    pub destination: Option<String>,
    #[sqlx(rename = "call_key")]
    pub key: Option<String>,
    /// Only for a task: its name.
    #[serde(default)]
    #[sqlx(skip)]
    pub task: Option<String>,
    /// Where a listing goes on after this entry.
    #[sqlx(skip)]
    pub cursor: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema, FromRow)]
pub struct Cause {
    pub cause_id: String,
    pub consumer: String,
    pub handler: String,
    pub state: String,
    pub cause: String,
    pub count: i64,
    pub first_at: Time,
    pub last_at: Time,
    pub example_event_id: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Detail {
    #[serde(flatten)]
    pub entry: Entry,
    pub received_at: Time,
    pub headers: BTreeMap<String, String>,
    /// Bytes that are not UTF-8 show as U+FFFD.
    pub body: String,
    /// For a call: its method and path. The headers and the body are then the call's too.
    pub request: Option<String>,
    pub response: Option<String>,
    /// For a task: where its error was raised.
    #[serde(default)]
    pub traceback: Option<String>,
}

impl Entry {
    fn add(&mut self, task: Option<&Failed>) {
        if let Some(task) = task {
            (self.task, self.is_under_way) = (Some(task.name.clone()), task.is_under_way);
        }
    }
}

fn entry(row: &PgRow) -> sqlx::Result<Entry> {
    Entry::from_row(row).map(|entry| Entry { cursor: format!("{}:{}", entry.consumer, entry.id), ..entry })
}

/// `None` for a task that has ended since the row was read.
fn detail(row: &PgRow, task: Option<&Failed>) -> sqlx::Result<Option<Detail>> {
    let mut entry = entry(row)?;
    entry.add(task);
    let (received_at, headers, body) = if entry.destination.is_some() {
        let Json::<Vec<(String, String)>>(headers) = row.try_get("headers")?;
        (row.try_get("not_before")?, headers.into_iter().collect(), row.try_get("call_body")?)
    } else {
        let event = match task.and_then(|it| it.event.as_deref()) {
            Some(line) => export::from_line(line).map_err(|why| sqlx::Error::Decode(why.into()))?,
            None if row.try_get::<Option<Time>, _>("received_at")?.is_none() => return Ok(None),
            None => held::event(row)?,
        };
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let headers = event.headers.iter().map(|(name, value)| (text(name), text(value))).collect();
        (event.envelope.received_at, headers, text(&event.body))
    };
    Ok(Some(Detail {
        entry,
        received_at,
        headers,
        body,
        request: row.try_get("request")?,
        response: row.try_get("response")?,
        traceback: task.and_then(|it| it.traceback.clone()),
    }))
}

/// Puts before a query the table `chosen`: the entries that fit the filter in `$1` to `$10`.
macro_rules! with_chosen {
    ($query:literal) => {
        concat!(
            "WITH chosen AS NOT MATERIALIZED (
                SELECT * FROM (
                    SELECT entries.id, consumer, name AS handler, handler AS handler_id, split_part(source, '/', 1) AS source, event_id, event_type, entity, state,
                           cause, error, attempts, held_at, retry_at, key AS call_key, nullif(split_part(source, '/', 2), '') AS tenant,
                           (SELECT name FROM hookonce.destinations WHERE id = destination) AS destination,
                           coalesce((SELECT replaying FROM hookonce.held WHERE id = entries.id), (
                               SELECT replaying OR lease IS NOT NULL AND due_at > now() FROM hookonce.outbox WHERE id = entries.id), false) AS is_under_way
                    FROM hookonce.entries JOIN hookonce.handlers ON handlers.id = handler
                ) entry, LATERAL (SELECT left(encode(sha256(convert_to(handler || ':' || cause, 'UTF8')), 'hex'), 8) AS cause_id) named
                WHERE consumer = $1 AND (cardinality($2::text[]) = 0 OR event_id = ANY($2) OR entity = ANY($2) OR call_key = ANY($2))
                    AND ($3::text IS NULL OR handler = $3) AND ($4::text IS NULL OR source = $4)
                    AND ($5::text IS NULL OR event_type LIKE $5) AND ($6::text IS NULL OR state = $6)
                    AND ($7::text IS NULL OR cause_id = $7) AND ($8::timestamptz IS NULL OR held_at >= $8)
                    AND ($9::timestamptz IS NULL OR held_at < $9) AND ($10::text IS NULL OR tenant = $10)
            )",
            $query
        )
    };
}

/// More parameters can be bound after the filter's. It is planned afresh, for the parts that are given.
fn filtered(sql: &'static str, consumer: &str, filter: &Filter) -> Query {
    sqlx::query(sql)
        .bind(consumer)
        .bind(Vec::from_iter(filter.ids.iter().map(|id| bounded(id))))
        .bind(&filter.handler)
        .bind(&filter.source)
        .bind(filter.event_type.as_deref().map(hookonce_database::like))
        .bind(filter.state.map(State::name))
        .bind(filter.cause.as_deref().map(str::to_ascii_lowercase))
        .bind(filter.since)
        .bind(filter.until)
        .bind(&filter.tenant)
}

/// Oldest first.
pub async fn page(
    db: &mut PgConnection,
    consumer: &str,
    filter: &Filter,
    after_id: i64,
    count_max: usize,
) -> sqlx::Result<Vec<Entry>> {
    let last = "SELECT greatest(0, (SELECT max(id) FROM hookonce.held), (SELECT max(id) FROM hookonce.outbox))";
    let last_id = tasks::last_id(db).await?.max(sqlx::query_scalar(last).fetch_one(&mut *db).await?);
    // Postgres would read and sort all that follows the cursor, for each page. So it gets a range, which grows until
    // the page is full.
    let (mut entries, mut after_id, mut span) = (Vec::new(), after_id, count_max as i64);
    while entries.len() < count_max && after_id < last_id {
        let query = with_chosen!("SELECT * FROM chosen WHERE id > $11 AND id <= $12 ORDER BY id LIMIT $13");
        let until_id = after_id.saturating_add(span);
        let query =
            filtered(query, consumer, filter).bind(after_id).bind(until_id).bind((count_max - entries.len()) as i64);
        entries.extend(query.try_map(|row| entry(&row)).fetch_all(&mut *db).await?);
        (after_id, span) = (until_id, span.saturating_mul(2));
    }
    let tasks = tasks::failed(db, &column(&entries, |it: &Entry| it.id), false).await?;
    entries.iter_mut().for_each(|it| it.add(tasks.get(&it.id)));
    Ok(entries)
}

/// The largest groups.
pub async fn causes(db: &mut PgConnection, consumer: &str, filter: &Filter) -> sqlx::Result<Vec<Cause>> {
    let query = with_chosen!(
        "SELECT min(cause_id) AS cause_id, consumer, handler, state, cause, count(*), min(held_at) AS first_at,
                    max(held_at) AS last_at, min(event_id) AS example_event_id
            FROM chosen GROUP BY consumer, handler, state, cause ORDER BY count(*) DESC LIMIT $11"
    );
    filtered(query, consumer, filter).bind(CAUSES_MAX as i64).try_map(|row| Cause::from_row(&row)).fetch_all(db).await
}

pub async fn details(db: &mut PgConnection, consumer: &str, filter: &Filter) -> sqlx::Result<Vec<Detail>> {
    let query = with_chosen!(
        "SELECT chosen.*, key, header_names, header_values, held.body, received_at, not_before, response,
                    rtrim(method || ' ' || path) AS request, headers::json, outbox.body AS call_body
            FROM (SELECT * FROM chosen ORDER BY id LIMIT $11) chosen LEFT JOIN hookonce.held USING (id)
                LEFT JOIN hookonce.outbox USING (id) ORDER BY id"
    );
    let rows = filtered(query, consumer, filter).bind(DETAILS_MAX as i64).fetch_all(&mut *db).await?;
    let ids = rows.iter().map(|row| row.try_get("id")).collect::<sqlx::Result<Vec<i64>>>()?;
    let tasks = tasks::failed(db, &ids, true).await?;
    rows.iter().zip(&ids).filter_map(|(row, id)| detail(row, tasks.get(id)).transpose()).collect()
}

#[derive(FromRow)]
pub struct Chosen {
    pub id: i64,
    pub event_id: String,
    pub is_call: bool,
    /// The live consumer still has it.
    pub has_handler: bool,
}

pub async fn choose(db: &mut PgConnection, consumer: &str, filter: &Filter) -> sqlx::Result<Vec<Chosen>> {
    let query = with_chosen!(
        "SELECT id, event_id, call_key IS NOT NULL AS is_call, handler_id IN (SELECT id FROM hookonce.current_handlers) AS has_handler
            FROM chosen ORDER BY id"
    );
    filtered(query, consumer, filter).try_map(|row| FromRow::from_row(&row)).fetch_all(db).await
}

/// Says which transactions have committed by now.
pub async fn snapshot(db: &mut PgConnection) -> sqlx::Result<String> {
    sqlx::query_scalar("SELECT pg_current_snapshot()::text").fetch_one(db).await
}

/// Those of these that are still there, with the state and the cause that they had at the snapshot.
pub async fn unchanged_since(db: &mut PgConnection, ids: &[i64], snapshot: &str) -> sqlx::Result<Vec<i64>> {
    if !migrations::tracks_changes(db).await? {
        return sqlx::query_scalar("SELECT id FROM hookonce.entries WHERE id = ANY($1)").bind(ids).fetch_all(db).await;
    }
    // A row that was restored from another server may name a transaction that this one has yet to reach.
    let tasks = tasks::table(db).await?;
    let query = format!(
        "
        SELECT id FROM (
            SELECT id, changed_in FROM hookonce.held UNION ALL SELECT id, changed_in FROM hookonce.outbox
            UNION ALL SELECT id, changed_in FROM {tasks} WHERE state IN ('waiting', 'dead')) entry
        WHERE id = ANY($1) AND (changed_in IS NULL OR pg_visible_in_snapshot(changed_in, $2::text::pg_snapshot)
            OR changed_in >= pg_snapshot_xmax(pg_current_snapshot()))"
    );
    sqlx::query_scalar(AssertSqlSafe(query)).bind(ids).bind(snapshot).fetch_all(db).await
}

/// The five commonest.
pub async fn causes_of(db: &mut PgConnection, ids: &[i64]) -> sqlx::Result<Vec<String>> {
    let query =
        "SELECT cause FROM hookonce.entries WHERE id = ANY($1) GROUP BY cause ORDER BY count(*) DESC, cause LIMIT 5";
    sqlx::query_scalar(query).bind(ids).fetch_all(db).await
}
