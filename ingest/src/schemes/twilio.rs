//! Twilio: an HMAC over the public URL and a form's sorted fields. For JSON, the URL holds the body's hash.

use std::collections::BTreeSet;

use hookonce_schemas::config::{self, Encoding, KeyEncoding};
use hookonce_schemas::names::sha256_hex;
use hookonce_schemas::time::Time;

use super::contract::{Scheme, public_url, signing_key};
use crate::form::is_form;
use crate::request::Request;
use crate::signature::{self, Hash, Key, Rejection};

const HEADER: &str = "x-twilio-signature";
/// They are sorted before anything is verified. Twilio sends a few dozen.
const FIELDS_MAX: usize = 10_000;

pub struct Twilio {
    sha1_keys: Vec<Key>,
    sha256_keys: Vec<Key>,
    public_url: String,
}

impl Twilio {
    pub fn new(source: &config::Source) -> Result<Self, String> {
        Ok(Self {
            sha1_keys: Key::all(source, Hash::Sha1, KeyEncoding::Text)?,
            sha256_keys: Key::all(source, Hash::Sha256, KeyEncoding::Text)?,
            public_url: public_url(source)?,
        })
    }
}

/// What is signed after the URL.
fn fields(request: &Request) -> Result<String, Rejection> {
    match request.parameter("bodySHA256") {
        Some(hash) => hash.eq_ignore_ascii_case(&sha256_hex(&request.body)).then(String::new).ok_or(Rejection::Wrong),
        // A body that is no form would be taken as JSON, and the fields read from it here are not that JSON.
        None if !is_form(&request.body) => Err(Rejection::Wrong),
        None if request.body.iter().filter(|byte| **byte == b'&').count() >= FIELDS_MAX => Err(Rejection::Wrong),
        None => {
            let sorted: BTreeSet<_> = form_urlencoded::parse(&request.body).collect();
            Ok(sorted.into_iter().flat_map(|(name, value)| [name, value]).collect())
        }
    }
}

/// Twilio does not say whether it signs the port.
fn with_port_toggled(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once("://")?;
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    Some(match authority.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()) {
        Some((host, _)) => format!("{scheme}://{host}{path}"),
        None => format!("{scheme}://{authority}:{}{path}", if scheme == "https" { 443 } else { 80 }),
    })
}

impl Scheme for Twilio {
    fn verify(&self, request: &Request, _: Time) -> Result<(), Rejection> {
        let settings = request.headers.text("x-twilio-webhooks-signature-settings").unwrap_or_default();
        let keys = if settings.contains("algorithm=HMAC_SHA256") { &self.sha256_keys } else { &self.sha1_keys };
        let (signature, fields, url) = (request.header(HEADER)?, fields(request)?, request.url(&self.public_url));
        let verify = |url: &str| signature::verify(keys, Encoding::Base64, [signature], &[url, &fields]);
        verify(&url).or_else(|wrong| verify(&with_port_toggled(&url).ok_or(wrong)?))
    }

    fn sign(&self, request: &mut Request, _: Time) -> Result<(), String> {
        request.query = format!("bodySHA256={}", sha256_hex(&request.body));
        let signature = signing_key(&self.sha1_keys)?.sign(&[request.url(&self.public_url)]);
        request.headers.push(HEADER, signature::encode(Encoding::Base64, &signature));
        Ok(())
    }
}
