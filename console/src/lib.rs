//! Operating hookonce: what is stuck, what happened to an event, and doing something about it.
//!
//! Everything here gives plain data, and prints nothing.

pub mod admin;
