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
    /// Only where the tables have that column.
    pub tenant: Option<String>,
}

impl Tables {
    /// The condition on the rows of one table of a query, whose `$1` and `$2` are the account and the tenant.
    fn is_theirs(&self, alias: &str) -> String {
        let of_tenant =
            if self.tenant.is_some() { format!("{alias}.tenant = $2") } else { "$2::text IS NULL".to_owned() };
        format!("{alias}.account = $1 AND {of_tenant}")
    }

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
                "ARRAY(SELECT to_jsonb(child.*) FROM {table} child WHERE {} AND child.{} = own.id)",
                self.is_theirs("child"),
                it.parent
            )
        });
        let query = format!(
            "SELECT id, to_jsonb(own.*), {children} FROM {} own WHERE {} AND id = ANY($3)",
            self.table(&kind.table),
            self.is_theirs("own")
        );
        let query = sqlx::query_as(AssertSqlSafe(query)).bind(account.to_owned()).bind(self.tenant.clone()).bind(ids);
        let rows: Vec<(String, Value, Vec<Value>)> = self.link.ask(async |db| query.fetch_all(db).await).await?;
        Ok(rows.into_iter().map(|(id, own, children)| (id, Row { own, children })).collect())
    }

    /// Some of the IDs that are not deleted, in order.
    pub async fn ids_after(&mut self, account: &str, kind: &Kind, after: &str) -> sqlx::Result<Vec<String>> {
        let table = self.table(&kind.table);
        let query = format!(
            "SELECT id FROM {table} own WHERE {} AND NOT deleted AND id > $3 ORDER BY id LIMIT $4",
            self.is_theirs("own")
        );
        let query = sqlx::query_scalar(AssertSqlSafe(query))
            .bind(account.to_owned())
            .bind(self.tenant.clone())
            .bind(after.to_owned())
            .bind(AT_ONCE);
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
