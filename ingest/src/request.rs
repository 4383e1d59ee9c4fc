//! A request and its answer, apart from any server.

use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use hookonce_schemas::envelope::Headers;
use hookonce_schemas::extract::body_text;

use crate::keys::downloaded::Keys;
use crate::signature::Rejection;

#[derive(Debug, Clone, Default)]
pub struct Request {
    /// Otherwise a POST.
    pub is_get: bool,
    /// What follows `/in/<source>/`.
    pub segments: Vec<String>,
    /// As it was written.
    pub query: String,
    /// Names are in lower case.
    pub headers: Headers,
    pub body: Bytes,
    /// Seen past trusted proxies. Unknown if one of them gave no readable address.
    pub sender: Option<IpAddr>,
    /// Of our own span for it. A caller's is not trusted to decide what is sampled.
    pub traceparent: Option<String>,
    /// What `Source::wants` named for it, once that has been fetched.
    pub keys: Option<Arc<Keys>>,
}

impl Request {
    pub fn of(body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..Self::default() }
    }

    pub(crate) fn header(&self, name: &str) -> Result<&str, Rejection> {
        self.headers.text(name).ok_or_else(|| Rejection::Missing(name.to_owned()))
    }

    /// Sets a header unless it is there, and returns its value.
    pub(crate) fn default_header(&mut self, name: &str, value: String) -> String {
        if let Some(given) = self.headers.text(name) {
            return given.to_owned();
        }
        self.headers.push(name, &value);
        value
    }

    pub(crate) fn fetched_keys(&self) -> Result<&Keys, Rejection> {
        self.keys.as_deref().ok_or(Rejection::Untrusted)
    }

    /// Empty if the body is not text.
    pub(crate) fn text(&self) -> &str {
        body_text(&self.body).unwrap_or_default()
    }

    /// By its `Content-Encoding`. Some senders name one and send plain text, which is taken as it is.
    pub(crate) fn compression(&self) -> Option<&'static str> {
        let named = self.headers.text("content-encoding")?.to_ascii_lowercase();
        let known = ["gzip", "deflate", "br", "zstd", "compress"].into_iter().find(|it| named.contains(it));
        known.filter(|_| std::str::from_utf8(&self.body).is_err())
    }

    pub(crate) fn parameter(&self, name: &str) -> Option<String> {
        field(self.query.as_bytes(), name)
    }

    /// The URL as the provider asked for it.
    pub(crate) fn url(&self, public_url: &str) -> String {
        match public_url.split_once('?') {
            _ if self.query.is_empty() => public_url.to_owned(),
            Some((base, _)) => format!("{base}?{}", self.query),
            None => format!("{public_url}?{}", self.query),
        }
    }
}

pub(crate) fn field(form: &[u8], name: &str) -> Option<String> {
    form_urlencoded::parse(form).find(|(known, _)| known == name).map(|(_, value)| value.into_owned())
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reply {
    /// Otherwise a 200.
    pub is_204: bool,
    pub body: String,
    pub headers: Vec<(&'static str, String)>,
}

impl Reply {
    /// For text that is not a stranger's.
    pub(crate) fn of(body: &str) -> Self {
        let content_type = match body.chars().next() {
            Some('{') => "application/json",
            Some('<') => "text/xml",
            _ => "text/plain",
        };
        Self { body: body.to_owned(), headers: vec![("content-type", content_type.to_owned())], is_204: false }
    }

    /// A stranger's text, which no browser may take for a page.
    pub(crate) fn echo(body: String) -> Self {
        let mut reply = Self { body, ..Self::of("") };
        reply.headers.push(("x-content-type-options", "nosniff".to_owned()));
        reply
    }
}
