//! What orders the events of one entity. That of the last event applied is the entity's version.

use hookonce_schemas::envelope::Rank;

/// An event's place among those of its entity.
#[derive(Debug, Clone, PartialEq)]
pub struct Version {
    /// In billionths, so that unix seconds and spelled-out times compare.
    pub number: i128,
    pub rank: Rank,
    /// The value of the `tie_break` field, and not its position, so that the order can be mended later.
    pub tie: Option<String>,
    /// In billionths too.
    pub sequence: Option<i128>,
    /// Of an event that is about the entity itself, if its preset knows.
    pub stage: Option<u8>,
    pub event_id: String,
    /// Of the event's values.
    pub digest: i64,
}
