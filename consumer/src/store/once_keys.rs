//! The `once_per` values whose effect has run, in the table `claims`. A batch takes all that it may need, and
//! gives back those whose effect did not run.

use sqlx::{PgConnection, Row};

use super::column;
use crate::model::job::OnceKey;

/// For each of these sorted keys, whether this transaction got it.
pub async fn take(db: &mut PgConnection, consumer: &str, once_keys: &[OnceKey<'_>]) -> sqlx::Result<Vec<bool>> {
    let mut taken = vec![false; once_keys.len()];
    if once_keys.is_empty() {
        return Ok(taken);
    }
    let query = "
        INSERT INTO hookonce.claims (key, scope, consumer) SELECT *, $3 FROM unnest($1::text[], $2::text[])
        ON CONFLICT DO NOTHING RETURNING key, scope";
    for row in sqlx::query(query)
        .bind(column(once_keys, |it| it.0))
        .bind(column(once_keys, |it| it.1))
        .bind(consumer)
        .fetch_all(db)
        .await?
    {
        if let Ok(slot) = once_keys.binary_search(&(row.try_get(0)?, row.try_get(1)?)) {
            taken[slot] = true;
        }
    }
    Ok(taken)
}

pub async fn release(db: &mut PgConnection, consumer: &str, once_keys: &[OnceKey<'_>]) -> sqlx::Result<()> {
    let query = "DELETE FROM hookonce.claims WHERE consumer = $3 AND (key, scope) IN (SELECT * FROM unnest($1::text[], $2::text[]))";
    run(db, query, consumer, once_keys).await
}

/// Notes that the effect of these changed no row.
pub async fn note_no_rows(db: &mut PgConnection, consumer: &str, once_keys: &[OnceKey<'_>]) -> sqlx::Result<()> {
    let query = "UPDATE hookonce.claims SET no_rows = true WHERE consumer = $3 AND (key, scope) IN (SELECT * FROM unnest($1::text[], $2::text[]))";
    run(db, query, consumer, once_keys).await
}

async fn run(
    db: &mut PgConnection,
    query: &'static str,
    consumer: &str,
    once_keys: &[OnceKey<'_>],
) -> sqlx::Result<()> {
    if once_keys.is_empty() {
        return Ok(());
    }
    let query = sqlx::query(query).bind(column(once_keys, |it| it.0)).bind(column(once_keys, |it| it.1));
    query.bind(consumer).execute(db).await.map(drop)
}
