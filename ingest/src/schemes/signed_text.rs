//! What a `signature` covers, piece by piece.

use std::borrow::Cow;

use crc::{CRC_32_ISO_HDLC, Crc};
use hookonce_schemas::config::{self, Signature};

use super::contract::{header_name, public_url};
use crate::json::text_at;
use crate::request::Request;
use crate::signature::Rejection;

const CRC_32: Crc<u32> = Crc::<u32>::new(&CRC_32_ISO_HDLC);

pub struct SignedText(Vec<Piece>);

#[derive(PartialEq)]
enum Piece {
    Text(String),
    Header(String),
    Member(String),
    Url(String),
    Timestamp,
    Secret,
    Body,
    Crc32,
}

impl SignedText {
    pub fn new(source: &config::Source, settings: &Signature) -> Result<Self, String> {
        let pieces = pieces(source, settings)?;
        let has_body = pieces.contains(&Piece::Body) || pieces.contains(&Piece::Crc32);
        let has_member = pieces.iter().any(|it| matches!(it, Piece::Member(_)));
        let places = settings.timestamp_header.iter().chain(&settings.timestamp_prefix).count();
        let why = match settings.member.is_empty() {
            true if !has_body && !has_member => "signature.signed must hold {body}, or any body would pass",
            false if has_body || !has_member => {
                "a signature in the body cannot cover the whole body; name what it covers in signature.signed, as {member:a.b}"
            }
            _ if places != usize::from(pieces.contains(&Piece::Timestamp)) => {
                "{timestamp} in signature.signed goes with one of timestamp_header and timestamp_prefix"
            }
            _ if pieces.contains(&Piece::Secret) && settings.certificate.is_none() => {
                "{secret} in signature.signed goes with a certificate; otherwise the secret is the key"
            }
            _ => return Ok(Self(pieces)),
        };
        Err(why.to_owned())
    }

    pub fn has_secret(&self) -> bool {
        self.0.contains(&Piece::Secret)
    }

    pub fn parts<'r>(
        &'r self,
        request: &'r Request,
        timestamp: &'r str,
        secret: &'r str,
    ) -> Result<Vec<Cow<'r, [u8]>>, Rejection> {
        let part = |piece: &'r Piece| {
            Ok(match piece {
                Piece::Text(text) => text.as_bytes().into(),
                Piece::Header(name) => request.header(name)?.as_bytes().into(),
                Piece::Member(path) => member(request, path).ok_or(Rejection::Unsigned)?.into_bytes().into(),
                Piece::Url(public) => request.url(public).into_bytes().into(),
                Piece::Timestamp => timestamp.as_bytes().into(),
                Piece::Secret => secret.as_bytes().into(),
                Piece::Body => request.body[..].into(),
                Piece::Crc32 => CRC_32.checksum(&request.body).to_string().into_bytes().into(),
            })
        };
        self.0.iter().map(part).collect()
    }
}

/// `path` is names joined with dots.
pub fn member(request: &Request, path: &str) -> Option<String> {
    text_at(request.text(), &Vec::from_iter(path.split('.')))
}

fn pieces(source: &config::Source, settings: &Signature) -> Result<Vec<Piece>, String> {
    let Some(template) = &settings.signed else { return Ok(vec![Piece::Body]) };
    let mut pieces = Vec::new();
    for (text, name) in template.pieces() {
        pieces.push(Piece::Text(text.to_owned()));
        let Some(name) = name else { break };
        pieces.push(match (name, name.split_once(':')) {
            (_, Some(("header", header))) => Piece::Header(header_name(header)?),
            (_, Some(("member", path))) => Piece::Member(path.to_owned()),
            ("body", _) => Piece::Body,
            ("crc32", _) => Piece::Crc32,
            ("secret", _) => Piece::Secret,
            ("timestamp", _) => Piece::Timestamp,
            ("url", _) => Piece::Url(public_url(source)?),
            _ => {
                let known = "{body}, {crc32}, {member:a.b}, {header:Name}, {timestamp}, {url} and {secret}";
                return Err(format!("signature.signed cannot use {{{name}}}; it knows {known}"));
            }
        });
    }
    Ok(pieces)
}
