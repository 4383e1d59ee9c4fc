//! The decisions, with no database. `scripts/mutants` shows that these tests notice a change to any of them.

mod batch;
mod rig;

mod advice;
mod calls;
mod classify;
mod convert;
mod explain;
mod intent;
mod order;
mod pace;
mod plan;
mod reply;
mod rewrite;
mod route;
mod settle;
mod states;
mod turns;
