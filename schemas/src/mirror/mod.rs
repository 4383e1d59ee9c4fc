//! The Stripe mirror as data: the `catalog` of kinds, the `handlers` that it stands for, and the `tables` that they
//! fill. All of it is pure.

mod catalog;
mod columns;
pub(crate) mod handlers;
pub mod tables;

pub use catalog::{Child, KINDS, Kind, OTHER_OBJECTS, Sublist};
pub use columns::Column;
pub use handlers::is_its_handler;
