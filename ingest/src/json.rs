//! Looking into a body whose shape is a provider's own, with every value kept as it was written.

use std::collections::HashMap;

use bytes::Bytes;
use hookonce_schemas::names::sha256_hex;
use hookonce_schemas::value::Value;
use serde_json::value::RawValue;

/// Where a name stands twice the last one counts, as it does for selectors.
pub fn at<'a>(json: &'a str, path: &[&str]) -> Option<&'a str> {
    path.iter().try_fold(json, |json, name| {
        Some(serde_json::from_str::<HashMap<String, &RawValue>>(json).ok()?.get(*name)?.get())
    })
}

pub fn text_at(json: &str, path: &[&str]) -> Option<String> {
    Some(Value::from_json(at(json, path)?).text()?.into_owned())
}

pub fn items_at<'a>(json: &'a str, path: &[&str]) -> Vec<&'a str> {
    at(json, path).and_then(|list| Value::from_json(list).items()).unwrap_or_default()
}

/// The bytes tell a form from JSON, since the content type is not signed.
pub(crate) fn is_form(body: &[u8]) -> bool {
    body.first().is_some_and(u8::is_ascii_alphanumeric) && body.contains(&b'=')
}

pub(crate) fn from_form(body: &[u8]) -> Bytes {
    let mut fields = form_urlencoded::parse(body).peekable();
    match fields.next_if(|(name, _)| name == "payload") {
        Some((_, json)) => json.into_owned().into(),
        None => serde_json::Value::from_iter(fields).to_string().into(),
    }
}

/// The same for every way of writing one JSON value.
pub(crate) fn content_hash(json: &str) -> Option<String> {
    let mut value: serde_json::Value = serde_json::from_str(json).ok()?;
    value.sort_all_objects();
    Some(sha256_hex(value.to_string()))
}
