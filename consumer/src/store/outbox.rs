//! Calls that are not finished. Whoever changes one holds the lock on its destination's row.
//!
//! A call is leased before each attempt. One that finds an earlier call of its entity still in line is parked,
//! and the end of that call wakes it.

use std::time::Duration;

use hookonce_schemas::config::Destination;
use hookonce_schemas::envelope::Envelope;
use hookonce_schemas::names::printable;
use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, PgConnection, Row};

use super::column;
use crate::model::call::{CallOutcome, ENQUEUE_ARGUMENTS, Ending, Lease, Leased, Request};

/// How long a killed dispatcher keeps its calls.
pub(crate) const LEASE: Duration = Duration::from_secs(6);

/// The expression that enqueues a call. `argument` is given each number, from one.
pub(crate) fn enqueue(argument: impl Fn(usize) -> String) -> String {
    format!("hookonce.enqueue({})", (1..=ENQUEUE_ARGUMENTS).map(argument).collect::<Vec<_>>().join(", "))
}

/// The ID of each destination, made if it is new.
pub(crate) async fn register(
    db: &mut PgConnection,
    consumer: &str,
    names: &[&str],
) -> sqlx::Result<Vec<(String, i32)>> {
    let query = "
        WITH known AS (SELECT name, id FROM hookonce.destinations WHERE consumer = $1 AND name = ANY($2)),
        new AS (
            INSERT INTO hookonce.destinations (consumer, name)
            SELECT $1, name FROM unnest($2::text[]) name WHERE name NOT IN (SELECT name FROM known) RETURNING name, id)
        SELECT * FROM known UNION ALL SELECT * FROM new";
    sqlx::query_as(query).bind(consumer).bind(names).fetch_all(db).await
}

/// How long until a call is due, if any will be. It takes no lock.
pub(crate) async fn next_due(db: &mut PgConnection, destination: i32) -> sqlx::Result<Option<Duration>> {
    // Planned anew each time, as the outbox swings between empty and huge. An unnamed statement would be too,
    // but outside a transaction a pooler loses it between its two round trips.
    let query = format!("
        SELECT extract(epoch FROM greatest(due_at, open_at) - now())::float8
        FROM hookonce.destinations, (
            SELECT due_at FROM hookonce.outbox WHERE destination = {destination} AND due_at IS NOT NULL ORDER BY due_at LIMIT 1) first
        WHERE id = {destination}");
    let rows = sqlx::raw_sql(AssertSqlSafe(query)).fetch_all(db).await?;
    rows.first().map(|row| row.try_get(0).map(seconds)).transpose()
}

fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

/// Takes the destination's lock. From then on the transaction gives way to whoever holds a row that it wants.
/// Gives the live generation of its consumer.
pub(crate) async fn lock(db: &mut PgConnection, destination: i32) -> sqlx::Result<Option<i64>> {
    let query = format!(
        "SELECT (SELECT generation FROM hookonce.consumers WHERE name = consumer)
        FROM hookonce.destinations WHERE id = {destination} FOR UPDATE;
        SET LOCAL lock_timeout = '100ms';
        -- The outbox swings between empty and huge faster than its statistics do. With only index scans left to
        -- choose from, one plan serves for good.
        SET LOCAL plan_cache_mode = force_generic_plan;
        SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_hashjoin = off;
        SET LOCAL enable_mergejoin = off"
    );
    let rows = sqlx::raw_sql(AssertSqlSafe(query)).fetch_all(db).await?;
    rows.first().map_or(Ok(None), |row| row.try_get(0))
}

fn with_leases(query: &'static str, leases: &[Lease]) -> super::Query {
    sqlx::query(query).bind(column(leases, |it| it.id)).bind(column(leases, |it| it.token))
}

pub(crate) async fn still_held(db: &mut PgConnection, leases: &[Lease]) -> sqlx::Result<Vec<Lease>> {
    let query = "SELECT id, lease FROM unnest($1::bigint[], $2::bigint[]) AS own (id, lease) JOIN hookonce.outbox USING (id, lease)";
    let lease = |row: PgRow| Ok(Lease { id: row.try_get(0)?, token: row.try_get(1)? });
    with_leases(query, leases).try_map(lease).fetch_all(db).await
}

pub(crate) async fn renew(db: &mut PgConnection, leases: &[Lease]) -> sqlx::Result<()> {
    let query = "
        UPDATE hookonce.outbox SET due_at = clock_timestamp() + $3 * interval '1s'
        FROM unnest($1::bigint[], $2::bigint[]) AS own (id, lease) WHERE (outbox.id, outbox.lease) = (own.id, own.lease)";
    with_leases(query, leases).bind(LEASE.as_secs_f64()).execute(db).await.map(drop)
}

/// Records how attempts ended. Their leases must be `still_held`.
pub(crate) async fn finish(
    db: &mut PgConnection,
    destination: i32,
    ended: &[(Leased, CallOutcome)],
) -> sqlx::Result<()> {
    let (sent, failed): (Vec<_>, Vec<_>) = ended.iter().partition(|(_, outcome)| outcome.ending == Ending::Sent);
    let status = |(_, outcome): &&(Leased, CallOutcome)| outcome.status.map(|status| status as i16);
    if !sent.is_empty() {
        let query = "
            WITH gone AS (DELETE FROM hookonce.outbox WHERE id = ANY($2)),
            counted AS (UPDATE hookonce.destinations SET sent = sent + cardinality($2), failures = 0, failing_since = NULL WHERE id = $1)
            UPDATE hookonce.calls SET finished_at = now(), status = new.status, attempts = new.attempts, digest = new.digest
            FROM unnest($2::bigint[], $3::smallint[], $4::int[], $5::bigint[]) AS new (id, status, attempts, digest)
            WHERE calls.id = new.id";
        sqlx::query(query)
            .bind(destination)
            .bind(column(&sent, |it| it.0.lease.id))
            .bind(column(&sent, status))
            .bind(column(&sent, |it| it.0.attempts))
            .bind(column(&sent, |it| it.0.request.digest()))
            .execute(&mut *db)
            .await?;
    }
    if !failed.is_empty() {
        let query = "
            WITH counted AS (
                UPDATE hookonce.destinations SET failures = least(failures + count, 1000), failing_since = coalesce(failing_since, now()), failing_with = why
                FROM (SELECT count(*), min(cause) AS why FROM unnest($2::float8[], $5::text[]) AS it (wait, cause) WHERE wait IS NOT NULL) retried
                WHERE id = $10 AND count > 0)
            UPDATE hookonce.outbox SET lease = NULL, replaying = false, dead = new.wait IS NULL,
                due_at = clock_timestamp() + new.wait * interval '1s', first_error_at = coalesce(first_error_at, now()),
                status = new.status, response = new.response, cause = new.cause, error = new.error,
                key_expires_at = CASE WHEN new.is_expired THEN now() WHEN NOT new.is_unknown THEN key_expires_at END,
                on_failure_ran = on_failure_ran OR new.has_failed
            FROM unnest($1::bigint[], $2::float8[], $3::smallint[], $4::text[], $5::text[], $6::text[], $7::bool[], $8::bool[], $9::bool[])
                AS new (id, wait, status, response, cause, error, is_unknown, has_failed, is_expired)
            WHERE outbox.id = new.id";
        let wait = |ending| if let Ending::Retry(wait) = ending { Some(wait.as_secs_f64()) } else { None };
        sqlx::query(query)
            .bind(column(&failed, |it| it.0.lease.id))
            .bind(column(&failed, |it| wait(it.1.ending)))
            .bind(column(&failed, status))
            .bind(column(&failed, |it| it.1.response.as_deref()))
            .bind(column(&failed, |it| printable(&it.1.cause)))
            .bind(column(&failed, |it| printable(&it.1.error)))
            .bind(column(&failed, |it| it.0.is_first && it.1.is_void))
            .bind(column(&failed, |it| it.1.ending == Ending::Failed))
            .bind(column(&failed, |it| it.1.is_expired))
            .bind(destination)
            .execute(&mut *db)
            .await?;
    }
    wake_next(db, &column(ended, |it| it.0.lease.id)).await
}

/// Makes the first in line due, for the entity of each of these calls.
pub async fn wake_next(db: &mut PgConnection, ids: &[i64]) -> sqlx::Result<()> {
    let query = "
        UPDATE hookonce.outbox SET due_at = least(not_before, now()) WHERE due_at IS NULL AND id = ANY(ARRAY(
            SELECT (SELECT id FROM hookonce.outbox WHERE (entity, destination) = (calls.entity, calls.destination) AND NOT dead
                    ORDER BY id LIMIT 1)
            FROM hookonce.calls WHERE id = ANY($1) AND entity IS NOT NULL))";
    sqlx::query(query).bind(ids).execute(db).await.map(drop)
}

/// Stores a request that a replay has written anew.
pub(crate) async fn rewrite(db: &mut PgConnection, leased: &Leased) -> sqlx::Result<()> {
    let Request { method, path, headers, body } = &leased.request;
    let query = "UPDATE hookonce.outbox SET (method, path, headers, body, fields) = ($2, $3, $4, $5, $6) WHERE id = $1";
    let headers = serde_json::json!(headers).to_string();
    sqlx::query(query)
        .bind(leased.lease.id)
        .bind(method)
        .bind(path)
        .bind(headers)
        .bind(body)
        .bind(&leased.fields)
        .execute(db)
        .await
        .map(drop)
}

/// Leases as many due calls as the limits allow, from the first `window` of them. Also gives how many it parked.
pub(crate) async fn lease(
    db: &mut PgConnection,
    destination: i32,
    settings: &Destination,
    count_max: usize,
    window: usize,
) -> sqlx::Result<(Vec<Leased>, usize)> {
    // A dispatcher that comes late may catch up on 50 ms of the rate. One turn loads up to 32 MiB.
    let query = "
        WITH limits AS (
            SELECT moment, restored_at, open_from, greatest(0, least(
                $3, $2 - (SELECT count(*) FROM hookonce.outbox WHERE destination = $1 AND lease IS NOT NULL AND due_at > moment),
                floor(extract(epoch FROM moment - open_from) * $5::float8) + 1))::int AS room
            FROM hookonce.destinations JOIN hookonce.consumers ON consumers.name = consumer, clock_timestamp() moment,
                LATERAL (SELECT greatest(open_at, moment - interval '50ms') AS open_from) paced
            WHERE id = $1),
        due AS MATERIALIZED (
            SELECT id, due_at, octet_length(body) AS bytes, key_expires_at IS NULL AS is_untried, coalesce(own.id > (
                SELECT id FROM hookonce.outbox WHERE (entity, destination) = (own.entity, $1) AND NOT dead ORDER BY id LIMIT 1
            ), false) AS is_behind
            FROM hookonce.outbox own WHERE destination = $1 AND due_at <= (SELECT moment FROM limits) ORDER BY due_at, id LIMIT $4),
        parked AS (UPDATE hookonce.outbox SET due_at = NULL, lease = NULL WHERE id = ANY(ARRAY(SELECT id FROM due WHERE is_behind))),
        chosen AS MATERIALIZED (
            SELECT * FROM (SELECT *, sum(bytes) OVER (ORDER BY due_at, id) - bytes AS before FROM due WHERE NOT is_behind) sized
            WHERE before < 33554432 ORDER BY due_at, id LIMIT (SELECT room FROM limits)),
        paced AS (
            UPDATE hookonce.destinations SET open_at = open_from + (SELECT count(*) FROM chosen) / $5 * interval '1s'
            FROM limits WHERE id = $1 AND $5 IS NOT NULL AND EXISTS (SELECT FROM chosen)),
        leased AS (
            UPDATE hookonce.outbox SET lease = $6, due_at = moment + $7 * interval '1s', attempts = attempts + 1,
                key_expires_at = least(key_expires_at, CASE WHEN not_before < restored_at THEN not_before ELSE moment END + $8 * interval '1s')
            FROM chosen, limits WHERE outbox.id = chosen.id
            RETURNING outbox.id, lease, method, path, headers, body, fields, attempts, replaying, on_failure_ran, status, response,
                CASE WHEN replaying THEN event END AS event, is_untried AND NOT coalesce(not_before < restored_at, false) AS is_first,
                extract(epoch FROM key_expires_at - moment)::float8 AS key_left)
        SELECT (SELECT count(*) FROM due WHERE is_behind) AS parked, leased.*, handler, key
        FROM (SELECT) always LEFT JOIN (leased JOIN hookonce.calls USING (id)) ON true ORDER BY id";
    let rows = sqlx::query(query)
        .bind(destination)
        .bind(i32::from(settings.concurrency.get()))
        .bind(count_max as i64)
        .bind(window as i64)
        .bind(settings.rate)
        .bind(fastrand::i64(..))
        .bind(LEASE.as_secs_f64())
        .bind(settings.key_lifetime.0.as_secs_f64())
        .fetch_all(db)
        .await?;
    let parked = rows.first().map_or(Ok(0), |row| row.try_get::<i64, _>("parked"))?;
    Ok((rows.iter().filter_map(|row| read(row).transpose()).collect::<Result<_, _>>()?, parked as usize))
}

fn read(row: &PgRow) -> sqlx::Result<Option<Leased>> {
    let Some(id) = row.try_get("id")? else { return Ok(None) };
    Ok(Some(Leased {
        lease: Lease { id, token: row.try_get("lease")? },
        handler: row.try_get("handler")?,
        key: row.try_get("key")?,
        request: Request {
            method: row.try_get("method")?,
            path: row.try_get("path")?,
            headers: serde_json::from_str(row.try_get("headers")?).map_err(sqlx::Error::decode)?,
            body: row.try_get("body")?,
        },
        fields: row.try_get("fields")?,
        event: row.try_get("event")?,
        refusal: None,
        attempts: row.try_get("attempts")?,
        key_left: seconds(row.try_get("key_left")?),
        is_first: row.try_get("is_first")?,
        replaying: row.try_get("replaying")?,
        on_failure_ran: row.try_get("on_failure_ran")?,
        status: row.try_get::<Option<i16>, _>("status")?.map(|status| status as u16),
        response: row.try_get("response")?,
    }))
}

/// Whether a call that an operator asked for has yet to be tried.
pub async fn any_replaying(db: &mut PgConnection, consumer: &str) -> sqlx::Result<bool> {
    let query = "
        SELECT EXISTS (
            SELECT FROM hookonce.outbox JOIN hookonce.destinations ON destinations.id = destination
            WHERE consumer = $1 AND replaying AND due_at IS NOT NULL)";
    sqlx::query_scalar(query).bind(consumer).fetch_one(db).await
}

/// The destination, key, path and body of each call, for a test's database.
pub async fn all(db: &mut PgConnection, consumer: &str) -> sqlx::Result<Vec<(String, String, String, String)>> {
    let query = "
        SELECT name, key, path, body
        FROM hookonce.outbox JOIN hookonce.calls USING (id) JOIN hookonce.destinations ON destinations.id = calls.destination
        WHERE consumer = $1 ORDER BY calls.id";
    sqlx::query_as(query).bind(consumer).fetch_all(db).await
}

/// A call as it would be sent, less its headers.
#[derive(Debug, serde::Serialize, sqlx::FromRow)]
pub struct Enqueued {
    pub destination: String,
    pub method: String,
    pub path: String,
    pub key: String,
    pub body: String,
}

pub(crate) async fn of_event(db: &mut PgConnection, handler: i32, event: &Envelope) -> sqlx::Result<Vec<Enqueued>> {
    let query = "
        SELECT name AS destination, method, path, key, body
        FROM hookonce.outbox JOIN hookonce.calls USING (id) JOIN hookonce.destinations ON destinations.id = calls.destination
        WHERE (event_id, handler, source) = ($1, $2, $3) AND created_at = now() ORDER BY calls.id";
    sqlx::query_as(query).bind(&event.id).bind(handler).bind(crate::model::call::source_of(event)).fetch_all(db).await
}

/// Leaves word for `status` of why a dispatcher gets nowhere, or takes it back.
pub(crate) async fn set_trouble(
    db: &mut PgConnection,
    consumer: &str,
    name: &str,
    trouble: Option<&str>,
) -> sqlx::Result<()> {
    let query = "UPDATE hookonce.destinations SET trouble = $3 WHERE (consumer, name) = ($1, $2) AND trouble IS DISTINCT FROM $3";
    sqlx::query(query).bind(consumer).bind(name).bind(trouble).execute(db).await.map(drop)
}
