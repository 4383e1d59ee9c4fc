//! A mended handler, run again for events that it has met: only its upsert or, forced, all of it.

use std::collections::HashSet;

use hookonce_schemas::envelope::Event;
use sqlx::PgConnection;

use super::batch::{self, Batch, Context};
use super::report::Committed;
use crate::decide::route;
use crate::error::Fault;
use crate::model::redo::{Forced, Forecast, Mode};
use crate::store::ledger;
use crate::store::redos::{self, Run};

pub async fn run(
    db: &mut PgConnection,
    context: Context<'_>,
    events: &[Event],
    handler: &str,
) -> Result<Committed, Fault> {
    let (mut jobs, count) = route::deliveries(context.program, events, Some(handler));
    ledger::keep_handled(db, &mut jobs).await?;
    batch::run(db, context, Batch { jobs, count, mode: Mode::Redo }).await
}

/// A forced redo or its forecast, from its first batch to its last.
pub struct Forcing {
    pub(super) asked: Forced,
    pub(super) run: Run,
    pub(super) is_forecast: bool,
    /// What a forecast's batches would have stored.
    pub(super) foreseen: HashSet<String>,
    pub forecast: Forecast,
}

impl Forcing {
    pub(super) fn new(asked: Forced, run: Run, is_forecast: bool) -> Self {
        let forecast =
            Forecast { resumes: run.id.is_some(), handled_before: run.handled_before, ..Forecast::default() };
        Self { asked, run, is_forecast, foreseen: HashSet::new(), forecast }
    }

    pub(super) fn absorb(&mut self, committed: &mut Committed) {
        self.foreseen.extend(committed.marks.drain(..));
        for before in committed.run_again.drain(..) {
            self.forecast.events += 1;
            self.forecast.had_effect += u64::from(before.had_effect);
            self.forecast.calls_sent += u64::from(before.was_sent);
        }
    }
}

pub async fn force(
    db: &mut PgConnection,
    context: Context<'_>,
    events: &[Event],
    forcing: &Forcing,
) -> Result<Committed, Fault> {
    let (Forcing { asked, run, .. }, program) = (forcing, context.program);
    let mode = match run.id.filter(|_| !forcing.is_forecast) {
        Some(id) if redos::enter(db, id, asked.new_key).await? => Mode::Forced(id),
        Some(_) => return Err(Fault::Outage("another process has brought this redo to its end".to_owned())),
        None => Mode::Forecast,
    };
    let (mut jobs, count) = route::deliveries(program, events, Some(&asked.handler));
    // Once keys are needed to choose.
    route::complete(program, &mut jobs, &mut 0);
    let count = jobs.iter().find(|job| !job.is_routed).map_or(count, |job| job.number);
    jobs.retain(|job| job.number < count);
    redos::choose(db, &program.registration.consumer, (run, asked.only_no_rows), &forcing.foreseen, &mut jobs).await?;
    batch::run(db, context, Batch { jobs, count, mode }).await
}
