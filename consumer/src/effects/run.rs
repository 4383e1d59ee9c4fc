//! Carries a plan out in the open transaction, through the generated function, in as few calls as it can.

use std::collections::HashSet;
use std::time::Instant;

use sqlx::PgConnection;

use super::compose::{Joining, Purpose, SMALL_SET, code, compose, is_idle, note_no_rows, sets, texts};
use super::function::{self, Call};
use super::prepare::Fitness;
use super::rust::savepoint;
use crate::decide::classify::{self, Circumstances, Finding};
use crate::decide::pace::{self, Budget};
use crate::decide::plan::{Decided, Decision, Plan, Progress, Seen};
use crate::decide::turns::Turn;
use crate::error::{Fault, REHEARSED};
use crate::model::job::{Intent, Job, Step};
use crate::model::program::Program;
use crate::model::reason::Reason;

/// After a stop, at least this many decisions go into the next call.
const WINDOW_MIN: usize = 32;

/// Reads the rows that decisions depend on. This is only a guess, to be checked under a lock at each job.
pub async fn peek(db: &mut PgConnection, program: &Program, plan: &Plan<'_>) -> Result<Vec<Seen>, Fault> {
    let (mut call, mut order, mut asked) = (Call::default(), Vec::new(), HashSet::new());
    for (job, slot) in plan.jobs.iter().zip(&plan.rows.of_job) {
        if let (Ok(Intent { handler, row: Some(row), .. }), Some(slot)) = (&job.intent, slot)
            && let Some(reads) = handler.upsert.as_ref().and_then(|upsert| upsert.reads.as_ref())
            && asked.insert(slot)
        {
            call.begin_job();
            call.push(reads.peek, texts(&row.key));
            order.push(*slot);
        }
    }
    let mut rows = vec![None; plan.rows.keys.len()];
    for (slot, seen) in order.into_iter().zip(function::call(db, program, &call).await?.seen) {
        rows[slot] = seen.map(Into::into);
    }
    Ok(rows)
}

/// It ends early once the batch's budget is spent. With `keeps_conflicting`, a conflict is an event's fault.
pub async fn run<'a>(
    db: &mut PgConnection,
    program: &Program,
    plan: &Plan<'a>,
    progress: &mut Progress<'a>,
    keeps_conflicting: bool,
) -> Result<Decided<'a>, Fault> {
    let (mut decided, mut accepted): (Decided, _) = (vec![None; plan.jobs.len()], 0);
    let (mut window, mut subtransactions, began) = (usize::MAX, 0, Instant::now());
    let mut joining = Joining { size_max: usize::MAX, suspects: HashSet::new() };
    let (mut doubted, mut fitness) = (HashSet::new(), Fitness::default());
    loop {
        // The function can name the culprit of a conflict only where no other job must be repeated.
        let mut decisions = plan.ahead(progress, if keeps_conflicting { 1 } else { window });
        if decisions.is_empty() {
            return Ok(decided);
        }
        // Code runs between calls, so its job has one to itself.
        let coded = code(plan, &decisions[0]);
        let alike = decisions.iter().position(|decision| code(plan, decision).is_some());
        decisions.truncate(alike.map_or(usize::MAX, |position| position.max(1)));
        let counts: Vec<_> =
            sets(plan, &decisions, &joining).into_iter().map(|count| (count, count.to_string())).collect();
        let (call, mut purposes) = compose(program, plan, &decisions, &counts);
        let answer = match coded {
            Some((code, occasion)) => {
                purposes.push((0, Purpose::Other));
                savepoint::run(db, program, &call, code, occasion, decisions[0].turn == Turn::Rehearse).await?
            }
            None => function::call(db, program, &call).await?,
        };

        note_no_rows(plan, &mut decisions, &purposes, &answer.no_rows);
        let stop = answer.stopped_at.map(|op| purposes[op]);
        subtransactions +=
            usize::from(answer.failure.is_none() && answer.stopped_at.map_or(!purposes.is_empty(), |op| op > 0));
        let mut undone = decisions.split_off(stop.map_or(decisions.len(), |(position, _)| position));
        // Sending all the rest again after each stop would be quadratic in a batch full of them.
        window = if stop.is_some() { (2 * decisions.len()).max(WINDOW_MIN) } else { window.saturating_mul(2) };
        let (mut correction, done) = (None, decisions.len());
        let stop = stop.filter(|_| !answer.is_paused);
        if let Some((position, purpose)) = stop {
            let job = undone[0].job;
            decisions.extend(match (purpose, &answer.failure) {
                (Purpose::SkipIf, None) => Some(Decision::skipped(job, Reason::SkipIf)),
                (_, None) => {
                    correction = plan.rows.of_job[job].zip(answer.seen.into_iter().next());
                    None
                }
                (_, Some(failure)) if failure.sqlstate == REHEARSED && undone[0].turn == Turn::Rehearse => undone.pop(),
                (_, Some(failure)) => {
                    let (was_first, was_doubted) = (purposes[0].0 == position, doubted.contains(&job));
                    let finding = classify::find(failure, Circumstances { was_first, was_doubted, keeps_conflicting });
                    match (fitness.settle(db, program, failure, finding).await?, purpose) {
                        (_, Purpose::WriteMany(count)) if count > SMALL_SET => {
                            (joining.size_max, window) = (SMALL_SET, usize::MAX);
                            None
                        }
                        (_, Purpose::WriteMany(count)) => {
                            let members = undone.iter().filter(|decision| !is_idle(plan, decision)).take(count);
                            joining.suspects.extend(members.map(|decision| decision.job));
                            None
                        }
                        (Finding::Unclear, _) => {
                            doubted.insert(job);
                            None
                        }
                        (finding, _) => {
                            let hold = classify::hold(failure, finding, &steps(&plan.jobs[job], purpose));
                            Some(Decision::without_effect(job, hold))
                        }
                    }
                }
            });
        }
        // To end in the middle of the search for a culprit would be to begin it again.
        let is_searching = stop.is_some() && decisions.len() == done;
        for decision in decisions {
            plan.accept(progress, &decision);
            if decision.turn != Turn::Rehearse {
                let job = decision.job;
                (decided[job], accepted) = (Some((accepted, decision)), accepted + 1);
            }
        }
        if let Some((row, seen)) = correction {
            progress.rows[row] = seen.map(Into::into);
        }
        let budget = pace::budget(began.elapsed(), subtransactions);
        if budget != Budget::Left && !is_searching {
            plan.lines.end_early(&mut progress.turns);
            progress.turns.is_hurried = budget == Budget::Overdrawn;
        }
    }
}

/// Those that gave a failed op its values. An item's statement also reads the event's first step.
fn steps<'a>(job: &'a Job<'a>, purpose: Purpose<'a>) -> Vec<&'a Step<'a>> {
    match (purpose, &job.intent) {
        (Purpose::Effect(step), Ok(intent)) => {
            intent.effects.first().filter(|_| step.item.is_some()).into_iter().chain([step]).collect()
        }
        (Purpose::Item(step), _) => vec![step],
        _ => Vec::new(),
    }
}
