//! Each provider's signatures and identities, and the mechanisms that they share.

mod apis;
mod identities;
mod keys;
mod mechanisms;
mod over_http;
pub mod presets;
mod reported;
mod vectors;
