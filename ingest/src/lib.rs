//! Verify, identify, publish. Ingest keeps no state, never dedups, and knows no handler.

mod identity;
mod providers;
mod receive;
mod server;
mod signature;
mod source;

pub use providers::Outgoing;
pub use receive::Ingest;
pub use server::serve;
pub use signature::Rejection;
pub use source::{Request, Source};
