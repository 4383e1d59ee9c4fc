//! Receive webhooks, and make each one take effect once, in order, in your own Postgres.
//!
//! Most handlers are a few lines of config. For one that needs code, write a `main` that adds it to the
//! [`App`]. That program has every command of `hookonce`.
//!
//! Implement [`Handler`], add it with [`App::handler`], and test it with [`App::trial`]. `docs/guides/rust.md` is the
//! guide, and `examples/refunds` a whole program.

#![warn(missing_docs)]

mod app;
mod commands;
mod confirm;
mod logging;
mod print;
mod private_postgres;
mod secret;
mod shutdown;
mod trial;

pub use app::App;
pub use hookonce_consumer::rust::{Call, Error, Event, Handler, Transaction};
/// The version that [`Transaction`] works with.
pub use sqlx;
pub use trial::{Enqueued, Outcome, Trial};

#[cfg(doctest)]
#[doc = include_str!("../docs/guides/rust.md")]
struct Guide;
