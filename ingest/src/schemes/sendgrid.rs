//! SendGrid: ECDSA over a timestamp and the body. Its own library checks no age, so a retry may keep the time.

use hookonce_schemas::config::{self, Encoding};
use hookonce_schemas::time::Time;
use p256::ecdsa::signature::Verifier;
use p256::ecdsa::{Signature, VerifyingKey};
use p256::pkcs8::DecodePublicKey;

use super::contract::Scheme;
use crate::request::Request;
use crate::signature::{self, Rejection};

pub struct Sendgrid {
    keys: Vec<VerifyingKey>,
}

impl Sendgrid {
    pub fn new(source: &config::Source) -> Result<Self, String> {
        let key = |text: &str| VerifyingKey::from_public_key_der(&signature::decode(Encoding::Base64, text)?).ok();
        let keys = source.secrets.iter().map(|secret| key(secret.expose())).collect::<Option<_>>();
        Ok(Self { keys: keys.ok_or("SendGrid's secret is its verification key, in base64; copy it whole")? })
    }
}

impl Scheme for Sendgrid {
    fn verify(&self, request: &Request, _: Time) -> Result<(), Rejection> {
        let header = |part| request.header(&format!("x-twilio-email-event-webhook-{part}"));
        let signed = [header("timestamp")?.as_bytes(), &request.body].concat();
        let signature = signature::decode(Encoding::Base64, header("signature")?);
        let signature = signature.and_then(|der| Signature::from_der(&der).ok()).ok_or(Rejection::Wrong)?;
        self.keys.iter().any(|key| key.verify(&signed, &signature).is_ok()).then_some(()).ok_or(Rejection::Wrong)
    }

    fn sign(&self, _: &mut Request, _: Time) -> Result<(), String> {
        Err("only SendGrid has the key that signs; use its \"Test Your Integration\"".to_owned())
    }
}
