//! How far behind each consumer is, and what became of its events. It only reads.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;
use hookonce_broker::Extent;
use hookonce_consumer::store::calls::{self, DestinationStatus};
use hookonce_consumer::store::counts::{self, HandlerStatus};
use hookonce_consumer::store::positions::{self, Gap};
use hookonce_consumer::store::registry;
use hookonce_database::Link;
use hookonce_reconcile::store::{Cursor, cursors, fetch_error};
use hookonce_schemas::time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;

use super::{Admin, Team};

/// One team's database must not hold up the report on the others.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(6);

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    /// Why the log, or the database of the cursors, could not be asked.
    pub error: Option<String>,
    pub sources: Vec<SourceStatus>,
    pub consumers: Vec<ConsumerStatus>,
    /// After a wait: the consumers that did not catch up in time.
    pub late: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SourceStatus {
    pub name: String,
    pub topic: String,
    pub partitions: usize,
    /// Deliveries that the log holds now, duplicates among them.
    pub records: i64,
    /// All that it has ever held.
    pub received: i64,
    /// Its `expect_every`, if nothing has come for that long.
    pub silent_for: Option<String>,
    /// One for each list of the provider's API that is polled.
    pub polls: Vec<Cursor>,
    /// Why objects that its events only name cannot be fetched.
    #[serde(default)]
    pub fetch_error: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ConsumerStatus {
    pub name: String,
    /// Why its database could not be asked.
    pub error: Option<String>,
    pub started: bool,
    /// A process of it has reached its database in the last 10 seconds.
    pub is_running: bool,
    /// The sum of its positions.
    pub read: i64,
    /// Records that it has yet to read. Unknown while the log or its database is away.
    pub lag: Option<i64>,
    /// Why it last said that it is holding its position.
    pub trouble: Option<String>,
    /// It last started with other handlers than those of this config.
    #[serde(default)]
    pub handlers_differ: bool,
    pub handlers: Vec<HandlerStatus>,
    pub destinations: Vec<DestinationStatus>,
    pub gaps: Vec<Gap>,
}

impl ConsumerStatus {
    /// Events and calls.
    pub fn dead(&self) -> i64 {
        self.handlers.iter().map(|it| it.dead).chain(self.destinations.iter().map(|it| it.dead)).sum()
    }

    pub fn waiting(&self) -> i64 {
        self.handlers.iter().map(|it| it.waiting).chain(self.destinations.iter().map(|it| it.waiting)).sum()
    }
}

impl Admin {
    pub async fn status(&self) -> Status {
        let sources: Vec<_> = self.config.sources.keys().cloned().collect();
        let asked = self.log().extents(&sources).await;
        let extents = asked.as_deref().ok();
        let teams = self.config.consumers.iter().map(|(name, settings)| Team { name, settings });
        let consumers = join_all(teams.map(|team| async move {
            let answer = tokio::time::timeout(ANSWER_TIMEOUT, team.status(extents)).await;
            let answer = answer.unwrap_or_else(|_| Err(anyhow::anyhow!("its database did not answer in time")));
            answer.unwrap_or_else(|error| ConsumerStatus {
                name: team.name.to_owned(),
                error: Some(format!("{error:#}")),
                ..Default::default()
            })
        }));
        let (polls, consumers, silent) =
            tokio::join!(self.polls(), consumers, self.silent(extents.unwrap_or_default()));
        let source = |name: &String| {
            let own: Vec<_> = extents?.iter().filter(|extent| *extent.partition.source == *name).collect();
            let records = own.iter().map(|extent| extent.end - extent.oldest).sum();
            let (polls, fetch_error) =
                polls.as_ref().ok().and_then(|polls| polls.get(name)).cloned().unwrap_or_default();
            let (received, silent_for) = (own.iter().map(|extent| extent.end).sum(), silent.get(name).cloned());
            Some(SourceStatus {
                name: name.clone(),
                topic: self.log().topic(name),
                partitions: own.len(),
                records,
                received,
                silent_for,
                polls,
                fetch_error,
            })
        };
        Status {
            error: (asked.as_ref().err().map(ToString::to_string))
                .or(polls.as_ref().err().map(|error| format!("the top-level database: {error}"))),
            sources: sources.iter().filter_map(source).collect(),
            consumers,
            late: Vec::new(),
        }
    }

    /// A source that has never received anything is new, and not silent.
    async fn silent(&self, extents: &[Extent]) -> BTreeMap<String, String> {
        let mut silent = BTreeMap::new();
        for (name, span) in self.config.sources.iter().filter_map(|(name, source)| Some((name, source.expect_every?))) {
            let own: Vec<_> = extents.iter().filter(|extent| *extent.partition.source == *name).cloned().collect();
            let lately = self.log().stretches(&own, Some(time::now() - span.0), None).await;
            if own.iter().any(|it| it.end > 0) && lately.is_ok_and(|all| all.iter().all(|it| it.start >= it.end)) {
                silent.insert(name.clone(), span.to_string());
            }
        }
        silent
    }

    async fn polls(&self) -> sqlx::Result<BTreeMap<String, (Vec<Cursor>, Option<String>)>> {
        let names = Vec::from_iter(self.config.sources.iter().filter(|(_, it)| it.api.is_some()).map(|(name, _)| name));
        let mut polls = BTreeMap::new();
        if let Some(url) = self.config.database.as_ref().filter(|_| !names.is_empty()) {
            let options = hookonce_database::parse_url(url.expose()).map_err(sqlx::Error::InvalidArgument)?;
            let mut link = Link::new(options).with_patience(ANSWER_TIMEOUT);
            for name in names {
                let cursors = link.ask(async |db| cursors(db, name).await).await?;
                polls.insert(name.clone(), (cursors, link.ask(async |db| fetch_error(db, name).await).await?));
            }
        }
        Ok(polls)
    }
}

impl Team<'_> {
    pub(super) fn own(self, extents: &[Extent]) -> impl Iterator<Item = &Extent> {
        let sources = self.settings.sources();
        extents.iter().filter(move |extent| sources.iter().any(|source| *source == *extent.partition.source))
    }

    async fn status(self, extents: Option<&[Extent]>) -> Result<ConsumerStatus> {
        let mut status = ConsumerStatus { name: self.name.to_owned(), ..Default::default() };
        let mut stored = BTreeMap::new();
        if let Some(mut link) = self.connect().await? {
            let handlers = Vec::from_iter(self.settings.handlers.keys().map(String::as_str));
            let destinations = Vec::from_iter(self.settings.destinations.keys().map(String::as_str));
            let read = async |db: &mut PgConnection| {
                stored = positions::read(db, self.name).await?;
                let last_word = registry::last_word(db, self.name).await?;
                (status.started, status.read) = (last_word.is_some(), stored.values().map(|it| it.next_offset).sum());
                (status.trouble, status.is_running) = last_word.unwrap_or_default();
                status.handlers_differ = registry::handlers_differ(db, self.name, self.settings).await?;
                status.handlers = counts::of_handlers(db, self.name, &handlers).await?;
                status.destinations = calls::destinations(db, self.name, &destinations).await?;
                status.gaps = positions::gaps(db, self.name).await?;
                Ok::<_, sqlx::Error>(())
            };
            link.ask(read).await?;
        }
        let unread = |extent: &Extent| {
            let next = stored
                .get(&extent.partition)
                .filter(|it| *it.topic_id == *extent.topic_id)
                .map_or(0, |it| it.next_offset);
            (extent.end - next.max(extent.oldest)).max(0)
        };
        status.lag = extents.map(|extents| self.own(extents).map(unread).sum());
        Ok(status)
    }
}
