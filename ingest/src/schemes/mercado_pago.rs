//! Mercado Pago: an HMAC over the object's ID, a request ID and a time. Its own library checks no age.

use hookonce_schemas::config::{self, Encoding, KeyEncoding};
use hookonce_schemas::time::Time;

use super::contract::{Scheme, signing_key};
use crate::json::text_at;
use crate::request::Request;
use crate::signature::{self, Hash, Key, Rejection};

const HEADER: &str = "x-signature";
const ID: &str = "data.id";

pub struct MercadoPago {
    keys: Vec<Key>,
}

impl MercadoPago {
    pub fn new(source: &config::Source) -> Result<Self, String> {
        Ok(Self { keys: Key::all(source, Hash::Sha256, KeyEncoding::Text)? })
    }
}

fn manifest(request: &Request, id: Option<&str>, timestamp: &str) -> String {
    let pairs = [("id", id), ("request-id", request.headers.text("x-request-id")), ("ts", Some(timestamp))];
    pairs.into_iter().filter_map(|(name, value)| Some(format!("{name}:{};", value?))).collect()
}

fn id_in_body(request: &Request) -> Option<String> {
    text_at(request.text(), &["data", "id"])
}

impl Scheme for MercadoPago {
    fn verify(&self, request: &Request, _: Time) -> Result<(), Rejection> {
        let (line, id) = (request.header(HEADER)?, request.parameter(ID));
        let entries = |prefix| line.split(',').filter_map(move |it| it.trim().strip_prefix(prefix));
        let timestamp = entries("ts=").next().ok_or_else(|| Rejection::Malformed(HEADER.to_owned()))?;
        let verify = |id: Option<&str>| {
            signature::verify(&self.keys, Encoding::Hex, entries("v1="), &[manifest(request, id, timestamp)])
        };
        // Its library signs the ID as it is, and its docs in lower case.
        verify(id.as_deref()).or_else(|_| verify(id.as_deref().map(str::to_lowercase).as_deref()))?;
        // The body is not signed, so at least it must be about the object that is.
        let is_about_it = id.zip(id_in_body(request)).is_none_or(|(signed, told)| signed.eq_ignore_ascii_case(&told));
        is_about_it.then_some(()).ok_or(Rejection::Wrong)
    }

    fn sign(&self, request: &mut Request, now: Time) -> Result<(), String> {
        let (id, timestamp) = (id_in_body(request), now.timestamp().to_string());
        let signature = signing_key(&self.keys)?.sign(&[manifest(request, id.as_deref(), &timestamp)]);
        request.query = form_urlencoded::Serializer::new(String::new()).extend_pairs(id.map(|id| (ID, id))).finish();
        request.headers.push(HEADER, format!("ts={timestamp},v1={}", hex::encode(signature)));
        Ok(())
    }
}
