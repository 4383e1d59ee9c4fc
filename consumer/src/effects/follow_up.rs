//! `on_success` and `on_failure`: the team's SQL, run in the transaction that records how a call ended.

use hookonce_schemas::config::Call as CallSettings;
use hookonce_schemas::value::Value;
use serde::de::IgnoredAny;
use sqlx::PgConnection;

use super::function::{self, Call};
use super::prepare::Fitness;
use crate::decide::classify::{self, Circumstances, Finding};
use crate::decide::request::Fields;
use crate::error::{Fault, without_values};
use crate::model::call::{CallOutcome, Ending, Leased};
use crate::model::column::Argument;
use crate::model::program::{Op, Program};

const LOCK_NOT_AVAILABLE: &str = "55P03";

/// Runs the SQL of these calls in order, and amends the outcome of each one whose SQL fails. Gives how many
/// are done: it stops at a row that is locked, so that events never wait for a dispatcher. With `keeps_conflicting`,
/// it runs only the first call's, and a conflict is that call's fault.
pub async fn run(
    db: &mut PgConnection,
    program: &Program,
    ended: &mut [(Leased, CallOutcome)],
    keeps_conflicting: bool,
) -> Result<usize, Fault> {
    let count = if keeps_conflicting { ended.len().min(1) } else { ended.len() };
    let (ended, mut steps, mut fitness) = (&mut ended[..count], Vec::with_capacity(count), Fitness::default());
    for (leased, outcome) in ended.iter_mut() {
        steps.push(self::steps(program, leased, outcome).unwrap_or_else(|why| {
            amend(outcome, &why, &why);
            Vec::new()
        }));
    }
    let (mut from, mut doubted) = (0, None);
    loop {
        let (mut call, mut owners) = (Call::default(), Vec::new());
        for (position, steps) in steps.iter().enumerate().skip(from) {
            call.begin_job();
            for (op, arguments) in steps {
                call.push(*op, arguments.iter().map(Option::as_deref));
                owners.push(position);
            }
        }
        let answer = function::call(db, program, &call).await?;
        let Some(owner) = answer.stopped_at.map(|op| owners[op]) else { return Ok(ended.len()) };
        let Some(failure) = answer.failure else {
            from = owner;
            continue;
        };
        if failure.sqlstate == LOCK_NOT_AVAILABLE {
            return Ok(owner);
        }
        let at =
            Circumstances { was_first: owner == owners[0], was_doubted: doubted == Some(owner), keeps_conflicting };
        if fitness.settle(db, program, &failure, classify::find(&failure, at)).await? == Finding::Unclear {
            (from, doubted) = (owner, Some(owner));
        } else {
            amend(&mut ended[owner].1, &without_values(&failure.sqlstate, &failure.message), &failure.message);
            from = owner + 1;
        }
    }
}

fn steps(program: &Program, leased: &Leased, outcome: &CallOutcome) -> Result<Vec<(Op, Vec<Argument>)>, String> {
    let statements = match (program.handler(leased.handler).and_then(|it| it.call.as_ref()), outcome.ending) {
        (Some(call), Ending::Sent) => &call.follow_up.on_success[..],
        (Some(call), Ending::Failed) if !leased.on_failure_ran => &call.follow_up.on_failure,
        _ => &[],
    };
    let Some(fields) = leased.fields.as_deref().filter(|_| !statements.is_empty()) else { return Ok(Vec::new()) };
    let (mut fields, status) = (Fields::from_json(fields), outcome.status.map(|status| status.to_string()));
    let response = match outcome.response.as_deref().unwrap_or_default() {
        "" => Value::Null,
        text if serde_json::from_str::<IgnoredAny>(text).is_ok() => Value::from_json(text.trim()),
        text => Value::Text(text),
    };
    fields.0.insert(CallSettings::STATUS.into(), status.as_deref().map_or(Value::Null, Value::Json));
    fields.0.insert(CallSettings::RESPONSE.into(), response);
    let mut steps = Vec::new();
    for statement in statements {
        let arguments = statement.inputs.iter().map(|input| {
            let unfit = |why| format!(":{} does not fit {}: its value {why}", input.field, input.shown);
            input.kind.convert(fields.get(&input.field)?).map_err(unfit)
        });
        steps.push((statement.op, arguments.collect::<Result<_, _>>()?));
    }
    steps.extend(program.check_deferred.map(|op| (op, Vec::new())));
    Ok(steps)
}

/// The reply is kept, so a replay of a call that succeeded runs only its SQL.
fn amend(outcome: &mut CallOutcome, cause: &str, error: &str) {
    let told = |so_far: &str, why: &str| match outcome.ending {
        Ending::Sent => format!("the call succeeded, but on_success failed: {why}"),
        _ => format!("{so_far}; and on_failure failed: {why}"),
    };
    (outcome.cause, outcome.error) = (told(&outcome.cause, cause), told(&outcome.error, error));
    outcome.ending = Ending::Held;
}
