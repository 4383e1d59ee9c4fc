//! Deliveries from the log: each gets a row in the ledger and runs, or is a duplicate.

use std::collections::BTreeMap;
use std::convert::Infallible;

use hookonce_schemas::envelope::Event;
use sqlx::PgConnection;

use super::batch::{self, Context};
use super::report::Committed;
use crate::decide::route;
use crate::error::Fault;
use crate::model::job::Job;
use crate::model::outcome::Tally;
use crate::model::program::Program;
use crate::store::ledger;

/// With `only`, no other handler is given the events.
pub async fn run(
    db: &mut PgConnection,
    context: Context<'_>,
    events: &[Event],
    only: Option<&str>,
) -> Result<Committed, Fault> {
    let program = context.program;
    let (mut jobs, mut tallies) = (route::all(program, events, only), BTreeMap::<i32, Tally>::new());
    let new = tokio::select! {
        biased;
        new = ledger::insert(db, &jobs) => new?,
        never = route_meanwhile(program, &mut jobs) => match never {},
    };
    for duplicate in new.keep(&mut jobs)? {
        tallies.entry(duplicate.handler_id).or_default().duplicates += 1;
    }
    route::complete(program, &mut jobs);
    batch::run(db, context, jobs, tallies, false).await
}

/// Parses bodies for as long as it is left to, in turns short enough that an answer of Postgres's is soon seen.
async fn route_meanwhile<'a>(program: &'a Program, jobs: &mut [Job<'a>]) -> Infallible {
    for turn in jobs.chunks_mut(128) {
        tokio::task::yield_now().await;
        route::complete(program, turn);
    }
    std::future::pending().await
}
