//! The sign-ins that have not ended, each by the hash of its cookie.

use hookonce_schemas::time::Time;
use sqlx::PgConnection;

pub async fn add(db: &mut PgConnection, hash: &str, ends_at: Time) -> sqlx::Result<()> {
    let query = "
        WITH ended AS (DELETE FROM hookonce.console_sessions WHERE ends_at < now())
        INSERT INTO hookonce.console_sessions VALUES ($1, $2)";
    sqlx::query(query).bind(hash).bind(ends_at).execute(db).await.map(drop)
}

/// Those of these that are there, each with its end.
pub async fn find(db: &mut PgConnection, hashes: &[String]) -> sqlx::Result<Vec<(String, Time)>> {
    let query = sqlx::query_as("SELECT hash, ends_at FROM hookonce.console_sessions WHERE hash = ANY($1)");
    query.bind(hashes).fetch_all(db).await
}

pub async fn remove(db: &mut PgConnection, hashes: &[String]) -> sqlx::Result<()> {
    sqlx::query("DELETE FROM hookonce.console_sessions WHERE hash = ANY($1)").bind(hashes).execute(db).await.map(drop)
}
