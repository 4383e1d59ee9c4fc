//! Operating hookonce. It prints nothing.
//!
//! `admin` has one implementation of each operation. The commands call it directly or through `api`, and
//! `pages` shows it to people, each as far as `access` allows. `watch` keeps the history and sends alerts.

mod access;
pub mod admin;
pub mod api;
mod pages;
mod server;
mod shared;
mod watch;

pub use server::Console;
