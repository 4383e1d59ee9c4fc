//! What every scheme does, and the settings that several read.

use hookonce_schemas::config;
use hookonce_schemas::time::Time;

use crate::keys::downloaded::{Address, Wanted};
use crate::request::{Reply, Request};
use crate::signature::Rejection;

pub const ONLY_THE_PROVIDER_SIGNS: &str =
    "only the provider has the key that signs; give the source a send_key, which is any long secret of your own";
pub const NO_SECRETS: &str = "secrets is missing; a source must verify its requests";

pub trait Scheme: Send + Sync {
    /// The keys that `verify` must find in the request.
    fn wants(&self, _: &Request) -> Result<Option<Wanted>, Rejection> {
        Ok(None)
    }

    fn verify(&self, request: &Request, now: Time) -> Result<(), Rejection>;

    /// For `hookonce send`: the counterpart of `verify`.
    fn sign(&self, _: &mut Request, _: Time) -> Result<(), String> {
        Err(ONLY_THE_PROVIDER_SIGNS.to_owned())
    }

    /// What a process that verifies requests still needs of the source.
    fn lack(&self, source: &config::Source) -> Option<&'static str> {
        source.secrets.is_empty().then_some(NO_SECRETS)
    }

    /// For a verified request that holds no event, and asks for a visit that confirms the subscription.
    fn confirmation(&self, _: &Request) -> Option<Address> {
        None
    }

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
    keys.first().ok_or_else(|| ONLY_THE_PROVIDER_SIGNS.to_owned())
}

pub fn secret_texts(source: &config::Source) -> Vec<String> {
    source.secrets.iter().map(|secret| secret.expose().to_owned()).collect()
}
