//! Stripe: the event lists of an account and its connected accounts, and objects for thin events and ties.

use std::time::Duration;

use futures_util::future::BoxFuture;
use hookonce_ingest::json::{at, text_at};
use hookonce_schemas::config;
use hookonce_schemas::envelope::Event;
use hookonce_schemas::extract::body_text;
use hookonce_schemas::{snapshot, time};
use serde_json::json;

use super::contract::{Api, DAY, POLL_EVERY, bearer, iso, segment};
use crate::Error;
use crate::client::{Ask, Dialect};
use crate::poll::Poll;
use crate::reach::{Reach, lacks};

/// The v2 API refuses a request that names no version.
const V2_VERSION: &str = "2026-12-16.endive";
const EMPTY_PAGES_MAX: usize = 3;

struct Stripe {
    accounts: Vec<String>,
    thin: bool,
    version: Option<String>,
}

pub fn build(api: &config::Api) -> Result<(Box<dyn Api>, Dialect), String> {
    let stripe = Stripe { accounts: api.accounts.to_vec(), thin: api.thin, version: api.version.clone() };
    // A sandbox allows 25 a second, which the application needs too.
    Ok((
        Box::new(stripe),
        Dialect { url: "https://api.stripe.com".to_owned(), access: bearer(api)?, rate: 10.0, read: |_| None },
    ))
}

impl Stripe {
    fn v2(&self, path: &str, account: Option<&str>) -> Ask {
        Ask::new(path)
            .header("stripe-version", self.version.as_deref().or(Some(V2_VERSION)))
            .header("stripe-context", account)
    }

    async fn poll_v1(&self, account: Option<&str>, poll: &mut Poll<'_>) -> Result<(), Error> {
        let first = Ask::new("/v1/events").header("stripe-account", account).with("limit", 100);
        let first = first.with("created[gte]", poll.window.start.timestamp());
        let (mut ask, mut empty_pages) = (first.clone(), 0);
        loop {
            let answer = poll.get(&ask).await?;
            let items = answer.list(&["data"])?;
            poll.publish(events(&items, account, poll.reach)?).await?;
            match items.last() {
                _ if answer.text(&["has_more"]).as_deref() != Some("true") => return Ok(()),
                Some(last) => {
                    let id = text_at(last, &["id"]).ok_or_else(|| lacks("an event's ID"))?;
                    (ask, empty_pages) = (poll.turn(first.clone().with("starting_after", id))?, 0);
                }
                None if empty_pages < EMPTY_PAGES_MAX => empty_pages += 1,
                None => return Err(lacks("the events that it says are there")),
            }
        }
    }

    async fn poll_v2(&self, account: Option<&str>, poll: &mut Poll<'_>) -> Result<(), Error> {
        let mut ask =
            self.v2("/v2/core/events", account).with("limit", 100).with("created[gte]", iso(poll.window.start));
        loop {
            let answer = poll.get(&ask).await?;
            poll.publish(events(&answer.list(&["data"])?, account, poll.reach)?).await?;
            let Some(link) = answer.text(&["next_page_url"]) else { return Ok(()) };
            ask = poll.turn(ask.page(&link))?;
        }
    }

    /// The request for a hint's object, and the type of its snapshot.
    fn object_of(&self, hint: &Event) -> Option<(Ask, String)> {
        let (body, envelope) = (body_text(&hint.body).ok()?, &hint.envelope);
        let (path, snapshot_type) = match text_at(body, &["related_object", "url"]) {
            Some(path) if path.starts_with("/v2/") => {
                (path, format!("{}.snapshot", text_at(body, &["related_object", "type"])?))
            }
            Some(path) => (path, snapshot::type_of(envelope.event_type.trim_start_matches("v1."))),
            None => {
                let of_object = |name| text_at(body, &["data", "object", name]);
                let path = format!("/v1/{}s/{}", of_object("object")?.replace('.', "/"), segment(&of_object("id")?)?);
                (path, snapshot::type_of(&envelope.event_type))
            }
        };
        path.strip_prefix('/')?.split('/').try_for_each(|part| segment(part).map(drop))?;
        let account = envelope.account.as_deref().filter(|it| it.bytes().all(|byte| byte.is_ascii_graphic()));
        let ask = match path.get(..4)? {
            "/v2/" => self.v2(&path, account),
            // The object must have the shape of the webhook that it stands in for.
            "/v1/" => {
                let version =
                    text_at(body, &["api_version"]).filter(|it| it.bytes().all(|byte| byte.is_ascii_graphic()));
                Ask::new(path)
                    .header("stripe-account", account)
                    .header("stripe-version", version.or(self.version.clone()).as_deref())
            }
            _ => return None,
        };
        Some((ask, snapshot_type))
    }
}

/// Oldest first. An event that is listed for a connected account does not always name it, as its webhook does.
fn events(items: &[&str], account: Option<&str>, reach: Reach<'_>) -> Result<Vec<Event>, Error> {
    let event = |item: &&str| {
        let name = if at(item, &["data", "object"]).is_some() { "account" } else { "context" };
        match (account.filter(|_| text_at(item, &[name]).is_none()), item.strip_suffix('}')) {
            (Some(account), Some(open)) => reach.event(&format!("{open},\"{name}\":{}}}", json!(account)), &[], None),
            _ => reach.event(item, &[], None),
        }
    };
    items.iter().rev().map(event).collect()
}

impl Api for Stripe {
    fn streams(&self) -> Vec<String> {
        let lists = ["events"].into_iter().chain(self.thin.then_some("thin"));
        let of_accounts = |list: &'static str| self.accounts.iter().map(move |account| format!("{list} {account}"));
        lists.flat_map(|list| [list.to_owned()].into_iter().chain(of_accounts(list))).collect()
    }

    /// Stripe rations reads, to as few as 10,000 a month. This takes 4,320 however many lists there are.
    fn poll_every(&self) -> Duration {
        POLL_EVERY * self.streams().len() as u32
    }

    fn memory(&self) -> Option<Duration> {
        Some(DAY * 30)
    }

    fn poll<'a>(&'a self, stream: &'a str, poll: &'a mut Poll<'_>) -> BoxFuture<'a, Result<(), Error>> {
        let account = stream.split_once(' ').map(|(_, account)| account);
        if stream.starts_with("thin") {
            Box::pin(self.poll_v2(account, poll))
        } else {
            Box::pin(self.poll_v1(account, poll))
        }
    }

    /// The snapshot takes the second of its hint. That second has passed, so it shows all that happened in it.
    fn fetch<'a>(&'a self, hint: &'a Event, reach: Reach<'a>) -> BoxFuture<'a, Result<Option<Event>, Error>> {
        Box::pin(async move {
            let Some((ask, snapshot_type)) = self.object_of(hint) else { return Ok(None) };
            let answer = reach.client.send(&ask).await?.found()?;
            let Some(answer) = answer.filter(|it| it.text(&["deleted"]).as_deref() != Some("true")) else {
                return Ok(None);
            };
            let id = answer.text(&["id"]).ok_or_else(|| lacks("the object's ID"))?;
            let (created, account) = (hint.envelope.time.timestamp(), hint.envelope.account.as_deref());
            let livemode = body_text(&hint.body).ok().and_then(|body| text_at(body, &["livemode"]));
            let head = json!({
                "id": format!("snapshot:{id}:{}", time::now().timestamp_micros()), "object": "event", "type": snapshot_type,
                "created": created, "livemode": livemode.as_deref() != Some("false"), "account": account,
            });
            let body =
                format!("{},\"data\":{{\"object\":{}}}}}", head.to_string().trim_end_matches('}'), answer.body.trim());
            reach.snapshot(&body, &[], account).map(Some)
        })
    }
}
