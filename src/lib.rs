//! Receive webhooks, and make each one take effect once, in order, in your own Postgres.

mod app;
mod commands;
mod logging;
mod print;
mod shutdown;

pub use app::App;
