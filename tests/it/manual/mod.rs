//! The manual is true: its links lead somewhere, its examples run, and its reference comes from the code.

mod configs;
mod generated;
mod links;
mod page;
mod scripts;
