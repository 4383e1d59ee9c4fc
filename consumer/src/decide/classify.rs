//! Whose fault it is that an effect failed. Pure.
//!
//! An error code alone cannot tell a broken deployment from a bad value. If the statements still prepare and the
//! rights still hold, the fault is the event's.

use hookonce_schemas::names::excerpt;

use crate::error::{Class, Failure, Fault, classify, without_values};
use crate::model::column::Argument;
use crate::model::job::Step;
use crate::model::outcome::Outcome;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Finding {
    /// No event is to blame, so nothing can commit.
    Nobody,
    /// The event is dead if the handlers still fit the database. Otherwise nobody is to blame.
    DeadIfFit,
    /// A try with no other event before it will tell.
    Unclear,
    Dead,
    Waits,
    /// It would hold up the live events again.
    WaitsApart,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Circumstances {
    /// No other event came before it in the call.
    pub was_first: bool,
    /// It has been found `Unclear` before.
    pub was_doubted: bool,
    /// Its transaction has conflicted several times in a row, with no other event in it.
    pub keeps_conflicting: bool,
}

pub fn find(failure: &Failure, at: Circumstances) -> Finding {
    let code = failure.sqlstate.as_str();
    match classify(code, Some(&failure.constraint)) {
        Class::Crowded if at.keeps_conflicting => Finding::WaitsApart,
        // Extensions raise these for values, as PostGIS does for a wrong geometry.
        Class::Outage if matches!(code, "XX000" | "55000") => Finding::DeadIfFit,
        Class::Crowded | Class::Outage => Finding::Nobody,
        Class::Deployment if fits_no_event(failure) => Finding::Nobody,
        Class::Deployment => Finding::DeadIfFit,
        Class::Race if at.was_doubted => Finding::Dead,
        Class::TimedOut if at.was_first => Finding::WaitsApart,
        Class::Race | Class::TimedOut => Finding::Unclear,
        Class::Heals => Finding::Waits,
        Class::Event => Finding::Dead,
    }
}

/// What preparing would not show: a right on a sequence or inside a trigger, which has the code of a row-level
/// policy; a procedure that commits; and a Rust handler's statements.
fn fits_no_event(failure: &Failure) -> bool {
    const GRANTED: [&str; 10] =
        ["table", "view", "materialized", "foreign", "sequence", "schema", "function", "procedure", "type", "database"];
    // A team's own RAISE may begin with the same words.
    let denied = failure.message.strip_prefix("permission denied for ").and_then(|rest| rest.split_once(' '));
    failure.is_unprepared
        || matches!(failure.sqlstate.as_str(), "2D000" | "42P10")
        || failure.sqlstate == "42501" && denied.is_some_and(|(kind, _)| GRANTED.contains(&kind))
}

pub fn fault(failure: &Failure) -> Fault {
    Fault::of_sqlstate(&failure.sqlstate, None, &failure.message)
}

/// `steps` are those whose values the failed statement had.
pub fn hold(failure: &Failure, finding: Finding, steps: &[&Step<'_>]) -> Outcome {
    let mut error = failure.message.clone();
    if let Some(item) = steps.iter().find_map(|step| step.item) {
        error += &format!(", for item {item}");
    }
    let value = |argument: &Argument| argument.as_deref().map_or("NULL".to_owned(), excerpt);
    let pairs = steps.iter().flat_map(|step| step.statement.inputs.iter().zip(&step.arguments));
    let values: indexmap::IndexSet<_> = pairs.map(|(input, it)| format!("{} = {}", input.field, value(it))).collect();
    if !values.is_empty() {
        error += &format!(" ({})", Vec::from_iter(values).join(", "));
    }
    if !failure.detail.is_empty() {
        error += &format!(". {}", failure.detail);
    }
    let cause = without_values(&failure.sqlstate, &failure.message);
    match finding {
        Finding::WaitsApart => Outcome::held(true, &cause, &error).apart(),
        _ => Outcome::held(finding == Finding::Waits, &cause, &error),
    }
}
