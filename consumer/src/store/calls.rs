//! Calls as an operator sees and changes them: for `status`, `trace`, `dlq` and the drill.

use hookonce_schemas::time::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, PgConnection};

use super::outbox;
use crate::model::sql::literal;

/// What the drill calls them.
pub(crate) const CALLS: &str = "hookonce.calls";

#[derive(Debug, Serialize, Deserialize, JsonSchema, FromRow)]
pub struct DestinationStatus {
    pub name: String,
    pub sent: i64,
    /// Not yet tried, or under way for the first time.
    pub queued: i64,
    /// To be tried again.
    pub waiting: i64,
    pub dead: i64,
    pub discarded: i64,
    /// When the oldest call that is queued or waiting was made.
    pub oldest_at: Option<Time>,
    /// Why it last said that it gets nowhere.
    #[serde(default)]
    pub trouble: Option<String>,
    /// Since when every attempt has failed, if that is three or more and calls are still being tried.
    #[serde(default)]
    pub failing_since: Option<Time>,
    /// Why the last of those failed.
    #[serde(default)]
    pub failing_with: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema, FromRow)]
pub struct TracedCall {
    pub created_at: Time,
    pub consumer: String,
    pub handler: String,
    #[serde(default)]
    pub source: String,
    /// Only for a tenant's event, and then it begins with the tenant.
    #[serde(default)]
    pub account: Option<String>,
    pub event_id: String,
    pub destination: String,
    pub key: String,
    /// `queued`, `waiting`, `dead`, `sent` or `discarded`.
    pub state: String,
    /// It is being sent now, or is about to be replayed. Its status and error are those of an earlier attempt.
    #[serde(default)]
    pub is_under_way: bool,
    pub attempts: i32,
    /// Of the last reply.
    pub status: Option<i16>,
    pub error: Option<String>,
    pub finished_at: Option<Time>,
}

/// Those of these names, and any other that still has calls.
pub async fn destinations(
    db: &mut PgConnection,
    consumer: &str,
    names: &[&str],
) -> sqlx::Result<Vec<DestinationStatus>> {
    let query = "
        SELECT name, sent, discarded, queued, waiting, dead, (SELECT created_at FROM hookonce.calls WHERE id = oldest) AS oldest_at,
               coalesce(named ->> 'trouble', unauthorized) AS trouble,
               -- One call that keeps failing among good ones is not the destination's fault.
               CASE WHEN waiting > 0 AND (named ->> 'failures')::int >= 3 THEN (named ->> 'failing_since')::timestamptz END AS failing_since,
               CASE WHEN waiting > 0 AND (named ->> 'failures')::int >= 3 THEN named ->> 'failing_with' END AS failing_with
        -- By name, since a consumer that has not been upgraded lacks the columns.
        FROM hookonce.destinations, to_jsonb(destinations) named, LATERAL (
            SELECT count(*) FILTER (WHERE error IS NULL) AS queued, count(error) FILTER (WHERE NOT dead) AS waiting,
                   count(*) FILTER (WHERE dead) AS dead, min(id) FILTER (WHERE NOT dead) AS oldest,
                   min(cause) FILTER (WHERE status = 401 AND NOT dead) AS unauthorized
            FROM hookonce.outbox WHERE destination = destinations.id) counted
        WHERE consumer = $1 AND (name = ANY($2) OR queued + waiting + dead > 0) ORDER BY array_position($2, name), id";
    sqlx::query_as(query).bind(consumer).bind(names).fetch_all(db).await
}

/// The newest thousand calls of these events, and those with `id` as their entity or key.
pub async fn traced(
    db: &mut PgConnection,
    consumer: &str,
    id: Option<&str>,
    event_ids: &[&str],
) -> sqlx::Result<Vec<TracedCall>> {
    let query = "
        SELECT * FROM (
            SELECT calls.id, created_at, handlers.consumer, handlers.name AS handler, event_id, destinations.name AS destination,
                   split_part(source, '/', 1) AS source, substring(source, '/(.*)') AS account, coalesce(replaying OR lease IS NOT NULL AND due_at > now(), false) AS is_under_way,
                   key, error, finished_at, coalesce(outbox.attempts, calls.attempts) AS attempts,
                   coalesce(outbox.status, calls.status) AS status,
                   CASE WHEN calls.status IS NOT NULL THEN 'sent' WHEN outbox.id IS NULL THEN 'discarded' WHEN dead THEN 'dead'
                        WHEN error IS NULL THEN 'queued' ELSE 'waiting' END AS state
            FROM hookonce.calls LEFT JOIN hookonce.outbox USING (id) JOIN hookonce.handlers ON handlers.id = handler
                JOIN hookonce.destinations ON destinations.id = calls.destination
            WHERE handlers.consumer = $1 AND (event_id = ANY($3) OR calls.entity = $2 OR key = $2)
            ORDER BY calls.id DESC LIMIT 1000) newest ORDER BY id";
    sqlx::query_as(query).bind(consumer).bind(id).bind(event_ids).fetch_all(db).await
}

/// Stops the dispatchers' turns until the transaction ends.
pub async fn lock(db: &mut PgConnection, consumer: &str) -> sqlx::Result<()> {
    let query = "SELECT FROM hookonce.destinations WHERE consumer = $1 ORDER BY id FOR UPDATE";
    sqlx::query(query).bind(consumer).execute(db).await.map(drop)
}

/// Those of these calls that are dead, and that a later call of their entity has overtaken, or whose key the receiver
/// may have forgotten.
pub async fn risky_to_replay(db: &mut PgConnection, ids: &[i64]) -> sqlx::Result<Vec<i64>> {
    let query = "
        SELECT id FROM hookonce.outbox own WHERE id = ANY($1) AND dead AND coalesce(status NOT BETWEEN 200 AND 299, true) AND (
            key_expires_at <= now() OR EXISTS (
                SELECT FROM hookonce.calls later LEFT JOIN hookonce.outbox unfinished USING (id)
                WHERE (later.entity, later.destination) = (own.entity, own.destination) AND later.id > own.id
                    AND (later.status IS NOT NULL OR unfinished.key_expires_at IS NOT NULL)))";
    sqlx::query_scalar(query).bind(ids).fetch_all(db).await
}

/// Those of these calls that were replayed, and whose reply is awaited.
pub async fn being_replayed(db: &mut PgConnection, ids: &[i64]) -> sqlx::Result<Vec<i64>> {
    let query =
        "SELECT id FROM hookonce.outbox WHERE id = ANY($1) AND replaying AND lease IS NOT NULL AND due_at > now()";
    sqlx::query_scalar(query).bind(ids).fetch_all(db).await
}

/// `force` gives each key a new lifetime. A call that is under way is left to its attempt.
pub async fn make_due(db: &mut PgConnection, ids: &[i64], rate: Option<f64>, force: bool) -> sqlx::Result<()> {
    let query = "
        UPDATE hookonce.outbox SET dead = false, replaying = true, due_at = now() + coalesce((turn - 1) / $2, 0) * interval '1s',
            key_expires_at = CASE WHEN NOT $3 THEN key_expires_at END, not_before = CASE WHEN $3 THEN now() ELSE not_before END
        FROM unnest($1::bigint[]) WITH ORDINALITY AS asked (id, turn) WHERE outbox.id = asked.id AND lease IS NULL";
    sqlx::query(query).bind(ids).bind(rate).bind(force).execute(db).await.map(drop)
}

/// The key stays, so no later event makes the call again.
pub async fn discard(db: &mut PgConnection, ids: &[i64]) -> sqlx::Result<()> {
    let query = "
        WITH gone AS (DELETE FROM hookonce.outbox WHERE id = ANY($1) RETURNING id, destination, attempts),
        marked AS (UPDATE hookonce.calls SET finished_at = now(), attempts = gone.attempts FROM gone WHERE calls.id = gone.id)
        UPDATE hookonce.destinations SET discarded = discarded + count
        FROM (SELECT destination, count(*) FROM gone GROUP BY 1) counted WHERE id = destination";
    sqlx::query(query).bind(ids).execute(&mut *db).await?;
    outbox::wake_next(db, ids).await
}

/// What follows FROM, for the calls of `all` these handlers, each named `consumer.handler`. Of those that are also
/// among `latest`, only each entity's last call counts.
pub(crate) fn as_compared(all: &[String], latest: &[String]) -> String {
    let list = |names: &[String]| Vec::from_iter(names.iter().map(|name| literal(name))).join(", ");
    format!(
        "(SELECT *, event_id = first_value(event_id) OVER (PARTITION BY made_by, entity ORDER BY id DESC) AS is_last FROM (
            SELECT calls.id, handlers.consumer || '.' || handlers.name AS made_by, calls.entity, event_id, key, digest, path, body,
                   handlers.consumer || '.' || destinations.name AS destination
            FROM hookonce.calls LEFT JOIN hookonce.outbox USING (id) JOIN hookonce.handlers ON handlers.id = handler
                JOIN hookonce.destinations ON destinations.id = calls.destination) made
        ) ranked WHERE made_by = ANY(ARRAY[{}]) AND (is_last OR made_by <> ALL(ARRAY[{}]::text[]))",
        list(all),
        list(latest)
    )
}
