//! One source: from a request to its events, with no I/O.

use bytes::Bytes;
use hookonce_schemas::config::{self, Mistakes};
use hookonce_schemas::envelope::{Envelope, Event, Headers, is_kept_header};
use hookonce_schemas::time::Time;

use crate::identity::Identity;
use crate::providers::{self, Outgoing, Provider};
use crate::signature::Rejection;

pub struct Request {
    /// Names are in lower case.
    pub headers: Headers,
    pub body: Bytes,
}

impl Request {
    pub(crate) fn header(&self, name: &str) -> Result<&str, Rejection> {
        self.headers.text(name).ok_or_else(|| Rejection::Missing(name.to_owned()))
    }
}

pub struct Source {
    name: String,
    settings: config::Source,
    provider: Box<dyn Provider>,
    identity: Identity,
}

impl Source {
    pub fn new(name: &str, settings: &config::Source) -> Result<Self, Mistakes> {
        let provider = providers::build(settings).map_err(|why| Mistakes::one(&settings.place, why))?;
        let identity = Identity::new(provider.selectors(), settings);
        Ok(Self { name: name.to_owned(), settings: settings.clone(), provider, identity })
    }

    pub fn max_body_bytes(&self) -> usize {
        self.settings.max_body().0
    }

    /// Whether every event says when it happened. Others are ordered by when they arrive.
    pub fn has_own_time(&self) -> bool {
        self.identity.selectors().time.is_some()
    }

    /// The only way from a request to the log, so nothing unverified is stored.
    pub fn receive(&self, request: &Request, now: Time) -> Result<Vec<Event>, Rejection> {
        self.provider.verify(request, now)?;
        Ok(self.events(request, now))
    }

    /// The events that a request would give if it were signed. For a test's own database, never for the log.
    pub fn rehearse(&self, Outgoing { headers, body }: Outgoing, now: Time) -> Vec<Event> {
        self.events(&Request { headers, body }, now)
    }

    fn events(&self, request: &Request, now: Time) -> Vec<Event> {
        let body = self.provider.payload(request);
        let envelope = (self.identity.read(&self.name, &request.headers, &body, now))
            .unwrap_or_else(|why| Envelope::unreadable(&self.name, &body, now, why));
        // A caller's own traceparent is not trusted, so each delivery begins a trace.
        let traceparent = format!("00-{:032x}-{:016x}-00", fastrand::u128(1..), fastrand::u64(1..));
        let kept = request.headers.iter().filter(|(name, value)| self.keeps(name, value));
        let headers = [(&b"traceparent"[..], traceparent.as_bytes())].into_iter().chain(kept);
        vec![Event::new(envelope, headers, body)]
    }

    /// Makes a request as the provider would send it.
    pub fn sign(&self, outgoing: Outgoing, now: Time) -> Result<Request, String> {
        self.provider.sign(outgoing, now)
    }

    /// A made-up event, new each time.
    pub fn sample(&self, now: Time) -> Option<Outgoing> {
        self.provider.sample(now)
    }

    fn keeps(&self, name: &[u8], value: &[u8]) -> bool {
        let name = String::from_utf8_lossy(name);
        is_kept_header(&name)
            && !self.settings.signature.as_ref().is_some_and(|it| it.header.eq_ignore_ascii_case(&name))
            && !self.settings.secrets.iter().any(|secret| secret.expose().as_bytes() == value)
    }
}
