//! Every decision, as pure functions that are given the time.
//!
//! `route` turns an event into a job for each handler, and `intent` finds its `values` and `items`, through `convert`.
//! `plan` decides the jobs as their `turns` come, by `order` and `transition`. `classify` says whose fault a failure is, `settle`
//! what follows from it all, and `pace` how large the next batch may be. `request`, `outgoing` and `rewrite` write a call, and
//! `reply` classifies its answer.

pub mod advice;
pub mod classify;
pub mod convert;
pub mod explain;
pub mod intent;
pub mod items;
pub mod order;
pub mod outgoing;
pub mod pace;
pub mod plan;
pub mod reply;
pub mod request;
pub mod rewrite;
pub mod route;
pub mod settle;
pub mod slots;
pub mod transition;
pub mod turns;
pub mod values;

#[cfg(test)]
mod tests;
