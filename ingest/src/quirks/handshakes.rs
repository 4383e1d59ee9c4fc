//! Providers that try an endpoint out before they use it.

use hookonce_schemas::config::{self, KeyEncoding};
use hookonce_schemas::extract::body_text;
use serde_json::json;

use super::contract::Quirks;
use crate::json::text_at;
use crate::request::{Reply, Request, field};
use crate::signature::{Hash, Key, Rejection};

pub struct Slack;

impl Quirks for Slack {
    fn greet(&self, request: &Request) -> Result<Option<Reply>, Rejection> {
        let is_check = crate::form::is_form(&request.body) && field(&request.body, "ssl_check").is_some();
        Ok(is_check.then(Reply::default))
    }

    fn handshake(&self, request: &Request) -> Option<Reply> {
        let body = body_text(&request.body).ok().filter(|body| body.contains("url_verification"))?;
        text_at(body, &["type"]).filter(|kind| kind == "url_verification")?;
        Some(Reply::of(&json!({ "challenge": text_at(body, &["challenge"])? }).to_string()))
    }
}

pub struct Woocommerce;

impl Quirks for Woocommerce {
    fn greet(&self, request: &Request) -> Result<Option<Reply>, Rejection> {
        let is_ping = request.body.strip_prefix(b"webhook_id=").is_some_and(|id| id.iter().all(u8::is_ascii_digit));
        Ok(is_ping.then(Reply::default))
    }
}

pub struct Zoom {
    keys: Vec<Key>,
}

impl Zoom {
    pub fn new(source: &config::Source) -> Result<Self, String> {
        Ok(Self { keys: Key::all(source, Hash::Sha256, KeyEncoding::Text)? })
    }
}

impl Quirks for Zoom {
    /// Only after the request is verified: the answer is a signature of whatever it holds.
    fn handshake(&self, request: &Request) -> Option<Reply> {
        let body = body_text(&request.body).ok().filter(|body| body.contains("endpoint.url_validation"))?;
        text_at(body, &["event"]).filter(|event| event == "endpoint.url_validation")?;
        let token = text_at(body, &["payload", "plainToken"])?;
        // During a rotation, the secret that Zoom has just used.
        let signed = [b"v0:", request.headers.text("x-zm-request-timestamp")?.as_bytes(), b":", &request.body];
        let given = request.headers.text("x-zm-signature")?.to_ascii_lowercase();
        let key = self.keys.iter().find(|key| given.contains(&hex::encode(key.sign(&signed))))?;
        Some(Reply::of(&json!({ "plainToken": token, "encryptedToken": hex::encode(key.sign(&[&token])) }).to_string()))
    }
}
