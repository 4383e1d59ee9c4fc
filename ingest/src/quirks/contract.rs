//! What a provider's file may override, and what holds where it does not.

use bytes::Bytes;
use hookonce_schemas::envelope::Headers;

use crate::request::{Reply, Request};
use crate::signature::Rejection;

/// Far above any provider's batch.
pub(crate) const ITEMS_MAX: usize = 20_000;

/// One event of a request.
#[derive(Debug, Clone, Default)]
pub struct Item {
    pub body: Bytes,
    /// What only the request around it says, as headers for selectors to read.
    pub context: Vec<(String, Option<String>)>,
    /// The body as version 1 made it, where that differs.
    pub former_body: Option<String>,
}

impl Item {
    pub fn of(body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..Self::default() }
    }

    /// Without a value the header is left out, also if the request has one of that name.
    pub fn with(mut self, header: &str, value: Option<impl Into<String>>) -> Self {
        self.context.push((header.to_owned(), value.map(Into::into)));
        self
    }

    /// Its context, in place of any of the request's own headers of those names.
    pub fn headers(&self, own: &Headers) -> Headers {
        self.given().chain(own.iter().filter(|(name, _)| !self.replaces(name))).collect()
    }

    pub fn given(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.context.iter().filter_map(|(name, value)| Some((name.as_bytes(), value.as_ref()?.as_bytes())))
    }

    pub fn replaces(&self, header: &[u8]) -> bool {
        self.context.iter().any(|(name, _)| name.as_bytes() == header)
    }
}

pub trait Quirks: Send + Sync {
    /// Answers a request that is not signed, and that holds no event.
    fn greet(&self, _: &Request) -> Result<Option<Reply>, Rejection> {
        Ok(None)
    }

    /// Answers a verified request that holds no event.
    fn handshake(&self, _: &Request) -> Option<Reply> {
        None
    }

    /// Refuses a method or a path that the provider does not use. `segments` follow any token.
    fn route(&self, request: &Request, segments: &[String]) -> Result<(), Rejection> {
        if !segments.is_empty() {
            return Err(Rejection::Path);
        }
        if request.is_get { Err(Rejection::Method) } else { Ok(()) }
    }

    /// The JSON that a request wraps. `None` leaves it to the source's `form`. The error holds nothing of the body.
    fn open(&self, _: &Request) -> Result<Option<Item>, String> {
        Ok(None)
    }

    /// `None` leaves it to the source's `batch`.
    fn items(&self, _: &Request) -> Result<Option<Vec<Item>>, Rejection> {
        Ok(None)
    }

    /// In place of the source's `reply`.
    fn reply(&self, _: &Request) -> Option<Reply> {
        None
    }

    /// For `hookonce send`: from an event's JSON to the request that the provider would make.
    fn shape(&self, _: &mut Request) -> Result<(), String> {
        Ok(())
    }

    /// Why a handler that takes these types is probably wrong.
    fn advice(&self, _takes: &dyn Fn(&str) -> bool) -> Option<&'static str> {
        None
    }
}
