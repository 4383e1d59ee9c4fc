//! What every scheme does, and the settings that several read.

use hookonce_schemas::config;
use hookonce_schemas::time::Time;

use crate::request::{Reply, Request};
use crate::signature::Rejection;

pub trait Scheme: Send + Sync {
    fn verify(&self, request: &Request, now: Time) -> Result<(), Rejection>;

    /// For `hookonce send`: the counterpart of `verify`.
    fn sign(&self, request: &mut Request, now: Time) -> Result<(), String>;

    /// The answer to a request that only asks for proof of the secret.
    fn prove(&self, _: &Request) -> Option<Reply> {
        None
    }
}

pub fn header_name(name: &str) -> Result<String, String> {
    http::HeaderName::try_from(name).map(|it| it.to_string()).map_err(|_| format!("\"{name}\" is not a header's name"))
}

/// Only a process that has the secrets needs it.
pub fn public_url(source: &config::Source) -> Result<String, String> {
    let url = source.public_url.clone().or(source.secrets.is_empty().then(String::new));
    url.ok_or_else(|| "this provider signs the URL that it was given; set it as public_url".to_owned())
}

pub fn signing_key<K>(keys: &[K]) -> Result<&K, String> {
    keys.first().ok_or_else(|| "the source has no secret that can sign; a public key only verifies".to_owned())
}
