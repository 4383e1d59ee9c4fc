//! Held events as an operator, a test or the drill asks about them and changes them.

use hookonce_schemas::envelope::{Event, UNREADABLE_TYPE};
use hookonce_schemas::time::Time;
use sqlx::PgConnection;

use super::{held, waiting};

/// One that the consumer is trying now is waited for.
pub async fn lock(db: &mut PgConnection, consumer: &str, ids: &[i64]) -> sqlx::Result<()> {
    waiting::take_turn(db, consumer, true).await?;
    let query = "SELECT FROM hookonce.held WHERE id = ANY($1) ORDER BY id FOR UPDATE";
    sqlx::query(query).bind(ids).execute(db).await.map(drop)
}

pub async fn make_due(db: &mut PgConnection, ids: &[i64], rate: Option<f64>) -> sqlx::Result<()> {
    let query = "
        UPDATE hookonce.held SET replaying = true, due_at = now() + coalesce((turn - 1) / $2, 0) * interval '1s'
        FROM unnest($1::bigint[]) WITH ORDINALITY AS asked (id, turn) WHERE held.id = asked.id";
    sqlx::query(query).bind(ids).bind(rate).execute(db).await.map(drop)
}

/// Gives each of these that ingest could not identify the headers that `identify` finds for it, if any.
pub async fn identify_anew(
    db: &mut PgConnection,
    ids: &[i64],
    identify: impl Fn(&Event) -> Option<Event>,
) -> sqlx::Result<()> {
    let query = "SELECT id FROM hookonce.held WHERE id = ANY($1) AND event_type = $2";
    let unreadable: Vec<i64> = sqlx::query_scalar(query).bind(ids).bind(UNREADABLE_TYPE).fetch_all(&mut *db).await?;
    // One at a time, as each may be large.
    for id in unreadable {
        let row = sqlx::query("SELECT * FROM hookonce.held WHERE id = $1").bind(id).fetch_one(&mut *db).await?;
        let Some(event) = identify(&held::event(&row)?) else { continue };
        let (names, values): (Vec<_>, Vec<_>) = event.headers.iter().unzip();
        let query = "UPDATE hookonce.held SET header_names = $2, header_values = $3, key = $4 WHERE id = $1";
        sqlx::query(query).bind(id).bind(names).bind(values).bind(event.key.as_deref()).execute(&mut *db).await?;
    }
    Ok(())
}

/// The ledger row stays, so the event is still a duplicate when it comes again.
pub async fn discard(db: &mut PgConnection, ids: &[i64]) -> sqlx::Result<()> {
    let query = "
        WITH gone AS (DELETE FROM hookonce.held WHERE id = ANY($1) RETURNING event_id, handler, source),
        marked AS (
            UPDATE hookonce.ledger SET outcome = 'discarded', decided_at = now() FROM gone
            WHERE (ledger.event_id, ledger.handler, ledger.source) = (gone.event_id, gone.handler, gone.source))
        INSERT INTO hookonce.counts AS total (handler, shard, discarded) SELECT handler, -1, count(*) FROM gone GROUP BY handler
        ON CONFLICT (handler, shard) DO UPDATE SET discarded = total.discarded + excluded.discarded";
    sqlx::query(query).bind(ids).execute(db).await.map(drop)
}

/// For the drill, which cannot wait for timers.
pub(crate) async fn wake_all(db: &mut PgConnection) -> sqlx::Result<()> {
    let query = "UPDATE hookonce.held SET due_at = 'epoch' WHERE wakes_with IS NOT NULL OR state = 'waiting'";
    sqlx::query(query).execute(db).await.map(drop)
}

/// Of the first event that is held by this `consumer.handler`.
pub(crate) async fn first_error(db: &mut PgConnection, handler: &str) -> sqlx::Result<Option<String>> {
    let query = "
        SELECT error FROM hookonce.entries JOIN hookonce.handlers ON handlers.id = handler
        WHERE consumer || '.' || name = $1 ORDER BY entries.id LIMIT 1";
    sqlx::query_scalar(query).bind(handler).fetch_optional(db).await
}

/// Whether any event that was woken, or that an operator asked for, has yet to be tried.
pub async fn any_woken(db: &mut PgConnection, consumer: &str) -> sqlx::Result<bool> {
    let query = "
        SELECT EXISTS (
            SELECT FROM hookonce.held JOIN hookonce.current_handlers ON current_handlers.id = handler
            WHERE consumer = $1 AND due_at IS NOT NULL AND (due_at = 'epoch' OR replaying))";
    sqlx::query_scalar(query).bind(consumer).fetch_one(db).await
}

/// How many events wait, and the time by which those that have just begun to are due.
pub async fn waiting_now(db: &mut PgConnection, consumer: &str) -> sqlx::Result<(i64, Time)> {
    let query = "
        SELECT count(*), now() + interval '1s' FROM hookonce.held JOIN hookonce.current_handlers ON current_handlers.id = handler
        WHERE consumer = $1 AND state = 'waiting'";
    sqlx::query_as(query).bind(consumer).fetch_one(db).await
}

/// Whether any event in line is due by then.
pub async fn any_due_by(db: &mut PgConnection, consumer: &str, by: Time) -> sqlx::Result<bool> {
    let query = "
        SELECT EXISTS (
            SELECT FROM hookonce.held JOIN hookonce.current_handlers ON current_handlers.id = handler
            WHERE consumer = $1 AND due_at <= $2 AND NOT is_apart)";
    sqlx::query_scalar(query).bind(consumer).bind(by).fetch_one(db).await
}

/// Of the first of these events that the handler holds.
pub async fn state_and_error(
    db: &mut PgConnection,
    consumer: &str,
    handler: &str,
    event_ids: &[&str],
) -> sqlx::Result<Option<(String, String)>> {
    let query = "
        SELECT state::text, error FROM hookonce.held JOIN hookonce.handlers ON handlers.id = handler
        WHERE consumer = $1 AND name = $2 AND event_id = ANY($3) ORDER BY held.id";
    sqlx::query_as(query).bind(consumer).bind(handler).bind(event_ids).fetch_optional(db).await
}
