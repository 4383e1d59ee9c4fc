//! Runs a source's `tenants` query. It can only read.

use std::io;
use std::time::Duration;

use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, FromRow};

use crate::Link;

/// Of one answer.
pub const ROWS_MAX: usize = 200_000;
const SETTINGS: &str = "SET TRANSACTION READ ONLY; SET LOCAL statement_timeout = '5s'";
const TIMEOUT: Duration = Duration::from_secs(8);

pub struct TenantsQuery {
    link: Link,
    text: String,
}

impl TenantsQuery {
    pub fn new(link: Link, text: &str) -> Self {
        Self { link, text: text.trim().trim_end_matches(';').to_owned() }
    }

    /// Pairs of an ID and a secret, of these tenants or of all. A blank secret is left out, as anyone could sign with it.
    pub async fn secrets(&mut self, ids: Option<&[String]>) -> sqlx::Result<Vec<(String, String)>> {
        let rows: Vec<(String, String)> = self.select("coalesce(secret::text, '')", ids).await?;
        Ok(rows.into_iter().map(|(id, it)| (id, it.trim().to_owned())).filter(|(_, it)| !it.is_empty()).collect())
    }

    /// Pairs of an ID and its row as a JSON object, less the secret.
    pub async fn rows(&mut self, ids: Option<&[String]>) -> sqlx::Result<Vec<(String, String)>> {
        self.select("jsonb_strip_nulls(to_jsonb(tenants.*) - 'secret')::text", ids).await
    }

    async fn select<T>(&mut self, column: &str, ids: Option<&[String]>) -> sqlx::Result<Vec<T>>
    where
        T: for<'r> FromRow<'r, PgRow> + Send + Unpin,
    {
        // The line break ends any comment.
        let query = format!(
            "SELECT id::text, {column} FROM ({}\n) tenants WHERE id IS NOT NULL AND ($1::text[] IS NULL OR id::text = ANY($1)) LIMIT {ROWS_MAX}",
            self.text
        );
        let query = sqlx::query_as(AssertSqlSafe(query)).persistent(false).bind(ids);
        let asking = self.link.try_out(SETTINGS, async |db| query.fetch_all(db).await);
        let late = |_| io::Error::new(io::ErrorKind::TimedOut, format!("no answer within {TIMEOUT:?}"));
        tokio::time::timeout(TIMEOUT, asking).await.map_err(late)?
    }
}
