//! From the log to one transaction. A consumer knows no provider: all that it needs is in the envelope.
//!
//! `worker` starts a `session` after each fault. That takes batches from `feed` to `engine`, which asks `route` and
//! `plan` (both pure) what to do, has the generated function of `program` do it, and keeps the books in `store`.
//! `call` empties the outbox, and `rust` runs code.

mod advice;
mod call;
mod carry_over;
pub mod convert;
pub mod drill;
mod engine;
mod fault;
mod feed;
mod hinter;
mod observe;
mod order;
mod plan;
mod program;
mod route;
mod run;
pub mod rust;
mod session;
mod settle;
pub mod sql;
pub mod store;
mod verdict;
mod worker;

pub use advice::advice;
pub use call::Sender;
pub use engine::{Batch, Committed, Engine, Role, Work};
pub use fault::Fault;
pub use verdict::Tally;
pub use worker::Worker;
