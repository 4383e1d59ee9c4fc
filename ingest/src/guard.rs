//! What a request must show beside any signature: its address, Basic auth, or a token in its path. Pure.

use std::net::{IpAddr, SocketAddr};

use hookonce_schemas::config::{self, Encoding, Network};
use hookonce_schemas::envelope::Headers;

use crate::request::Request;
use crate::signature::{self, Rejection};

pub struct Guard {
    allow: Vec<Network>,
    /// In base64.
    credentials: Option<String>,
    path_tokens: Vec<String>,
}

impl Guard {
    /// The secrets of a source that is not `signed` are tokens in its path.
    pub fn new(source: &config::Source, is_signed: bool) -> Result<Self, String> {
        let path_tokens: Vec<_> =
            source.secrets.iter().filter(|_| !is_signed).map(|it| it.expose().to_owned()).collect();
        if path_tokens.iter().any(|token| !token.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.~".contains(&it)))
        {
            return Err("these secrets go in a URL, so they can hold only letters, digits and -_.~".to_owned());
        }
        let encode = |it: &config::BasicAuth| {
            signature::encode(Encoding::Base64, format!("{}:{}", it.user, it.password.expose()).as_bytes())
        };
        Ok(Self { allow: source.allow.to_vec(), credentials: source.basic_auth.as_ref().map(encode), path_tokens })
    }

    pub fn is_open(&self) -> bool {
        self.allow.is_empty() && self.credentials.is_none() && self.path_tokens.is_empty()
    }

    /// Needs no body. Gives the segments that follow the token.
    pub fn admit<'r>(&self, request: &'r Request) -> Result<&'r [String], Rejection> {
        if !self.allow.is_empty() && !request.sender.is_some_and(|sender| contains(&self.allow, sender)) {
            return Err(Rejection::Address);
        }
        if let Some(expected) = &self.credentials {
            let given =
                request.header("authorization")?.split_once(' ').filter(|it| it.0.eq_ignore_ascii_case("basic"));
            if !given.is_some_and(|(_, given)| signature::is_one_of(given.trim(), [expected])) {
                return Err(Rejection::Credentials);
            }
        }
        match &request.segments[..] {
            all if self.path_tokens.is_empty() => Ok(all),
            [token, rest @ ..] if signature::is_one_of(token, &self.path_tokens) => Ok(rest),
            _ => Err(Rejection::PathToken),
        }
    }

    /// For `hookonce send`.
    pub fn satisfy(&self, request: &mut Request) {
        request.segments.splice(..0, self.path_tokens.first().cloned());
        if let Some(credentials) = &self.credentials {
            request.default_header("authorization", format!("Basic {credentials}"));
        }
    }
}

fn contains(networks: &[Network], address: IpAddr) -> bool {
    networks.iter().any(|network| network.0.contains(&address))
}

/// The last hop that is not a trusted proxy. All before it is that stranger's own word.
pub fn sender(peer: IpAddr, headers: &Headers, trusted: &[Network]) -> Option<IpAddr> {
    let mut sender = peer.to_canonical();
    if contains(trusted, sender) {
        let lists: Vec<_> = headers.all("x-forwarded-for").map(String::from_utf8_lossy).collect();
        for hop in lists.iter().flat_map(|list| list.split(',')).map(str::trim).rev() {
            let bare = hop.trim_matches(['[', ']']).parse().ok();
            sender = bare.or_else(|| Some(hop.parse::<SocketAddr>().ok()?.ip()))?.to_canonical();
            if !contains(trusted, sender) {
                break;
            }
        }
    }
    Some(sender)
}
