//! Waiting events and dead letters. A retry locks the row and removes it in the effect's transaction, which
//! does for it what the ledger does for a delivery.

use std::time::Duration;

use hookonce_schemas::envelope::Event;
use sqlx::postgres::PgRow;
use sqlx::{PgConnection, Row};

use super::{Query, column};
use crate::model::job::{Held, Job, Key};
use crate::model::outcome::{Hold, Outcome};
use crate::model::program::Program;

/// A waiting event is tried again after a quarter of its age, within these bounds.
const RETRY_AFTER_MIN: Duration = Duration::from_secs(1);
const RETRY_AFTER_MAX: Duration = Duration::from_secs(300);

/// The event in a row of `hookonce.held`, as it was in the log.
pub fn event(row: &PgRow) -> sqlx::Result<Event> {
    let (names, values): (Vec<Vec<u8>>, Vec<Vec<u8>>) = (row.try_get("header_names")?, row.try_get("header_values")?);
    Ok(Event::from_record(
        row.try_get::<&str, _>("source")?.split('/').next().unwrap_or_default(),
        row.try_get::<Option<Vec<u8>>, _>("key")?.map(Into::into),
        names.into_iter().zip(values).collect(),
        row.try_get::<Vec<u8>, _>("body")?.into(),
        row.try_get("received_at")?,
    ))
}

/// Wraps a query that locks rows. It takes them oldest first, up to 32 MiB; the rest come on their timers.
macro_rules! load {
    ($locked:literal) => {
        concat!(
            "SELECT id, handler, state = 'waiting' AS waits, wakes_with IS NOT NULL AS wakes,
                    extract(epoch FROM now() - held_at)::float8 AS age,
                    source, key, header_names, header_values, body, received_at
            FROM (SELECT *, sum(length(body)) OVER (ORDER BY id) - length(body) AS bytes_before FROM (",
            $locked,
            ") locked) sized WHERE bytes_before < 33554432 ORDER BY id"
        )
    };
}

fn read(row: &PgRow) -> sqlx::Result<Held> {
    Ok(Held {
        id: row.try_get("id")?,
        handler: row.try_get("handler")?,
        waits: row.try_get("waits")?,
        wakes: row.try_get("wakes")?,
        age: Duration::try_from_secs_f64(row.try_get("age")?).unwrap_or_default(),
        event: event(row)?,
    })
}

/// `None` if nothing is due; otherwise whether an operator asked for any of the first thousand.
pub(crate) async fn any_due(db: &mut PgConnection, handlers: &[i32]) -> sqlx::Result<Option<bool>> {
    let query = "
        SELECT bool_or(replaying)
        FROM (SELECT replaying FROM hookonce.held WHERE due_at <= now() AND handler = ANY($1) ORDER BY due_at LIMIT 1000) due";
    sqlx::query_scalar(query).bind(handlers).fetch_one(db).await
}

pub(crate) async fn lock_due(db: &mut PgConnection, handlers: &[i32], count_max: usize) -> sqlx::Result<Vec<Held>> {
    let query = load!(
        "SELECT * FROM hookonce.held WHERE due_at <= now() AND handler = ANY($1) ORDER BY due_at LIMIT $2 FOR UPDATE SKIP LOCKED"
    );
    sqlx::query(query).bind(handlers).bind(count_max as i64).fetch_all(db).await?.iter().map(read).collect()
}

/// The events that wait on these locked entities. One that another process is trying now is passed over: that
/// process needs the entity's version too, so it will see what this one did.
pub(crate) async fn lock_waiting(
    db: &mut PgConnection,
    entities: &[Key<'_>],
    except: &[i64],
) -> sqlx::Result<Vec<Held>> {
    if entities.is_empty() {
        return Ok(Vec::new());
    }
    let query = load!(
        "SELECT waiting.* FROM unnest($1::text[], $2::int[]) AS wanted (entity, handler), LATERAL (
            SELECT * FROM hookonce.held
            WHERE wakes_with = wanted.entity AND handler = wanted.handler AND id <> ALL($3) LIMIT 1000 FOR UPDATE SKIP LOCKED) waiting"
    );
    let query = sqlx::query(query).bind(column(entities, |it| it.0)).bind(column(entities, |it| it.1)).bind(except);
    query.fetch_all(db).await?.iter().map(read).collect()
}

/// `epoch` puts them before those that only their timer woke, and tells `status --wait` to wait for them.
pub(crate) async fn wake_waiting(db: &mut PgConnection, handlers: &[i32], entities: &[&str]) -> sqlx::Result<()> {
    if handlers.is_empty() || entities.is_empty() {
        return Ok(());
    }
    // One entity at a time: given the list, a planner whose statistics predate a flood would scan the table.
    let query = "
        UPDATE hookonce.held SET due_at = 'epoch' WHERE id = ANY(ARRAY(
            SELECT waiting.id FROM unnest($2::text[]) AS applied (entity), LATERAL (
                SELECT id FROM hookonce.held
                WHERE wakes_with = applied.entity AND handler = ANY($1) AND coalesce(due_at > 'epoch', true)
                FOR UPDATE SKIP LOCKED) waiting))";
    sqlx::query(query).bind(handlers).bind(entities).execute(db).await.map(drop)
}

struct Entry<'a> {
    job: &'a Job<'a>,
    hold: &'a Hold,
    state: &'static str,
    wakes_with: Option<&'a str>,
    due_in_seconds: Option<f64>,
}

/// Adds the events that are newly held, updates those that still are, and removes those that no longer are.
pub(crate) async fn store(
    db: &mut PgConnection,
    program: &Program,
    outcomes: &[(&Job<'_>, Outcome)],
) -> sqlx::Result<()> {
    let (mut new, mut still, mut gone) = (Vec::new(), Vec::new(), Vec::new());
    for (job, outcome) in outcomes {
        let Outcome::Held(hold) = outcome else {
            gone.extend(job.held.map(|held| held.id));
            continue;
        };
        let age = job.held.map_or(Duration::ZERO, |held| held.age);
        let left = program.handler(job.handler_id).map_or(Duration::ZERO, |it| it.spec.wait_for.0.saturating_sub(age));
        let entity = job.task.as_ref().ok().and_then(|task| task.entity.as_deref());
        let entry = Entry {
            job,
            hold,
            state: outcome.name(),
            wakes_with: entity.filter(|_| hold.waits || hold.overdue),
            due_in_seconds: hold
                .waits
                .then(|| (age / 4).clamp(RETRY_AFTER_MIN, RETRY_AFTER_MAX).min(left).as_secs_f64()),
        };
        if job.held.is_some() { still.push(entry) } else { new.push(entry) }
    }
    if !gone.is_empty() {
        sqlx::query("DELETE FROM hookonce.held WHERE id = ANY($1)").bind(gone).execute(&mut *db).await?;
    }
    if !still.is_empty() {
        let query = "
            UPDATE hookonce.held SET state = new.state::hookonce.outcome, cause = new.cause, error = new.error,
                wakes_with = new.wakes_with, due_at = now() + new.due_in * interval '1s', attempts = attempts + 1, replaying = false
            FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::float8[], $6::bigint[])
                AS new (state, cause, error, wakes_with, due_in, id)
            WHERE held.id = new.id AND held.id = ANY($6)";
        with_holds(query, &still).bind(column(&still, |it| it.job.held.map(|held| held.id))).execute(&mut *db).await?;
    }
    if new.is_empty() { Ok(()) } else { insert(db, &new).await }
}

fn with_holds(query: &'static str, entries: &[Entry<'_>]) -> Query {
    sqlx::query(query)
        .bind(column(entries, |it| it.state))
        .bind(column(entries, |it| it.hold.cause.as_str()))
        .bind(column(entries, |it| it.hold.error.as_str()))
        .bind(column(entries, |it| it.wakes_with))
        .bind(column(entries, |it| it.due_in_seconds))
}

async fn insert(db: &mut PgConnection, new: &[Entry<'_>]) -> sqlx::Result<()> {
    // Postgres has no ragged arrays, so the headers go as one list, each with the number of its event.
    let query = "
        INSERT INTO hookonce.held (state, cause, error, wakes_with, due_at, handler, source, event_id, event_type, entity,
            received_at, key, body, header_names, header_values)
        SELECT state::hookonce.outcome, cause, error, wakes_with, now() + due_in * interval '1s', handler, source, event_id,
            event_type, entity, received_at, key, body, coalesce(names, '{}'), coalesce(contents, '{}')
        FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::float8[], $6::int[], $7::text[], $8::text[], $9::text[],
                $10::text[], $11::timestamptz[], $12::bytea[], $13::bytea[]) WITH ORDINALITY
            AS new (state, cause, error, wakes_with, due_in, handler, source, event_id, event_type, entity, received_at, key, body, number)
        LEFT JOIN (
            SELECT number, array_agg(name ORDER BY place) AS names, array_agg(content ORDER BY place) AS contents
            FROM unnest($14::bigint[], $15::bytea[], $16::bytea[]) WITH ORDINALITY AS header (number, name, content, place)
            GROUP BY number) headers USING (number)
        ORDER BY number";
    let events = column(new, |it| it.job.event);
    let headers: Vec<_> =
        (1_i64..).zip(&events).flat_map(|(number, it)| it.headers.iter().map(move |header| (number, header))).collect();
    with_holds(query, new)
        .bind(column(new, |it| it.job.handler_id))
        .bind(column(new, |it| &*it.job.scope))
        .bind(column(&events, |it| it.envelope.id.as_str()))
        .bind(column(&events, |it| it.envelope.event_type.as_str()))
        .bind(column(&events, |it| it.envelope.entity.as_deref()))
        .bind(column(&events, |it| it.envelope.received_at))
        .bind(column(&events, |it| it.key.as_deref()))
        .bind(column(&events, |it| &it.body[..]))
        .bind(column(&headers, |it| it.0))
        .bind(column(&headers, |it| it.1.0))
        .bind(column(&headers, |it| it.1.1))
        .execute(db)
        .await
        .map(drop)
}
