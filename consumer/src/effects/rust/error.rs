//! How a Rust handler says that an event did not take effect.

use std::fmt::Display;

use crate::error::{Failure, HANDLER_DEAD, HANDLER_WAITS};

/// Why an event did not take effect. `?` turns any other error into [`Error::dead`].
#[derive(Debug)]
pub struct Error {
    waits: bool,
    message: String,
}

impl Error {
    /// The event becomes a dead letter, until an operator replays it.
    pub fn dead(message: impl Display) -> Self {
        Self { waits: false, message: message.to_string() }
    }

    /// The event is tried again later, for as long as the handler's `wait_for` allows.
    pub fn wait(message: impl Display) -> Self {
        Self { waits: true, message: message.to_string() }
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::dead(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(if error.waits { HANDLER_WAITS } else { HANDLER_DEAD }, error.message)
    }
}
