//! Every decision, as pure functions that are given the time.
//!
//! `route` turns an event into a job for each handler, with its values through `convert`. `plan` decides the jobs in
//! turn, by `order` and `transition`, and `settle` says what follows. `request` and `outgoing` write a call, and
//! `reply` classifies its answer.

pub mod advice;
pub mod convert;
pub mod order;
pub mod outgoing;
pub mod plan;
pub mod reply;
pub mod request;
pub mod route;
pub mod settle;
pub mod transition;
