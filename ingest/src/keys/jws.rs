//! A JSON Web Signature in its compact form, which a JSON Web Token is too. Pure.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use openssl::bn::BigNum;
use openssl::ecdsa::EcdsaSig;

use super::public::{Method, PublicKey};
use crate::json::text_at;

/// Apple's, with three certificates, has 4 KiB.
const HEADER_BYTES_MAX: usize = 32 << 10;

/// Nothing in it is verified until `is_by` says so.
pub struct Jws<'t> {
    pub header: String,
    pub payload: String,
    signed: &'t str,
    signature: Vec<u8>,
}

impl<'t> Jws<'t> {
    pub fn read(token: &'t str) -> Option<Self> {
        let bytes = |part| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
        let text = |part| String::from_utf8(bytes(part)?).ok();
        let (signed, signature) = token.rsplit_once('.')?;
        let (header, payload) = signed.split_once('.').filter(|(header, _)| header.len() <= HEADER_BYTES_MAX)?;
        Some(Self { header: text(header)?, payload: text(payload)?, signed, signature: bytes(signature)? })
    }

    /// The token names the method, and it counts only for a public key of that kind.
    pub fn is_by(&self, key: &PublicKey) -> bool {
        let made = |method, signature: &[u8]| key.made(method, signature, self.signed.as_bytes());
        match text_at(&self.header, &["alg"]).as_deref() {
            Some("RS256") => made(Method::RsaSha256, &self.signature),
            Some("ES256") => in_der(&self.signature).is_some_and(|it| made(Method::EcdsaSha256, &it)),
            Some("EdDSA" | "Ed25519") => made(Method::Ed25519, &self.signature),
            _ => false,
        }
    }
}

/// A JWS has the two numbers of an ECDSA signature side by side.
fn in_der(signature: &[u8]) -> Option<Vec<u8>> {
    let (r, s) = signature.split_at_checked(32).filter(|(_, s)| s.len() == 32)?;
    EcdsaSig::from_private_components(BigNum::from_slice(r).ok()?, BigNum::from_slice(s).ok()?).ok()?.to_der().ok()
}
