//! A team's code, and one run of it.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hookonce_schemas::config;
use sqlx::{AssertSqlSafe, PgConnection};

use super::error::Error;
use super::event::Event;
use super::transaction::Transaction;
use crate::error::{Failure, HANDLER_TIMED_OUT, NO_ROWS_DEAD};
use crate::model::job::Occasion;
use crate::model::program::Program;
use crate::store::outbox;

/// Under the time after which Postgres ends a transaction that is idle.
const TIME_MAX: Duration = Duration::from_secs(8);

/// An effect that is written in Rust.
///
/// What it does through the transaction commits together with the event's dedup row, or not at all. It may be
/// run more than once for one event, so it must have no other effect: use [`Transaction::call`] for those.
pub trait Handler: Send + Sync + 'static {
    /// Applies one event, within 8 seconds. After an error, a failed statement or a panic, all that it did is
    /// undone and the event is held.
    fn handle(
        &self,
        event: &Event<'_>,
        transaction: &mut Transaction<'_>,
    ) -> impl Future<Output = Result<(), Error>> + Send;
}

trait Boxed: Send + Sync {
    fn handle<'a>(&'a self, event: &'a Event, transaction: &'a mut Transaction) -> BoxFuture<'a, Result<(), Error>>;
}

impl<H: Handler> Boxed for H {
    fn handle<'a>(&'a self, event: &'a Event, transaction: &'a mut Transaction) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async { Handler::handle(self, event, transaction).await })
    }
}

/// A `Handler`, as it travels in the config to every engine that is made from it.
#[derive(Clone)]
pub struct Code(Arc<dyn Boxed>);

impl Code {
    pub fn new(handler: impl Handler) -> Self {
        Self(Arc::new(handler))
    }

    pub fn attach(&self, spec: &mut config::Handler) {
        spec.code = Some(Arc::new(self.clone()));
    }

    pub(crate) fn of(spec: &config::Handler) -> Option<&Self> {
        spec.code.as_deref().and_then(<dyn Any + Send + Sync>::downcast_ref)
    }

    /// Runs under a savepoint of the caller's, which must be rolled back after a failure.
    pub(crate) async fn run(
        &self,
        db: &mut PgConnection,
        program: &Program,
        occasion: Occasion<'_>,
    ) -> Result<(), Failure> {
        let (event, mut transaction) = (Event(occasion.event), Transaction::new(db));
        let handling = AssertUnwindSafe(self.0.handle(&event, &mut transaction)).catch_unwind();
        let ended = tokio::time::timeout(TIME_MAX, handling).await;
        // Whatever the handler made of a failed statement, the transaction is aborted.
        let calls = transaction.end()?;
        match ended {
            Ok(Ok(result)) => result?,
            Ok(Err(panic)) => Err(Error::dead(format!("the handler panicked: {}", panic_text(&*panic))))?,
            Err(_) => Err(Failure::new(HANDLER_TIMED_OUT, format!("the handler took over {} s", TIME_MAX.as_secs())))?,
        }
        for (number, call) in calls.into_iter().enumerate() {
            let arguments = call.arguments(program, occasion, number).map_err(|why| Failure::new(NO_ROWS_DEAD, why))?;
            let query = format!("SELECT {}", outbox::enqueue(|number| format!("($1::text[])[{number}]")));
            sqlx::query(AssertSqlSafe(query)).bind(arguments).execute(&mut *db).await.map_err(|it| Failure::of(&it))?;
        }
        Ok(())
    }
}

fn panic_text(panic: &(dyn Any + Send)) -> &str {
    panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied()).unwrap_or("no message")
}
