//! What leaves a consumer after its commit. A `dispatcher` for each destination takes calls out of the outbox and
//! makes an `attempt` at each. The `fetch_requester` tells the reconciler what to fetch. Both wait for a `permit`.

mod attempt;
mod dispatcher;
mod fetch_requester;
mod permit;
mod send;

pub use dispatcher::Dispatcher;
pub use fetch_requester::FetchRequester;
pub use permit::Permit;
pub use send::Sender;
