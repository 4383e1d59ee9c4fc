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
    if once_keys.is_empty() {
        return Ok(());
    }
    let query = "DELETE FROM hookonce.claims WHERE consumer = $3 AND (key, scope) IN (SELECT * FROM unnest($1::text[], $2::text[]))";
    sqlx::query(query)
        .bind(column(once_keys, |it| it.0))
        .bind(column(once_keys, |it| it.1))
        .bind(consumer)
        .execute(db)
        .await
        .map(drop)
}
