//! A consumer's `ask`: the team's query for the IDs that are still open.

use hookonce_database::execute;
use sqlx::{AssertSqlSafe, PgConnection};

use crate::model::sql;

/// The query that gives at most so many of an `ask`'s IDs, as text, each with any tenant.
pub fn query(text: &str, count_max: usize) -> Result<String, String> {
    match &sql::split(text, false)?[..] {
        [only] if only.verb() == Some("select") => {
            let text = only.render(|_| String::new());
            Ok(format!(
                "SELECT id::text, to_jsonb(ask.*) ->> 'tenant' FROM ({text}) ask (id) WHERE id IS NOT NULL LIMIT {count_max}"
            ))
        }
        _ => Err("it must be one SELECT".to_owned()),
    }
}

/// Runs a `query` in the open transaction, which can then write nothing.
pub async fn list(db: &mut PgConnection, query: String) -> sqlx::Result<Vec<(String, Option<String>)>> {
    execute(db, "SET TRANSACTION READ ONLY").await?;
    sqlx::query_as(AssertSqlSafe(query)).persistent(false).fetch_all(db).await
}
