//! Why a table differs: the events that gave its handlers a row's key, and what those handlers did otherwise.

use std::collections::BTreeMap;
use std::io;

use hookonce_schemas::names::counted;

use super::compare::Difference;
use super::history::History;
use super::order::Order;
use crate::decide::route;
use crate::model::job::Intent;
use crate::model::outcome::Tally;
use crate::model::program::{Handler, Program};
use crate::store::calls::CALLS;

/// The last ones decide how a row ends.
const EVENTS_SHOWN_MAX: usize = 12;

pub fn add_events(
    differences: &mut [Difference],
    programs: &[&Program],
    history: &History,
    other: Option<Order>,
) -> io::Result<()> {
    let handlers = || programs.iter().flat_map(|program| &program.handlers);
    // A table that no handler names is written by a trigger or a function, for any of them.
    let is_named: Vec<_> = differences.iter().map(|it| handlers().any(|handler| names(handler, &it.table))).collect();
    let mut found: BTreeMap<(usize, usize), BTreeMap<u64, String>> = BTreeMap::new();
    for number in 0..if differences.is_empty() { 0 } else { history.count() } {
        let (event, mut jobs) = (history.get(number)?, Vec::new());
        for program in programs {
            let (mut own, _) = route::deliveries(program, std::slice::from_ref(&event), None);
            route::complete(program, &mut own, &mut 0);
            jobs.extend(own);
        }
        for intent in jobs.iter().filter_map(|job| job.intent.as_ref().ok()) {
            let tables =
                differences.iter().enumerate().filter(|(at, it)| !is_named[*at] || names(intent.handler, &it.table));
            for (at, row) in
                tables.flat_map(|(table, it)| it.rows.iter().enumerate().map(move |(row, it)| ((table, row), it)))
            {
                // A call is known by its key alone.
                let clue = &row.clue[usize::from(differences[at.0].table == CALLS)..];
                if !clue.is_empty() && clue.iter().all(|clue| values(intent).any(|value| value == clue)) {
                    let events = found.entry(at).or_default();
                    events.insert(number, format!("{} ({})", event.envelope.id, event.envelope.event_type));
                    if events.len() > EVENTS_SHOWN_MAX {
                        events.pop_first();
                    }
                }
            }
        }
    }
    for ((table, row), mut events) in found {
        let row = &mut differences[table].rows[row];
        row.events_in_order = events.values().cloned().collect();
        // Only an event's first delivery counts.
        row.events_other = other
            .iter()
            .flat_map(|order| order.numbers(history.count()))
            .filter_map(|number| events.remove(&number))
            .collect();
    }
    Ok(())
}

/// `tallies` are those of the run in order and of the other, by `consumer.handler`.
pub fn add_causes(differences: &mut [Difference], programs: &[&Program], tallies: [&BTreeMap<String, Tally>; 2]) {
    for difference in differences {
        for handler in programs.iter().flat_map(|it| &it.handlers).filter(|it| names(it, &difference.table)) {
            let name = format!("{}.{}", handler.consumer, handler.name);
            let [ours, theirs] = tallies.map(|it| it.get(&name).copied().unwrap_or_default());
            let counts = |count: fn(Tally) -> i64| {
                let (ours, theirs) = (count(ours), count(theirs));
                (ours != theirs)
                    .then(|| format!("{} in order, and {theirs} when {}", counted(ours, "event"), difference.against))
            };
            let first_wins = handler.spec.upsert.iter().flat_map(|it| it.on_insert.iter());
            let mut first_wins =
                first_wins.filter(|(column, _)| difference.rows.iter().any(|row| row.differs_in(column)));
            let causes = [
                counts(|it| it.no_rows).map(|counts| {
                    format!("{name} changed no row for {counts}. If an event needs a row that another makes, set on_no_rows = \"wait\".")
                }),
                counts(|it| it.dead + it.waiting).map(|counts| format!("{name} left dead or waiting {counts}.")),
                first_wins.next().map(|(column, _)| {
                    format!("{name} gives \"{column}\" the value of whichever event comes first; move it from on_insert to set.")
                }),
            ];
            difference.causes.extend(causes.into_iter().flatten());
        }
    }
}

fn names(handler: &Handler, table: &str) -> bool {
    if table == CALLS {
        return handler.call.is_some() || handler.task.is_some();
    }
    let words = |text: &str| {
        text.split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|it| !it.is_empty())
            .map(str::to_lowercase)
            .collect::<Vec<_>>()
    };
    let texts = handler.spec.upsert.iter().map(|upsert| &upsert.table).chain(&handler.spec.sql);
    words(table).last().is_some_and(|name| texts.into_iter().any(|text| words(text).contains(name)))
}

fn values<'t>(intent: &'t Intent<'_>) -> impl Iterator<Item = &'t String> {
    let row = intent.row.iter().flat_map(|row| row.key.iter().chain(row.rest.iter().flatten()));
    row.chain(intent.items.iter().chain(&intent.effects).flat_map(|step| &step.arguments)).flatten()
}
