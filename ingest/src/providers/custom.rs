//! Any sender that puts an HMAC in a header, as the source's `signature` describes it.

use hookonce_schemas::config::{self, Signature};
use hookonce_schemas::envelope::Headers;
use hookonce_schemas::time::Time;

use super::{Outgoing, Provider, plain_keys, signing_key};
use crate::identity::Selectors;
use crate::signature::{self, Key, Rejection};
use crate::source::Request;

pub struct Custom {
    scheme: Signature,
    header: String,
    signed: Vec<Piece>,
    keys: Vec<Key>,
}

#[derive(PartialEq)]
enum Piece {
    Text(String),
    Header(String),
    Body,
}

impl Custom {
    pub fn new(source: &config::Source) -> Result<Self, String> {
        let scheme = source.signature.clone().ok_or("a custom source needs a signature")?;
        let header = http::HeaderName::try_from(&scheme.header)
            .map_err(|_| format!("\"{}\" is not a header's name", scheme.header))?;
        Ok(Self {
            header: header.to_string(),
            signed: pieces(&scheme.signed)?,
            keys: plain_keys(source, scheme.algorithm),
            scheme,
        })
    }

    fn parts<'r>(&'r self, headers: &'r Headers, body: &'r [u8]) -> Result<Vec<&'r [u8]>, Rejection> {
        let part = |piece: &'r Piece| match piece {
            Piece::Text(text) => Ok(text.as_bytes()),
            Piece::Header(name) => {
                headers.text(name).map(str::as_bytes).ok_or_else(|| Rejection::Missing(name.clone()))
            }
            Piece::Body => Ok(body),
        };
        self.signed.iter().map(part).collect()
    }
}

fn pieces(template: &str) -> Result<Vec<Piece>, String> {
    let (mut pieces, mut rest) = (Vec::new(), template);
    while let Some((text, after)) = rest.split_once('{') {
        let (name, after) = after.split_once('}').ok_or("signature.signed has a { without its }")?;
        pieces.push(Piece::Text(text.to_owned()));
        pieces.push(match name.strip_prefix("header:") {
            Some(header) => Piece::Header(header.to_ascii_lowercase()),
            None if name == "body" => Piece::Body,
            None => {
                return Err(format!("signature.signed cannot use {{{name}}}; it knows {{body}} and {{header:Name}}"));
            }
        });
        rest = after;
    }
    pieces.push(Piece::Text(rest.to_owned()));
    if pieces.contains(&Piece::Body) {
        Ok(pieces)
    } else {
        Err("signature.signed must hold {body}, or any body would pass".to_owned())
    }
}

impl Provider for Custom {
    fn verify(&self, request: &Request, _: Time) -> Result<(), Rejection> {
        let signatures =
            request.header(&self.header)?.split(',').filter_map(|it| it.trim().strip_prefix(&self.scheme.prefix));
        signature::verify(&self.keys, self.scheme.encoding, signatures, &self.parts(&request.headers, &request.body)?)
    }

    fn selectors(&self) -> Selectors {
        Selectors::default()
    }

    fn sign(&self, outgoing: Outgoing, _: Time) -> Result<Request, String> {
        let parts =
            self.parts(&outgoing.headers, &outgoing.body).map_err(|why| format!("{why}; give it with --header"))?;
        let signature = signature::encode(self.scheme.encoding, &signing_key(&self.keys)?.sign(&parts));
        Ok(outgoing.signed(&self.header, &format!("{}{signature}", self.scheme.prefix)))
    }

    fn sample(&self, _: Time) -> Option<Outgoing> {
        None
    }
}
