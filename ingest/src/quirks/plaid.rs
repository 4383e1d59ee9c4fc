//! Plaid's events have no ID.

use hookonce_schemas::names::sha256_hex;

use super::contract::{Item, Quirks};
use crate::request::Request;

pub struct Plaid;

impl Quirks for Plaid {
    /// Distinct notices have equal bodies, so only their tokens tell them apart.
    fn open(&self, request: &Request) -> Result<Option<Item>, String> {
        let token = request.headers.text("plaid-verification").unwrap_or_default();
        let delivery = sha256_hex([token.as_bytes(), &request.body].concat());
        Ok(Some(Item::of(request.body.clone()).with("plaid-delivery", Some(&delivery[..32]))))
    }
}
