//! Reads a mirror's tables.

use std::collections::HashMap;

use hookonce_database::Link;
use hookonce_schemas::mirror::Kind;
use hookonce_schemas::time::{self, Time};
use serde_json::Value;
use sqlx::AssertSqlSafe;

const AT_ONCE: i64 = 2000;

/// Each is an object with a member for each column.
pub struct Row {
    pub own: Value,
    pub children: Vec<Value>,
}

impl Row {
    pub fn is_newer_than(&self, at: Time) -> bool {
        self.own["synced_at"].as_str().and_then(time::parse).is_some_and(|it| it > at)
    }
}

/// `schema` is a valid name, and so needs no escaping.
pub struct Tables {
    pub link: Link,
    pub schema: String,
}

impl Tables {
    fn table(&self, name: &str) -> String {
        format!("\"{}\".{name}", self.schema)
    }

    pub async fn exist(&mut self, kinds: &[&'static Kind]) -> sqlx::Result<bool> {
        let names = Vec::from_iter(kinds.iter().map(|kind| self.table(&kind.table)));
        let query = sqlx::query_scalar("SELECT bool_and(to_regclass(name) IS NOT NULL) FROM unnest($1::text[]) name");
        self.link.ask(async |db| query.bind(names).fetch_one(db).await).await
    }

    /// By ID.
    pub async fn rows(&mut self, account: &str, kind: &Kind, ids: Vec<String>) -> sqlx::Result<HashMap<String, Row>> {
        let children = kind.child.as_ref().map_or("'{}'::jsonb[]".to_owned(), |it| {
            let table = self.table(&it.table);
            format!(
                "ARRAY(SELECT to_jsonb(child.*) FROM {table} child WHERE (child.account, child.{}) = ($1, own.id))",
                it.parent
            )
        });
        let query = format!(
            "SELECT id, to_jsonb(own.*), {children} FROM {} own WHERE account = $1 AND id = ANY($2)",
            self.table(&kind.table)
        );
        let query = sqlx::query_as(AssertSqlSafe(query)).bind(account.to_owned()).bind(ids);
        let rows: Vec<(String, Value, Vec<Value>)> = self.link.ask(async |db| query.fetch_all(db).await).await?;
        Ok(rows.into_iter().map(|(id, own, children)| (id, Row { own, children })).collect())
    }

    /// Some of the IDs that are not deleted, in order.
    pub async fn ids_after(&mut self, account: &str, kind: &Kind, after: &str) -> sqlx::Result<Vec<String>> {
        let table = self.table(&kind.table);
        let query =
            format!("SELECT id FROM {table} WHERE account = $1 AND NOT deleted AND id > $2 ORDER BY id LIMIT $3");
        let query =
            sqlx::query_scalar(AssertSqlSafe(query)).bind(account.to_owned()).bind(after.to_owned()).bind(AT_ONCE);
        self.link.transact("", async |db| query.fetch_all(db).await).await
    }

    /// Some of those that have rows and are not among these.
    pub async fn other_accounts(&mut self, kind: &Kind, known: Vec<String>) -> sqlx::Result<Vec<String>> {
        let query =
            format!("SELECT DISTINCT account FROM {} WHERE account <> ALL($1) LIMIT 100", self.table(&kind.table));
        let query = sqlx::query_scalar(AssertSqlSafe(query)).bind(known);
        self.link.transact("", async |db| query.fetch_all(db).await).await
    }
}
