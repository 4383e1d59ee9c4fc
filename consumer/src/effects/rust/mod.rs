//! Handlers in Rust. The public items here are the library's, so each one is a promise.

mod call;
mod code;
mod error;
mod event;
pub(crate) mod savepoint;
mod transaction;

pub use call::Call;
pub use code::{Code, Handler};
pub use error::Error;
pub use event::Event;
pub use transaction::Transaction;
