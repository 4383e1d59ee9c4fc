//! The order of an entity's events, which never depends on their arrival.

use std::cmp::Ordering;

use hookonce_schemas::config::TieBreak;
use hookonce_schemas::decimal::Decimal;
use hookonce_schemas::envelope::Rank;
use hookonce_schemas::time;
use hookonce_schemas::value::Value;

use crate::model::version::Version;

/// In billionths.
pub fn number(value: Value<'_>) -> Option<i128> {
    match value {
        Value::Time(at) => Some(time::to_nanos(at)),
        _ => match Decimal::parse(&value.text()?) {
            Some(number) => number.scaled(9),
            None => value.time().map(time::to_nanos),
        },
    }
}

pub fn compare(own: &Version, other: &Version, tie_break: Option<&TieBreak>) -> Ordering {
    by_content(own, other, tie_break).then_with(|| own.event_id.cmp(&other.event_id))
}

/// Only their IDs separate the two, and the choice matters.
pub fn is_tie(own: &Version, other: &Version, tie_break: Option<&TieBreak>) -> bool {
    by_content(own, other, tie_break).is_eq() && own.digest != other.digest && own.rank != Rank::Snapshot
}

fn by_content(own: &Version, other: &Version, tie_break: Option<&TieBreak>) -> Ordering {
    // Version 1 stored no stage, and what it stored compares as it did.
    let stages = own.stage.zip(other.stage).filter(|_| own.rank != Rank::Snapshot);
    let by_stage = stages.map_or(Ordering::Equal, |(own, other)| own.cmp(&other));
    place(own, tie_break).cmp(&place(other, tie_break)).then(by_stage)
}

fn place(version: &Version, tie_break: Option<&TieBreak>) -> (i128, Rank, Option<usize>, Option<i128>) {
    let position = tie_break.and_then(|it| it.order.iter().position(|value| Some(value) == version.tie.as_ref()));
    // A snapshot is the truth of its moment, so only the order of fetching counts.
    (version.number, version.rank, position.filter(|_| version.rank != Rank::Snapshot), version.sequence)
}
