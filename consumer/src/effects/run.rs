//! Carries a plan out in the open transaction, through the generated function, in as few calls as it can.

use std::collections::HashSet;

use hookonce_schemas::names::excerpt;
use sqlx::PgConnection;

use super::function::{self, Call};
use super::rust::{Code, savepoint};
use crate::decide::plan::{Decided, Decision, Plan, Progress, Seen, Write};
use crate::error::{Class, Failure, Fault, classify, without_values};
use crate::model::column::Argument;
use crate::model::job::{Occasion, Row, Step, Task};
use crate::model::outcome::Outcome;
use crate::model::program::{Op, Program};

/// Each call that ends well leaves a subtransaction, and past 64 of them the whole server slows down.
pub const SUBTRANSACTIONS_MAX: usize = 60;
/// Postgres does not say which row of a set it refused. Sets this small still save time, and are soon gone through.
const SMALL_SET: usize = 16;

/// Which upserts may still be written as sets. Each set that fails narrows it, so the search for a bad row ends.
struct Joining {
    size_max: usize,
    /// The jobs of small sets that failed.
    suspects: HashSet<usize>,
}

/// What an op in a call was for.
#[derive(Clone, Copy)]
enum Purpose<'a> {
    SkipIf,
    Expect,
    /// A set of this many.
    WriteMany(usize),
    Effect(&'a Step<'a>),
    Other,
}

/// Reads the rows that decisions depend on. This is only a guess, to be checked under a lock at each job.
pub async fn peek(db: &mut PgConnection, program: &Program, plan: &Plan<'_>) -> Result<Vec<Seen>, Fault> {
    let (mut call, mut order, mut asked) = (Call::default(), Vec::new(), HashSet::new());
    for (job, slot) in plan.jobs.iter().zip(&plan.rows.of_job) {
        if let (Ok(Task { handler, row: Some(row), .. }), Some(slot)) = (&job.task, slot)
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

pub async fn run<'a>(
    db: &mut PgConnection,
    program: &Program,
    plan: &Plan<'a>,
    progress: &mut Progress<'a>,
) -> Result<Decided<'a>, Fault> {
    let mut decided: Decided = vec![None; plan.jobs.len()];
    let (mut window, mut subtransactions) = (usize::MAX, 0);
    let mut joining = Joining { size_max: usize::MAX, suspects: HashSet::new() };
    let mut doubted = HashSet::new();
    loop {
        let mut decisions = plan.ahead(progress, window);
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
                savepoint::run(db, program, &call, code, occasion).await?
            }
            None => function::call(db, program, &call).await?,
        };

        let stop = answer.stopped_at.map(|op| purposes[op]);
        let done = stop.map_or(decisions.len(), |(position, _)| position);
        subtransactions +=
            usize::from(answer.failure.is_none() && answer.stopped_at.map_or(!purposes.is_empty(), |op| op > 0));
        if subtransactions > SUBTRANSACTIONS_MAX && plan.jobs.len() > SUBTRANSACTIONS_MAX {
            return Err(Fault::Crowded("too many events of the batch had to be looked at alone".to_owned()));
        }
        // Sending all the rest again after each stop would be quadratic in a batch full of them.
        window = if stop.is_some() { (2 * done).max(32) } else { window.saturating_mul(2) };

        let undone = decisions.split_off(done);
        let mut correction = None;
        if let (Some((_, purpose)), Some(job)) = (stop, undone.first().map(|decision| decision.job)) {
            let outcome = match (purpose, &answer.failure) {
                (Purpose::SkipIf, None) => Some(Outcome::Skipped),
                (_, None) => {
                    correction = plan.rows.of_job[job].zip(answer.seen.into_iter().next());
                    None
                }
                (_, Some(failure)) => match (classify(&failure.sqlstate, Some(&failure.constraint)), purpose) {
                    (Class::Crowded | Class::Outage | Class::Deployment, _) => {
                        return Err(Fault::of_sqlstate(&failure.sqlstate, None, &failure.message));
                    }
                    (_, Purpose::WriteMany(count)) if count > SMALL_SET => {
                        (joining.size_max, window) = (SMALL_SET, usize::MAX);
                        None
                    }
                    (_, Purpose::WriteMany(count)) => {
                        let members = undone.iter().filter(|decision| !is_idle(plan, decision)).take(count);
                        joining.suspects.extend(members.map(|decision| decision.job));
                        None
                    }
                    (Class::Unclear { .. }, _) if doubted.insert(job) => None,
                    (Class::Unclear { waits }, _) => Some(blame(failure, purpose, waits)),
                    (class, _) => Some(blame(failure, purpose, class == Class::Heals)),
                },
            };
            decisions.extend(outcome.map(|outcome| Decision::without_effect(job, outcome)));
        }
        for decision in decisions {
            plan.accept(progress, &decision);
            let job = decision.job;
            decided[job] = Some(decision);
        }
        if let Some((row, seen)) = correction {
            progress.rows[row] = seen.map(Into::into);
        }
    }
}

fn code<'a>(plan: &Plan<'a>, decision: &Decision<'_>) -> Option<(&'a Code, Occasion<'a>)> {
    let job = &plan.jobs[decision.job];
    let Task { handler, entity, once_key, .. } = job.task.as_ref().ok().filter(|_| decision.acts)?;
    let occasion = Occasion { handler, event: job.event, entity: entity.as_deref(), once_key: once_key.as_deref() };
    Some((Code::of(&handler.spec)?, occasion))
}

fn texts(arguments: &[Argument]) -> impl Iterator<Item = Option<&str>> {
    arguments.iter().map(Option::as_deref)
}

fn columns(row: &Row) -> impl Iterator<Item = Option<&str>> {
    texts(&row.key).chain(texts(row.rest.as_deref().unwrap_or_default()))
}

/// The op and the row of a decision that is nothing but an upsert which can join others.
fn joinable<'a>(plan: &Plan<'a>, decision: &Decision<'_>) -> Option<(Op, &'a Row)> {
    let task = plan.jobs[decision.job].task.as_ref().ok()?;
    let alone = decision.write == Some(Write::Either) && !decision.acts && task.skip_if.is_none();
    Some((task.handler.upsert.as_ref()?.write_many.filter(|_| alone)?, task.row.as_ref()?))
}

fn is_idle(plan: &Plan<'_>, decision: &Decision<'_>) -> bool {
    let asks = plan.jobs[decision.job].task.as_ref().is_ok_and(|task| task.skip_if.is_some());
    !asks && decision.write.is_none() && !decision.acts && decision.expects.is_none()
}

/// Cuts the decisions that do something into runs, and gives the length of each. A run longer than one is
/// upserts of one handler, to distinct keys, with nothing between them, so nothing is ever reordered.
fn sets(plan: &Plan<'_>, decisions: &[Decision<'_>], joining: &Joining) -> Vec<usize> {
    let (mut counts, mut open, mut keys) = (Vec::new(), None, HashSet::new());
    for decision in decisions.iter().filter(|decision| !is_idle(plan, decision)) {
        let joins = joinable(plan, decision).filter(|_| !joining.suspects.contains(&decision.job));
        match (joins, counts.last_mut()) {
            (Some((op, row)), Some(count)) if open == Some(op) && *count < joining.size_max && keys.insert(&row.id) => {
                *count += 1
            }
            _ => {
                open = joins.map(|(op, _)| op);
                keys = joins.iter().map(|(_, row)| &row.id).collect();
                counts.push(1);
            }
        }
    }
    counts
}

/// The call for these decisions and, for each of its ops, the decision's position and the op's purpose.
fn compose<'c, 'a: 'c>(
    program: &Program,
    plan: &Plan<'a>,
    decisions: &'c [Decision<'a>],
    counts: &'c [(usize, String)],
) -> (Call<'c>, Vec<(usize, Purpose<'a>)>) {
    let (mut call, mut purposes) = (Call::default(), Vec::new());
    let busy: Vec<_> = decisions.iter().enumerate().filter(|(_, decision)| !is_idle(plan, decision)).collect();
    let mut rest = &busy[..];
    for (count, count_text) in counts {
        let (run, after) = rest.split_at(*count);
        rest = after;
        let (position, decision) = run[0];
        let Ok(task) = &plan.jobs[decision.job].task else { continue };
        call.begin_job();
        let mut push = |purpose, op, arguments: &mut dyn Iterator<Item = Option<&'c str>>| {
            call.push(op, arguments);
            purposes.push((position, purpose));
        };
        if let Some((op, _)) = joinable(plan, decision).filter(|_| *count > 1) {
            let rows =
                run.iter().filter_map(|(_, decision)| joinable(plan, decision)).flat_map(|(_, row)| columns(row));
            push(Purpose::WriteMany(*count), op, &mut [Some(count_text.as_str())].into_iter().chain(rows));
            continue;
        }
        if let Some(step) = task.skip_if.as_ref().filter(|_| !plan.redo) {
            push(Purpose::SkipIf, step.statement.op, &mut texts(&step.arguments));
        }
        if let (Some(upsert), Some(row)) = (&task.handler.upsert, &task.row) {
            if let (Some(reads), Some(seen)) = (&upsert.reads, &decision.expects) {
                push(Purpose::Expect, reads.expect, &mut texts(&row.key).chain([seen.as_deref()]));
            }
            if let Some(write) = decision.write {
                let op = match write {
                    Write::Insert => upsert.insert,
                    Write::Update => upsert.update,
                    Write::Either => upsert.write,
                    Write::Delete => upsert.delete,
                };
                push(
                    Purpose::Other,
                    op,
                    &mut columns(row).chain(task.handler.machine.is_some().then_some(decision.state)),
                );
            }
        }
        for step in task.effects.iter().filter(|_| decision.acts) {
            push(Purpose::Effect(step), step.statement.op, &mut texts(&step.arguments));
        }
        if let Some(op) = program.check_deferred.filter(|_| code(plan, decision).is_none()) {
            push(Purpose::Other, op, &mut std::iter::empty());
        }
    }
    (call, purposes)
}

fn blame(failure: &Failure, purpose: Purpose<'_>, waits: bool) -> Outcome {
    let mut error = failure.message.clone();
    if let Purpose::Effect(step) = purpose {
        if let Some(item) = step.item {
            error += &format!(", for item {item}");
        }
        let value = |argument: &Argument| argument.as_deref().map_or("NULL".to_owned(), excerpt);
        let values = step
            .statement
            .inputs
            .iter()
            .zip(&step.arguments)
            .map(|(input, it)| format!("{} = {}", input.field, value(it)));
        let values: indexmap::IndexSet<_> = values.collect();
        if !values.is_empty() {
            error += &format!(" ({})", Vec::from_iter(values).join(", "));
        }
    }
    if !failure.detail.is_empty() {
        error += &format!(". {}", failure.detail);
    }
    Outcome::held(waits, &without_values(&failure.sqlstate, &failure.message), &error)
}
