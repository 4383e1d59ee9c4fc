//! A record of the log without its body, and the values that it is searched by. Pure.

use hookonce_schemas::config::Config;
use hookonce_schemas::envelope::Event;
use hookonce_schemas::extract::Extractor;
use hookonce_schemas::names::{bounded, glob_matches, short_hash};
use hookonce_schemas::selector::{Scope, Selector};
use hookonce_schemas::tenant;
use hookonce_schemas::time::Time;
use hookonce_schemas::value::Value;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Of one event. A selector that finds a list gives each of its items.
const TERMS_MAX: usize = 100;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Delivery {
    pub received_at: Time,
    pub source: String,
    pub partition: i32,
    pub offset: i64,
    pub event_id: String,
    #[serde(rename = "type")]
    pub event_type: String,
    pub entity: Option<String>,
    /// It begins with any tenant.
    pub account: Option<String>,
    pub time: Time,
    /// `webhook`, `poll` or `fetch`.
    pub via: String,
}

/// What all deliveries of one event share: its source, its account and its ID.
pub type Identity<'a> = (&'a str, Option<&'a str>, &'a str);

/// Which deliveries a list shows.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    /// A glob.
    pub types: &'a str,
    pub tenant: Option<&'a str>,
    pub since: Option<Time>,
    pub before: Place,
}

impl<'a> Wanted<'a> {
    /// Of any time.
    pub fn new(types: Option<&'a str>, tenant: Option<&'a str>) -> Self {
        Self {
            types: types.map_or("*", str::trim),
            tenant: tenant.map(str::trim),
            since: None,
            before: (i64::MAX, 0, 0),
        }
    }

    pub fn fits(&self, it: &Delivery) -> bool {
        glob_matches(self.types, &it.event_type)
            && self.tenant.is_none_or(|tenant| it.tenant() == Some(tenant))
            && self.since.is_none_or(|since| it.received_at >= since)
            && it.place() < self.before
    }
}

/// What orders deliveries: the microsecond of receipt, the partition and the offset.
pub type Place = (i64, i32, i64);

impl From<hookonce_broker::Delivery> for Delivery {
    fn from(record: hookonce_broker::Delivery) -> Self {
        let envelope = record.event.envelope;
        Self {
            account: envelope.holder().map(Into::into),
            received_at: envelope.received_at,
            source: envelope.source,
            partition: record.partition.number,
            offset: record.offset,
            event_id: envelope.id,
            event_type: envelope.event_type,
            entity: envelope.entity,
            time: envelope.time,
            via: envelope.via.name().to_owned(),
        }
    }
}

impl Delivery {
    pub fn identity(&self) -> Identity<'_> {
        (&self.source, self.account.as_deref(), &self.event_id)
    }

    /// Or its shop or account, for a source that has no `tenants`.
    pub fn tenant(&self) -> Option<&str> {
        self.account.as_deref().map(tenant::of_account)
    }

    pub fn place(&self) -> Place {
        (self.received_at.timestamp_micros(), self.partition, self.offset)
    }
}

/// What a source's events are found by, beside their ID and their entity.
pub struct SearchBy {
    selectors: Vec<Selector>,
    extractor: Extractor,
}

impl SearchBy {
    /// The source's `search_by`, and the fields that a `once_per` names.
    pub fn of(config: &Config, source: &str) -> Self {
        let handlers = config.consumers.values().flat_map(|it| it.handlers.values());
        let once_fields = handlers.filter(|it| it.source.iter().any(|it| it == source)).flat_map(|handler| {
            handler.once_per.iter().flat_map(|names| names.iter()).filter_map(|name| handler.fields.get(name))
        });
        let leaves = config.sources[source].search_by.iter().chain(once_fields).flat_map(Selector::leaves);
        let mut selectors =
            Vec::from_iter(leaves.filter(|it| matches!(it, Selector::Body(_) | Selector::Header(_))).cloned());
        selectors.sort_by_cached_key(Selector::to_string);
        selectors.dedup();
        Self { extractor: Extractor::new(selectors.iter().flat_map(Selector::body_paths)), selectors }
    }

    /// Sorted.
    pub fn names(&self) -> Vec<String> {
        self.selectors.iter().map(Selector::to_string).collect()
    }

    pub fn terms(&self, event: &Event) -> Vec<i64> {
        if self.selectors.is_empty() {
            return Vec::new();
        }
        let Ok(found) = self.extractor.walk(&event.body) else { return Vec::new() };
        let values = self.selectors.iter().filter_map(|it| it.select(Scope::of(event, &found)));
        let values =
            values.flat_map(|it| it.items().map_or(vec![it], |all| all.into_iter().map(Value::from_json).collect()));
        let is_found_anyway = |text: &str| event.envelope.id == text || event.envelope.entity.as_deref() == Some(text);
        values.filter_map(Value::text).filter(|it| !is_found_anyway(it)).take(TERMS_MAX).map(|it| term(&it)).collect()
    }
}

/// A hash, so that the index holds no e-mail address or the like.
pub fn term(value: &str) -> i64 {
    short_hash(Sha256::new().chain_update(&*bounded(value.trim())))
}
