//! What follows from a batch's decisions: the final outcomes, their counts, and whom they wake.

use std::collections::BTreeMap;

use hookonce_schemas::config::{Consumer, Missing, OnNoRows};
use hookonce_schemas::envelope::{Event, Via};
use hookonce_schemas::snapshot;

use super::plan::Decided;
use crate::model::job::Job;
use crate::model::outcome::{Outcome, Tally};
use crate::model::program::Program;

/// A hint for each tie that a fetch can settle. One whose snapshot the handler would not see is not worth a read.
pub fn ties(settings: &Consumer, jobs: &[Job<'_>], decided: &Decided) -> Vec<Event> {
    let tied = decided.iter().flatten().filter(|decision| decision.tie).map(|decision| &jobs[decision.job]);
    let can_be_settled = |job: &&Job| {
        let (envelope, spec) = (&job.event.envelope, job.task.as_ref().map(|task| &task.handler.spec));
        settings.fetchable.contains(&envelope.source)
            && spec.is_ok_and(|it| {
                it.sees_snapshots() && it.takes(&envelope.source, &snapshot::type_of(&envelope.event_type))
            })
    };
    tied.filter(can_be_settled).map(|job| job.event.to_hint(Via::Tie, &[])).collect()
}

/// The final outcome on each job that was tried, counted.
pub fn settle<'j, 'a>(
    program: &Program,
    jobs: &'j [Job<'a>],
    decided: &mut Decided,
    tallies: &mut BTreeMap<i32, Tally>,
) -> Vec<(&'j Job<'a>, Outcome)> {
    let mut outcomes = Vec::with_capacity(jobs.len());
    for (job, decision) in jobs.iter().zip(decided).filter_map(|(job, decision)| Some((job, decision.take()?))) {
        let mut outcome = decision.outcome;
        if let (Outcome::Held(hold), Some(held), Some(handler)) =
            (&mut outcome, job.held, program.handler(job.handler_id))
            && hold.waits
            && held.age >= handler.spec.wait_for.0
        {
            let too_long = format!("waited longer than {}: ", handler.spec.wait_for);
            hold.cause.insert_str(0, &too_long);
            hold.error.insert_str(0, &too_long);
            (hold.waits, hold.overdue) = (false, true);
        }
        let tally = tallies.entry(job.handler_id).or_default();
        tally.count(&outcome);
        tally.ties += i64::from(decision.tie);
        let is_news = job.event.envelope.via != Via::Webhook && job.held.is_none() && !decision.is_old_news;
        tally.reconciled += i64::from(is_news);
        outcomes.push((job, outcome));
    }
    outcomes
}

/// An applied event may have made the row that another waits for. Gives the handlers that can wait so, and the
/// entities of the applied events. A state machine's own events were woken in the batch already.
pub fn to_wake<'j>(program: &Program, outcomes: &[(&'j Job<'_>, Outcome)]) -> (Vec<i32>, Vec<&'j str>) {
    let waiters = program.handlers.iter().filter(|handler| {
        handler.spec.on_no_rows == Some(OnNoRows::Wait)
            || handler.spec.rust.is_some()
            || handler.spec.upsert.as_ref().is_some_and(|it| it.missing == Missing::Wait)
    });
    let applied = outcomes.iter().filter(|(_, outcome)| *outcome == Outcome::Applied);
    let entities = applied.filter_map(|(job, _)| job.task.as_ref().ok()?.entity.as_deref());
    (waiters.map(|handler| handler.identity.id).collect(), entities.collect())
}
