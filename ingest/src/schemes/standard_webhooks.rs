//! Standard Webhooks, also under Svix's header names: signatures over `<id>.<timestamp>.<body>`, by HMAC
//! (`v1`) or by Ed25519 (`v1a`, `v2a`).

use std::time::Duration;

use hookonce_schemas::config::{self, Encoding, TimeUnit};
use hookonce_schemas::time::Time;
use sha2::{Digest, Sha256};

use super::contract::{Scheme, signing_key};
use crate::keys::public::{Method, PUBLIC_SIGNATURES_MAX, PublicKey};
use crate::request::{Reply, Request};
use crate::signature::{self, Hash, Key, Rejection};

pub struct StandardWebhooks {
    keys: Vec<Key>,
    public_keys: Vec<PublicKey>,
    endpoint_id: Option<String>,
    tolerance: Duration,
}

impl StandardWebhooks {
    /// With `also_as_text`, each secret is tried as it is written too.
    pub fn new(source: &config::Source, also_as_text: bool) -> Result<Self, String> {
        let (mut keys, mut public_keys) = (Vec::new(), Vec::new());
        for secret in source.secrets.iter().map(|secret| secret.expose()) {
            let decode = |text| signature::decode(Encoding::Base64, text).filter(|bytes| !bytes.is_empty());
            if let Some(public) = secret.strip_prefix("whpk_") {
                let key = decode(public).and_then(|bytes| PublicKey::read(&bytes, Method::Ed25519));
                public_keys.push(key.ok_or("a whpk_ secret must be the base64 of a 32-byte Ed25519 public key")?);
            } else {
                // Supabase shows it with its version in front.
                let bare = secret.strip_prefix("v1,").unwrap_or(secret);
                let decoded = decode(bare.strip_prefix("whsec_").unwrap_or(bare));
                if decoded.is_none() && !also_as_text {
                    return Err("a Standard Webhooks secret is base64, after whsec_; copy it whole".to_owned());
                }
                let all = decoded.into_iter().chain(also_as_text.then(|| secret.into()));
                keys.extend(all.map(|key| Key::new(Hash::Sha256, &key)));
            }
        }
        Ok(Self { keys, public_keys, endpoint_id: source.endpoint_id.clone(), tolerance: source.tolerance() })
    }

    fn public_key_made<'s>(&self, signatures: impl Iterator<Item = &'s str>, message: impl Fn() -> Vec<u8>) -> bool {
        let decode = |text| signature::decode(Encoding::Base64, text);
        let mut signatures = signatures.take(PUBLIC_SIGNATURES_MAX).filter_map(decode);
        signatures.any(|signature| self.public_keys.iter().any(|key| key.made(Method::Ed25519, &signature, &message())))
    }
}

impl Scheme for StandardWebhooks {
    fn verify(&self, request: &Request, now: Time) -> Result<(), Rejection> {
        let name = |part| format!("{}-{part}", family(request));
        let (id, timestamp) = (request.header(&name("id"))?, request.header(&name("timestamp"))?);
        let header = request.header(&name("signature"))?;
        let signatures = |version| header.split(' ').filter_map(move |entry| entry.strip_prefix(version));

        let signed = [id.as_bytes(), b".", timestamp.as_bytes(), b".", &request.body];
        let digest_for =
            |endpoint: &str| Sha256::digest([endpoint.as_bytes(), b".", &signed.concat()].concat()).to_vec();
        let fits = signature::verify(&self.keys, Encoding::Base64, signatures("v1,"), &signed).is_ok()
            || self.public_key_made(signatures("v1a,"), || signed.concat())
            || self.endpoint_id.as_ref().is_some_and(|it| self.public_key_made(signatures("v2a,"), || digest_for(it)));
        if !fits {
            return Err(Rejection::Wrong);
        }
        signature::check_age(timestamp, TimeUnit::Seconds, &name("timestamp"), now, self.tolerance)
    }

    fn sign(&self, request: &mut Request, now: Time) -> Result<(), String> {
        let family = family(request);
        let id = request.header(&format!("{family}-id")).map_err(|why| why.to_string())?.to_owned();
        let timestamp = request.default_header(&format!("{family}-timestamp"), now.timestamp().to_string());
        let signature =
            signing_key(&self.keys)?.sign(&[id.as_bytes(), b".", timestamp.as_bytes(), b".", &request.body]);
        request
            .headers
            .push(format!("{family}-signature"), format!("v1,{}", signature::encode(Encoding::Base64, &signature)));
        Ok(())
    }

    /// By a key that is derived for this alone, so the answer signs no event.
    fn prove(&self, request: &Request) -> Option<Reply> {
        let challenge = request.headers.text("webhook-challenge")?;
        let proof = |key: &Key| Key::new(Hash::Sha256, &key.sign(&["wev-v1"])).sign(&[challenge]);
        let proofs: Vec<_> =
            self.keys.iter().map(|key| format!("v1,{}", signature::encode(Encoding::Base64, &proof(key)))).collect();
        (!proofs.is_empty())
            .then(|| Reply { headers: vec![("webhook-challenge-response", proofs.join(" "))], ..Reply::default() })
    }
}

/// The ID that is verified must be the one that the preset reads, so the two families of headers never mix.
fn family(request: &Request) -> &'static str {
    let has = |name| request.headers.text(name).is_some_and(|value| !value.is_empty());
    if !has("webhook-id") && has("svix-id") { "svix" } else { "webhook" }
}
