//! An event, as a Rust handler sees it.

use std::time::SystemTime;

use hookonce_schemas::envelope;
use hookonce_schemas::extract::body_text;
use serde::Deserialize;

use super::error::Error;

/// A verified event that this handler has not applied before.
pub struct Event<'a>(pub(super) &'a envelope::Event);

impl<'a> Event<'a> {
    /// The name of its source in the config.
    pub fn source(&self) -> &'a str {
        &self.0.envelope.source
    }

    /// Its identity within the source. Every delivery of it has the same.
    pub fn id(&self) -> &'a str {
        &self.0.envelope.id
    }

    /// Whose event it is, where the source has `tenants`.
    pub fn tenant(&self) -> Option<&'a str> {
        self.0.envelope.tenant.as_deref()
    }

    /// Such as `charge.succeeded`.
    pub fn event_type(&self) -> &'a str {
        &self.0.envelope.event_type
    }

    /// The ID of the thing that it is about.
    pub fn entity(&self) -> Option<&'a str> {
        self.0.envelope.entity.as_deref()
    }

    /// When it happened or, if the provider does not say, when it was received.
    pub fn time(&self) -> SystemTime {
        self.0.envelope.time.into()
    }

    /// A header of the provider's request. Those that may be secret are not kept.
    pub fn header(&self, name: &str) -> Option<&'a str> {
        self.0.headers.text(&name.to_ascii_lowercase())
    }

    /// The body, byte for byte.
    pub fn body(&self) -> &'a [u8] {
        &self.0.body
    }

    /// The body as a type of yours.
    pub fn json<T: Deserialize<'a>>(&self) -> Result<T, Error> {
        Ok(serde_json::from_str(body_text(&self.0.body)?)?)
    }
}
