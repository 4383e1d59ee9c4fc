//! Stripe: the event lists of an account and its connected accounts, and objects for thin events and ties.

use std::time::Duration;

use futures_util::future::BoxFuture;
use hookonce_ingest::json::{at, text_at};
use hookonce_schemas::config;
use hookonce_schemas::envelope::Event;
use hookonce_schemas::extract::body_text;
use hookonce_schemas::mirror::Kind;
use hookonce_schemas::names::excerpt;
use hookonce_schemas::snapshot;
use serde_json::json;

use super::contract::{Api, DAY, POLL_EVERY, bearer, iso, segment};
use crate::Error;
use crate::client::{Ask, Dialect};
use crate::objects::{Object, Objects, account_header, is_of_organization};
use crate::poll::Poll;
use crate::reach::{Reach, lacks, stripe_snapshot};

/// The v2 API refuses a request that names no version.
const V2_VERSION: &str = "2026-12-16.endive";
const EMPTY_PAGES_MAX: usize = 3;

struct Stripe {
    accounts: Vec<String>,
    is_only_for_accounts: bool,
    is_of_organization: bool,
    thin: bool,
    version: Option<String>,
}

pub fn build(api: &config::Api) -> Result<(Box<dyn Api>, Dialect), String> {
    let stripe = Stripe {
        accounts: api.accounts.to_vec(),
        is_only_for_accounts: api.is_only_for_accounts,
        is_of_organization: is_of_organization(api),
        thin: api.thin,
        version: api.version.clone(),
    };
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
        let first = Ask::new("/v1/events").header(account_header(account, self.is_of_organization), account);
        let first = first
            .header("stripe-version", self.version.as_deref().filter(|_| self.is_of_organization))
            .with("limit", 100);
        let first = first.with("created[gte]", poll.window.start.timestamp());
        let (mut ask, mut empty_pages) = (first.clone(), 0);
        loop {
            let answer = poll.get(&ask).await?;
            let items = answer.list(&["data"])?;
            self.compare_versions(&items, poll);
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

    /// The list has its events in the account's API version, whichever is asked for. A webhook has its endpoint's.
    fn compare_versions(&self, items: &[&str], poll: &mut Poll<'_>) {
        let of = |event: &str| text_at(event, &["api_version"]);
        let of_webhook = || of(body_text(&poll.newest_webhook()?.body).ok()?);
        let versions = self.version.clone().or_else(of_webhook).zip(items.first().copied().and_then(of));
        if let Some((wanted, listed)) = versions.filter(|(wanted, listed)| wanted != listed) {
            let [wanted, listed] = [wanted, listed].map(|it| excerpt(&it));
            poll.warn(format!(
                "Stripe lists its events in API version {listed}, and the webhooks have {wanted}, so a missed event may not fit the \
                handlers; give the endpoint the account's default version"
            ));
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

    /// The object that a hint's body is about, with its list whole.
    async fn find(&self, body: &str, event_type: &str, objects: Objects<'_>) -> Result<Option<Found>, Error> {
        let of_object = |name: &str| text_at(body, &["data", "object", name]);
        let kind = of_object("object").and_then(|it| Kind::of_object(&it));
        // No path can be made from the names of these, nor from an ID that a person chose.
        let is_odd = of_object("id").is_some_and(|id| segment(&id).is_none());
        if let Some(kind) = kind.filter(|it| it.is_summary || it.each.is_some() || is_odd) {
            let Some(id) = of_object(kind.id_member()) else { return Ok(None) };
            let Object { raw, is_gone, api_version, .. } =
                objects.fetch(kind, &id, of_object("customer").as_deref()).await?;
            return Ok((!is_gone).then(|| Found {
                id,
                raw,
                api_version,
                snapshot_type: snapshot::type_of(event_type),
            }));
        }
        let Some((ask, snapshot_type)) = self.request_for(body, event_type, objects) else {
            let event = text_at(body, &["id"]).map(|it| excerpt(&it));
            tracing::warn!(event, event_type, "its object is not fetched, as it names no plain path of Stripe's API");
            return Ok(None);
        };
        let answer = objects.client.send(&ask).await?.found()?;
        let Some(answer) = answer.filter(|it| it.text(&["deleted"]).as_deref() != Some("true")) else {
            return Ok(None);
        };
        let (id, raw) = (answer.text(&["id"]).ok_or_else(|| lacks("the object's ID"))?, answer.body.trim());
        let whole = match answer.text(&["object"]).and_then(|it| Kind::of_object(&it)) {
            // The object is worth having without its list.
            Some(kind) => match objects.complete(kind, &id, raw).await {
                Err(Error::Declined(_) | Error::Rejected(_)) => None,
                other => other?,
            },
            None => None,
        };
        let api_version = answer.header("stripe-version").or(objects.version).map(str::to_owned);
        Ok(Some(Found { raw: whole.unwrap_or_else(|| raw.to_owned()), id, api_version, snapshot_type }))
    }

    /// With the type of the object's snapshot.
    fn request_for(&self, body: &str, event_type: &str, objects: Objects<'_>) -> Option<(Ask, String)> {
        let (path, snapshot_type) = match text_at(body, &["related_object", "url"]) {
            Some(path) if path.starts_with("/v2/") => {
                (path, format!("{}.snapshot", text_at(body, &["related_object", "type"])?))
            }
            Some(path) => (path, snapshot::type_of(event_type.trim_start_matches("v1."))),
            None => {
                let of_object = |name| text_at(body, &["data", "object", name]);
                let path = format!("/v1/{}s/{}", of_object("object")?.replace('.', "/"), segment(&of_object("id")?)?);
                (path, snapshot::type_of(event_type))
            }
        };
        let (target, path) = (&path, path.split('?').next()?);
        path.strip_prefix('/')?.split('/').try_for_each(|part| segment(part).map(drop))?;
        let ask = match path.get(..4)? {
            "/v2/" => self.v2(path, objects.account).page(target),
            "/v1/" => objects.ask(target),
            _ => return None,
        };
        Some((ask, snapshot_type))
    }
}

struct Found {
    id: String,
    raw: String,
    api_version: Option<String>,
    snapshot_type: String,
}

/// Oldest first. An event that is listed for a connected account does not always name it, as its webhook does.
fn events(items: &[&str], account: Option<&str>, reach: Reach<'_>) -> Result<Vec<Event>, Error> {
    let event = |item: &&str| {
        let (name, account) = match at(item, &["data", "object"]) {
            Some(_) => ("account", account.and_then(|it| it.rsplit('/').next())),
            None => ("context", account),
        };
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
        let own = |list: &str| (!self.is_only_for_accounts).then(|| list.to_owned());
        lists.flat_map(|list| own(list).into_iter().chain(of_accounts(list))).collect()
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
            let Ok(body) = body_text(&hint.body) else { return Ok(None) };
            let is_plain = |it: &str| it.bytes().all(|byte| byte.is_ascii_graphic());
            let account = hint.envelope.account.as_deref();
            // The object must have the shape of the webhook that it stands in for.
            let version = text_at(body, &["api_version"]).filter(|it| is_plain(it)).or(self.version.clone());
            let context = text_at(body, &["context"]);
            let objects = Objects {
                client: reach.client,
                account: context.as_deref().or(account).filter(|it| is_plain(it)),
                is_context: context.is_some() || self.is_of_organization,
                version: version.as_deref(),
            };
            let Some(Found { id, raw, api_version, snapshot_type }) =
                self.find(body, &hint.envelope.event_type, objects).await?
            else {
                return Ok(None);
            };
            let head = json!({
                "type": snapshot_type, "created": hint.envelope.time.timestamp(), "account": account, "api_version": api_version,
                "livemode": text_at(body, &["livemode"]).as_deref() != Some("false"),
            });
            reach.snapshot(&stripe_snapshot(head, &id, &raw), &[], account).map(Some)
        })
    }
}
