//! Finds, locks and wakes the held events that are to be tried: those that are due, and those in a job's line.

use std::time::Duration;

use sqlx::postgres::PgRow;
use sqlx::{PgConnection, Row};

use super::{column, held};
use crate::model::job::{Held, Job, Key, Waiter};
use crate::model::program::Program;

const WOKEN_MAX: i64 = 64;

/// Wraps a query that locks rows. It takes them in the log's order, up to 32 MiB.
macro_rules! load {
    ($locked:literal) => {
        concat!(
            "SELECT id, handler, event_id, state = 'waiting' AS waits, wakes_with, overtaken_by,
                    extract(epoch FROM now() - held_at)::float8 AS age,
                    source, key, header_names, header_values, body, received_at
            FROM (SELECT *, sum(length(body)) OVER (ORDER BY id) - length(body) AS bytes_before FROM (",
            $locked,
            ") locked) sized WHERE bytes_before < 33554432 ORDER BY id"
        )
    };
}

fn read(row: PgRow) -> sqlx::Result<Held> {
    Ok(Held {
        id: row.try_get("id")?,
        handler: row.try_get("handler")?,
        event_id: row.try_get("event_id")?,
        scope: row.try_get("source")?,
        waits: row.try_get("waits")?,
        line: row.try_get("wakes_with")?,
        overtaken_by: row.try_get("overtaken_by")?,
        age: Duration::try_from_secs_f64(row.try_get("age")?).unwrap_or_default(),
        event: held::event(&row)?,
    })
}

#[derive(sqlx::FromRow)]
pub struct Due {
    pub in_line: bool,
    pub apart: bool,
    /// An operator asked for one of the first thousand.
    pub is_asked_for: bool,
}

pub async fn any_due(db: &mut PgConnection, handlers: &[i32]) -> sqlx::Result<Due> {
    let query = "
        SELECT count(*) > 0 AS in_line, coalesce(bool_or(replaying), false) AS is_asked_for,
               (SELECT true FROM hookonce.held WHERE is_apart AND due_at <= now() AND handler = ANY($1) ORDER BY due_at LIMIT 1) IS NOT NULL AS apart
        FROM (SELECT replaying FROM hookonce.held WHERE due_at <= now() AND handler = ANY($1) AND NOT is_apart ORDER BY due_at LIMIT 1000) due";
    sqlx::query_as(query).bind(handlers).fetch_one(db).await
}

/// Two processes that retried side by side would each take a part of a line. So one does at a time, and not while an
/// operator is making events due. Gives whether this transaction is the one; with `wait`, it becomes that.
pub async fn take_turn(db: &mut PgConnection, consumer: &str, wait: bool) -> sqlx::Result<bool> {
    let query = match wait {
        true => "SELECT true FROM pg_advisory_xact_lock(hashtext('hookonce'), hashtext($1))",
        false => "SELECT pg_try_advisory_xact_lock(hashtext('hookonce'), hashtext($1))",
    };
    sqlx::query_scalar(query).bind(consumer).fetch_one(db).await
}

pub async fn lock_due(db: &mut PgConnection, handlers: &[i32], count_max: usize) -> sqlx::Result<Vec<Held>> {
    let query = load!(
        "SELECT * FROM hookonce.held WHERE due_at <= now() AND handler = ANY($1) AND NOT is_apart
        ORDER BY due_at, id LIMIT $2 FOR UPDATE SKIP LOCKED"
    );
    sqlx::query(query).bind(handlers).bind(count_max as i64).try_map(read).fetch_all(db).await
}

/// Those of these events that began to wait in this transaction: all, or those that an event has woken since.
pub async fn of_this_transaction(
    db: &mut PgConnection,
    event_ids: &[&str],
    only_woken: bool,
) -> sqlx::Result<Vec<i64>> {
    let query = "
        SELECT id FROM hookonce.held
        WHERE event_id = ANY($1) AND held_at = now() AND state = 'waiting' AND NOT is_apart AND (due_at = 'epoch' OR NOT $2)
        ORDER BY id";
    sqlx::query_scalar(query).bind(event_ids).bind(only_woken).fetch_all(db).await
}

/// The next event that is due apart. It is put off first, so that a try that is broken off does not begin again at once.
pub async fn take_apart(db: &mut PgConnection, handlers: &[i32]) -> sqlx::Result<Option<i64>> {
    let query = "
        UPDATE hookonce.held SET due_at = now() + interval '10s' WHERE id = (
            SELECT id FROM hookonce.held WHERE is_apart AND due_at <= now() AND handler = ANY($1)
            ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED)
        RETURNING id";
    sqlx::query_scalar(query).bind(handlers).fetch_optional(db).await
}

pub async fn any_in_line(db: &mut PgConnection) -> sqlx::Result<bool> {
    let query =
        "SELECT EXISTS (SELECT FROM hookonce.held WHERE wakes_with IS NOT NULL ORDER BY wakes_with LIMIT 1 OFFSET 0)";
    sqlx::query_scalar(query).fetch_one(db).await
}

/// The first `each_max` of each of these lines that come before the place given with it, by line and in order.
/// Those that are overdue are counted by themselves, up to `overdue_max`.
pub async fn waiters(
    db: &mut PgConnection,
    lines: &[(Key<'_>, i64)],
    except: &[i64],
    (each_max, overdue_max): (usize, usize),
) -> sqlx::Result<Vec<Waiter>> {
    // One line at a time: given the list, a planner whose statistics predate a flood would scan the table.
    let query = "
        SELECT id, line - 1, bytes, state = 'dead' FROM unnest($1::text[], $2::int[], $3::bigint[]) WITH ORDINALITY AS wanted (entity, handler, place, line),
        (VALUES ('waiting'::hookonce.outcome, $5), ('dead', $6)) AS kind (state, count_max),
        LATERAL (
            SELECT id, length(body) AS bytes FROM hookonce.held
            WHERE wakes_with = wanted.entity AND handler = wanted.handler AND state = kind.state AND id < place AND id <> ALL($4)
            ORDER BY wakes_with, handler, state, id LIMIT count_max) waiting
        ORDER BY line, id";
    let waiter = |row: PgRow| {
        let (line, bytes): (i64, i32) = (row.try_get(1)?, row.try_get(2)?);
        Ok(Waiter { id: row.try_get(0)?, line: line as usize, bytes: bytes as usize, is_overdue: row.try_get(3)? })
    };
    let query = sqlx::query(query).bind(column(lines, |it| it.0.0)).bind(column(lines, |it| it.0.1));
    let query = query.bind(column(lines, |it| it.1)).bind(except).bind(each_max as i64).bind(overdue_max as i64);
    query.try_map(waiter).fetch_all(db).await
}

/// Those that are still held. With `wait`, one that another process is trying is waited for; else it is passed over.
pub async fn lock(db: &mut PgConnection, ids: &[i64], wait: bool) -> sqlx::Result<Vec<Held>> {
    let query = match wait {
        _ if ids.is_empty() => return Ok(Vec::new()),
        true => load!("SELECT * FROM hookonce.held WHERE id = ANY($1) ORDER BY id FOR UPDATE"),
        false => load!("SELECT * FROM hookonce.held WHERE id = ANY($1) FOR UPDATE SKIP LOCKED"),
    };
    sqlx::query(query).bind(ids).try_map(read).fetch_all(db).await
}

/// Notes on all that wait before each job in its line that the job has passed them.
pub async fn note_overtaken(db: &mut PgConnection, passers: &[(Key<'_>, &Job<'_>)]) -> sqlx::Result<()> {
    if passers.is_empty() {
        return Ok(());
    }
    let query = "
        WITH passed AS MATERIALIZED (
            SELECT waiting.id, passer.event_id FROM unnest($1::text[], $2::int[], $3::bigint[], $4::text[]) AS passer (entity, handler, place, event_id),
            LATERAL (
                SELECT id FROM hookonce.held
                WHERE wakes_with = passer.entity AND handler = passer.handler AND id < place AND overtaken_by IS NULL
                FOR UPDATE SKIP LOCKED) waiting)
        UPDATE hookonce.held SET overtaken_by = passed.event_id FROM passed
        WHERE held.id = passed.id AND held.id = ANY(ARRAY(SELECT id FROM passed))";
    let query = sqlx::query(query).bind(column(passers, |it| it.0.0)).bind(column(passers, |it| it.0.1));
    let query = query.bind(column(passers, |it| it.1.place()));
    query.bind(column(passers, |it| it.1.event.envelope.id.as_str())).execute(db).await.map(drop)
}

/// `epoch` puts them before those that only their timer woke, and tells `status --wait` to wait for them. Those that
/// an operator is replaying keep their turn. Of a line in the log's order only the first are woken: each that is
/// applied wakes the next.
pub async fn wake(db: &mut PgConnection, program: &Program, lines: &[Key<'_>]) -> sqlx::Result<()> {
    if lines.is_empty() {
        return Ok(());
    }
    let query = "
        UPDATE hookonce.held SET due_at = 'epoch' WHERE id = ANY(ARRAY(
            SELECT waiting.id FROM unnest($1::text[], $2::int[], $3::bigint[]) AS woken (entity, handler, count_max),
            unnest('{waiting,dead}'::hookonce.outcome[]) AS kind (state), LATERAL (
                SELECT id FROM hookonce.held
                WHERE wakes_with = woken.entity AND handler = woken.handler AND state = kind.state
                    AND coalesce(due_at > 'epoch', true) AND NOT replaying
                ORDER BY wakes_with, handler, state, id LIMIT count_max FOR UPDATE SKIP LOCKED) waiting))";
    let count_max = |it: &Key| program.handler(it.1).filter(|it| it.keeps_log_order()).map(|_| WOKEN_MAX);
    let query = sqlx::query(query).bind(column(lines, |it| it.0)).bind(column(lines, |it| it.1));
    query.bind(column(lines, count_max)).execute(db).await.map(drop)
}
