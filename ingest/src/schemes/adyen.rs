//! Adyen's standard webhooks: each item carries an HMAC over eight of its own fields.

use hookonce_schemas::config::{self, Encoding, KeyEncoding};
use hookonce_schemas::time::Time;
use serde_json::{Value, json};

use super::contract::{Scheme, signing_key};
use crate::json::{items_at, members, text_at};
use crate::request::Request;
use crate::signature::{self, Hash, Key, Rejection};

pub struct Adyen {
    keys: Vec<Key>,
}

impl Adyen {
    pub fn new(source: &config::Source) -> Result<Self, String> {
        Ok(Self { keys: Key::all(source, Hash::Sha256, KeyEncoding::Hex)? })
    }
}

/// The text that is signed, and the signature.
fn read(item: &str) -> (String, Option<String>) {
    let [reference, original, account, own_reference, amount, code, success, additional] = members(
        item,
        [
            "pspReference",
            "originalReference",
            "merchantAccountCode",
            "merchantReference",
            "amount",
            "eventCode",
            "success",
            "additionalData",
        ],
    );
    let [value, currency] = members(amount.unwrap_or_default(), ["value", "currency"]);
    let signed = [reference, original, account, own_reference, value, currency, code, success];
    let signed = signed.map(|json| json.and_then(|json| text_at(json, &[])).unwrap_or_default());
    (signed.join(":"), additional.and_then(|json| text_at(json, &["hmacSignature"])))
}

impl Scheme for Adyen {
    fn verify(&self, request: &Request, _: Time) -> Result<(), Rejection> {
        let items = crate::quirks::adyen::items(&request.body).ok_or(Rejection::NoItems)?;
        items.into_iter().try_for_each(|item| {
            let (signed, signature) = read(item);
            signature::verify(&self.keys, Encoding::Base64, signature.as_deref(), &[signed])
        })
    }

    /// Takes a whole notification, or one item.
    fn sign(&self, request: &mut Request, _: Time) -> Result<(), String> {
        let text = String::from_utf8_lossy(&request.body);
        let mut body: Value = serde_json::from_str(&text).map_err(|error| error.to_string())?;
        if items_at(&text, &["notificationItems"]).is_empty() {
            body = json!({ "live": "false", "notificationItems": [{ "NotificationRequestItem": body }] });
        }
        for wrapped in body["notificationItems"].as_array_mut().into_iter().flatten() {
            let wrong = "an Adyen event is an object, alone or in notificationItems[].NotificationRequestItem";
            let item = wrapped.get_mut("NotificationRequestItem").ok_or(wrong)?;
            let signature = signing_key(&self.keys)?.sign(&[read(&item.to_string()).0]);
            let additional = item.as_object_mut().ok_or(wrong)?.entry("additionalData").or_insert(json!({}));
            let signature = signature::encode(Encoding::Base64, &signature).into();
            additional.as_object_mut().ok_or(wrong)?.insert("hmacSignature".to_owned(), signature);
        }
        request.body = body.to_string().into();
        Ok(())
    }
}
