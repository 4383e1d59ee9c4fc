//! What differs between providers, a file for each. All of it is pure.

mod custom;
mod github;
mod standard_webhooks;
mod stripe;

use bytes::Bytes;
use hookonce_schemas::config::{self, Algorithm};
use hookonce_schemas::envelope::Headers;
use hookonce_schemas::names::sha256_hex;
use hookonce_schemas::time::Time;

use crate::identity::Selectors;
use crate::signature::{Key, Rejection};
use crate::source::Request;

pub trait Provider: Send + Sync {
    fn verify(&self, request: &Request, now: Time) -> Result<(), Rejection>;

    /// The JSON in a verified request.
    fn payload(&self, request: &Request) -> Bytes {
        request.body.clone()
    }

    fn selectors(&self) -> Selectors;

    /// For `hookonce send`: the counterpart of `verify`.
    fn sign(&self, outgoing: Outgoing, now: Time) -> Result<Request, String>;

    fn sample(&self, now: Time) -> Option<Outgoing>;
}

pub fn build(source: &config::Source) -> Result<Box<dyn Provider>, String> {
    Ok(match source.provider {
        config::Provider::Stripe => Box::new(stripe::Stripe::new(source)),
        config::Provider::Github => Box::new(github::Github::new(source)),
        config::Provider::StandardWebhooks => Box::new(standard_webhooks::StandardWebhooks::new(source)?),
        config::Provider::Custom => Box::new(custom::Custom::new(source)?),
    })
}

/// An event that is yet to be signed.
#[derive(Debug, Clone, Default)]
pub struct Outgoing {
    pub body: Bytes,
    /// Names are in lower case.
    pub headers: Headers,
}

impl Outgoing {
    fn json(body: &serde_json::Value) -> Self {
        Self { body: body.to_string().into(), headers: Headers::default() }
    }

    /// Sets a header unless the caller gave it, and returns its value.
    fn default_header(&mut self, name: &str, value: String) -> String {
        match self.headers.text(name) {
            Some(given) => given.to_owned(),
            None => {
                self.headers.push(name, &value);
                value
            }
        }
    }

    /// For providers whose ID travels in a header: the same file, sent again, is the same event.
    fn content_id(&self) -> String {
        let headers = self.headers.iter().flat_map(|(name, value)| [name, value]);
        sha256_hex(headers.chain([&self.body[..]]).collect::<Vec<_>>().join(&0))[..32].to_owned()
    }

    fn signed(mut self, header: &str, signature: &str) -> Request {
        self.default_header("content-type", "application/json".to_owned());
        self.headers.push(header, signature);
        Request { headers: self.headers, body: self.body }
    }
}

/// Keys that are the secrets' own bytes. A config that is loaded to sign or verify has at least one.
fn plain_keys(source: &config::Source, algorithm: Algorithm) -> Vec<Key> {
    source.secrets.iter().map(|secret| Key::new(algorithm, secret.expose().as_bytes())).collect()
}

fn signing_key(keys: &[Key]) -> Result<&Key, String> {
    keys.first().ok_or_else(|| "the source has no secret that can sign; a public key only verifies".to_owned())
}

fn made_up_id(prefix: &str) -> String {
    prefix.chars().chain(std::iter::repeat_with(fastrand::alphanumeric).take(14)).collect()
}
