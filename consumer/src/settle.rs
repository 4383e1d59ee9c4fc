//! What follows from a batch's decisions: the final verdicts, their counts, and whom they wake.

use std::collections::BTreeMap;

use hookonce_schemas::config::{Consumer, Missing, OnNoRows};
use hookonce_schemas::envelope::{Event, Via};
use hookonce_schemas::snapshot;
use sqlx::PgConnection;

use crate::program::Program;
use crate::route::Job;
use crate::run::Decided;
use crate::store::held;
use crate::verdict::{Tally, Verdict};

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

/// The final verdict on each job that was tried, counted.
pub fn settle<'j, 'a>(
    program: &Program,
    jobs: &'j [Job<'a>],
    decided: &mut Decided,
    tallies: &mut BTreeMap<i32, Tally>,
) -> Vec<(&'j Job<'a>, Verdict)> {
    let mut verdicts = Vec::with_capacity(jobs.len());
    for (job, decision) in jobs.iter().zip(decided).filter_map(|(job, decision)| Some((job, decision.take()?))) {
        let mut verdict = decision.verdict;
        if let (Verdict::Held(hold), Some(held), Some(handler)) =
            (&mut verdict, job.held, program.handler(job.handler_id))
            && hold.waits
            && held.age >= handler.spec.wait_for.0
        {
            let too_long = format!("waited longer than {}: ", handler.spec.wait_for);
            hold.cause.insert_str(0, &too_long);
            hold.error.insert_str(0, &too_long);
            (hold.waits, hold.overdue) = (false, true);
        }
        let tally = tallies.entry(job.handler_id).or_default();
        tally.count(&verdict);
        tally.ties += i64::from(decision.tie);
        let is_news = job.event.envelope.via != Via::Webhook && job.held.is_none() && !decision.is_old_news;
        tally.reconciled += i64::from(is_news);
        verdicts.push((job, verdict));
    }
    verdicts
}

/// An applied event may have made the row that another waits for, so those of its entity become due.
/// A state machine's own events were woken in the batch already.
pub async fn nudge(db: &mut PgConnection, program: &Program, verdicts: &[(&Job<'_>, Verdict)]) -> sqlx::Result<()> {
    let waiters = program.handlers.iter().filter(|handler| {
        handler.spec.on_no_rows == Some(OnNoRows::Wait)
            || handler.code.is_some()
            || handler.spec.upsert.as_ref().is_some_and(|it| it.missing == Missing::Wait)
    });
    let waiters: Vec<_> = waiters.map(|handler| handler.identity.id).collect();
    if waiters.is_empty() {
        return Ok(());
    }
    let applied = verdicts.iter().filter(|(_, verdict)| *verdict == Verdict::Applied);
    held::make_due(
        db,
        &waiters,
        &applied.filter_map(|(job, _)| job.task.as_ref().ok()?.entity.as_deref()).collect::<Vec<_>>(),
    )
    .await
}
