//! The words that every other folder speaks. Data only: no I/O, and no decisions.

pub mod call;
pub mod column;
pub mod filter;
pub mod job;
pub mod machine;
pub mod outcome;
pub mod position;
pub mod program;
pub mod reason;
pub mod redo;
pub mod sql;
pub mod version;
