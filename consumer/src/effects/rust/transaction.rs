//! The open transaction, as far as a Rust handler may use it.

use std::fmt;

use futures_util::future::{self, BoxFuture};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use sqlx::postgres::{PgArguments, PgQueryResult, PgRow, PgStatement, PgTypeInfo};
use sqlx::{Describe, Either, Execute, Executor, PgConnection, Postgres, SqlStr};

use super::call::Call;
use crate::error::{Failure, NO_ROWS_DEAD};
use crate::model::sql;

/// The transaction that holds the event's dedup row. `&mut *transaction` is an [`Executor`] for sqlx.
///
/// It runs SELECT, INSERT, UPDATE, DELETE, MERGE and CALL; hookonce begins and ends it. A statement that fails
/// fails the event, even if the handler goes on, so use `ON CONFLICT` where a conflict is expected.
pub struct Transaction<'a> {
    db: &'a mut PgConnection,
    first_failure: FirstFailure,
    calls: Vec<Call>,
}

#[derive(Default)]
struct FirstFailure(Option<Failure>);

impl FirstFailure {
    /// Other errors, such as a row that does not decode, leave the transaction whole.
    fn note(&mut self, error: &sqlx::Error) {
        if error.as_database_error().is_some() {
            self.0.get_or_insert_with(|| Failure::of(error));
        }
    }
}

impl<'a> Transaction<'a> {
    pub(super) fn new(db: &'a mut PgConnection) -> Self {
        Self { db, first_failure: FirstFailure::default(), calls: Vec::new() }
    }

    /// Puts a call in the outbox. It is sent after the commit, and never if the event is rolled back.
    pub fn call(&mut self, call: Call) {
        self.calls.push(call);
    }

    pub(super) fn end(self) -> Result<Vec<Call>, Failure> {
        self.first_failure.0.map_or(Ok(self.calls), Err)
    }

    fn vet<'q>(&mut self, mut query: impl Execute<'q, Postgres>) -> sqlx::Result<(SqlStr, Option<PgArguments>)> {
        let arguments = query.take_arguments().map_err(sqlx::Error::Encode)?;
        let text = query.sql();
        let why = match sql::split(text.as_str(), false) {
            Ok(statements) if statements.iter().all(|it| it.verb().is_some()) => return Ok((text, arguments)),
            Ok(_) => sql::VERBS_ALLOWED.to_owned(),
            Err(why) => why,
        };
        self.first_failure.0.get_or_insert_with(|| Failure::new(NO_ROWS_DEAD, why.clone()));
        Err(sqlx::Error::InvalidArgument(why))
    }
}

impl fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Transaction")
    }
}

impl<'c> Executor<'c> for &'c mut Transaction<'_> {
    type Database = Postgres;

    fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> BoxStream<'e, sqlx::Result<Either<PgQueryResult, PgRow>>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        match self.vet(query) {
            Ok(query) => self.db.fetch_many(query).inspect_err(|error| self.first_failure.note(error)).boxed(),
            Err(error) => stream::iter([Err(error)]).boxed(),
        }
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, sqlx::Result<Option<PgRow>>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        match self.vet(query) {
            Ok(query) => self.db.fetch_optional(query).inspect_err(|error| self.first_failure.note(error)).boxed(),
            Err(error) => future::err(error).boxed(),
        }
    }

    fn prepare_with<'e>(self, sql: SqlStr, parameters: &'e [PgTypeInfo]) -> BoxFuture<'e, sqlx::Result<PgStatement>>
    where
        'c: 'e,
    {
        self.db.prepare_with(sql, parameters).inspect_err(|error| self.first_failure.note(error)).boxed()
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, sqlx::Result<Describe<Postgres>>>
    where
        'c: 'e,
    {
        self.db.describe(sql).inspect_err(|error| self.first_failure.note(error)).boxed()
    }
}
