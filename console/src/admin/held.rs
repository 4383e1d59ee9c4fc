//! Finding held events and failed calls: a page at a time, by cause, or one with its whole record. It only reads.

use std::collections::BTreeMap;

use anyhow::Result;
use hookonce_consumer::store::held;
use hookonce_schemas::names::bounded;
use hookonce_schemas::time::{self, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::types::Json;
use sqlx::{FromRow, Row};

use super::{Admin, Team};

const PAGE_SIZE_MAX: usize = 1000;
/// An entity can have many held events, and each a body of megabytes.
const DETAILS_MAX: i64 = 20;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Waiting,
    Dead,
}

impl State {
    fn name(self) -> &'static str {
        if self == Self::Dead { "dead" } else { "waiting" }
    }
}

// All that is given must fit.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Filter {
    #[serde(rename = "consumer")]
    pub consumers: Vec<String>,
    /// Of events or of entities, or keys of calls.
    #[serde(rename = "id")]
    pub ids: Vec<String>,
    pub handler: Option<String>,
    pub source: Option<String>,
    /// A glob.
    #[serde(rename = "type")]
    pub event_type: Option<String>,
    pub state: Option<State>,
    /// The ID that `causes` gives.
    pub cause: Option<String>,
    /// First held at or after this.
    pub since: Option<Time>,
    /// First held before this.
    pub until: Option<Time>,
}

/// Puts before a query the table `chosen`: the entries that fit the filter in `$1` to `$9`.
macro_rules! with_chosen {
    ($query:literal) => {
        concat!(
            "WITH chosen AS NOT MATERIALIZED (
                SELECT * FROM (
                    SELECT entries.id, consumer, name AS handler, handler AS handler_id, split_part(source, '/', 1) AS source, event_id, event_type, entity, state,
                           cause, error, attempts, held_at, retry_at, key AS call_key,
                           (SELECT name FROM hookonce.destinations WHERE id = destination) AS destination
                    FROM hookonce.entries JOIN hookonce.handlers ON handlers.id = handler
                ) entry, LATERAL (SELECT left(encode(sha256(convert_to(handler || ':' || cause, 'UTF8')), 'hex'), 8) AS cause_id) named
                WHERE consumer = $1 AND (cardinality($2::text[]) = 0 OR event_id = ANY($2) OR entity = ANY($2) OR call_key = ANY($2))
                    AND ($3::text IS NULL OR handler = $3) AND ($4::text IS NULL OR source = $4)
                    AND ($5::text IS NULL OR event_type LIKE $5) AND ($6::text IS NULL OR state = $6)
                    AND ($7::text IS NULL OR cause_id = $7) AND ($8::timestamptz IS NULL OR held_at >= $8)
                    AND ($9::timestamptz IS NULL OR held_at < $9)
            )",
            $query
        )
    };
}
pub(super) use with_chosen;

pub(super) type Query = sqlx::query::Query<'static, sqlx::Postgres, PgArguments>;

impl Filter {
    /// Whether it picks among a consumer's held events.
    pub fn narrows(&self) -> bool {
        !self.words().is_empty()
    }

    /// As it would be typed, less the consumers.
    pub fn words(&self) -> Vec<String> {
        let parts = [
            ("handler", self.handler.clone()),
            ("source", self.source.clone()),
            ("type", self.event_type.clone()),
            ("state", self.state.map(|state| state.name().to_owned())),
            ("cause", self.cause.clone()),
            ("since", self.since.map(time::format)),
        ];
        self.ids
            .iter()
            .cloned()
            .chain(parts.into_iter().filter_map(|(name, value)| Some(format!("--{name} {}", value?))))
            .collect()
    }

    /// More parameters can be bound after the filter's. It is planned afresh, for the parts that are given.
    pub(super) fn query(&self, sql: &'static str, team: Team<'_>) -> Query {
        let like = |glob: &String| glob.replace('\\', "\\\\").replace('%', "\\%").replace('_', "\\_").replace('*', "%");
        sqlx::query(sql)
            .bind(team.name)
            .bind(Vec::from_iter(self.ids.iter().map(|id| bounded(id))))
            .bind(&self.handler)
            .bind(&self.source)
            .bind(self.event_type.as_ref().map(like))
            .bind(self.state.map(State::name))
            .bind(self.cause.as_deref().map(str::to_ascii_lowercase))
            .bind(self.since)
            .bind(self.until)
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema, FromRow)]
pub struct Entry {
    #[serde(skip)]
    id: i64,
    pub consumer: String,
    pub handler: String,
    pub event_id: String,
    pub source: String,
    #[serde(rename = "type")]
    pub event_type: String,
    pub entity: Option<String>,
    /// `waiting` or `dead`.
    pub state: String,
    pub error: String,
    pub cause_id: String,
    pub attempts: i32,
    pub held_at: Time,
    pub retry_at: Option<Time>,
    /// Only for a call, whose event was applied.
    pub destination: Option<String>,
    #[sqlx(rename = "call_key")]
    pub key: Option<String>,
    /// Where a listing goes on after this entry.
    #[sqlx(skip)]
    pub cursor: String,
}

/// The last entry of the page before.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Cursor {
    consumer: String,
    id: i64,
}

impl std::str::FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split_once(':').and_then(|(consumer, id)| Some((consumer.to_owned(), id.parse().ok()?)));
        parts.map(|(consumer, id)| Self { consumer, id }).ok_or("give the cursor of an entry, such as billing:120")
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Page {
    pub entries: Vec<Entry>,
    /// Absent on the last page.
    pub next: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema, FromRow)]
pub struct Cause {
    pub cause_id: String,
    pub consumer: String,
    pub handler: String,
    pub state: String,
    pub cause: String,
    pub count: i64,
    pub first_at: Time,
    pub last_at: Time,
    pub example_event_id: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Detail {
    #[serde(flatten)]
    pub entry: Entry,
    pub received_at: Time,
    pub headers: BTreeMap<String, String>,
    /// Bytes that are not UTF-8 show as U+FFFD.
    pub body: String,
    /// For a call: its method and path. The headers and the body are then the call's too.
    pub request: Option<String>,
    pub response: Option<String>,
}

fn entry(row: &PgRow) -> sqlx::Result<Entry> {
    Entry::from_row(row).map(|entry| Entry { cursor: format!("{}:{}", entry.consumer, entry.id), ..entry })
}

fn detail(row: PgRow) -> sqlx::Result<Detail> {
    let entry = entry(&row)?;
    let (received_at, headers, body) = if entry.destination.is_some() {
        let Json::<Vec<(String, String)>>(headers) = row.try_get("headers")?;
        (row.try_get("not_before")?, headers.into_iter().collect(), row.try_get("call_body")?)
    } else {
        let (event, text) = (held::event(&row)?, |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned());
        let headers = event.headers.iter().map(|(name, value)| (text(name), text(value))).collect();
        (event.envelope.received_at, headers, text(&event.body))
    };
    Ok(Detail {
        entry,
        received_at,
        headers,
        body,
        request: row.try_get("request")?,
        response: row.try_get("response")?,
    })
}

impl Admin {
    /// By consumer, and oldest first.
    pub(super) async fn held(&self, filter: &Filter, after: Option<&Cursor>, size: usize) -> Result<Page> {
        let (size, mut entries) = (size.clamp(1, PAGE_SIZE_MAX), Vec::new());
        let mut teams = self.teams(&filter.consumers)?;
        teams.sort_by_key(|team| team.name);
        for team in teams.into_iter().filter(|team| after.is_none_or(|after| team.name >= &*after.consumer)) {
            let Some(mut db) = team.connect().await? else { continue };
            let after_id = after.filter(|after| after.consumer == team.name).map_or(0, |after| after.id);
            let query = filter.query(with_chosen!("SELECT * FROM chosen WHERE id > $10 ORDER BY id LIMIT $11"), team);
            entries.extend(
                query
                    .bind(after_id)
                    .bind((size + 1 - entries.len()) as i64)
                    .try_map(|row| entry(&row))
                    .fetch_all(&mut db)
                    .await?,
            );
            if entries.len() > size {
                entries.truncate(size);
                let next = entries.last().map(|last| last.cursor.clone());
                return Ok(Page { entries, next });
            }
        }
        Ok(Page { entries, next: None })
    }

    /// The largest groups first, and at most a thousand for each consumer.
    pub(super) async fn causes(&self, filter: &Filter) -> Result<Vec<Cause>> {
        let query = with_chosen!(
            "SELECT min(cause_id) AS cause_id, consumer, handler, state, cause, count(*), min(held_at) AS first_at,
                    max(held_at) AS last_at, min(event_id) AS example_event_id
            FROM chosen GROUP BY consumer, handler, state, cause ORDER BY count(*) DESC LIMIT 1000"
        );
        let mut causes = Vec::new();
        for team in self.teams(&filter.consumers)? {
            let Some(mut db) = team.connect().await? else { continue };
            causes.extend(filter.query(query, team).try_map(|row| Cause::from_row(&row)).fetch_all(&mut db).await?);
        }
        causes.sort_by_key(|cause| std::cmp::Reverse(cause.count));
        Ok(causes)
    }

    pub(super) async fn details(&self, filter: &Filter) -> Result<Vec<Detail>> {
        let query = with_chosen!(
            "SELECT chosen.*, key, header_names, header_values, held.body, received_at, not_before, response,
                    rtrim(method || ' ' || path) AS request, headers::json, outbox.body AS call_body
            FROM (SELECT * FROM chosen ORDER BY id LIMIT $10) chosen LEFT JOIN hookonce.held USING (id)
                LEFT JOIN hookonce.outbox USING (id) ORDER BY id"
        );
        let mut details = Vec::new();
        for team in self.teams(&filter.consumers)? {
            let Some(mut db) = team.connect().await? else { continue };
            details.extend(filter.query(query, team).bind(DETAILS_MAX).try_map(detail).fetch_all(&mut db).await?);
        }
        Ok(details)
    }
}
