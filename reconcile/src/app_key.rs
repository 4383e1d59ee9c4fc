//! An app's private key, and the JSON Web Tokens with which it proves who it is.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use openssl::ecdsa::EcdsaSig;
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::pkey::{Id, PKey, Private};
use openssl::sign::Signer;
use serde_json::{Value, json};

#[derive(Clone)]
pub struct AppKey(PKey<Private>);

impl AppKey {
    /// A variable often has `\n` for each line break.
    pub fn read(pem: &str) -> Result<Self, String> {
        let key = PKey::private_key_from_pem_passphrase(pem.replace("\\n", "\n").trim().as_bytes(), b"").ok();
        let key = key.filter(|it| it.id() == Id::RSA || it.id() == Id::EC && it.bits() == 256);
        key.map(Self).ok_or_else(|| {
            "api.private_key must be the text of the key's file, from -----BEGIN on: RSA or P-256, with no passphrase".to_owned()
        })
    }

    pub fn sign(&self, key_id: Option<&str>, claims: &Value) -> Result<String, ErrorStack> {
        let is_rsa = self.0.id() == Id::RSA;
        let mut header = json!({ "alg": if is_rsa { "RS256" } else { "ES256" }, "typ": "JWT" });
        key_id.into_iter().for_each(|id| header["kid"] = id.into());
        let signed = [&header, claims].map(|it| BASE64_URL_SAFE_NO_PAD.encode(it.to_string())).join(".");
        let mut signature = Signer::new(MessageDigest::sha256(), &self.0)?.sign_oneshot_to_vec(signed.as_bytes())?;
        if !is_rsa {
            let numbers = EcdsaSig::from_der(&signature)?;
            signature = [numbers.r().to_vec_padded(32)?, numbers.s().to_vec_padded(32)?].concat();
        }
        Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }
}
