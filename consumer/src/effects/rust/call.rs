//! An outbound call, as a Rust handler writes it. Pure.

use std::fmt::Display;

use hookonce_schemas::names::suggest;
use serde::Serialize;

use crate::decide::request::{self, FORM, Fields, JSON};
use crate::model::call::Request;
use crate::model::column::Argument;
use crate::model::job::Occasion;
use crate::model::program::Program;

/// A POST to one of the consumer's destinations, for [`Transaction::call`](super::Transaction::call).
///
/// Values are escaped where they land. One that cannot be sent makes the event a dead letter.
#[must_use]
pub struct Call {
    destination: String,
    segments: Vec<String>,
    key: Option<String>,
    headers: Vec<(String, String)>,
    body: Result<Request, String>,
}

impl Call {
    /// A call with the body `{}`.
    pub fn to(destination: impl Into<String>) -> Self {
        let body = Ok(Request::of(JSON, "{}".to_owned()));
        Self { destination: destination.into(), segments: Vec::new(), key: None, headers: Vec::new(), body }
    }

    /// Adds segments to the destination's URL: `["orders", id, "capture"]`.
    pub fn path(mut self, segments: impl IntoIterator<Item = impl Display>) -> Self {
        self.segments.extend(segments.into_iter().map(|segment| request::in_url(&segment.to_string())));
        self
    }

    /// The idempotency key. One key makes one call to a destination, whichever events ask for it. For a tenant's
    /// event it is made to begin with the tenant's ID and a colon.
    ///
    /// Default: a UUID made from the handler's `once_per` values or the event's identity, and from the call's
    /// place among those of the event.
    pub fn key(self, key: impl Display) -> Self {
        Self { key: Some(request::token(&key.to_string())), ..self }
    }

    /// Adds a header. It is stored until the call is finished, so secrets belong in the destination's `headers`.
    pub fn header(mut self, name: &str, value: impl Display) -> Self {
        self.headers.push((name.to_owned(), request::in_header(&value.to_string())));
        self
    }

    /// Sets the body, as JSON.
    pub fn json(self, body: &impl Serialize) -> Self {
        Self { body: to_json(body).map(|text| Request::of(JSON, text)), ..self }
    }

    /// Sets the body, as a form, from a struct or a map.
    pub fn form(self, body: &impl Serialize) -> Self {
        let form = to_json(body).and_then(|text| match text.starts_with('{') {
            true => request::form(Fields::from_json(&text).0.iter().map(|(name, value)| (&**name, *value))),
            false => Err("a call's form must be a struct or a map".to_owned()),
        });
        Self { body: form.map(|text| Request::of(FORM, text)), ..self }
    }

    pub(super) fn arguments(
        self,
        program: &Program,
        occasion: Occasion<'_>,
        number: usize,
    ) -> Result<Vec<Argument>, String> {
        let (known, name) = (&program.registration.destinations, &self.destination);
        let unknown = || format!("the consumer has no destination \"{name}\"; {}", suggest(name, known.keys()));
        let destination = *known.get(name).ok_or_else(unknown)?;
        if self.segments.iter().any(String::is_empty) {
            return Err("a part of the call's path is empty".to_owned());
        }
        let mut request = self.body?;
        request.path = self.segments.iter().map(|segment| format!("/{segment}")).collect();
        request.headers.extend(self.headers);
        let key = self.key.map_or_else(|| occasion.derived_key(number), |key| occasion.given_key(key));
        occasion.arguments(destination, key, request, None)
    }
}

fn to_json(body: &impl Serialize) -> Result<String, String> {
    serde_json::to_string(body).map_err(|error| format!("the call's body cannot be written: {error}"))
}
