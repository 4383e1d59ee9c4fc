//! A signature as a source's or a preset's `signature` describes it: by a shared secret, a public key or a certificate.

use std::borrow::Cow;
use std::time::Duration;

use hookonce_schemas::config::{self, Algorithm, Certificate, Signature, TimeUnit};
use hookonce_schemas::time::Time;
use hookonce_schemas::web::http_url;

use super::contract::{NO_SECRETS, ONLY_THE_PROVIDER_SIGNS, Scheme, header_name, secret_texts, signing_key};
use super::signed_text::{SignedText, member};
use crate::json::{at, replace};
use crate::keys::certificate::{Roots, pinned};
use crate::keys::downloaded::{Address, Wanted};
use crate::keys::public::{Method, PUBLIC_SIGNATURES_MAX, PublicKey};
use crate::request::Request;
use crate::signature::{self, Hash, Key, Rejection};

pub struct Described {
    settings: Signature,
    headers: Vec<String>,
    timestamp_header: Option<String>,
    signed: SignedText,
    signer: Signer,
    tolerance: Duration,
}

enum Signer {
    Shared(Vec<Key>),
    Public(Method, Vec<PublicKey>),
    Certified { method: Method, certificate: Certificate, roots: Option<Roots>, secrets: Vec<String> },
}

impl Signer {
    fn new(source: &config::Source, settings: &Signature, signed: &SignedText) -> Result<Self, String> {
        let shared = |hash| match settings.certificate {
            Some(_) => Err("a certificate needs an algorithm with a public key, such as rsa-sha256".to_owned()),
            None => Key::all(source, hash, settings.key).map(Self::Shared),
        };
        let method = match settings.algorithm {
            Algorithm::HmacSha1 => return shared(Hash::Sha1),
            Algorithm::HmacSha256 => return shared(Hash::Sha256),
            Algorithm::HmacSha512 => return shared(Hash::Sha512),
            Algorithm::RsaSha256 => Method::RsaSha256,
            Algorithm::EcdsaSha256 => Method::EcdsaSha256,
            Algorithm::Ed25519 => Method::Ed25519,
        };
        let Some(certificate) = settings.certificate.clone() else {
            let keys = signature::secrets(source, settings.key)?;
            let keys = keys.iter().map(|bytes| PublicKey::read(bytes, method)).collect::<Option<_>>();
            return Ok(Self::Public(
                method,
                keys.ok_or("a secret of this source is the sender's public key; copy it whole")?,
            ));
        };
        let is_folder = |it: &String| it.starts_with("https://") && it.ends_with('/') && http_url(it).is_some();
        if certificate.under.is_empty() || !certificate.under.iter().all(is_folder) {
            return Err("each of signature.certificate.under starts with https:// and ends with a slash".to_owned());
        }
        let certificate = Certificate { header: header_name(&certificate.header)?, ..certificate };
        let secrets = if signed.has_secret() { secret_texts(source) } else { vec![String::new()] };
        Ok(Self::Certified { method, certificate, roots: Roots::of(source)?, secrets })
    }
}

impl Described {
    pub fn new(source: &config::Source, settings: &Signature) -> Result<Self, String> {
        if settings.header.is_empty() == settings.member.is_empty() {
            return Err("give one of signature.header and signature.member".to_owned());
        }
        let signed = SignedText::new(source, settings)?;
        Ok(Self {
            headers: settings.header.iter().map(|name| header_name(name)).collect::<Result<_, _>>()?,
            timestamp_header: settings.timestamp_header.as_deref().map(header_name).transpose()?,
            signer: Signer::new(source, settings, &signed)?,
            signed,
            tolerance: source.tolerance(),
            settings: settings.clone(),
        })
    }

    fn unit(&self) -> TimeUnit {
        self.settings.timestamp_unit.unwrap_or(TimeUnit::Seconds)
    }

    /// The values that hold the signatures, and the name of the first one's place.
    fn lines<'r>(&'r self, request: &'r Request) -> Result<(Vec<Cow<'r, str>>, &'r str), Rejection> {
        let Some(first) = self.headers.first() else {
            let lines = Vec::from_iter(self.settings.member.iter().filter_map(|it| member(request, it)).map(Cow::from));
            return if lines.is_empty() { Err(Rejection::Unsigned) } else { Ok((lines, "signature")) };
        };
        let place = self.headers.iter().find(|name| request.headers.text(name).is_some());
        let lines = self.headers.iter().flat_map(|name| request.headers.all(name));
        let lines = lines.filter_map(|line| std::str::from_utf8(line).ok()).map(Cow::from);
        Ok((lines.collect(), place.ok_or_else(|| Rejection::Missing(first.clone()))?))
    }

    fn check<'s>(
        &self,
        request: &Request,
        signatures: impl Iterator<Item = &'s str>,
        timestamp: &str,
        now: Time,
    ) -> Result<(), Rejection> {
        let (encoding, parts) = (self.settings.encoding, |secret| self.signed.parts(request, timestamp, secret));
        let (method, keys, secrets) = match &self.signer {
            Signer::Shared(keys) => return signature::verify(keys, encoding, signatures, &parts("")?),
            Signer::Public(method, keys) => (method, Cow::from(keys), vec![""]),
            Signer::Certified { method, certificate, roots, secrets } => {
                let chain = Some(&request.fetched_keys()?.chain).filter(|it| it.is_named(&certificate.name));
                let key = chain.ok_or(Rejection::Untrusted)?.key(roots.as_ref(), now)?;
                (method, Cow::from(vec![key]), secrets.iter().map(String::as_str).collect())
            }
        };
        let signatures =
            Vec::from_iter(signatures.take(PUBLIC_SIGNATURES_MAX).filter_map(|it| signature::decode(encoding, it)));
        for secret in secrets {
            let message = parts(secret)?.concat();
            if signatures.iter().any(|signature| keys.iter().any(|key| key.made(*method, signature, &message))) {
                return Ok(());
            }
        }
        Err(Rejection::Wrong)
    }
}

/// Text stays text, and a number a number.
fn set_member(request: &mut Request, path: &str, value: &str) -> Result<(), String> {
    let (names, body) = (Vec::from_iter(path.split('.')), request.text());
    let is_number = at(body, &names).is_some_and(|old| !old.starts_with('"')) && value.parse::<i64>().is_ok();
    let body = replace(body, &names, &if is_number { value.to_owned() } else { serde_json::json!(value).to_string() });
    request.body = body.ok_or_else(|| format!("the body has no {path}; add it, with any value"))?.into();
    Ok(())
}

impl Scheme for Described {
    fn wants(&self, request: &Request) -> Result<Option<Wanted>, Rejection> {
        let Signer::Certified { certificate, .. } = &self.signer else { return Ok(None) };
        self.lines(request)?;
        let url = pinned(request.header(&certificate.header)?, &certificate.under)?;
        Ok(Some(Wanted { address: Address::of(url), key_id: None }))
    }

    fn verify(&self, request: &Request, now: Time) -> Result<(), Rejection> {
        let (lines, place) = self.lines(request)?;
        let entries = |prefix| {
            let all = lines.iter().flat_map(|line| line.split(self.settings.separator));
            all.filter_map(move |it| it.trim().strip_prefix(prefix))
        };
        let malformed = || Rejection::Malformed(place.to_owned());
        let timestamp = match (&self.timestamp_header, &self.settings.timestamp_prefix) {
            (Some(own), _) => Some((request.header(own)?, own.as_str())),
            (_, Some(prefix)) => Some((entries(prefix).next().ok_or_else(malformed)?, place)),
            _ => None,
        };
        self.check(request, entries(&self.settings.prefix), timestamp.map_or("", |it| it.0), now)?;
        let check_age = |at: &str, header| signature::check_age(at, self.unit(), header, now, self.tolerance);
        if let Some(path) = &self.settings.timestamp_member {
            check_age(&member(request, path).unwrap_or_default(), "").map_err(|_| Rejection::OutOfTime)?;
        }
        timestamp.map_or(Ok(()), |(at, header)| check_age(at, header))
    }

    fn sign(&self, request: &mut Request, now: Time) -> Result<(), String> {
        let Signer::Shared(keys) = &self.signer else { return Err(ONLY_THE_PROVIDER_SIGNS.to_owned()) };
        let timestamp = if self.unit() == TimeUnit::Milliseconds { now.timestamp_millis() } else { now.timestamp() };
        let (settings, mut timestamp) = (&self.settings, timestamp.to_string());
        settings.timestamp_member.iter().try_for_each(|path| set_member(request, path, &timestamp))?;
        if let Some(own) = &self.timestamp_header {
            timestamp = request.default_header(own, timestamp);
        }
        let parts = self.signed.parts(request, &timestamp, "").map_err(|why| match why {
            Rejection::Unsigned => why.to_string(),
            _ => format!("{why}; give it with --header"),
        })?;
        let signature = signature::encode(settings.encoding, &signing_key(keys)?.sign(&parts));
        let dated = settings.timestamp_prefix.iter().map(|prefix| format!("{prefix}{timestamp}{}", settings.separator));
        let line = format!("{}{}{signature}", String::from_iter(dated), settings.prefix);
        self.headers.iter().take(1).for_each(|name| request.headers.push(name, &line));
        settings.member.iter().take(1).try_for_each(|path| set_member(request, path, &line))
    }

    fn lack(&self, source: &config::Source) -> Option<&'static str> {
        let needs_secrets = self.settings.certificate.is_none() || self.signed.has_secret();
        (needs_secrets && source.secrets.is_empty()).then_some(NO_SECRETS)
    }
}
