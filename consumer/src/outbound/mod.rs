//! What leaves a consumer after its commit. A `dispatcher` for each destination takes calls out of the outbox and
//! makes an `attempt` at each. The `fetch_requester` tells the reconciler what to fetch, and the `task_keeper`
//! wakes workers. All wait for a `permit`.

mod attempt;
mod dispatcher;
mod fetch_requester;
mod permit;
mod send;
mod task_keeper;

pub use dispatcher::Dispatcher;
pub use fetch_requester::FetchRequester;
pub use permit::Permit;
pub use send::Sender;
pub use task_keeper::TaskKeeper;
