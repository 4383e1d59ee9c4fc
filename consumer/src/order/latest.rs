//! The order of an entity's events, which never depends on their arrival.

use std::cmp::Ordering;

use hookonce_schemas::config::TieBreak;
use hookonce_schemas::decimal::Decimal;
use hookonce_schemas::envelope::Rank;
use hookonce_schemas::time;
use hookonce_schemas::value::Value;

/// An event's place among those of its entity.
#[derive(Debug, Clone, PartialEq)]
pub struct Stamp {
    /// In billionths, so that unix seconds and spelled-out times compare.
    pub version: i128,
    pub rank: Rank,
    /// The value of the `tie_break` field, and not its position, so that the order can be mended later.
    pub tie: Option<String>,
    /// In billionths too.
    pub sequence: Option<i128>,
    pub event_id: String,
    /// Of the event's values.
    pub digest: i64,
}

pub fn version(value: Value<'_>) -> Option<i128> {
    match value {
        Value::Time(at) => Some(time::to_nanos(at)),
        _ => match Decimal::parse(&value.text()?) {
            Some(number) => number.scaled(9),
            None => value.time().map(time::to_nanos),
        },
    }
}

impl Stamp {
    pub fn compare(&self, other: &Self, tie_break: Option<&TieBreak>) -> Ordering {
        self.place(tie_break).cmp(&other.place(tie_break)).then_with(|| self.event_id.cmp(&other.event_id))
    }

    /// Only their IDs separate the two, and the choice matters.
    pub fn ties_with(&self, other: &Self, tie_break: Option<&TieBreak>) -> bool {
        self.place(tie_break) == other.place(tie_break) && self.digest != other.digest && self.rank != Rank::Snapshot
    }

    fn place(&self, tie_break: Option<&TieBreak>) -> (i128, Rank, Option<usize>, Option<i128>) {
        let position = tie_break.and_then(|it| it.order.iter().position(|value| Some(value) == self.tie.as_ref()));
        // A snapshot is the truth of its moment, so only the order of fetching counts.
        (self.version, self.rank, position.filter(|_| self.rank != Rank::Snapshot), self.sequence)
    }
}
