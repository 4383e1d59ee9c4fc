//! What follows from a batch's decisions: the final outcomes, their counts, and whom they wake. Pure.

use std::collections::BTreeMap;
use std::time::Duration;

use hookonce_schemas::config::{Consumer, Missing, OnNoRows};
use hookonce_schemas::envelope::{Event, Rank, Via};
use hookonce_schemas::time::Time;
use hookonce_schemas::{mirror, snapshot};

use super::plan::{Decided, Decision, Plan};
use super::turns::Turn;
use crate::model::job::{Job, Key, Settled};
use crate::model::outcome::{Outcome, Tally};
use crate::model::program::Program;

/// A waiting event is tried again after a quarter of its age, within these bounds.
const RETRY_AFTER_MIN: Duration = Duration::from_secs(1);
const RETRY_AFTER_MAX: Duration = Duration::from_secs(300);

/// A hint for each event whose tie a fetch can settle, or whose list it can complete.
pub fn to_fetch(settings: &Consumer, settled: &[Settled<'_>]) -> Vec<Event> {
    // A snapshot has all that Stripe would give.
    let lacks_items = |it: &Settled| {
        let is_partial = it.job.intent.as_ref().is_ok_and(|intent| intent.is_partial);
        is_partial && it.outcome == Outcome::Applied && it.job.event.envelope.rank != Rank::Snapshot
    };
    let unsure =
        settled.iter().filter(|it| (it.tied_with.is_some() || lacks_items(it)) && can_be_fetched(settings, it.job));
    let hint = |it: &Settled| match &it.job.intent {
        // To anyone else, what a mirror fetches is a backfill, or adding one would make their delayed webhooks stale.
        // Hints merge by their entity, and its events may name none.
        Ok(intent) if mirror::is_its_handler(&intent.handler.name) => {
            let named = it.job.event.amended(|it| it.entity = it.entity.take().or(intent.entity.clone()));
            named.to_hint(Via::Backfill, &[])
        }
        _ => it.job.event.to_hint(Via::Tie, &[]),
    };
    unsure.map(hint).collect()
}

/// An object whose snapshot the handler would not see is not worth a read.
pub fn can_be_fetched(settings: &Consumer, job: &Job<'_>) -> bool {
    let (envelope, spec) = (&job.event.envelope, job.intent.as_ref().map(|intent| &intent.handler.spec));
    settings.fetchable.contains(&envelope.source)
        && spec
            .is_ok_and(|it| it.sees_snapshots() && it.takes(&envelope.source, &snapshot::type_of(&envelope.event_type)))
}

/// A hint for each fetch that was given up, and that an operator has replayed.
pub fn fetches_again(settled: &[Settled<'_>], now: Time) -> Vec<Event> {
    let replayed = settled.iter().filter(|it| it.outcome == Outcome::Skipped && it.job.event.is_unfetched());
    replayed.map(|it| it.job.event.to_hint_again(now)).collect()
}

/// The final outcome of each job that was tried, counted.
pub fn settle<'a>(plan: &Plan<'a>, decided: Decided<'a>, tallies: &mut BTreeMap<i32, Tally>) -> Vec<Settled<'a>> {
    let (overtakers, mut settled) = (overtakers(plan, &decided), Vec::with_capacity(plan.jobs.len()));
    for (_, Decision { job: index, turn, mut outcome, reason, tied_with, no_rows, acts, is_old_news, .. }) in
        decided.into_iter().flatten()
    {
        let job = &plan.jobs[index];
        // It stays as it was, and due.
        if turn == Turn::Defer && job.held.is_some() {
            continue;
        }
        let mut retry_in = None;
        if let (Outcome::Held(hold), Ok(intent)) = (&mut outcome, &job.intent)
            && hold.waits
        {
            let (age, wait_for) = (job.held.map_or(Duration::ZERO, |held| held.age), intent.handler.spec.wait_for);
            if age < wait_for.0 {
                retry_in = Some((age / 4).clamp(RETRY_AFTER_MIN, RETRY_AFTER_MAX).min(wait_for.0 - age));
            } else {
                let too_long = format!("waited longer than {wait_for}: ");
                hold.cause.insert_str(0, &too_long);
                hold.error.insert_str(0, &too_long);
                (hold.waits, hold.overdue) = (false, true);
            }
        }
        let tally = tallies.entry(job.handler_id).or_default();
        tally.count(&outcome, job.is_for_a_task());
        tally.ties += i64::from(tied_with.is_some());
        tally.no_rows += i64::from(no_rows);
        let is_by_time = job.intent.as_ref().is_ok_and(|it| it.version.is_some() && it.handler.spec.version.is_none());
        tally.untimed += i64::from(is_by_time && job.event.envelope.is_untimed() && job.held.is_none());
        let was_missed = !matches!(job.event.envelope.via, Via::Webhook | Via::Backfill) && !is_old_news;
        tally.reconciled += i64::from(was_missed && job.held.is_none());
        let overtaker = overtakers[index].map(|other| plan.jobs[other].event.envelope.id.as_str());
        let overtaken_by = job.held.and_then(|held| held.overtaken_by.as_deref()).or(overtaker);
        settled.push(Settled { job, outcome, reason, overtaken_by, tied_with, no_rows, has_acted: acts, retry_in });
    }
    settled
}

/// After how many other decisions the job was applied.
fn applied_at(decided: &Decided, job: usize) -> Option<usize> {
    decided[job].as_ref().filter(|(_, it)| it.outcome == Outcome::Applied).map(|(at, _)| *at)
}

/// For each job in the log's order: the later one of its line that was the first to be applied, if it came first.
fn overtakers(plan: &Plan<'_>, decided: &Decided) -> Vec<Option<usize>> {
    let mut overtakers = vec![None; plan.jobs.len()];
    for (_, line, _) in plan.lines.all().filter(|(_, line, _)| !plan.jobs[line[0]].has_states()) {
        let mut first: Option<(usize, usize)> = None;
        for &job in line.iter().rev() {
            match applied_at(decided, job) {
                Some(at) if first.is_none_or(|(earliest, _)| at < earliest) => first = Some((at, job)),
                _ => overtakers[job] = first.map(|(_, job)| job),
            }
        }
    }
    overtakers
}

/// For the waiting events that got no decision: each line in the log's order that may have some, with the last job
/// that was applied in it.
pub fn passers<'a>(plan: &Plan<'a>, decided: &Decided) -> Vec<(Key<'a>, &'a Job<'a>)> {
    let lines = plan.lines.all().filter(|(_, line, _)| !plan.jobs[line[0]].has_states());
    let lines = lines.filter(|(_, line, is_whole)| !is_whole || line.iter().any(|job| decided[*job].is_none()));
    let last_applied = |line: &[usize]| line.iter().rev().copied().find(|job| applied_at(decided, *job).is_some());
    lines.filter_map(|(key, line, _)| Some((key, &plan.jobs[last_applied(line)?]))).collect()
}

/// The lines that are to be tried next, and not only on their timers.
pub fn to_wake<'a>(program: &Program, plan: &Plan<'a>, decided: &Decided, was_hurried: bool) -> Vec<Key<'a>> {
    // An applied event may have made the row that another of its entity waits for.
    let waiters = program.handlers.iter().filter(|handler| {
        handler.spec.on_no_rows == Some(OnNoRows::Wait)
            || handler.spec.rust.is_some()
            || handler.spec.upsert.as_ref().is_some_and(|it| it.missing == Missing::Wait)
    });
    let applied = || (0..plan.jobs.len()).filter(|job| applied_at(decided, *job).is_some());
    let entities = || applied().filter_map(|job| plan.jobs[job].intent.as_ref().ok()?.entity.as_deref());
    let mut lines = Vec::from_iter(waiters.flat_map(|it| entities().map(|entity| (entity, it.identity.id))));

    for (key, line, is_whole) in plan.lines.all() {
        let is_deferred = |job: &usize| decided[*job].as_ref().is_some_and(|(_, it)| it.turn == Turn::Defer);
        let has_moved_on = |job: &usize| plan.jobs[*job].held.is_some() && applied_at(decided, *job).is_some();
        let has_advanced = |job: &usize| decided[*job].as_ref().is_some_and(|(_, it)| it.advances);
        let is_unfinished = match plan.jobs[line[0]].has_states() {
            // Without a move there is nothing new to try, and a slow event that waits would wake itself for ever.
            true => was_hurried && line.iter().any(has_advanced) || !is_whole && line.iter().any(has_moved_on),
            false => line.iter().any(is_deferred),
        };
        lines.extend(is_unfinished.then_some(key));
    }
    lines.sort_unstable();
    lines.dedup();
    lines
}
