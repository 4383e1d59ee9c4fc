//! The console: its pages in a real browser, its API, its index and its alerts.

mod access;
mod alerts;
mod changes;
mod events;
mod index;
mod layout;
mod pages;
mod search;
mod sessions;
pub mod stage;
mod troubles;
