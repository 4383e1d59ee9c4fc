//! Hints that wait to be published, and the turns of `ask` queries.

use std::time::Duration;

use hookonce_schemas::envelope::Event;
use hookonce_schemas::export;
use sqlx::PgConnection;

pub async fn add(db: &mut PgConnection, consumer: &str, hints: &[Event]) -> sqlx::Result<()> {
    if hints.is_empty() {
        return Ok(());
    }
    let query = sqlx::query("INSERT INTO hookonce.hints (consumer, line) SELECT $1, unnest($2::text[])");
    query.bind(consumer).bind(super::column(hints, export::to_line)).execute(db).await.map(drop)
}

pub async fn any(db: &mut PgConnection, consumer: &str) -> sqlx::Result<bool> {
    sqlx::query_scalar("SELECT EXISTS (SELECT FROM hookonce.hints WHERE consumer = $1)")
        .bind(consumer)
        .fetch_one(db)
        .await
}

/// Removes some, in a transaction that must commit only once they are published.
pub async fn take(db: &mut PgConnection, consumer: &str) -> sqlx::Result<Vec<Event>> {
    let query = "
        DELETE FROM hookonce.hints
        WHERE id = ANY(ARRAY(SELECT id FROM hookonce.hints WHERE consumer = $1 ORDER BY id LIMIT 100 FOR UPDATE SKIP LOCKED))
        RETURNING line";
    let lines: Vec<String> = sqlx::query_scalar(query).bind(consumer).fetch_all(db).await?;
    Ok(lines.iter().filter_map(|line| export::from_line(line).ok()).collect())
}

/// Whether it is time to ask, and this process is the one to do it.
pub async fn take_turn(db: &mut PgConnection, consumer: &str, source: &str, every: Duration) -> sqlx::Result<bool> {
    let query = "
        INSERT INTO hookonce.asks AS last VALUES ($1, $2, now())
        ON CONFLICT (consumer, source) DO UPDATE SET asked_at = now() WHERE last.asked_at <= now() - $3 * interval '1s'";
    Ok(sqlx::query(query).bind(consumer).bind(source).bind(every.as_secs_f64()).execute(db).await?.rows_affected() > 0)
}
