//! Running a handler again for events that it has met.

use std::collections::BTreeSet;

use hookonce_schemas::time::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mode {
    /// Each event takes effect once.
    Live,
    /// Only upserts run, for events that are not below their entity's version.
    Redo,
    /// All of a handler runs again, as a part of the forced redo with this ID.
    Forced(i64),
    /// The decisions of a forced redo, and none of its effects.
    Forecast,
}

/// A forced redo, as an operator asks for it.
#[derive(Debug, Clone)]
pub struct Forced {
    pub handler: String,
    /// Without any, it takes all the events that it is given.
    pub event_ids: BTreeSet<String>,
    pub tenant: Option<String>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// Gives up a run that has not ended, where it would go on with it.
    pub restarts: bool,
    pub only_no_rows: bool,
    pub new_key: bool,
    /// Default: when it begins.
    pub handled_before: Option<Time>,
}

/// What had become of an event before a forced redo.
#[derive(Debug, Clone, Copy, Default, PartialEq, sqlx::FromRow)]
pub struct Before {
    /// It is neither held nor discarded.
    pub was_handled: bool,
    pub was_applied: bool,
    /// It changed a row, or may have.
    pub had_effect: bool,
    /// Another event has had the effect of its once key, and only that one can have it again.
    pub is_once_key_anothers: bool,
    /// Its call has reached the receiver, or may have.
    pub was_sent: bool,
    /// This redo has run for its once key already.
    pub is_once_key_redone: bool,
}

/// What a forced redo will do, if nothing fails.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Forecast {
    /// For how many events the handler runs.
    pub events: u64,
    /// How many of those had an effect before, which is not undone.
    pub had_effect: u64,
    /// How many of those have a call that was sent, or may have been.
    pub calls_sent: u64,
    /// It goes on with an earlier run that did not end, and leaves out what that has done.
    pub resumes: bool,
    /// Events that were handled from then on are left out.
    pub handled_before: Time,
}
