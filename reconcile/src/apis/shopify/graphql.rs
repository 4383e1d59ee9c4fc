//! One tenant's shop by GraphQL. Its objects have another shape than webhooks, and so types of their own.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use hookonce_ingest::json::{at, items_at, text_at};
use hookonce_schemas::config;
use hookonce_schemas::envelope::Event;
use hookonce_schemas::names::{excerpt, suggest};
use hookonce_schemas::tenant::GRAPHQL;
use serde_json::{Value, json};

use super::shop;
use crate::Error;
use crate::apis::contract::{Api, iso, segment, time_at};
use crate::app_key::AppKey;
use crate::client::{Answer, Ask, Dialect, Reading};
use crate::poll::Poll;
use crate::reach::{Reach, lacks};

/// It is halved for as long as a page costs more than one query may.
const PAGE_SIZE: usize = 100;

struct Kind {
    /// Its connection, and the first word of its topics.
    name: &'static str,
    type_name: &'static str,
    /// Without it, a list leaves some out.
    filter: &'static str,
    fields: &'static str,
}

const KINDS: [Kind; 3] = [
    Kind {
        name: "orders",
        type_name: "Order",
        filter: "",
        fields: "name createdAt cancelledAt closedAt test email tags note displayFinancialStatus displayFulfillmentStatus \
            totalPriceSet { shopMoney { amount currencyCode } } currentTotalPriceSet { shopMoney { amount currencyCode } } \
            totalRefundedSet { shopMoney { amount currencyCode } }",
    },
    Kind {
        name: "products",
        type_name: "Product",
        filter: " status:active,archived,draft,unlisted",
        fields: "title handle status vendor productType tags createdAt",
    },
    Kind {
        name: "customers",
        type_name: "Customer",
        filter: "",
        fields: "firstName lastName defaultEmailAddress { emailAddress } state tags createdAt",
    },
];

struct Shop {
    domain: String,
    path: String,
    /// Each with any fields in place of its own.
    kinds: Vec<(&'static Kind, Option<String>)>,
    page_size: AtomicUsize,
}

/// What can be known to be wrong before there is a tenant.
pub fn check(api: &config::Api) -> Result<(), String> {
    api.fields.keys().try_for_each(|name| kind(name).map(drop))?;
    shop::objects(api).iter().try_for_each(|name| kind(name).map(drop))?;
    let asks_for_tokens = api.client_id.is_some() || api.private_key.is_some();
    let has_proof = api.client_secret.is_some() || api.private_key.is_some() && api.key_id.is_some();
    match asks_for_tokens && !(api.client_id.is_some() && has_proof) {
        true => {
            Err("to get its own tokens, the api needs client_id, and private_key with key_id or else client_secret"
                .to_owned())
        }
        false => Ok(()),
    }
}

fn kind(name: &str) -> Result<&'static Kind, String> {
    let unknown =
        || format!("a tenant's \"{name}\" cannot be polled; {}", suggest(name, KINDS.iter().map(|it| it.name)));
    KINDS.iter().find(|it| it.name == name).ok_or_else(unknown)
}

pub fn build(api: &config::Api, key: Option<&AppKey>) -> Result<(Box<dyn Api>, Dialect), String> {
    // It comes from a row, and the token goes there.
    let is_shopifys = |domain: &String| domain.strip_suffix(".myshopify.com").and_then(segment).is_some();
    let domain = api.shop.as_ref().map(|it| it.to_lowercase()).filter(is_shopifys);
    let domain = domain.ok_or("its id, or else its column shop, must be written \"name.myshopify.com\"")?;
    let with_fields = |name: &String| Ok((kind(name)?, api.fields.get(name).cloned()));
    let kinds = shop::objects(api).iter().map(with_fields).collect::<Result<_, String>>()?;
    let (url, path) = (format!("https://{domain}"), format!("{}/graphql.json", shop::root(api)));
    let dialect = Dialect { access: shop::access(api, key, &url)?, url, rate: 10.0, read };
    Ok((Box::new(Shop { domain, path, kinds, page_size: PAGE_SIZE.into() }), dialect))
}

/// Warns of a handler that keeps objects or counts them once, and takes only their webhooks.
pub fn advice(name: &str, api: &config::Api, handler: &config::Handler) -> Option<String> {
    let misses = |kind: &String| {
        handler.takes_webhooks_of(name, kind)
            && !(handler.sees_snapshots() && handler.takes(name, &snapshot_type(kind)))
    };
    let missed = snapshot_type(&shop::objects(api).into_iter().find(misses)?);
    Some(format!("what {name} never delivers comes as {missed}, which only an upsert or once_per that takes it sees"))
}

fn snapshot_type(kind: &str) -> String {
    format!("{GRAPHQL}{kind}/snapshot")
}

fn has_error(answer: &Answer, code: &str) -> bool {
    items_at(&answer.body, &["errors"]).iter().any(|it| text_at(it, &["extensions", "code"]).as_deref() == Some(code))
}

/// Until the shop's bucket holds so many points, of those that the query asked for and that the bucket can hold.
fn refill(answer: &Answer, wanted: fn(f64, f64) -> f64) -> Option<Duration> {
    let cost = at(&answer.body, &["extensions", "cost"])?;
    let number = |path: &[&str]| text_at(cost, path)?.parse::<f64>().ok();
    let status = |name| number(&["throttleStatus", name]);
    let lacking = wanted(number(&["requestedQueryCost"])?, status("maximumAvailable")?) - status("currentlyAvailable")?;
    Duration::try_from_secs_f64(lacking / status("restoreRate")?).ok()
}

/// It answers 200 whatever went wrong.
fn read(answer: &Answer) -> Option<Reading> {
    if has_error(answer, "THROTTLED") {
        return Some(Reading::Limited(refill(answer, |asked, _| asked).unwrap_or(Duration::from_secs(1))));
    }
    has_error(answer, "INTERNAL_SERVER_ERROR").then_some(Reading::Unwell)
}

/// Data beside an error is not whole. It leaves half of the bucket to the app itself.
fn accepted(answer: Answer, reach: Reach<'_>) -> Result<Answer, Error> {
    if let Some(state) = [(402, "frozen"), (423, "locked")].iter().find(|it| it.0 == answer.status) {
        return Err(Error::Refused(format!("the shop is {}", state.1)));
    }
    refill(&answer, |_, most| most / 2.0).into_iter().for_each(|wait| reach.client.pause(wait));
    let answer = answer.success()?;
    match items_at(&answer.body, &["errors"]).first().map(|it| text_at(it, &["message"]).unwrap_or_default()) {
        Some(why) => {
            Err(Error::Refused(format!("it says \"{}\"; check the app's scopes, and api.fields", excerpt(&why))))
        }
        None => Ok(answer),
    }
}

impl Shop {
    /// With its selection.
    fn kind(&self, name: &str) -> Option<(&'static Kind, String)> {
        let (kind, fields) = self.kinds.iter().find(|(kind, _)| kind.name == name)?;
        Some((kind, format!("{{ id legacyResourceId updatedAt {}\n}}", fields.as_deref().unwrap_or(kind.fields))))
    }

    fn ask(&self, query: String, variables: Value) -> Ask {
        Ask::new(&self.path).post("application/json", json!({ "query": query, "variables": variables }))
    }

    /// Its entity and its time are those that a webhook of the object has.
    fn snapshot(&self, kind: &Kind, node: &str, reach: Reach<'_>) -> Result<Event, Error> {
        let (id, time) = text_at(node, &["legacyResourceId"])
            .zip(time_at(node, &["updatedAt"]))
            .ok_or_else(|| lacks("an object's ID or time"))?;
        let snapshot = shop::snapshot(&snapshot_type(kind.name), (&id, node), Some(&self.domain), reach)?;
        Ok(snapshot.amended(|it| (it.entity, it.time) = (Some(id), time)))
    }
}

impl Api for Shop {
    fn streams(&self) -> Vec<String> {
        self.kinds.iter().map(|(kind, _)| kind.name.to_owned()).collect()
    }

    fn poll<'a>(&'a self, name: &'a str, poll: &'a mut Poll<'_>) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            let Some((kind, selection)) = self.kind(name) else { return Ok(()) };
            let query = format!(
                "query($first: Int!, $after: String, $query: String) {{ {name}(first: $first, after: $after, sortKey: UPDATED_AT, \
                query: $query) {{ nodes {selection} pageInfo {{ hasNextPage endCursor }} }} }}"
            );
            let (start, mut after) = (poll.window.start, None);
            let search = format!("updated_at:>='{}'{}", iso(start), kind.filter);
            loop {
                let first = self.page_size.load(Ordering::Relaxed);
                let ask = self.ask(query.clone(), json!({ "first": first, "after": after, "query": search }));
                let answer = poll.reach.client.insist(&ask).await?;
                if first > 1 && has_error(&answer, "MAX_COST_EXCEEDED") {
                    self.page_size.store(first / 2, Ordering::Relaxed);
                    continue;
                }
                let answer = accepted(answer, poll.reach)?;
                let nodes = answer.list(&["data", name, "nodes"])?;
                let mut snapshots =
                    nodes.iter().map(|it| self.snapshot(kind, it, poll.reach)).collect::<Result<Vec<_>, _>>()?;
                // For customers, the filter goes by whole days.
                snapshots.retain(|it| it.envelope.time >= start);
                poll.publish(snapshots).await?;
                let page = |member| answer.text(&["data", name, "pageInfo", member]).ok_or_else(|| lacks("pageInfo"));
                if page("hasNextPage")? != "true" {
                    return Ok(());
                }
                poll.note_page(after.insert(page("endCursor")?))?;
            }
        })
    }

    fn fetch<'a>(&'a self, hint: &'a Event, reach: Reach<'a>) -> BoxFuture<'a, Result<Option<Event>, Error>> {
        Box::pin(async move {
            let topic = hint.envelope.event_type.trim_start_matches(GRAPHQL).split_once('/');
            let kind = topic.filter(|(_, action)| *action != "delete").and_then(|(name, _)| self.kind(name));
            let id = hint.envelope.entity.as_deref().filter(|it| it.parse::<u64>().is_ok());
            let Some(((kind, selection), id)) = kind.zip(id) else { return Ok(None) };
            let field = kind.type_name.to_lowercase();
            let query = format!("query($id: ID!) {{ {field}(id: $id) {selection} }}");
            let ask = self.ask(query, json!({ "id": format!("gid://shopify/{}/{id}", kind.type_name) }));
            let answer = accepted(reach.client.send(&ask).await?, reach)?;
            let node = at(&answer.body, &["data", &field]).ok_or_else(|| lacks("data"))?;
            (node != "null").then(|| self.snapshot(kind, node, reach)).transpose()
        })
    }
}
