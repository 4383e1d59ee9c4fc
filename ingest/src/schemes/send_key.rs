//! A source's `send_key`: beside the provider's own signature, an HMAC that `hookonce send` can make.

use hookonce_schemas::config::{self, OneOrMany, Secret};
use hookonce_schemas::time::Time;
use serde_json::json;

use super::contract::Scheme;
use super::described::Described;
use crate::keys::downloaded::{Address, Wanted};
use crate::request::{Reply, Request};
use crate::signature::Rejection;

const HEADER: &str = "hookonce-signature";

pub struct WithSendKey {
    own: Described,
    providers: Box<dyn Scheme>,
}

impl WithSendKey {
    pub fn new(source: &config::Source, key: &Secret, providers: Box<dyn Scheme>) -> Result<Self, String> {
        let settings =
            json!({ "header": HEADER, "prefix": "v1=", "timestamp_prefix": "t=", "signed": "{timestamp}.{body}" });
        let (settings, mut source) = (serde_json::from_value(settings).map_err(|it| it.to_string())?, source.clone());
        source.secrets = OneOrMany(vec![key.clone()]);
        Ok(Self { own: Described::new(&source, &settings)?, providers })
    }

    fn of(&self, request: &Request) -> &dyn Scheme {
        if request.headers.text(HEADER).is_some() { &self.own } else { &*self.providers }
    }
}

impl Scheme for WithSendKey {
    fn wants(&self, request: &Request) -> Result<Option<Wanted>, Rejection> {
        self.of(request).wants(request)
    }

    fn verify(&self, request: &Request, now: Time) -> Result<(), Rejection> {
        self.of(request).verify(request, now)
    }

    fn sign(&self, request: &mut Request, now: Time) -> Result<(), String> {
        self.own.sign(request, now)
    }

    /// Until it has its secrets, it takes only what `send` signs.
    fn lack(&self, _: &config::Source) -> Option<&'static str> {
        None
    }

    fn confirmation(&self, request: &Request) -> Option<Address> {
        self.of(request).confirmation(request)
    }

    fn prove(&self, request: &Request) -> Option<Reply> {
        self.providers.prove(request)
    }
}
