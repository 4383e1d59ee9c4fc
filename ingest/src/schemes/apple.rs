//! Apple's App Store: the body is a JWS, with the certificates that lead to Apple's root. Apple signs for every app,
//! so the source's secrets are its bundle IDs.

use hookonce_schemas::config::{self, Encoding};
use hookonce_schemas::time::{self, Time};

use super::contract::{Scheme, secret_texts};
use crate::json::{items_at, text_at};
use crate::keys::certificate::{Chain, Roots};
use crate::keys::jws::Jws;
use crate::quirks::apple::{SIGNED_PAYLOAD, about};
use crate::request::Request;
use crate::signature::{self, Rejection};

/// The SHA-256 of "Apple Root CA - G3".
const ROOT: &str = "63343abfb89a6a03ebb57e9b3f5fa7be7c4f5c756f3017b3a8c488c3653e9179";
/// What marks the App Store's own certificate, and its issuer. Developers have others under the same root.
const MARKS: [&str; 2] = ["1.2.840.113635.100.6.11.1", "1.2.840.113635.100.6.2.1"];

pub struct Apple {
    bundle_ids: Vec<String>,
    app_id: Option<String>,
    roots: Option<Roots>,
}

impl Apple {
    pub fn new(source: &config::Source) -> Result<Self, String> {
        let app_id = source.app_id.clone().map(|it| it.0);
        Ok(Self { bundle_ids: secret_texts(source), app_id, roots: Roots::of(source)? })
    }

    /// The sandbox names no app ID.
    fn is_for_us(&self, payload: &str) -> bool {
        let told = |name| text_at(about(payload)?, &[name]);
        told("bundleId").is_some_and(|it| self.bundle_ids.contains(&it))
            && self.app_id.as_ref().zip(told("appAppleId")).is_none_or(|(ours, theirs)| *ours == theirs)
    }
}

impl Scheme for Apple {
    fn verify(&self, request: &Request, _: Time) -> Result<(), Rejection> {
        let token = text_at(request.text(), &[SIGNED_PAYLOAD]).ok_or(Rejection::Unsigned)?;
        let token = Jws::read(&token).ok_or(Rejection::Unsigned)?;
        // As in Apple's library, since a retry may come after the certificate has expired.
        let signed_at = text_at(&token.payload, &["signedDate"]).and_then(|it| time::parse(&it));
        let (signed_at, certificates) = (signed_at.ok_or(Rejection::Unsigned)?, items_at(&token.header, &["x5c"]));
        let der = certificates.iter().map(|it| signature::decode(Encoding::Base64, &text_at(it, &[])?));
        let chain = (der.len() == MARKS.len() + 1).then(|| Chain::from_der(der)).flatten().unwrap_or_default();
        let roots = self.roots.clone().or_else(|| chain.root(ROOT));
        let roots = roots.filter(|roots| chain.is_marked(roots, signed_at, &MARKS)).ok_or(Rejection::Untrusted)?;
        if !token.is_by(&chain.key(Some(&roots), signed_at)?) {
            return Err(Rejection::Wrong);
        }
        self.is_for_us(&token.payload).then_some(()).ok_or(Rejection::Misdirected)
    }
}
