//! A public key, and whether it made a signature. OpenSSL does the arithmetic. Pure.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use openssl::bn::BigNum;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{Id, PKey, Public};
use openssl::rsa::Rsa;
use openssl::sign::Verifier;

use crate::json::text_at;

/// Each try hashes the whole body.
pub const PUBLIC_SIGNATURES_MAX: usize = 4;
const RSA_BITS_MIN: u32 = 2048;

/// How a signature is made. An ECDSA signature is in DER.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Method {
    RsaSha1,
    RsaSha256,
    EcdsaSha256,
    Ed25519,
}

#[derive(Debug, Clone)]
pub struct PublicKey(pub(super) PKey<Public>);

impl PublicKey {
    /// From PEM, from DER, or from the 32 bytes of an Ed25519 key. `None` unless it is a key for this method.
    pub fn read(bytes: &[u8], method: Method) -> Option<Self> {
        let key = match bytes.len() {
            32 => PKey::public_key_from_raw_bytes(bytes, Id::ED25519),
            _ if bytes.starts_with(b"-----BEGIN PUBLIC KEY") => PKey::public_key_from_pem(bytes),
            _ => PKey::public_key_from_der(bytes),
        };
        key.ok().map(Self).filter(|key| key.is_for(method))
    }

    pub fn of_jwk(jwk: &str) -> Option<Self> {
        let text = |name| text_at(jwk, &[name]);
        let bytes = |name| BASE64_URL_SAFE_NO_PAD.decode(text(name)?.trim_end_matches('=')).ok();
        let number = |name| BigNum::from_slice(&bytes(name)?).ok();
        let key = match (&*text("kty")?, text("crv").as_deref()) {
            ("RSA", _) => PKey::from_rsa(Rsa::from_public_components(number("n")?, number("e")?).ok()?),
            ("EC", Some("P-256")) => {
                let (curve, x, y) = (EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).ok()?, number("x")?, number("y")?);
                PKey::from_ec_key(EcKey::from_public_key_affine_coordinates(&curve, &x, &y).ok()?)
            }
            ("OKP", Some("Ed25519")) => PKey::public_key_from_raw_bytes(&bytes("x")?, Id::ED25519),
            _ => return None,
        };
        key.ok().map(Self)
    }

    pub fn made(&self, method: Method, signature: &[u8], message: &[u8]) -> bool {
        let verifier = match method {
            _ if !self.is_for(method) => return false,
            Method::RsaSha1 => Verifier::new(MessageDigest::sha1(), &self.0),
            Method::RsaSha256 | Method::EcdsaSha256 => Verifier::new(MessageDigest::sha256(), &self.0),
            Method::Ed25519 => Verifier::new_without_digest(&self.0),
        };
        verifier.and_then(|mut it| it.verify_oneshot(signature, message)).unwrap_or(false)
    }

    fn is_for(&self, method: Method) -> bool {
        match method {
            Method::RsaSha1 | Method::RsaSha256 => self.0.id() == Id::RSA && self.0.bits() >= RSA_BITS_MIN,
            Method::EcdsaSha256 => self.0.id() == Id::EC,
            Method::Ed25519 => self.0.id() == Id::ED25519,
        }
    }
}
