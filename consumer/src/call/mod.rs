//! Outbound calls. `request` and `outgoing` make the row that an event's transaction puts in the outbox. A
//! `lane` for each destination takes rows out, makes an `attempt` at each, and records what `judge` decides.

mod attempt;
mod follow_up;
mod judge;
mod lane;
pub mod outgoing;
pub mod request;
mod send;

pub use follow_up::FollowUp;
pub use judge::{Ending, Outcome};
pub use lane::{Clearance, Lane};
pub use send::Sender;
