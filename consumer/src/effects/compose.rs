//! From decisions to the ops and arguments of one call of the generated function.

use std::collections::HashSet;

use super::function::Call;
use super::rust::Code;
use crate::decide::plan::{Decision, Plan, Write};
use crate::decide::turns::Turn;
use crate::model::column::Argument;
use crate::model::job::{Intent, Occasion, Row, Step};
use crate::model::program::{Op, Program};
use crate::model::redo::Mode;

/// Postgres does not say which row of a set it refused. Sets this small still save time, and are soon gone through.
pub const SMALL_SET: usize = 16;

/// Which upserts may still be written as sets. Each set that fails narrows it, so the search for a bad row ends.
pub struct Joining {
    pub size_max: usize,
    /// The jobs of small sets that failed.
    pub suspects: HashSet<usize>,
}

/// What an op in a call was for.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    SkipIf,
    Expect,
    /// A set of this many.
    WriteMany(usize),
    Item(&'a Step<'a>),
    Effect(&'a Step<'a>),
    Other,
}

pub fn code<'a>(plan: &Plan<'a>, decision: &Decision<'_>) -> Option<(&'a Code, Occasion<'a>)> {
    let job = &plan.jobs[decision.job];
    let Intent { handler, entity, once_key, .. } = job.intent.as_ref().ok().filter(|_| decision.acts)?;
    let occasion = Occasion { handler, event: job.event, entity: entity.as_deref(), once_key: once_key.as_deref() };
    Some((Code::of(&handler.spec)?, occasion))
}

pub fn texts(arguments: &[Argument]) -> impl Iterator<Item = Option<&str>> {
    arguments.iter().map(Option::as_deref)
}

fn columns(row: &Row) -> impl Iterator<Item = Option<&str>> {
    texts(&row.key).chain(texts(row.rest.as_deref().unwrap_or_default()))
}

/// The op and the row of a decision that is nothing but an upsert which can join others.
fn joinable<'a>(plan: &Plan<'a>, decision: &Decision<'_>) -> Option<(Op, &'a Row)> {
    let intent = plan.jobs[decision.job].intent.as_ref().ok()?;
    let alone = decision.write == Some(Write::Either) && !decision.acts && intent.skip_if.is_none();
    Some((intent.handler.upsert.as_ref()?.write_many.filter(|_| alone)?, intent.row.as_ref()?))
}

pub fn is_idle(plan: &Plan<'_>, decision: &Decision<'_>) -> bool {
    let asks = plan.jobs[decision.job].intent.as_ref().is_ok_and(|intent| intent.skip_if.is_some());
    decision.turn == Turn::Defer || !asks && decision.write.is_none() && !decision.acts && decision.expects.is_none()
}

/// Marks each decision whose statements all changed no row. `idle` are the ops that said so. A call is no row.
pub fn note_no_rows(
    plan: &Plan<'_>,
    decisions: &mut [Decision<'_>],
    purposes: &[(usize, Purpose<'_>)],
    idle: &[usize],
) {
    let mut counts = vec![0; decisions.len()];
    idle.iter().for_each(|op| counts[purposes[*op].0] += 1);
    for (decision, idle) in decisions.iter_mut().zip(counts).filter(|(it, _)| it.acts && it.write.is_none()) {
        let Ok(Intent { handler, effects, .. }) = &plan.jobs[decision.job].intent else { continue };
        let statements = effects.iter().filter(|step| handler.sql.iter().any(|it| it.op == step.statement.op));
        decision.no_rows = !handler.sql.is_empty() && handler.spec.rust.is_none() && statements.count() == idle;
    }
}

/// Cuts the decisions that do something into runs, and gives the length of each. A run longer than one is
/// upserts of one handler, to distinct keys, with nothing between them, so nothing is ever reordered.
pub fn sets(plan: &Plan<'_>, decisions: &[Decision<'_>], joining: &Joining) -> Vec<usize> {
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
pub fn compose<'c, 'a: 'c>(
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
        let Ok(intent) = &plan.jobs[decision.job].intent else { continue };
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
        if let Some(step) = intent.skip_if.as_ref().filter(|_| plan.mode != Mode::Redo) {
            push(Purpose::SkipIf, step.statement.op, &mut texts(&step.arguments));
        }
        if let (Some(upsert), Some(row)) = (&intent.handler.upsert, &intent.row) {
            if let (Some(reads), Some(seen)) = (&upsert.reads, &decision.expects) {
                push(Purpose::Expect, reads.expect, &mut texts(&row.key).chain([seen.as_deref()]));
            }
            if decision.write.is_some() && (intent.is_partial || !intent.items.is_empty()) {
                intent
                    .items
                    .iter()
                    .for_each(|step| push(Purpose::Item(step), step.statement.op, &mut texts(&step.arguments)));
            } else if let Some(write) = decision.write {
                let op = match write {
                    Write::Insert => upsert.insert,
                    Write::Update => upsert.update,
                    Write::Either => upsert.write,
                    Write::Delete => upsert.delete,
                };
                push(
                    Purpose::Other,
                    op,
                    &mut columns(row).chain(intent.handler.machine.is_some().then_some(decision.state)),
                );
            }
        }
        for step in intent.effects.iter().filter(|_| decision.acts) {
            push(Purpose::Effect(step), step.statement.op, &mut texts(&step.arguments));
        }
        if let Some(op) = program.check_deferred.filter(|_| code(plan, decision).is_none()) {
            push(Purpose::Other, op, &mut std::iter::empty());
        }
        if decision.turn == Turn::Rehearse && code(plan, decision).is_none() {
            push(Purpose::Other, program.undo, &mut std::iter::empty());
        }
    }
    (call, purposes)
}
