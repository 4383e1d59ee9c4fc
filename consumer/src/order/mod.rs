//! Whether an event comes too late, too early or at its time. Pure.

pub mod latest;
pub mod states;
