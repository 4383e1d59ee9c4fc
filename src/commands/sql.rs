//! `sql`: a look into a consumer's database, for those who have no client at hand.

use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::TryStreamExt;
use hookonce_consumer::store;
use hookonce_schemas::config::{Needs, Which};
use serde_json::{Map, Value};
use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, Column, Either, PgConnection, Row};

use super::arguments::only;
use super::context::Context;
use crate::print;

const ROWS_MAX: usize = 10_000;

#[derive(clap::Args)]
pub struct Arguments {
    /// One statement or several
    sql: String,
    /// Whose database. Default: the config's only consumer
    #[arg(long, value_name = "NAME")]
    consumer: Option<String>,
    /// Print each statement's rows as an array of objects, whose values are text or null
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub async fn run(self, context: &Context) -> Result<()> {
        let config = context.load(&Needs { offline: true, ..Needs::consumers(Which::named_or_all(self.consumer)) })?;
        let name = only("--consumer", config.consumers.keys().cloned())?;
        let run = async |db: &mut PgConnection| {
            let (mut answers, mut rows) = (sqlx::raw_sql(AssertSqlSafe(self.sql)).fetch_many(db), Vec::new());
            while let Some(answer) = answers.try_next().await? {
                match answer {
                    Either::Right(row) if rows.len() < ROWS_MAX => rows.push(row),
                    Either::Right(_) => {}
                    Either::Left(done) => show(&std::mem::take(&mut rows), done.rows_affected(), self.json)?,
                }
            }
            anyhow::Ok(())
        };
        // A person is watching, and can interrupt.
        let result = store::link(&config.consumers[&name])?.with_patience(Duration::MAX).ask(run).await;
        result.map_err(|error| match error.downcast_ref::<sqlx::Error>() {
            Some(sqlx::Error::Database(error)) => anyhow!("Postgres: {}", error.message()),
            Some(error) => anyhow!("Postgres: {error}"),
            None => error,
        })
    }
}

fn cells(row: &PgRow) -> impl Iterator<Item = (&str, Option<String>)> {
    row.columns().iter().map(|column| (column.name(), row.get_unchecked(column.ordinal())))
}

fn show(rows: &[PgRow], count: u64, as_json: bool) -> std::io::Result<()> {
    if rows.len() == ROWS_MAX && count > ROWS_MAX as u64 {
        print::note(format!("only the first {ROWS_MAX} rows are shown; use psql for more"));
    }
    if as_json {
        let object = |row| cells(row).map(|(name, cell)| (name.to_owned(), Value::from(cell))).collect::<Map<_, _>>();
        return print::json(&Vec::from_iter(rows.iter().map(object)));
    }
    if let Some(first) = rows.first() {
        let texts = |row| Vec::from_iter(cells(row).map(|(_, cell)| cell.unwrap_or_default()));
        print::table(cells(first).map(|(name, _)| name), rows.iter().map(texts))?;
    }
    print::line(format!("({})", print::count(count, "row")))
}
