//! The public keys of providers that sign with a private one. Only `downloads` does I/O.

pub mod certificate;
pub mod downloaded;
pub mod downloads;
pub mod jws;
pub mod public;
