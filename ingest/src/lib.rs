//! Verify, identify, publish. Ingest keeps no state, never dedups, and calls no provider.
//!
//! `receive` serves the routes. `source` takes a request through its `guard`, one of the `schemes` and its
//! provider's `quirks` to the `identity` of each event, as a `preset` describes them.

mod accounts;
mod guard;
mod identity;
pub mod json;
mod preset;
mod quirks;
mod receive;
mod refusal;
mod refusal_counts;
mod request;
mod schemes;
mod selectors;
mod sending;
mod server;
mod signature;
mod slots;
mod source;

pub use preset::{Setup, names as providers, setup};
pub use receive::Ingest;
pub use request::{Reply, Request};
pub use server::serve;
pub use signature::{Rejection, is_one_of};
pub use source::{Received, Source};
