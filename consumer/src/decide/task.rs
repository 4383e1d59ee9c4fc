//! What one handler is to do with one event, with every value found and converted. Pure.

use std::borrow::Cow;

use hookonce_schemas::config::{self, Transition};
use hookonce_schemas::envelope::{Event, Rank};
use hookonce_schemas::names::{bounded, excerpt, glob_matches, join, short_hash};
use hookonce_schemas::selector::{Part, Scope, Selector};
use hookonce_schemas::value::Value;
use sha2::{Digest, Sha256};

use super::order;
use super::request::Fields;
use crate::model::call::Request;
use crate::model::column::Argument;
use crate::model::job::{Occasion, Row, Step, Task};
use crate::model::outcome::Outcome;
use crate::model::program::{Handler, Input, Outbound, Statement};
use crate::model::version::Version;

/// Bounds on what one event makes a `for_each` do. GitHub's largest pushes have 2,048 commits.
const ITEMS_MAX: usize = 100_000;
const ARGUMENT_BYTES_MAX: usize = 128 << 20;
/// What an argument costs in memory, however short it is.
const ARGUMENT_OVERHEAD: usize = 32;

pub fn build<'a: 'v, 'v>(handler: &'a Handler, event: &Event, scope: Scope<'_, 'v>) -> Result<Task<'a>, Outcome> {
    let spec = &handler.spec;
    let is_type = |globs: &[String]| globs.iter().any(|glob| glob_matches(glob, &event.envelope.event_type));
    let fits = |(_, it): &(usize, &'v Transition)| is_type(&it.on) && it.when.hold(scope);
    let declared = spec.states.iter().flat_map(|states| states.transitions.iter().enumerate());
    let transitions: Vec<_> = declared.filter(fits).map(|(index, _)| index).collect();
    if spec.states.is_some() && transitions.is_empty() {
        return Err(Outcome::Skipped);
    }
    let deletes = spec.upsert.as_ref().is_some_and(|upsert| is_type(&upsert.delete_on));

    let mut digest = Sha256::new();
    for (name, selector) in spec.fields.iter().filter(|(_, selector)| !deletes && !selector.reads_item()) {
        let value = field(name, selector, scope)?;
        if spec.is_ordered() && *selector != Selector::Envelope(Part::Id) {
            digest.update(value.json().as_bytes());
            digest.update([0]);
        }
    }
    let row = match &handler.upsert {
        Some(upsert) => {
            let key = arguments(&upsert.key, scope)?;
            let parts = upsert.key.iter().zip(&key).map(|(input, value)| match value {
                Some(value) => Ok(input.kind.identity(value)),
                None => Err(Outcome::dead(&format!("the key field \"{}\" is null", input.field))),
            });
            let id = join(&parts.collect::<Result<Vec<_>, _>>()?);
            Some(Row { id, key, rest: if deletes { None } else { Some(arguments(&upsert.rest, scope)?) } })
        }
        None => None,
    };
    let entity = match (&spec.entity, &row) {
        (Some(parts), _) => Some(joined("entity", parts.iter(), scope)?),
        (None, Some(row)) => Some(row.id.clone()),
        (None, None) => event.envelope.entity.as_ref().map(|entity| match &event.envelope.account {
            // Two shops may each have an order 1001.
            Some(account) if spec.is_ordered() => join(&[account, entity]),
            _ => entity.clone(),
        }),
    };
    if spec.is_ordered() && entity.is_none() {
        return Err(Outcome::dead("the event has no @entity to be ordered by; set the handler's `entity`"));
    }
    let version = spec.is_ordered().then(|| version(handler, event, scope, deletes, digest)).transpose()?;
    let once_key =
        spec.once_per.as_ref().map(|names| joined("once_per", names.iter().map(|name| &spec.fields[name]), scope));
    let once_key = once_key.transpose()?;
    let (mut effects, repeated) = effects(handler, scope)?;
    if let Some(outbound) = &handler.call {
        let occasion = Occasion { handler, event, entity: entity.as_deref(), once_key: once_key.as_deref() };
        let arguments = call(occasion, outbound, scope, spec)?;
        effects.push(Step { statement: &outbound.enqueue, arguments, item: None });
    }
    let of_row = row.iter().flat_map(|row| row.key.iter().chain(row.rest.iter().flatten()));
    let arguments = of_row.chain(effects.iter().flat_map(|step| &step.arguments));
    Ok(Task {
        weight: repeated + arguments.map(|it| it.as_ref().map_or(0, String::len) + ARGUMENT_OVERHEAD).sum::<usize>(),
        handler,
        entity,
        version,
        row,
        transitions,
        once_key,
        skip_if: handler.skip_if.as_ref().map(|statement| step(statement, scope, None)).transpose()?,
        effects,
    })
}

fn version<'v>(
    handler: &'v Handler,
    event: &Event,
    scope: Scope<'_, 'v>,
    deletes: bool,
    digest: Sha256,
) -> Result<Version, Outcome> {
    let spec = &handler.spec;
    let selector = spec.version.as_ref().unwrap_or(&Selector::Envelope(Part::Time));
    let value = selector
        .select(scope)
        .ok_or_else(|| Outcome::dead(&format!("the version is missing: the event has no {selector}")))?;
    let number = order::number(value)
        .ok_or_else(|| refuse(&format!("the version at {selector} is neither a number nor a time"), value))?;
    let tie = spec.tie_break.as_ref().and_then(|it| spec.fields[&it.field].select(scope)?.text());
    Ok(Version {
        number,
        rank: if deletes { Rank::Deleted } else { event.envelope.rank },
        tie: tie.map(|text| bounded(&text).into_owned()),
        sequence: event.envelope.sequence.as_deref().and_then(|text| order::number(Value::Text(text))),
        event_id: event.envelope.id.clone(),
        digest: short_hash(digest),
    })
}

/// Also gives the bytes that are sent once, and that Postgres then reads for each item.
fn effects<'a: 'v, 'v>(handler: &'a Handler, scope: Scope<'_, 'v>) -> Result<(Vec<Step<'a>>, usize), Outcome> {
    let Some((list, share)) = handler.spec.for_each.as_ref().zip(handler.share.as_ref()) else {
        return Ok((handler.sql.iter().map(|statement| step(statement, scope, None)).collect::<Result<_, _>>()?, 0));
    };
    let items = list.0.select(scope).and_then(Value::items);
    let items = items.ok_or_else(|| Outcome::dead(&format!("for_each: the event has no list at {}", list.0)))?;
    if items.is_empty() {
        return Ok((Vec::new(), 0));
    }
    let bytes_of = |step: &Step| step.arguments.iter().flatten().map(String::len).sum::<usize>();
    let mut steps = vec![step(share, scope, None)?];
    let repeated = bytes_of(&steps[0]).saturating_mul(items.len());
    let mut bytes = repeated;
    for (number, item) in (1..).zip(&items) {
        let found =
            handler.items.walk(item.as_bytes()).map_err(|error| Outcome::dead(&format!("for_each: {error}")))?;
        for statement in &handler.sql {
            let step =
                step(statement, Scope { item: Some(&found), ..scope }, Some(number)).map_err(|mut outcome| {
                    if let Outcome::Held(hold) = &mut outcome {
                        hold.error += &format!(", in item {number}");
                    }
                    outcome
                })?;
            bytes += bytes_of(&step);
            steps.push(step);
        }
        if items.len() > ITEMS_MAX || bytes > ARGUMENT_BYTES_MAX {
            return Err(Outcome::dead("for_each: the list has over 100,000 items, or its values come to over 128 MiB"));
        }
    }
    Ok((steps, repeated))
}

fn call<'a: 'v, 'v>(
    occasion: Occasion<'_>,
    outbound: &Outbound,
    scope: Scope<'_, 'v>,
    spec: &'a config::Handler,
) -> Result<Vec<Argument>, Outcome> {
    let mut fields = Fields::default();
    for (name, selector) in spec.fields.iter().filter(|(_, selector)| !selector.reads_item()) {
        fields.0.insert(name.into(), field(name, selector, scope)?);
    }
    let arguments = |call: &config::Call| {
        // They are written anew for each attempt, but a value that cannot go in one should show now.
        fields.headers(call)?;
        let key = call.key.as_ref().map_or_else(|| Ok(occasion.derived_key(0)), |template| fields.key(template))?;
        let request = fields.request(spec, call, || Request::original(occasion.event))?;
        occasion.arguments(outbound.destination, key, request, Some(fields.to_json()))
    };
    spec.call.as_ref().map_or(Ok(Vec::new()), arguments).map_err(|why| Outcome::dead(&why))
}

fn step<'a: 'v, 'v>(statement: &'a Statement, scope: Scope<'_, 'v>, item: Option<usize>) -> Result<Step<'a>, Outcome> {
    Ok(Step { statement, arguments: arguments(&statement.inputs, scope)?, item })
}

fn arguments<'v>(inputs: &'v [Input], scope: Scope<'_, 'v>) -> Result<Vec<Argument>, Outcome> {
    let convert = |input: &'v Input| {
        let value = field(&input.field, &input.selector, scope)?;
        let unfit = |why| {
            refuse(&format!("the field \"{}\" does not fit {}: its value {why}", input.field, input.shown), value)
        };
        input.kind.convert(value).map_err(unfit)
    };
    inputs.iter().map(convert).collect()
}

fn field<'v>(name: &str, selector: &'v Selector, scope: Scope<'_, 'v>) -> Result<Value<'v>, Outcome> {
    selector
        .select(scope)
        .ok_or_else(|| Outcome::dead(&format!("the field \"{name}\" is missing: the event has no {selector}")))
}

fn joined<'v>(what: &str, parts: impl Iterator<Item = &'v Selector>, scope: Scope<'_, 'v>) -> Result<String, Outcome> {
    let text = |part: &'v Selector| {
        part.select(scope)
            .and_then(Value::text)
            .ok_or_else(|| Outcome::dead(&format!("{what} needs {part}, which is missing or null")))
    };
    Ok(join(&parts.map(text).collect::<Result<Vec<Cow<str>>, _>>()?))
}

fn refuse(cause: &str, value: Value<'_>) -> Outcome {
    Outcome::held(false, cause, &format!("{cause} ({})", excerpt(&value.json())))
}
