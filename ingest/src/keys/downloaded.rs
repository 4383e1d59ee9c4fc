//! What a request needs from its provider before it can be verified, and what the provider gave. Pure.

use super::certificate::Chain;
use super::public::PublicKey;
use crate::json::{at, items_at, text_at};

/// No part of its host or folder comes from a request. It has no `Debug`, as its body may hold a secret.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Address {
    pub url: String,
    /// JSON, which makes it a POST.
    pub body: Option<String>,
}

impl Address {
    pub fn of(url: String) -> Self {
        Self { url, body: None }
    }
}

pub struct Wanted {
    pub address: Address,
    /// Of a key in a set. Without one, a certificate is wanted.
    pub key_id: Option<String>,
}

#[derive(Debug, Default)]
pub struct Keys {
    pub(crate) chain: Chain,
    set: Vec<(String, PublicKey)>,
}

impl Wanted {
    /// `None` for an answer of another kind, such as a proxy's page.
    pub fn read(&self, answer: &[u8]) -> Option<Keys> {
        if self.key_id.is_none() {
            return Some(Keys { chain: Chain::from_pem(answer)?, ..Keys::default() });
        }
        let answer = std::str::from_utf8(answer).ok()?;
        // Plaid gives one key, and says if it has expired.
        let all = at(answer, &["key"]).map_or_else(|| items_at(answer, &["keys"]), |one| vec![one]);
        let good = all.iter().filter(|jwk| text_at(jwk, &["expired_at"]).is_none());
        let set = good.filter_map(|jwk| text_at(jwk, &["kid"]).zip(PublicKey::of_jwk(jwk))).collect();
        (!all.is_empty()).then(|| Keys { set, ..Keys::default() })
    }

    pub(crate) fn is_among(&self, keys: &Keys) -> bool {
        self.key_id.as_ref().is_none_or(|id| keys.by_id(id).is_some())
    }
}

impl Keys {
    pub(crate) fn by_id(&self, id: &str) -> Option<&PublicKey> {
        self.set.iter().find(|(known, _)| known == id).map(|(_, key)| key)
    }
}
