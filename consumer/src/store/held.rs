//! Waiting events and dead letters. A retry locks the row and removes it in the effect's transaction, which
//! does for it what the ledger does for a delivery.

use hookonce_schemas::envelope::Event;
use sqlx::postgres::PgRow;
use sqlx::{PgConnection, Row};

use super::{Query, column};
use crate::model::job::Settled;
use crate::model::outcome::{Hold, Outcome};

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

type Entry<'a> = (&'a Settled<'a>, &'a Hold);

/// Adds the events that are newly held, updates those that still are, and removes those that no longer are.
pub async fn store(db: &mut PgConnection, settled: &[Settled<'_>]) -> sqlx::Result<()> {
    let (mut new, mut still, mut gone) = (Vec::new(), Vec::new(), Vec::new());
    for it in settled {
        match (&it.outcome, it.job.held) {
            (Outcome::Held(hold), None) => new.push((it, &**hold)),
            (Outcome::Held(hold), Some(_)) => still.push((it, &**hold)),
            (_, held) => gone.extend(held.map(|held| held.id)),
        }
    }
    if !gone.is_empty() {
        sqlx::query("DELETE FROM hookonce.held WHERE id = ANY($1)").bind(gone).execute(&mut *db).await?;
    }
    if !still.is_empty() {
        let query = "
            UPDATE hookonce.held SET state = new.state::hookonce.outcome, cause = new.cause, error = new.error,
                wakes_with = new.wakes_with, due_at = statement_timestamp() + new.due_in * interval '1s', attempts = attempts + 1,
                replaying = false, is_apart = new.is_apart, overtaken_by = new.overtaken_by
            FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::float8[], $6::bool[], $7::text[], $8::bigint[])
                AS new (state, cause, error, wakes_with, due_in, is_apart, overtaken_by, id)
            WHERE held.id = new.id AND held.id = ANY($8)";
        with_holds(query, &still).bind(column(&still, |(it, _)| it.job.place())).execute(&mut *db).await?;
    }
    if new.is_empty() { Ok(()) } else { insert(db, &new).await }
}

fn with_holds(query: &'static str, entries: &[Entry<'_>]) -> Query {
    let wakes_with = column(entries, |(it, hold)| {
        it.job.intent.as_ref().ok()?.entity.as_deref().filter(|_| (hold.waits || hold.overdue) && !hold.is_apart)
    });
    sqlx::query(query)
        .bind(column(entries, |(it, _)| it.outcome.name()))
        .bind(column(entries, |(_, hold)| hold.cause.as_str()))
        .bind(column(entries, |(_, hold)| hold.error.as_str()))
        .bind(wakes_with)
        .bind(column(entries, |(it, _)| it.retry_in.map(|wait| wait.as_secs_f64())))
        .bind(column(entries, |(_, hold)| hold.is_apart))
        .bind(column(entries, |(it, _)| it.overtaken_by))
}

async fn insert(db: &mut PgConnection, new: &[Entry<'_>]) -> sqlx::Result<()> {
    // Postgres has no ragged arrays, so the headers go as one list, each with the number of its event.
    let query = "
        INSERT INTO hookonce.held (state, cause, error, wakes_with, due_at, is_apart, overtaken_by, handler, source, event_id,
            event_type, entity, received_at, key, body, header_names, header_values)
        SELECT state::hookonce.outcome, cause, error, wakes_with, statement_timestamp() + due_in * interval '1s', is_apart, overtaken_by,
            handler, source, event_id, event_type, entity, received_at, key, body, coalesce(names, '{}'), coalesce(contents, '{}')
        FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::float8[], $6::bool[], $7::text[], $8::int[], $9::text[],
                $10::text[], $11::text[], $12::text[], $13::timestamptz[], $14::bytea[], $15::bytea[]) WITH ORDINALITY
            AS new (state, cause, error, wakes_with, due_in, is_apart, overtaken_by, handler, source, event_id, event_type, entity,
                received_at, key, body, number)
        LEFT JOIN (
            SELECT number, array_agg(name ORDER BY place) AS names, array_agg(content ORDER BY place) AS contents
            FROM unnest($16::bigint[], $17::bytea[], $18::bytea[]) WITH ORDINALITY AS header (number, name, content, place)
            GROUP BY number) headers USING (number)
        ORDER BY number";
    let events = column(new, |(it, _)| it.job.event);
    let headers: Vec<_> =
        (1_i64..).zip(&events).flat_map(|(number, it)| it.headers.iter().map(move |header| (number, header))).collect();
    with_holds(query, new)
        .bind(column(new, |(it, _)| it.job.handler_id))
        .bind(column(new, |(it, _)| &*it.job.scope))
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
