//! Providers whose events lack something that can be worked out from the request.

use hookonce_schemas::names::sha256_hex;

use super::contract::{Item, Quirks};
use crate::json::text_at;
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

pub struct Shopify;

impl Quirks for Shopify {
    /// The newer "Events" name their object by topic: `productId` for `Product`.
    fn open(&self, request: &Request) -> Result<Option<Item>, String> {
        const HEADER: &str = "shopify-resource-id";
        let named = || {
            let topic = request.headers.text("shopify-topic").filter(|_| request.headers.text(HEADER).is_none())?;
            let (first, rest) = topic.split_at_checked(1)?;
            text_at(request.text(), &["query_variables", &format!("{}{rest}Id", first.to_lowercase())])
        };
        Ok(named().map(|id| Item::of(request.body.clone()).with(HEADER, Some(id))))
    }
}
