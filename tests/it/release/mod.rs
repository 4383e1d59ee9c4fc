//! Today's binary and library on what the first release left: `tests/data/release-1`.
//!
//! These tests use none of the internal crates, so that no reshaping of those can take a promise along.

mod answers;
mod dump;
mod fixture;
mod help;
mod kept;
mod library;
mod records;
mod renamed;
mod schemas;
mod upgrade;
