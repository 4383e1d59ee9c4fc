//! What a provider's file may override, and what holds where it does not.

use bytes::Bytes;

use crate::request::{Reply, Request};
use crate::signature::Rejection;

/// Far above any provider's batch.
pub(crate) const ITEMS_MAX: usize = 20_000;

/// One event of a request.
#[derive(Debug, Clone, Default)]
pub struct Item {
    pub body: Bytes,
    /// What only the request around it says, as headers for selectors to read.
    pub context: Vec<(&'static str, String)>,
}

impl Item {
    pub fn of(body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), context: Vec::new() }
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

    /// `None` leaves it to the source's `form` and `batch`.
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
