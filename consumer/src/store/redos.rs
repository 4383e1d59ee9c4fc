//! Forced redos: which events one takes, and its books, which commit with its effects.

use std::collections::HashSet;

use hookonce_schemas::names::sha256_hex;
use hookonce_schemas::time::Time;
use sqlx::{FromRow, PgConnection};

use super::column;
use crate::model::job::{Job, Settled};
use crate::model::outcome::Outcome;
use crate::model::redo::{Before, Forced};

#[derive(Clone, FromRow)]
pub struct Run {
    /// `None` if it has not begun.
    pub id: Option<i64>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub handled_before: Time,
}

fn selection(forced: &Forced) -> String {
    let ids = Vec::from_iter(forced.event_ids.iter().map(String::as_str));
    let tenant = forced.tenant.as_ref().map_or(String::new(), |it| format!("/{it}"));
    sha256_hex(format!("{}{tenant} {}", forced.only_no_rows, ids.join("\n")))
}

/// Whether the schema has them yet.
pub async fn exist(db: &mut PgConnection) -> sqlx::Result<bool> {
    hookonce_database::has_table(db, "redos").await
}

/// The run of this selection that has not ended.
pub async fn find(db: &mut PgConnection, handler: i32, forced: &Forced) -> sqlx::Result<Option<Run>> {
    let query = sqlx::query_as("SELECT * FROM hookonce.redos WHERE (handler, selection) = ($1, $2)");
    query.bind(handler).bind(selection(forced)).fetch_optional(db).await
}

/// What a new run would be.
pub async fn draft(db: &mut PgConnection, forced: &Forced) -> sqlx::Result<Run> {
    let handled_before =
        sqlx::query_scalar("SELECT coalesce($1, now())").bind(forced.handled_before).fetch_one(db).await?;
    Ok(Run { id: None, since: forced.since, until: forced.until, handled_before })
}

/// If another process has just begun the same, gives that run.
pub async fn begin(db: &mut PgConnection, handler: i32, forced: &Forced, run: &Run) -> sqlx::Result<Run> {
    let query = "
        INSERT INTO hookonce.redos (handler, selection, since, until, handled_before) VALUES ($1, $2, $3, $4, $5)
        ON CONFLICT (handler, selection) DO UPDATE SET handler = $1 RETURNING *";
    let query = sqlx::query_as(query).bind(handler).bind(selection(forced)).bind(run.since).bind(run.until);
    query.bind(run.handled_before).fetch_one(db).await
}

/// Makes this transaction a part of the run, one at a time. Gives false if the run has ended.
pub async fn enter(db: &mut PgConnection, run: i64, new_key: bool) -> sqlx::Result<bool> {
    let query = "SELECT set_config('hookonce.redo', CASE WHEN $2 THEN token::text ELSE 'keep' END, true) FROM hookonce.redos WHERE id = $1 FOR UPDATE";
    Ok(sqlx::query(query).bind(run).bind(new_key).fetch_optional(db).await?.is_some())
}

pub async fn end(db: &mut PgConnection, run: i64) -> sqlx::Result<()> {
    for query in ["DELETE FROM hookonce.redos WHERE id = $1", "DELETE FROM hookonce.redone WHERE redo = $1"] {
        sqlx::query(query).bind(run).execute(&mut *db).await?;
    }
    Ok(())
}

/// Of the job's event, and of its once key.
pub fn marks(job: &Job<'_>) -> (String, Option<String>) {
    let of_event = format!("event {} {} {}", job.scope.len(), job.scope, job.event.envelope.id);
    (of_event, job.once_key().map(|(key, _)| format!("once {key}")))
}

#[derive(FromRow)]
struct Found {
    is_taken: bool,
    #[sqlx(flatten)]
    before: Before,
}

/// Keeps the jobs that the run takes, each with what came before, and locks those that are held. `foreseen` are marks
/// beside the stored ones.
pub async fn choose(
    db: &mut PgConnection,
    consumer: &str,
    (run, only_no_rows): (&Run, bool),
    foreseen: &HashSet<String>,
    jobs: &mut Vec<Job<'_>>,
) -> sqlx::Result<()> {
    let Some(handler) = jobs.first().map(|job| job.handler_id) else { return Ok(()) };
    let (ids, marks) = (column(jobs, |job| job.event.envelope.id.clone()), column(jobs, marks));
    let lock = "SELECT FROM hookonce.held WHERE event_id = ANY($1) AND handler = $2 ORDER BY id FOR UPDATE";
    sqlx::query(lock).bind(&ids).bind(handler).execute(&mut *db).await?;
    let query = "
        SELECT coalesce(decided_at < $8 AND (NOT $9 OR ledger.no_rows AND NOT is_spent), false)
                   AND NOT EXISTS (SELECT FROM hookonce.redone WHERE (redo, mark) = ($7, event_mark)) AS is_taken,
               coalesce(outcome IN ('applied', 'stale', 'skipped'), false) AS was_handled,
               coalesce(outcome = 'applied', false) AS was_applied, had_effect, is_spent AND NOT had_effect AS is_once_key_anothers,
               EXISTS (
                   SELECT FROM hookonce.calls LEFT JOIN hookonce.outbox USING (id)
                   WHERE (event_id, handler, source) = (asked.event_id, $6, asked.source) AND (calls.status IS NOT NULL OR key_expires_at IS NOT NULL)) AS was_sent,
               EXISTS (SELECT FROM hookonce.redone WHERE (redo, mark) = ($7, once_mark)) AS is_once_key_redone
        FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::text[]) WITH ORDINALITY AS asked (event_id, source, once_key, event_mark, once_mark, place)
        LEFT JOIN hookonce.ledger ON (ledger.event_id, ledger.handler, ledger.source) = (asked.event_id, $6, asked.source)
        LEFT JOIN hookonce.claims ON (key, scope, consumer) = (once_key, $10, $11),
        LATERAL (
            SELECT coalesce(outcome = 'applied' AND ledger.no_rows IS NULL, false) AS had_effect,
                   claims.key IS NOT NULL AND claims.no_rows IS NULL AS is_spent) facts
        ORDER BY place";
    let found: Vec<Found> = sqlx::query_as(query)
        .bind(&ids)
        .bind(column(jobs, |job| &*job.scope))
        .bind(column(jobs, |job| job.once_key().map(|(key, _)| key)))
        .bind(column(&marks, |it| it.0.as_str()))
        .bind(column(&marks, |it| it.1.as_deref()))
        .bind(handler)
        .bind(run.id)
        .bind(run.handled_before)
        .bind(only_no_rows)
        .bind(jobs.iter().find_map(Job::once_key).map(|(_, scope)| scope))
        .bind(consumer)
        .fetch_all(db)
        .await?;
    let mut seen = HashSet::new();
    for ((job, (event, once_key)), Found { is_taken, mut before }) in jobs.iter_mut().zip(&marks).zip(found) {
        before.is_once_key_redone |= once_key.as_ref().is_some_and(|mark| foreseen.contains(mark));
        job.before = (is_taken && !foreseen.contains(event) && seen.insert(event)).then_some(before);
    }
    jobs.retain(|job| job.before.is_some());
    Ok(())
}

/// Those that these jobs leave behind. One that failed leaves none, so that it is tried again.
pub fn marks_of(settled: &[Settled<'_>]) -> Vec<String> {
    let own = |it: &Settled| {
        let (of_event, of_once_key) = marks(it.job);
        [Some(of_event), of_once_key.filter(|_| it.has_acted)]
    };
    settled.iter().filter(|it| !matches!(it.outcome, Outcome::Held(_))).flat_map(own).flatten().collect()
}

/// An event that failed stays as it was, and so does one that had done as much before.
pub async fn keep_books(db: &mut PgConnection, consumer: &str, run: i64, settled: &[Settled<'_>]) -> sqlx::Result<()> {
    let query = "INSERT INTO hookonce.redone SELECT $1, unnest($2::text[])";
    sqlx::query(query).bind(run).bind(marks_of(settled)).execute(&mut *db).await?;
    let done = Vec::from_iter(settled.iter().filter(|it| !matches!(it.outcome, Outcome::Held(_))));
    let mut once_keys =
        Vec::from_iter(done.iter().filter(|it| it.has_acted).filter_map(|it| Some((it.job.once_key()?, it.no_rows))));
    once_keys.sort_unstable();
    let query = "
        INSERT INTO hookonce.claims AS old (key, scope, no_rows, consumer) SELECT *, $4 FROM unnest($1::text[], $2::text[], $3::bool[])
        ON CONFLICT (key, scope, consumer) DO UPDATE SET no_rows = old.no_rows AND excluded.no_rows";
    let query = sqlx::query(query).bind(column(&once_keys, |it| it.0.0)).bind(column(&once_keys, |it| it.0.1));
    query.bind(column(&once_keys, |it| it.1.then_some(true))).bind(consumer).execute(&mut *db).await?;

    let query = "
        WITH changed AS MATERIALIZED (
            SELECT new.*, old.outcome AS was, old.no_rows AS had_no_rows
            FROM unnest($1::text[], $2::int[], $3::text[], $4::text[]::hookonce.outcome[], $5::bool[]) AS new (event_id, handler, source, outcome, no_rows)
            JOIN hookonce.ledger old USING (event_id, handler, source)
            WHERE old.outcome IN ('waiting', 'dead', 'discarded')
                OR new.outcome = 'applied' AND (old.outcome <> 'applied' OR old.no_rows AND new.no_rows IS NULL)),
        written AS (
            UPDATE hookonce.ledger SET outcome = changed.outcome, no_rows = changed.no_rows, decided_at = now(),
                reason = CASE WHEN was = changed.outcome THEN reason END FROM changed
            WHERE (ledger.event_id, ledger.handler, ledger.source) = (changed.event_id, changed.handler, changed.source)),
        gone AS (DELETE FROM hookonce.held WHERE (event_id, handler, source) IN (SELECT event_id, handler, source FROM changed))
        INSERT INTO hookonce.counts AS total (handler, shard, applied, stale, skipped, discarded, no_rows)
        SELECT handler, -1, sum((outcome = 'applied')::int - (was = 'applied')::int), sum((outcome = 'stale')::int - (was = 'stale')::int),
               sum((outcome = 'skipped')::int - (was = 'skipped')::int), -sum((was = 'discarded')::int), count(no_rows) - count(had_no_rows)
        FROM changed GROUP BY handler
        ON CONFLICT (handler, shard) DO UPDATE SET
            applied = total.applied + excluded.applied, stale = total.stale + excluded.stale, skipped = total.skipped + excluded.skipped,
            discarded = total.discarded + excluded.discarded, no_rows = total.no_rows + excluded.no_rows";
    sqlx::query(query)
        .bind(column(&done, |it| it.job.event.envelope.id.as_str()))
        .bind(column(&done, |it| it.job.handler_id))
        .bind(column(&done, |it| &*it.job.scope))
        .bind(column(&done, |it| it.outcome.name()))
        .bind(column(&done, |it| it.no_rows.then_some(true)))
        .execute(db)
        .await
        .map(drop)
}
