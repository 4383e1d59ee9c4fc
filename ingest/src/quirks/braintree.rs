//! Braintree's event is XML, in base64, in a form.

use hookonce_schemas::config::Encoding;
use serde_json::Value;

use super::contract::{Item, Quirks};
use crate::request::{Request, field};
use crate::{form, signature, xml};

pub const PAYLOAD: &str = "bt_payload";

pub struct Braintree;

/// The subject has one member, named for its kind. A few kinds have no `id`.
fn entity(event: &Value) -> Option<&str> {
    let subject = event["subject"].as_object()?.values().next()?;
    ["id", "token", "payment_id"].into_iter().find_map(|name| subject[name].as_str())
}

impl Quirks for Braintree {
    fn open(&self, request: &Request) -> Result<Option<Item>, String> {
        let text = match field(&request.body, PAYLOAD).filter(|_| form::is_form(&request.body)) {
            Some(payload) => signature::decode(Encoding::Base64, &payload.replace(['\r', '\n'], ""))
                .and_then(|bytes| String::from_utf8(bytes).ok())
                .ok_or("bt_payload is not text in base64")?,
            None => request.text().to_owned(),
        };
        let event = match text.trim_start().starts_with('<') {
            true => xml::to_json(&text).ok_or("bt_payload is not well-formed XML, or is nested too deep")?,
            false => serde_json::from_str(&text).map_err(|_| "the payload is neither XML nor JSON")?,
        };
        Ok(Some(Item::of(event.to_string()).with("braintree-subject", Some(entity(&event).unwrap_or_default()))))
    }
}
