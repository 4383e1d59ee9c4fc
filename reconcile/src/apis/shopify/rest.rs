//! One shop by REST, whose objects have the shape of its webhooks.

use std::ops::Range;
use std::time::Duration;

use futures_util::future::BoxFuture;
use hookonce_ingest::json::{at, text_at};
use hookonce_schemas::config;
use hookonce_schemas::envelope::Event;
use hookonce_schemas::path::Step;
use hookonce_schemas::selector::Selector;
use hookonce_schemas::time::Time;

use super::shop::{self, objects};
use crate::Error;
use crate::apis::contract::{Api, iso, segment};
use crate::app_key::AppKey;
use crate::client::{Ask, Dialect};
use crate::poll::Poll;
use crate::reach::{Reach, lacks};

/// Its paging stops at 25,000, so a window that has more is cut in two.
const OBJECTS_IN_A_WINDOW_MAX: usize = 24_000;
const LEANER_CUSTOMERS_SINCE: &str = "2025-01";
const ONLY_IN_POLLED_CUSTOMERS: [&str; 7] = [
    "tags",
    "email_marketing_consent",
    "sms_marketing_consent",
    "last_order_id",
    "last_order_name",
    "orders_count",
    "total_spent",
];

struct Shopify {
    shop: Option<String>,
    root: String,
    objects: Vec<String>,
}

pub fn build(api: &config::Api, key: Option<&AppKey>) -> Result<(Box<dyn Api>, Dialect), String> {
    let of_url = api.url.as_ref().and_then(|url| Some(reqwest::Url::parse(url).ok()?.host_str()?.to_owned()));
    let shop = api.shop.as_ref().map(|it| it.to_lowercase()).or(of_url.filter(|host| host.ends_with(".myshopify.com")));
    let url = api.url.clone().or(shop.as_ref().map(|shop| format!("https://{shop}")));
    let url = url.ok_or("api.shop is missing; it is written \"name.myshopify.com\"")?;
    let dialect = Dialect {
        access: shop::access(api, key, &url)?,
        url,
        // Half of the smallest plan's.
        rate: 1.0,
        read: |_| None,
    };
    Ok((Box::new(Shopify { shop, root: shop::root(api), objects: objects(api) }), dialect))
}

/// Whether what is polled has the shape of this topic's events. An edit's body is not the order.
pub fn has_snapshots(api: &config::Api, topic: &str) -> bool {
    topic != "orders/edited" && topic.split_once('/').is_none_or(|(kind, _)| objects(api).iter().any(|it| it == kind))
}

/// Warns of a field that a polled customer would fill, and its next webhook would empty.
pub fn advice(name: &str, api: &config::Api, handler: &config::Handler) -> Option<String> {
    let takes = |topic| handler.takes(name, topic);
    let is_old = api.version.as_deref().is_some_and(|it| it < LEANER_CUSTOMERS_SINCE);
    let takes_both = takes("customers/snapshot") && (takes("customers/update") || takes("customers/create"));
    let mut paths = handler.selectors().flat_map(Selector::body_paths).filter(|_| takes_both && !is_old);
    let path = paths
        .find(|it| matches!(it.steps.first(), Some(Step::Name(it)) if ONLY_IN_POLLED_CUSTOMERS.contains(&&**it)))?;
    objects(api).iter().any(|it| it == "customers").then(|| {
        format!("a polled customer has {path}, but since {LEANER_CUSTOMERS_SINCE} a customer's webhook does not; read it in a handler of its own, for customers/snapshot")
    })
}

impl Shopify {
    fn snapshot(&self, kind: &str, object: &str, shop: Option<&str>, reach: Reach<'_>) -> Result<Event, Error> {
        let id = text_at(object, &["id"]).ok_or_else(|| lacks("an object's ID"))?;
        shop::snapshot(&format!("{kind}/snapshot"), (&id, object), shop, reach)
    }

    /// Whether the window's end was reached.
    async fn list(&self, kind: &str, window: &Range<Time>, poll: &mut Poll<'_>) -> Result<bool, Error> {
        let mut ask =
            Ask::new(format!("{}/{kind}.json", self.root)).with("limit", 250).with("updated_at_min", iso(window.start));
        // The last window stays open, so that no clock has to agree with Shopify's.
        if window.end < poll.window.end {
            ask = ask.with("updated_at_max", iso(window.end + Duration::from_secs(1)));
        }
        // Otherwise only open ones are listed.
        if kind == "orders" {
            ask = ask.with("status", "any");
        }
        let mut count = 0;
        while count < OBJECTS_IN_A_WINDOW_MAX {
            let answer = poll.get(&ask).await?;
            let objects = answer.list(&[kind])?;
            let snapshots = objects.iter().map(|object| self.snapshot(kind, object, self.shop.as_deref(), poll.reach));
            poll.publish(snapshots.collect::<Result<_, _>>()?).await?;
            let Some(link) = answer.next_link() else { return Ok(true) };
            (ask, count) = (poll.turn(ask.page(link))?, count + objects.len());
        }
        Ok(false)
    }
}

impl Api for Shopify {
    fn streams(&self) -> Vec<String> {
        self.objects.clone()
    }

    fn poll<'a>(&'a self, kind: &'a str, poll: &'a mut Poll<'_>) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            let mut windows = vec![poll.window.clone()];
            while let Some(window) = windows.pop() {
                if !self.list(kind, &window, poll).await? {
                    let half = (window.end - window.start) / 2;
                    if half.num_seconds() < 1 {
                        return Err(Error::Refused("more objects changed in one second than it can list".to_owned()));
                    }
                    windows.extend([window.start + half..window.end, window.start..window.start + half]);
                }
            }
            Ok(())
        })
    }

    fn fetch<'a>(&'a self, hint: &'a Event, reach: Reach<'a>) -> BoxFuture<'a, Result<Option<Event>, Error>> {
        Box::pin(async move {
            let (envelope, shop) = (&hint.envelope, hint.envelope.account.as_deref());
            let kind = envelope.event_type.split_once('/').and_then(|(kind, _)| segment(kind));
            let id = text_at(&String::from_utf8_lossy(&hint.body), &["id"]);
            let is_ours = self.shop.as_deref().zip(shop).is_none_or(|(ours, theirs)| ours == theirs);
            let (Some(kind), Some(id), true) = (kind, id.as_deref().and_then(segment), is_ours) else {
                return Ok(None);
            };
            let ask = Ask::new(format!("{}/{kind}/{id}.json", self.root));
            let Some(answer) = reach.client.send(&ask).await?.found()? else { return Ok(None) };
            let object = at(&answer.body, &[kind.trim_end_matches('s')]);
            object.map(|object| self.snapshot(kind, object, shop, reach)).transpose()
        })
    }
}
