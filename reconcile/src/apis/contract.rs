//! What every provider's API does, and the small things that several need.

use std::time::Duration;

use futures_util::future::BoxFuture;
use hookonce_schemas::config::{self, Secret};
use hookonce_schemas::envelope::Event;
use hookonce_schemas::time;

use crate::Error;
use crate::client::Access;
use crate::poll::Poll;
use crate::reach::Reach;

pub const POLL_EVERY: Duration = Duration::from_secs(600);
pub const DAY: Duration = Duration::from_secs(86_400);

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

pub fn required<'s>(secret: &'s Option<Secret>, key: &str) -> Result<&'s str, String> {
    let given = secret.as_ref().map(|it| it.expose().trim()).filter(|it| !it.is_empty());
    given.ok_or_else(|| format!("api.{key} is missing or empty"))
}

pub fn bearer(api: &config::Api) -> Result<Access, String> {
    Ok(Access::Header("authorization", format!("Bearer {}", required(&api.token, "token")?)))
}

/// The text, if it can stand in a path and lead nowhere else.
pub fn segment(text: &str) -> Option<&str> {
    (!text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))).then_some(text)
}

pub fn time_at(json: &str, path: &[&str]) -> Option<time::Time> {
    time::parse(&hookonce_ingest::json::text_at(json, path)?)
}

/// To the second, which every API takes.
pub fn iso(at: time::Time) -> String {
    at.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}
