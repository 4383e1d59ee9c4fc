//! The parts that signature schemes are made of. Pure: the time is passed in.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use hookonce_schemas::config::{self, Encoding, KeyEncoding, TimeUnit};
use hookonce_schemas::time::Time;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

/// A sender signs once for each live secret. The bound keeps a long header from costing much.
pub const SIGNATURES_MAX: usize = 16;

/// Why a request is not taken. The text is safe to log and to answer with.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("the {0} header is missing")]
    Missing(String),
    #[error("the {0} header is malformed")]
    Malformed(String),
    #[error("the signature fits none of the source's secrets; check the secret, and that no proxy changes the body")]
    Wrong,
    #[error("the body lacks its signature, or a member that is signed")]
    Unsigned,
    #[error("the request names a certificate that is not at the provider's own address")]
    ForeignCertificate,
    #[error("the certificate has expired, or is not one that the provider signs with")]
    Untrusted,
    #[error("the request is meant for another recipient; check the source's secrets and public_url")]
    Misdirected,
    #[error("the signed timestamp is outside the source's tolerance; check both clocks")]
    OutOfTime,
    #[error("the sender's address is not in the source's allow list; behind a proxy, set ingest.trusted_proxies")]
    Address,
    #[error("the credentials are wrong")]
    Credentials,
    #[error("the token in the path is missing or wrong")]
    PathToken,
    #[error("hub.verify_token is not the source's verify_token")]
    VerifyToken,
    #[error("the body is not JSON with notificationItems; choose JSON as the webhook's method")]
    NoItems,
    #[error("the request names no payment, or not in this provider's way")]
    NoId,
    #[error("the request holds over {0} events")]
    TooManyItems(usize),
    #[error("the source has no such path")]
    Path,
    #[error("the source takes only POST")]
    Method,
}

#[derive(Clone, Copy)]
pub enum Hash {
    Sha1,
    Sha256,
    Sha512,
}

/// An HMAC key, with its padding already hashed.
#[derive(Clone)]
pub enum Key {
    Sha1(Box<Hmac<Sha1>>),
    Sha256(Box<Hmac<Sha256>>),
    Sha512(Box<Hmac<Sha512>>),
}

impl Key {
    pub fn new(hash: Hash, secret: &[u8]) -> Self {
        const ANY: &str = "HMAC takes a key of any length";
        match hash {
            Hash::Sha1 => Self::Sha1(Box::new(Hmac::new_from_slice(secret).expect(ANY))),
            Hash::Sha256 => Self::Sha256(Box::new(Hmac::new_from_slice(secret).expect(ANY))),
            Hash::Sha512 => Self::Sha512(Box::new(Hmac::new_from_slice(secret).expect(ANY))),
        }
    }

    /// One for each of the source's secrets.
    pub fn all(source: &config::Source, hash: Hash, written: KeyEncoding) -> Result<Vec<Self>, String> {
        Ok(secrets(source, written)?.iter().map(|secret| Self::new(hash, secret)).collect())
    }

    pub fn sign(&self, parts: &[impl AsRef<[u8]>]) -> Vec<u8> {
        match self {
            Self::Sha1(mac) => feed(&**mac, parts).finalize().into_bytes().to_vec(),
            Self::Sha256(mac) => feed(&**mac, parts).finalize().into_bytes().to_vec(),
            Self::Sha512(mac) => feed(&**mac, parts).finalize().into_bytes().to_vec(),
        }
    }

    /// Compares in constant time.
    fn made_one_of(&self, signatures: &[Vec<u8>], parts: &[impl AsRef<[u8]>]) -> bool {
        fn any<M: Mac + Clone>(mac: M, signatures: &[Vec<u8>]) -> bool {
            signatures.iter().any(|signature| mac.clone().verify_slice(signature).is_ok())
        }
        match self {
            Self::Sha1(mac) => any(feed(&**mac, parts), signatures),
            Self::Sha256(mac) => any(feed(&**mac, parts), signatures),
            Self::Sha512(mac) => any(feed(&**mac, parts), signatures),
        }
    }
}

/// The bytes that the source's secrets stand for.
pub fn secrets(source: &config::Source, written: KeyEncoding) -> Result<Vec<Vec<u8>>, &'static str> {
    const ENTITIES: [(&str, &str); 5] =
        [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&#039;", "'"), ("&amp;", "&")];
    let bytes = |secret: &str| match written {
        KeyEncoding::Text => Ok(secret.into()),
        KeyEncoding::Hex => decode(Encoding::Hex, secret).ok_or("a secret of this source is hex; copy it whole"),
        KeyEncoding::Base64 => {
            decode(Encoding::Base64, secret).ok_or("a secret of this source is base64; copy it whole")
        }
        KeyEncoding::Html => {
            Ok(ENTITIES.iter().fold(secret.to_owned(), |it, (from, to)| it.replace(from, to)).into_bytes())
        }
    };
    source.secrets.iter().map(|secret| bytes(secret.expose())).collect()
}

fn feed<M: Mac + Clone>(mac: &M, parts: &[impl AsRef<[u8]>]) -> M {
    parts.iter().fold(mac.clone(), |mac, part| mac.chain_update(part))
}

/// Passes if any key made any of the signatures over the joined parts.
pub fn verify<'s>(
    keys: &[Key],
    encoding: Encoding,
    signatures: impl IntoIterator<Item = &'s str>,
    parts: &[impl AsRef<[u8]>],
) -> Result<(), Rejection> {
    let signatures: Vec<_> =
        signatures.into_iter().take(SIGNATURES_MAX).filter_map(|text| decode(encoding, text)).collect();
    let fits = !signatures.is_empty() && keys.iter().any(|key| key.made_one_of(&signatures, parts));
    if fits { Ok(()) } else { Err(Rejection::Wrong) }
}

/// By their hashes, so that the time it takes tells nothing of a secret.
pub fn is_one_of<'s>(given: &str, secrets: impl IntoIterator<Item = &'s String>) -> bool {
    secrets.into_iter().any(|secret| Sha256::digest(secret) == Sha256::digest(given))
}

pub fn decode(encoding: Encoding, text: &str) -> Option<Vec<u8>> {
    match encoding {
        Encoding::Hex => hex::decode(text.trim()).ok(),
        Encoding::Base64 => BASE64_STANDARD.decode(text.trim()).ok(),
    }
}

pub fn encode(encoding: Encoding, bytes: &[u8]) -> String {
    match encoding {
        Encoding::Hex => hex::encode(bytes),
        Encoding::Base64 => BASE64_STANDARD.encode(bytes),
    }
}

/// The tolerance holds both ways, so that a request dated in the future is not good for ever.
pub fn check_age(
    unix_time: &str,
    unit: TimeUnit,
    header: &str,
    now: Time,
    tolerance: Duration,
) -> Result<(), Rejection> {
    let signed_at: i64 = unix_time.parse().map_err(|_| Rejection::Malformed(header.to_owned()))?;
    let signed_at = if unit == TimeUnit::Milliseconds { signed_at / 1000 } else { signed_at };
    if now.timestamp().abs_diff(signed_at) <= tolerance.as_secs() { Ok(()) } else { Err(Rejection::OutOfTime) }
}
