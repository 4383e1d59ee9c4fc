//! A source's API, and the events that its answers stand for.

use hookonce_ingest::{Request, Source};
use hookonce_schemas::envelope::{Event, Rank, Via};
use hookonce_schemas::time;
use serde_json::Value;

use crate::Error;
use crate::client::Client;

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

/// The body of a Stripe event that holds an object's state. `head` has its other members.
pub fn stripe_snapshot(mut head: Value, id: &str, object: &str) -> String {
    head["id"] = format!("snapshot:{id}:{}", time::now().timestamp_micros()).into();
    head["object"] = "event".into();
    format!("{},\"data\":{{\"object\":{object}}}}}", head.to_string().trim_end_matches('}'))
}

pub fn lacks(what: &str) -> Error {
    Error::Unwell(format!("its answer lacks {what}"))
}
