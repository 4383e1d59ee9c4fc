//! A JSON Web Token in a header, by a key of the sender's set, as a source's or a preset's `jwt` describes it.

use std::time::Duration;

use hookonce_schemas::config::{self, Mode};
use hookonce_schemas::names::sha256_hex;
use hookonce_schemas::time::{self, Time};
use hookonce_schemas::value::Value;
use hookonce_schemas::web::http_url;
use serde_json::json;

use super::contract::{NO_SECRETS, Scheme, header_name, public_url, secret_texts};
use crate::json::{at, text_at};
use crate::keys::downloaded::{Address, Wanted};
use crate::keys::jws::Jws;
use crate::request::Request;
use crate::signature::Rejection;

const KEY_ID_BYTES_MAX: usize = 256;
const PLAID_SANDBOX: (&str, &str) = ("//production.", "//sandbox.");

pub struct Jwt {
    settings: config::Jwt,
    /// Each with the values that it may have.
    claims: Vec<(String, Vec<String>)>,
    /// Plaid gives out one key at a time, for the client's ID and secret.
    credentials: Option<(String, String)>,
    tolerance: Duration,
}

impl Jwt {
    pub fn new(source: &config::Source, settings: &config::Jwt) -> Result<Self, String> {
        if http_url(&settings.key_set).is_none_or(|url| url.scheme() != "https") {
            return Err("jwt.key_set must start with https://".to_owned());
        }
        if settings.claims.is_empty() && settings.body_hash.is_none() {
            return Err("give jwt.claims, such as aud, or any token of this sender's would pass".to_owned());
        }
        let values = |wanted: &String| match wanted.as_str() {
            "{secret}" => Ok(secret_texts(source)),
            "{url}" => public_url(source).map(|url| vec![url]),
            _ => Ok(vec![wanted.clone()]),
        };
        let claim = |(name, wanted): (&String, &config::OneOrMany<String>)| {
            Ok((name.clone(), wanted.iter().map(values).collect::<Result<Vec<_>, String>>()?.concat()))
        };
        Ok(Self {
            claims: settings.claims.iter().map(claim).collect::<Result<_, String>>()?,
            settings: config::Jwt { header: header_name(&settings.header)?, ..settings.clone() },
            credentials: None,
            tolerance: source.tolerance(),
        })
    }

    pub fn of_plaid(source: &config::Source, settings: &config::Jwt) -> Result<Self, String> {
        let (mut jwt, secret) = (Self::new(source, settings)?, secret_texts(source).into_iter().next());
        let id = source.app_id.clone().map(|it| it.0).or(secret.is_none().then(String::new));
        let id = id.ok_or("Plaid gives out its keys for your client ID and secret; set the ID as app_id")?;
        if source.mode == Some(Mode::Test) {
            jwt.settings.key_set = jwt.settings.key_set.replace(PLAID_SANDBOX.0, PLAID_SANDBOX.1);
        }
        Ok(Self { credentials: Some((id, secret.unwrap_or_default())), ..jwt })
    }

    /// With the ID of its key.
    fn token<'r>(&self, request: &'r Request) -> Result<(Jws<'r>, String), Rejection> {
        let line = request.header(&self.settings.header)?;
        let read = || {
            let token = Jws::read(line.rsplit(' ').next()?)?;
            let key_id = text_at(&token.header, &["kid"]).filter(|it| it.len() <= KEY_ID_BYTES_MAX)?;
            Some((token, key_id))
        };
        read().ok_or_else(|| Rejection::Malformed(self.settings.header.clone()))
    }

    /// Without `exp` a token is good for the tolerance after `iat`, and without either it is never good.
    fn is_in_time(&self, claims: &str, now: Time) -> bool {
        let moment = |name| time::parse(&text_at(claims, &[name])?);
        let has_begun = ["iat", "nbf"].into_iter().filter_map(moment).all(|at| at <= now + self.tolerance);
        has_begun && moment("exp").or(moment("iat")).is_some_and(|end| now - self.tolerance <= end)
    }
}

/// A claim that is a list, as `aud` may be, fits by any of its items.
fn has(claims: &str, name: &str, wanted: &[String]) -> bool {
    let Some(json) = at(claims, &[name]) else { return false };
    let mut given = Value::from_json(json).items().unwrap_or(vec![json]).into_iter();
    given.any(|it| text_at(it, &[]).is_some_and(|text| wanted.contains(&text)))
}

impl Scheme for Jwt {
    fn wants(&self, request: &Request) -> Result<Option<Wanted>, Rejection> {
        let (_, key_id) = self.token(request)?;
        let body = match &self.credentials {
            Some((_, secret)) if secret.is_empty() => return Err(Rejection::Wrong),
            Some((id, secret)) => Some(json!({ "client_id": id, "secret": secret, "key_id": key_id }).to_string()),
            None => None,
        };
        Ok(Some(Wanted { address: Address { url: self.settings.key_set.clone(), body }, key_id: Some(key_id) }))
    }

    fn verify(&self, request: &Request, now: Time) -> Result<(), Rejection> {
        let (token, key_id) = self.token(request)?;
        let covers_body = |claim: &String| {
            text_at(&token.payload, &[claim]).is_some_and(|it| it.eq_ignore_ascii_case(&sha256_hex(&request.body)))
        };
        let is_signed = request.fetched_keys()?.by_id(&key_id).is_some_and(|key| token.is_by(key));
        if !is_signed || !self.settings.body_hash.iter().all(covers_body) {
            return Err(Rejection::Wrong);
        }
        if !self.claims.iter().all(|(name, wanted)| has(&token.payload, name, wanted)) {
            return Err(Rejection::Misdirected);
        }
        self.is_in_time(&token.payload, now).then_some(()).ok_or(Rejection::OutOfTime)
    }

    fn lack(&self, source: &config::Source) -> Option<&'static str> {
        let uses = |word: &str| self.settings.claims.values().any(|wanted| wanted.iter().any(|it| it == word));
        if (uses("{secret}") || self.credentials.is_some()) && source.secrets.is_empty() {
            return Some(NO_SECRETS);
        }
        (uses("{url}") && source.public_url.is_none()).then_some("jwt.claims has {url}; set public_url")
    }
}
