//! Message services, which carry the event as text inside their own JSON. Where that is JSON too, it is unwrapped in place.

use hookonce_schemas::config::Encoding;
use indexmap::IndexMap;
use serde::de::IgnoredAny;

use super::contract::{Item, Quirks};
use crate::json::{at, is_object_or_list, replace, text_at};
use crate::request::Request;
use crate::signature;

pub struct AwsSns;

impl Quirks for AwsSns {
    fn open(&self, request: &Request) -> Result<Option<Item>, String> {
        let message = text_at(request.text(), &["Message"]).filter(|it| is_object_or_list(it));
        Ok(message.and_then(|it| replace(request.text(), &["Message"], &it)).map(Item::of))
    }
}

pub struct GooglePlay;

impl Quirks for GooglePlay {
    /// The kind of a notification is the name of one of its members.
    fn open(&self, request: &Request) -> Result<Option<Item>, String> {
        const DATA: &[&str] = &["message", "data"];
        let decoded = || String::from_utf8(signature::decode(Encoding::Base64, &text_at(request.text(), DATA)?)?).ok();
        let body = decoded().filter(|it| is_object_or_list(it)).and_then(|it| replace(request.text(), DATA, &it));
        let Some(body) = body.or_else(|| at(request.text(), DATA).map(|_| request.text().to_owned())) else {
            return Ok(None);
        };
        let data = at(&body, DATA).and_then(|it| serde_json::from_str::<IndexMap<String, IgnoredAny>>(it).ok());
        let kind = data.unwrap_or_default().into_keys().find(|name| name.ends_with("Notification"));
        Ok(Some(Item::of(body).with("play-kind", Some(kind.unwrap_or_default()))))
    }
}
