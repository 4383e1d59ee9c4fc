//! Shopify signs the body alone, and names the topic, the shop and sometimes the object in headers.

use super::contract::{Item, Quirks};
use crate::json::{at, text_at};
use crate::request::Request;

pub struct Shopify;

impl Quirks for Shopify {
    /// The newer "Events" name their object by topic: `productId` for `Product`.
    fn open(&self, request: &Request) -> Result<Option<Item>, String> {
        check_privacy_topic(request)?;
        const HEADER: &str = "shopify-resource-id";
        let named = || {
            let topic = request.headers.text("shopify-topic").filter(|_| request.headers.text(HEADER).is_none())?;
            let (first, rest) = topic.split_at_checked(1)?;
            text_at(request.text(), &["query_variables", &format!("{}{rest}Id", first.to_lowercase())])
        };
        Ok(named().map(|id| Item::of(request.body.clone()).with(HEADER, Some(id))))
    }
}

/// Such a topic makes an app erase or hand out data. So no other signed body, and no other shop's, may pass for one.
fn check_privacy_topic(request: &Request) -> Result<(), String> {
    let header =
        |name| request.headers.text(&format!("x-shopify-{name}")).or(request.headers.text(&format!("shopify-{name}")));
    let shape = match header("topic") {
        Some("customers/data_request") => [true, true],
        Some("customers/redact") => [true, false],
        Some("shop/redact") => [false, false],
        _ => return Ok(()),
    };
    let shops = text_at(request.text(), &["shop_domain"]).zip(header("shop-domain"));
    if !shops.is_some_and(|(signed, named)| signed.eq_ignore_ascii_case(named)) {
        return Err("the privacy request's shop_domain is not the shop in its header, which is not signed".to_owned());
    }
    let is_its_shape = ["customer", "data_request"].map(|name| at(request.text(), &[name]).is_some()) == shape;
    is_its_shape
        .then_some(())
        .ok_or_else(|| "the body is not that of the privacy topic in its header, which is not signed".to_owned())
}
