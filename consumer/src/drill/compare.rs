//! Compares one table in two databases, as streams, so that its size does not matter.

use std::cmp::Ordering;

use futures_util::TryStreamExt;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use sqlx::{AssertSqlSafe, PgConnection};
use tokio::try_join;

use super::tables::Table;
use crate::model::sql::identifier;

const ROWS_SHOWN_MAX: usize = 5;

#[derive(Debug, Serialize)]
pub struct Difference {
    pub table: String,
    /// How the other side was made: `shuffled`, `reversed` or `live`.
    pub against: &'static str,
    pub rows_differing: u64,
    /// The first few.
    pub rows: Vec<RowPair>,
    /// What the handlers of this table did otherwise on the other side, each as a sentence.
    pub causes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct RowPair {
    /// Each side's row as a JSON object, if it has one.
    pub in_order: Option<Box<RawValue>>,
    pub other: Option<Box<RawValue>>,
    /// The events that carry the row's key, in each side's order.
    pub events_in_order: Vec<String>,
    pub events_other: Vec<String>,
    /// The values of its key or, without one, of its first column.
    #[serde(skip)]
    pub clue: Vec<String>,
}

/// The key, or the whole row where there is none; the row; and its clue.
type Row = (String, String, Vec<String>);

pub async fn table(
    table: &Table,
    ours: &mut PgConnection,
    theirs: &mut PgConnection,
    against: &'static str,
) -> sqlx::Result<Option<Difference>> {
    let list = |columns: &[String], cast: &str| {
        columns.iter().map(|it| format!("{}{cast}", identifier(it))).collect::<Vec<_>>().join(", ")
    };
    let rows = format!("(SELECT {} FROM {}) hookonce_row", list(&table.columns, ""), table.source);
    let digest = format!("SELECT count(*), sum(hashtextextended(hookonce_row::text, 0))::text FROM {rows}");
    let ask = |db| sqlx::query_as::<_, (i64, Option<String>)>(AssertSqlSafe(digest.clone())).fetch_one(db);
    let (our_digest, their_digest) = try_join!(ask(&mut *ours), ask(&mut *theirs))?;
    if our_digest == their_digest {
        return Ok(None);
    }

    let (key, clue) = match &table.key[..] {
        [] => ("hookonce_row".to_owned(), &table.columns[..table.columns.len().min(1)]),
        key => (format!("ROW({})", list(key, "")), key),
    };
    let sorted = format!(
        "SELECT {key}::text COLLATE \"C\", to_json(hookonce_row)::text COLLATE \"C\", array_remove(ARRAY[{}]::text[], NULL) FROM {rows} ORDER BY 1, 2",
        list(clue, "::text")
    );
    let stream = |db| sqlx::query_as::<_, Row>(AssertSqlSafe(sorted.clone())).fetch(db);
    let (mut ours, mut theirs) = (stream(ours), stream(theirs));
    let (mut our_next, mut their_next) = try_join!(ours.try_next(), theirs.try_next())?;
    let mut difference =
        Difference { table: table.name.clone(), against, rows_differing: 0, rows: Vec::new(), causes: Vec::new() };
    loop {
        let order = match (&our_next, &their_next) {
            (None, None) => return Ok(Some(difference).filter(|it| it.rows_differing > 0)),
            (Some(our), Some(their)) => our.0.cmp(&their.0),
            (Some(_), None) => Ordering::Less,
            (None, Some(_)) => Ordering::Greater,
        };
        let our = if order.is_le() { std::mem::replace(&mut our_next, ours.try_next().await?) } else { None };
        let their = if order.is_ge() { std::mem::replace(&mut their_next, theirs.try_next().await?) } else { None };
        if our != their {
            difference.note(our, their);
        }
    }
}

/// Each `table.column` whose values differ, whichever rows they stand in.
pub async fn columns(table: &Table, ours: &mut PgConnection, theirs: &mut PgConnection) -> sqlx::Result<Vec<String>> {
    let sums =
        table.columns.iter().map(|it| format!("coalesce(sum(hashtextextended({}::text, 0)), 0)", identifier(it)));
    let digests = format!("SELECT count(*), ARRAY[{}]::text[] FROM {}", Vec::from_iter(sums).join(", "), table.source);
    let ask = |db| sqlx::query_as::<_, (i64, Vec<String>)>(AssertSqlSafe(digests.clone())).fetch_one(db);
    let (ours, theirs) = try_join!(ask(ours), ask(theirs))?;
    // Where whole rows come and go, no column is to blame.
    let differing =
        table.columns.iter().zip(ours.1.iter().zip(&theirs.1)).filter(|(_, (a, b))| a != b && ours.0 == theirs.0);
    Ok(differing.map(|(column, _)| format!("{}.{column}", table.name)).collect())
}

impl RowPair {
    /// Both sides have the row, with other values in this column.
    pub fn differs_in(&self, column: &str) -> bool {
        let value =
            |row: &Option<Box<RawValue>>| serde_json::from_str::<Value>(row.as_ref()?.get()).ok()?.get(column).cloned();
        value(&self.in_order).zip(value(&self.other)).is_some_and(|(ours, theirs)| ours != theirs)
    }
}

impl Difference {
    fn note(&mut self, ours: Option<Row>, theirs: Option<Row>) {
        self.rows_differing += 1;
        if self.rows.len() < ROWS_SHOWN_MAX {
            let clue = ours.iter().chain(&theirs).next().map(|row| row.2.clone()).unwrap_or_default();
            let json = |row: Option<Row>| RawValue::from_string(row?.1).ok();
            self.rows.push(RowPair {
                in_order: json(ours),
                other: json(theirs),
                events_in_order: Vec::new(),
                events_other: Vec::new(),
                clue,
            });
        }
    }
}
