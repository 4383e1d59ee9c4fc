//! How far a consumer has read in a partition, and how that moves.

use std::ops::Range;

use hookonce_broker::Partition;

/// Under it stands the position in a built-in log that has been moved to Kafka.
pub const FORMER_PARTITION: i32 = -1;

#[derive(Debug, Clone, PartialEq, sqlx::FromRow)]
pub struct Position {
    pub topic_id: String,
    pub next_offset: i64,
    pub fingerprint: Option<i64>,
    pub origin: i64,
}

#[derive(Debug, Clone)]
pub struct Move {
    pub partition: Partition,
    pub from: Position,
    pub to: Position,
    pub losses: Vec<Loss>,
}

#[derive(Debug, Clone)]
pub enum Loss {
    /// These offsets were deleted before they were read.
    Deleted(Range<i64>),
    /// The log is not the one that was being read, so what it lost is unknown.
    Replaced,
}
