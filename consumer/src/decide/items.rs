//! The steps for the items of a `for_each`: a handler's statements, or the rows of an upsert with a `parent`. Pure.

use std::collections::HashSet;

use hookonce_schemas::selector::Scope;
use sha2::{Digest, Sha256};

use super::values::{field, identity, step};
use crate::model::job::Step;
use crate::model::outcome::Outcome;
use crate::model::program::{Handler, List, Statement};

/// Bounds on what one event makes a `for_each` do. GitHub's largest pushes have 2,048 commits.
const ITEMS_MAX: usize = 100_000;
const ARGUMENT_BYTES_MAX: usize = 128 << 20;

/// Also gives the bytes that are sent once, and that Postgres then reads for each item.
pub fn statements<'a: 'v, 'v>(
    handler: &'a Handler,
    share: &'a Statement,
    scope: Scope<'_, 'v>,
) -> Result<(Vec<Step<'a>>, usize), Outcome> {
    let items = find(handler, scope)?;
    if items.is_empty() {
        return Ok((Vec::new(), 0));
    }
    let mut steps = vec![step(share, scope, None)?];
    let repeated = bytes(&steps).saturating_mul(items.len());
    visit(handler, &items, scope, repeated, |scope, number| {
        let before = steps.len();
        for statement in &handler.sql {
            steps.push(step(statement, scope, Some(number))?);
        }
        Ok(bytes(&steps[before..]))
    })?;
    Ok((steps, repeated))
}

/// First the rows go that the list no longer has, unless it `is_partial`. The items' values are added to `digest`, so
/// that they count in a tie.
pub fn rows<'a: 'v, 'v>(
    handler: &'a Handler,
    list: &'a List,
    scope: Scope<'_, 'v>,
    is_partial: bool,
    digest: &mut Sha256,
) -> Result<Vec<Step<'a>>, Outcome> {
    let items = if is_partial { find(handler, scope).unwrap_or_default() } else { find(handler, scope)? };
    let mut keys = HashSet::new();
    let mut steps = vec![step(&list.prune, scope, None)?];
    steps[0].arguments.push(Some(items.len().to_string()));
    visit(handler, &items, scope, 0, |scope, number| {
        for (name, selector) in handler.spec.fields.iter().filter(|(_, selector)| selector.reads_item()) {
            digest.update(field(name, selector, scope)?.json().as_bytes());
            digest.update([0]);
        }
        let write = step(&list.write, scope, Some(number))?;
        let key = &write.arguments[list.item_key.clone()];
        // Either could be meant, and to keep the last would lose the other in silence.
        if !keys.insert(identity(&list.write.inputs[list.item_key.clone()], key)?) {
            return Err(Outcome::dead("for_each: two items have the same key"));
        }
        steps[0].arguments.extend_from_slice(key);
        steps.push(write);
        Ok(bytes(&steps[number..]))
    })?;
    Ok(steps.split_off(usize::from(is_partial)))
}

fn find<'v>(handler: &'v Handler, scope: Scope<'_, 'v>) -> Result<Vec<&'v str>, Outcome> {
    let Some(each) = &handler.spec.for_each else { return Ok(Vec::new()) };
    each.items(scope).ok_or_else(|| Outcome::dead(&format!("for_each: the event has no list at {each}")))
}

/// `take` gives the bytes that an item adds to those `so_far`.
fn visit<'v>(
    handler: &'v Handler,
    items: &[&'v str],
    scope: Scope<'_, 'v>,
    mut so_far: usize,
    mut take: impl FnMut(Scope<'_, 'v>, usize) -> Result<usize, Outcome>,
) -> Result<(), Outcome> {
    for (number, item) in (1..).zip(items) {
        let found =
            handler.items.walk(item.as_bytes()).map_err(|error| Outcome::dead(&format!("for_each: {error}")))?;
        so_far += take(Scope { item: Some(&found), ..scope }, number).map_err(|mut outcome| {
            if let Outcome::Held(hold) = &mut outcome {
                hold.error += &format!(", in item {number}");
            }
            outcome
        })?;
        if items.len() > ITEMS_MAX || so_far > ARGUMENT_BYTES_MAX {
            return Err(Outcome::dead("for_each: the list has over 100,000 items, or its values come to over 128 MiB"));
        }
    }
    Ok(())
}

fn bytes(steps: &[Step<'_>]) -> usize {
    steps.iter().flat_map(|step| &step.arguments).flatten().map(String::len).sum()
}
