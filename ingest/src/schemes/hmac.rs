//! An HMAC in a header, as a source's or a preset's `signature` describes it.

use std::borrow::Cow;
use std::time::Duration;

use hookonce_schemas::config::{self, Signature, TimeUnit};
use hookonce_schemas::extract::body_text;
use hookonce_schemas::time::Time;

use super::contract::{Scheme, header_name, public_url, signing_key};
use crate::json::at;
use crate::request::Request;
use crate::signature::{self, Key, Rejection};

pub struct Hmac {
    settings: Signature,
    headers: Vec<String>,
    timestamp_header: Option<String>,
    signed: Vec<Piece>,
    keys: Vec<Key>,
    tolerance: Duration,
}

#[derive(PartialEq)]
enum Piece {
    Text(String),
    Header(String),
    Url(String),
    Timestamp,
    Body,
}

impl Hmac {
    pub fn new(source: &config::Source, settings: &Signature) -> Result<Self, String> {
        let signed = pieces(source, settings)?;
        let places = settings.timestamp_header.iter().chain(&settings.timestamp_prefix).count();
        if !signed.contains(&Piece::Body) {
            return Err("signature.signed must hold {body}, or any body would pass".to_owned());
        }
        if places != usize::from(signed.contains(&Piece::Timestamp)) {
            return Err(
                "{timestamp} in signature.signed goes with one of timestamp_header and timestamp_prefix".to_owned()
            );
        }
        Ok(Self {
            headers: settings.header.iter().map(|name| header_name(name)).collect::<Result<_, _>>()?,
            timestamp_header: settings.timestamp_header.as_deref().map(header_name).transpose()?,
            signed,
            keys: Key::all(source, settings.algorithm, settings.key)?,
            tolerance: source.tolerance(),
            settings: settings.clone(),
        })
    }

    fn unit(&self) -> TimeUnit {
        self.settings.timestamp_unit.unwrap_or(TimeUnit::Seconds)
    }

    /// The value of `timestamp_member`, as a part of the body.
    fn in_body<'r>(&self, request: &'r Request) -> Option<&'r str> {
        let member = self.settings.timestamp_member.as_ref()?;
        at(body_text(&request.body).ok()?, &[member])
    }

    fn parts<'r>(&'r self, request: &'r Request, timestamp: &'r str) -> Result<Vec<Cow<'r, [u8]>>, Rejection> {
        let part = |piece: &'r Piece| {
            Ok(match piece {
                Piece::Text(text) => text.as_bytes().into(),
                Piece::Header(name) => request.header(name)?.as_bytes().into(),
                Piece::Url(public) => request.url(public).into_bytes().into(),
                Piece::Timestamp => timestamp.as_bytes().into(),
                Piece::Body => request.body[..].into(),
            })
        };
        self.signed.iter().map(part).collect()
    }
}

fn pieces(source: &config::Source, settings: &Signature) -> Result<Vec<Piece>, String> {
    let Some(template) = &settings.signed else { return Ok(vec![Piece::Body]) };
    let mut pieces = Vec::new();
    for (text, name) in template.pieces() {
        pieces.push(Piece::Text(text.to_owned()));
        let Some(name) = name else { break };
        pieces.push(match (name, name.strip_prefix("header:")) {
            (_, Some(header)) => Piece::Header(header_name(header)?),
            ("body", _) => Piece::Body,
            ("timestamp", _) => Piece::Timestamp,
            ("url", _) => Piece::Url(public_url(source)?),
            _ => {
                let known = "{body}, {timestamp}, {url} and {header:Name}";
                return Err(format!("signature.signed cannot use {{{name}}}; it knows {known}"));
            }
        });
    }
    Ok(pieces)
}

impl Scheme for Hmac {
    fn verify(&self, request: &Request, now: Time) -> Result<(), Rejection> {
        let header = self.headers.iter().find(|name| request.headers.text(name).is_some());
        let header = header.ok_or_else(|| Rejection::Missing(self.headers[0].clone()))?;
        let entries = |prefix| {
            let lines = self.headers.iter().flat_map(|name| request.headers.all(name));
            let lines = lines.filter_map(|line| std::str::from_utf8(line).ok());
            lines
                .flat_map(|line| line.split(self.settings.separator))
                .filter_map(move |it| it.trim().strip_prefix(prefix))
        };
        let timestamp = match (&self.timestamp_header, &self.settings.timestamp_prefix) {
            (Some(own), _) => Some((request.header(own)?, own)),
            (_, Some(prefix)) => Some((entries(prefix).next().ok_or(Rejection::Malformed(header.clone()))?, header)),
            _ => None,
        };
        let parts = self.parts(request, timestamp.map_or("", |it| it.0))?;
        signature::verify(&self.keys, self.settings.encoding, entries(&self.settings.prefix), &parts)?;
        let check_age = |at, header: &str| signature::check_age(at, self.unit(), header, now, self.tolerance);
        if self.settings.timestamp_member.is_some() {
            check_age(self.in_body(request).unwrap_or_default(), "").map_err(|_| Rejection::OutOfTime)?;
        }
        timestamp.map_or(Ok(()), |(at, header)| check_age(at, header))
    }

    fn sign(&self, request: &mut Request, now: Time) -> Result<(), String> {
        let timestamp = if self.unit() == TimeUnit::Milliseconds { now.timestamp_millis() } else { now.timestamp() };
        let (settings, mut timestamp) = (&self.settings, timestamp.to_string());
        if let Some(old) = self.in_body(request) {
            let start = old.as_ptr().addr() - request.body.as_ptr().addr();
            request.body =
                [&request.body[..start], timestamp.as_bytes(), &request.body[start + old.len()..]].concat().into();
        }
        if let Some(own) = &self.timestamp_header {
            timestamp = request.default_header(own, timestamp);
        }
        let parts = self.parts(request, &timestamp).map_err(|why| format!("{why}; give it with --header"))?;
        let signature = signature::encode(settings.encoding, &signing_key(&self.keys)?.sign(&parts));
        let dated = settings.timestamp_prefix.iter().map(|prefix| format!("{prefix}{timestamp}{}", settings.separator));
        request.headers.push(&self.headers[0], format!("{}{}{signature}", String::from_iter(dated), settings.prefix));
        Ok(())
    }
}
