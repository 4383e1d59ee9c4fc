//! What can become of one event in one handler.

use hookonce_schemas::names::printable;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const ERROR_BYTES_MAX: usize = 2000;
pub const UNTIMED_FIX: &str = "if the body has a time or a version, name it as the handler's `version`";

#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    Applied,
    Stale,
    Skipped,
    Held(Box<Hold>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Hold {
    /// Waiting, as opposed to dead.
    pub waits: bool,
    /// Dead only because it waited too long, so it still wakes with its entity.
    pub overdue: bool,
    /// It is retried beside the live events, and never in front of them.
    pub is_apart: bool,
    /// The same for like failures, and free of payload, so that it can be grouped by and logged.
    pub cause: String,
    /// The cause with this event's particulars.
    pub error: String,
}

impl Outcome {
    pub fn held(waits: bool, cause: &str, error: &str) -> Self {
        let storable = |text: &str| printable(&text[..text.floor_char_boundary(ERROR_BYTES_MAX)]).into_owned();
        Self::Held(Box::new(Hold {
            waits,
            overdue: false,
            is_apart: false,
            cause: storable(cause),
            error: storable(error),
        }))
    }

    pub fn dead(cause: &str) -> Self {
        Self::held(false, cause, cause)
    }

    pub fn waiting(cause: &str) -> Self {
        Self::held(true, cause, cause)
    }

    #[must_use]
    pub fn apart(mut self) -> Self {
        if let Self::Held(hold) = &mut self {
            hold.is_apart = true;
        }
        self
    }

    pub fn waits(&self) -> bool {
        matches!(self, Self::Held(hold) if hold.waits)
    }

    /// As the `hookonce.outcome` type spells it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Applied => "applied",
            Self::Stale => "stale",
            Self::Skipped => "skipped",
            Self::Held(hold) if hold.waits => "waiting",
            Self::Held(_) => "dead",
        }
    }
}

/// How many of each, for one handler.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema, sqlx::FromRow)]
pub struct Tally {
    pub applied: i64,
    pub stale: i64,
    pub skipped: i64,
    pub duplicates: i64,
    /// Events that only their ID ordered against another with different values.
    pub ties: i64,
    /// Events that no webhook had brought before the reconciler did.
    pub reconciled: i64,
    /// Those of the applied events whose statements changed no row.
    #[serde(default)]
    pub no_rows: i64,
    pub waiting: i64,
    pub dead: i64,
    /// Tasks that a worker has yet to run.
    #[serde(default)]
    pub queued: i64,
    /// Events that had no time of their own, and were ordered by that of their receipt.
    #[serde(skip)]
    #[sqlx(default)]
    pub untimed: i64,
}

impl Tally {
    pub(crate) fn count(&mut self, outcome: &Outcome, is_for_a_task: bool) {
        *match outcome {
            Outcome::Applied if is_for_a_task => &mut self.queued,
            Outcome::Applied => &mut self.applied,
            Outcome::Stale => &mut self.stale,
            Outcome::Skipped => &mut self.skipped,
            Outcome::Held(hold) if hold.waits => &mut self.waiting,
            Outcome::Held(_) => &mut self.dead,
        } += 1;
    }
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.applied += other.applied;
        self.stale += other.stale;
        self.skipped += other.skipped;
        self.duplicates += other.duplicates;
        self.ties += other.ties;
        self.reconciled += other.reconciled;
        self.no_rows += other.no_rows;
        self.waiting += other.waiting;
        self.dead += other.dead;
        self.queued += other.queued;
        self.untimed += other.untimed;
    }
}
