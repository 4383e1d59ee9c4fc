//! From the log to one transaction. A consumer knows no provider: all that it needs is in the envelope.
//!
//! A folder uses only those above it, and `tests/it/layers.rs` holds that:
//!
//! | Folder | Job |
//! |---|---|
//! | `error`, `model` | The words |
//! | `decide`, `store` | Pure decisions; the only SQL on hookonce's own tables. Neither uses the other |
//! | `effects` | The only code that touches the team's tables |
//! | `engine`, `outbound` | One batch in one transaction; calls and fetch requests. Neither uses the other |
//! | `worker`, `drill` | The loops that feed the engine |

mod decide;
pub mod drill;
mod effects;
mod engine;
mod error;
pub mod model;
mod outbound;
pub mod store;
mod worker;

pub use decide::advice::advice;
pub use effects::changes::TableChange;
pub use effects::rust;
pub use engine::{Checked, Committed, Engine, Forcing, Role, Tried};
pub use error::Fault;
pub use model::outcome::Tally;
pub use outbound::Sender;
pub use worker::{Worker, check_log_move};
