//! Providers' APIs, a file for each: what can be polled, and what a hint fetches.

mod github;
mod mpesa;
mod payments;
mod paystack;
mod shopify;
mod stripe;

use std::time::Duration;

use futures_util::future::BoxFuture;
use hookonce_ingest::{Request, Source};
use hookonce_schemas::config::{self, Secret};
use hookonce_schemas::envelope::{Event, Rank, Via};
use hookonce_schemas::{snapshot, time};

use crate::Error;
use crate::client::{Access, Client, Dialect};
use crate::poll::Poll;

const POLL_EVERY: Duration = Duration::from_secs(600);
const DAY: Duration = Duration::from_secs(86_400);

pub trait Api: Send + Sync {
    /// The lists that are polled, each with a cursor of its own.
    fn streams(&self) -> Vec<String> {
        Vec::new()
    }

    fn poll_every(&self) -> Duration {
        POLL_EVERY
    }

    /// How far back the provider's lists go.
    fn memory(&self) -> Option<Duration> {
        None
    }

    /// Must give `poll` all that the stream holds in its window, or fail.
    fn poll<'a>(&'a self, _stream: &'a str, _: &'a mut Poll<'_>) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async { Ok(()) })
    }

    /// `None` drops the hint: the provider does not know the thing, or has nothing final to say of it.
    fn fetch<'a>(&'a self, _hint: &'a Event, _: Reach<'a>) -> BoxFuture<'a, Result<Option<Event>, Error>> {
        Box::pin(async { Ok(None) })
    }
}

/// What an API works with.
#[derive(Clone, Copy)]
pub struct Reach<'a> {
    pub client: &'a Client,
    pub source: &'a Source,
}

impl Reach<'_> {
    /// The event that this would have been as a webhook. `fallback` is its time if it names none.
    pub fn event(self, body: &str, headers: &[(&str, &str)], fallback: Option<time::Time>) -> Result<Event, Error> {
        let (request, now) =
            (Request { headers: headers.iter().copied().collect(), ..Request::of(body.to_owned()) }, time::now());
        let events = self.source.trusted(&request, fallback.unwrap_or(now), now);
        events.ok().and_then(|events| events.into_iter().next()).ok_or_else(|| lacks("an event"))
    }

    /// Those of one version are ordered by when they were fetched.
    pub fn snapshot(self, body: &str, headers: &[(&str, &str)], account: Option<&str>) -> Result<Event, Error> {
        Ok(self.event(body, headers, None)?.amended(|envelope| {
            (envelope.rank, envelope.via) = (Rank::Snapshot, Via::Fetch);
            (envelope.sequence, envelope.account) = (Some(time::format(time::now())), account.map(str::to_owned));
        }))
    }
}

pub fn build(source: &config::Source, api: &config::Api) -> Result<(Box<dyn Api>, Client), String> {
    let (built, mut dialect): (Box<dyn Api>, Dialect) = match source.provider.as_str() {
        "stripe" => stripe::build(api)?,
        "github" => github::build(api)?,
        "shopify" => shopify::build(api)?,
        "paystack" => paystack::build(api)?,
        "mpesa" => mpesa::build(api)?,
        "gopay" => payments::gopay(api)?,
        "mollie_classic" => payments::mollie(api)?,
        "adyen" => return Err("Adyen has no API that lists or reads payments; remove api".to_owned()),
        other => return Err(format!("hookonce knows no API for {other}; remove api")),
    };
    dialect.url = api.url.clone().unwrap_or(dialect.url);
    dialect.rate = api.rate.unwrap_or(dialect.rate);
    Ok((built, Client::new(dialect)?))
}

/// Warns of a handler that would miss the snapshots of a source with an `api`.
pub fn advice(name: &str, source: &config::Source, handler: &config::Handler) -> Option<String> {
    let is_polled = source.provider == "shopify";
    if source.api.is_none() || !is_polled && (source.provider != "stripe" || handler.upsert.is_none()) {
        return None;
    }
    if !handler.sees_snapshots() {
        return Some(format!("what {name} never delivers comes as a snapshot, which only an upsert or once_per sees"));
    }
    // A state machine has no ties to settle.
    let transitions =
        handler.states.iter().filter(|_| is_polled).flat_map(|it| &it.transitions).flat_map(|it| it.on.iter());
    let types = handler.types.iter().filter(|_| is_polled || handler.states.is_none()).flat_map(|types| types.iter());
    let missed = types.chain(transitions).map(|it| snapshot::type_of(it)).find(|it| !handler.takes(name, it))?;
    Some(format!("it would miss what the API of {name} says; add \"{missed}\" to its types"))
}

fn required<'s>(secret: &'s Option<Secret>, key: &str) -> Result<&'s str, String> {
    let given = secret.as_ref().map(|it| it.expose().trim()).filter(|it| !it.is_empty());
    given.ok_or_else(|| format!("api.{key} is missing or empty"))
}

fn bearer(api: &config::Api) -> Result<Access, String> {
    Ok(Access::Header("authorization", format!("Bearer {}", required(&api.token, "token")?)))
}

fn lacks(what: &str) -> Error {
    Error::Unwell(format!("its answer lacks {what}"))
}

/// The text, if it can stand in a path and lead nowhere else.
fn segment(text: &str) -> Option<&str> {
    (!text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))).then_some(text)
}

fn time_at(json: &str, path: &[&str]) -> Option<time::Time> {
    time::parse(&hookonce_ingest::json::text_at(json, path)?)
}

/// To the second, which every API takes.
fn iso(at: time::Time) -> String {
    at.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}
