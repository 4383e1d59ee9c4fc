//! Apple wraps its event in a JWS, and the transaction in that in another.

use serde_json::Value;

use super::contract::{Item, Quirks};
use crate::json::{members, text_at};
use crate::keys::jws::Jws;
use crate::request::Request;

pub const SIGNED_PAYLOAD: &str = "signedPayload";
/// Each member that is a JWS, and the one that is added with its content. The outer signature covers them.
const INNER: [(&str, &str); 3] = [
    ("signedTransactionInfo", "transactionInfo"),
    ("signedRenewalInfo", "renewalInfo"),
    ("signedAppTransactionInfo", "appTransactionInfo"),
];

pub struct Apple;

/// The member of a payload that names the app.
pub fn about(payload: &str) -> Option<&str> {
    members(payload, ["data", "summary", "externalPurchaseToken", "appData"])
        .into_iter()
        .flatten()
        .find(|it| *it != "null")
}

fn content(token: &str) -> Option<Value> {
    serde_json::from_str(&Jws::read(token)?.payload).ok()
}

fn unwrapped(token: &str) -> Option<String> {
    let mut payload = content(token)?;
    for part in payload.as_object_mut()?.values_mut().filter_map(Value::as_object_mut) {
        for (signed, plain) in INNER {
            let inner = part.get(signed).and_then(Value::as_str).and_then(content);
            part.extend(inner.map(|inner| (plain.to_owned(), inner)));
        }
    }
    Some(payload.to_string())
}

impl Quirks for Apple {
    fn open(&self, request: &Request) -> Result<Option<Item>, String> {
        let payload = match text_at(request.text(), &[SIGNED_PAYLOAD]) {
            Some(token) => unwrapped(&token).ok_or("signedPayload holds no JSON object")?,
            None => request.text().to_owned(),
        };
        let told = |name| text_at(about(&payload)?, &[name]);
        let is_sandbox = told("externalPurchaseId").is_some_and(|id| id.starts_with("SANDBOX"));
        let environment = told("environment").unwrap_or(if is_sandbox { "Sandbox" } else { "Production" }.to_owned());
        Ok(Some(Item::of(payload).with("apple-environment", Some(environment))))
    }
}
