//! A request to a provider's API, which names no host, and what is read from its answer.

use std::time::Duration;

use hookonce_ingest::json::{at, text_at};
use hookonce_schemas::time;
use hookonce_schemas::value::Value;
use reqwest::header::HeaderMap;

use crate::Error;

/// GitHub's allowance comes back each hour.
pub(super) const PAUSE_MAX: Duration = Duration::from_secs(3700);

#[derive(Debug, Clone, Default)]
pub struct Ask {
    pub path: String,
    pub query: String,
    pub(super) headers: Vec<(&'static str, String)>,
    /// A content type and a body, which make it a POST.
    pub(super) body: Option<(&'static str, String)>,
}

impl Ask {
    pub fn new(path: impl Into<String>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.query =
            form_urlencoded::Serializer::for_suffix(self.query, 0).append_pair(name, &value.to_string()).finish();
        self
    }

    pub fn header(mut self, name: &'static str, value: Option<&str>) -> Self {
        self.headers.extend(value.map(|value| (name, value.to_owned())));
        self
    }

    pub fn post(self, content_type: &'static str, body: impl ToString) -> Self {
        Self { body: Some((content_type, body.to_string())), ..self }
    }

    /// The same list, at the page that a link names. Of the link only the query counts.
    pub fn page(&self, link: &str) -> Self {
        Self { query: link.split_once('?').map_or("", |(_, query)| query).to_owned(), ..self.clone() }
    }
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
    /// From the request's start to the answer's end.
    pub took: Duration,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn text(&self, path: &[&str]) -> Option<String> {
        text_at(&self.body, path)
    }

    /// An answer of another shape must not pass for an empty page.
    pub fn list(&self, path: &[&str]) -> Result<Vec<&str>, Error> {
        let items = at(self.body.trim(), path).and_then(|list| Value::from_json(list).items());
        items.ok_or_else(|| Error::Unwell(format!("its answer has no list at $.{}", path.join("."))))
    }

    pub fn next_link(&self) -> Option<&str> {
        let lines = self.headers.get_all("link").into_iter().filter_map(|line| line.to_str().ok());
        let mut links = lines.flat_map(|line| line.split('<')).filter_map(|entry| entry.split_once('>'));
        links.find(|(_, about)| about.contains("rel=\"next\"") || about.contains("rel=next")).map(|(link, _)| link)
    }

    pub fn success(self) -> Result<Self, Error> {
        match self.status {
            200..300 => Ok(self),
            401 | 403 => Err(Error::Refused(format!("it answered {}; check the key and its permissions", self.status))),
            status => Err(Error::Refused(format!("it answered {status}; check the source's api settings"))),
        }
    }

    /// `None` if the provider does not know the thing.
    pub fn found(self) -> Result<Option<Self>, Error> {
        if matches!(self.status, 400 | 404 | 409 | 410 | 422) { Ok(None) } else { self.success().map(Some) }
    }

    pub(super) fn pause(&self) -> Option<Duration> {
        let seconds = |name| self.header(name)?.trim().parse::<f64>().ok();
        // GitHub's is a moment, which counts once nothing remains; Paystack's is a wait.
        let reset = seconds("x-ratelimit-reset").and_then(|reset| match reset > 1e9 {
            true => (seconds("x-ratelimit-remaining")? == 0.0).then(|| reset - time::now().timestamp() as f64),
            false => Some(reset),
        });
        let seconds = seconds("retry-after").or(reset).filter(|it| it.is_finite())?;
        Some(Duration::from_secs_f64(seconds.clamp(0.0, PAUSE_MAX.as_secs_f64())))
    }
}
