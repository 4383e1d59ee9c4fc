//! A handler's values in one event, found and converted. What is missing or unfit makes a dead letter. Pure.

use std::borrow::Cow;

use hookonce_schemas::envelope::ZONE_HEADER;
use hookonce_schemas::names::{excerpt, join};
use hookonce_schemas::selector::{Scope, Selector};
use hookonce_schemas::time::{self, Time};
use hookonce_schemas::value::Value;

use crate::model::column::{Argument, Kind};
use crate::model::job::Step;
use crate::model::outcome::Outcome;
use crate::model::program::{Input, Statement};

pub fn step<'a: 'v, 'v>(
    statement: &'a Statement,
    scope: Scope<'_, 'v>,
    item: Option<usize>,
) -> Result<Step<'a>, Outcome> {
    Ok(Step { statement, arguments: arguments(&statement.inputs, scope)?, item })
}

pub fn arguments<'v>(inputs: &'v [Input], scope: Scope<'_, 'v>) -> Result<Vec<Argument>, Outcome> {
    let convert = |input: &'v Input| {
        let value = field(&input.field, &input.selector, scope)?;
        let unfit = |why| {
            refuse(&format!("the field \"{}\" does not fit {}: its value {why}", input.field, input.shown), value)
        };
        let in_its_zone = |why| input.kind.convert(Value::Time(local_time(input, value, scope).ok_or(why)?));
        input.kind.convert(value).or_else(in_its_zone).map_err(unfit)
    };
    inputs.iter().map(convert).collect()
}

/// A time that names no zone, where its member's name or its source does.
fn local_time(input: &Input, value: Value<'_>, scope: Scope<'_, '_>) -> Option<Time> {
    let zone = if input.selector.is_named_utc() { "+00:00" } else { scope.headers.text(ZONE_HEADER)? };
    time::parse_local(&value.text()?, zone.parse().ok()?)
        .filter(|_| matches!(input.kind, Kind::Timestamp { zoned: true, .. }))
}

pub fn field<'v>(name: &str, selector: &'v Selector, scope: Scope<'_, 'v>) -> Result<Value<'v>, Outcome> {
    selector
        .select(scope)
        .ok_or_else(|| Outcome::dead(&format!("the field \"{name}\" is missing: the event has no {selector}")))
}

pub fn joined<'v>(
    what: &str,
    parts: impl Iterator<Item = &'v Selector>,
    scope: Scope<'_, 'v>,
) -> Result<String, Outcome> {
    let text = |part: &'v Selector| {
        part.select(scope)
            .and_then(Value::text)
            .ok_or_else(|| Outcome::dead(&format!("{what} needs {part}, which is missing or null")))
    };
    Ok(join(&parts.map(text).collect::<Result<Vec<Cow<str>>, _>>()?))
}

pub fn refuse(cause: &str, value: Value<'_>) -> Outcome {
    Outcome::held(false, cause, &format!("{cause} ({})", excerpt(&value.json())))
}

/// A key's values as one text, which is the same wherever Postgres would find them equal.
pub fn identity(inputs: &[Input], key: &[Argument]) -> Result<String, Outcome> {
    let parts = inputs.iter().zip(key).map(|(input, value)| match value {
        Some(value) => Ok(input.kind.identity(value)),
        None => Err(Outcome::dead(&format!("the key field \"{}\" is null", input.field))),
    });
    Ok(join(&parts.collect::<Result<Vec<_>, _>>()?))
}
