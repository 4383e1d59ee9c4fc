//! Braintree: a form with a payload in base64, and its HMAC under each of the merchant's API keys.

use hookonce_schemas::config::{self, Encoding};
use hookonce_schemas::time::Time;
use sha1::{Digest, Sha1};

use super::contract::{Scheme, signing_key};
use crate::form::is_form;
use crate::quirks::braintree::PAYLOAD;
use crate::request::{Reply, Request, field};
use crate::signature::{self, Hash, Key, Rejection};

const SIGNATURE: &str = "bt_signature";

pub struct Braintree {
    keys: Vec<Key>,
    /// Of the first secret.
    public_key: Option<String>,
}

impl Braintree {
    pub fn new(source: &config::Source) -> Self {
        let keys = source.secrets.iter().map(|secret| Key::new(Hash::Sha1, &Sha1::digest(secret.expose()))).collect();
        Self { keys, public_key: source.app_id.clone().map(|it| it.0) }
    }

    fn pair(&self, signed: &str) -> Result<String, String> {
        let signature = hex::encode(signing_key(&self.keys)?.sign(&[signed]));
        Ok(format!("{}|{signature}", self.public_key.as_deref().unwrap_or_default()))
    }
}

impl Scheme for Braintree {
    fn verify(&self, request: &Request, _: Time) -> Result<(), Rejection> {
        let fields = field(&request.body, SIGNATURE).zip(field(&request.body, PAYLOAD));
        // Neither an answer to a challenge, nor JSON that quotes the two fields, must pass for a signed payload.
        let fields = fields.filter(|(_, payload)| is_form(&request.body) && !is_challenge(payload));
        let (pairs, payload) = fields.ok_or(Rejection::Unsigned)?;
        let signatures = || pairs.split('&').filter_map(|pair| Some(pair.split_once('|')?.1));
        let verify = |end| signature::verify(&self.keys, Encoding::Hex, signatures(), &[&*payload, end]);
        verify("").or_else(|_| verify("\n"))
    }

    /// The payload is the JSON itself, where Braintree has XML.
    fn sign(&self, request: &mut Request, _: Time) -> Result<(), String> {
        let payload = signature::encode(Encoding::Base64, &request.body);
        let fields = [(SIGNATURE, self.pair(&payload)?), (PAYLOAD, payload)];
        request.body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish().into();
        request.default_header("content-type", "application/x-www-form-urlencoded".to_owned());
        Ok(())
    }

    fn prove(&self, request: &Request) -> Option<Reply> {
        let challenge = request.parameter("bt_challenge").filter(|it| is_challenge(it) && self.public_key.is_some())?;
        self.pair(&challenge).ok().map(Reply::echo)
    }
}

fn is_challenge(text: &str) -> bool {
    (20..=32).contains(&text.len()) && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
