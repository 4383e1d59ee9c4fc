//! `[consumers.<name>]`: one team's group, database and handlers.

use std::num::NonZeroU16;
use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Ask, Destination, Handler, Mirror, Place, Secret, Span};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Consumer {
    /// A Postgres URL. Consumers may share one. Default: the top-level `database`.
    pub database: Option<Secret>,
    /// A folder of `.sql` files that make your tables. Each runs once, at a start, in the order of their numbers. Each
    /// is one transaction, so it cannot hold `CREATE INDEX CONCURRENTLY`.
    pub migrations: Option<PathBuf>,
    /// Where the consumer begins in the log the very first time. Default: oldest.
    #[serde(default)]
    pub start: Start,
    /// How long the dedup rows are kept, by the provider's time of each event. It is at least the `retention` of its
    /// sources. An older event that comes after that is a dead letter. Default: for ever.
    pub keep_for: Option<Span>,
    /// Its name before, so that it keeps what it has done.
    pub renamed_from: Option<String>,
    /// The most events in one transaction. With a mirror, 250 at most.
    #[serde(default = "Consumer::default_batch_size")]
    pub batch_size: NonZeroU16,
    /// How long one call to the database may take. An event that needs longer by itself waits.
    #[serde(default = "Consumer::default_statement_timeout")]
    pub statement_timeout: Span,
    /// Where its handlers' calls go.
    #[serde(default)]
    pub destinations: IndexMap<String, Destination>,
    /// Where no worker stays running: a URL that gets an empty POST while tasks are due, and should then drain them.
    pub wake_url: Option<Secret>,
    /// Signs those requests, as a destination's `secret` does. Default: they are not signed.
    pub wake_secret: Option<Secret>,
    /// For a source that cannot list its payments: a query for those that are open. They are then fetched.
    #[serde(default)]
    pub ask: IndexMap<String, Ask>,
    /// Tables of a Stripe account's objects, in a schema of each mirror's name. They are written before the handlers run.
    #[serde(default)]
    pub mirrors: IndexMap<String, Mirror>,
    /// What is done with events. Each event goes through the handlers in the order written.
    #[serde(default)]
    pub handlers: IndexMap<String, Handler>,
    #[serde(skip)]
    pub place: Place,
    /// Those of its sources that have an `api`.
    #[serde(skip)]
    pub fetchable: Vec<String>,
    /// The names of all consumers in its config, whichever of them this process runs.
    #[serde(skip)]
    pub neighbours: Vec<String>,
    /// The names of all sources in its config.
    #[serde(skip)]
    pub known_sources: Vec<String>,
}

impl Consumer {
    /// Empty if there is none.
    pub fn database_url(&self) -> &str {
        self.database.as_ref().map_or("", |url| url.expose())
    }

    /// The sources that any handler reads, each once.
    pub fn sources(&self) -> Vec<String> {
        let all = self.handlers.values().flat_map(|handler| handler.source.iter().cloned());
        let all = self.mirrors.values().map(|mirror| mirror.source.clone()).chain(all);
        all.collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }

    /// The names of its handlers' tasks.
    pub fn tasks(&self) -> Vec<&str> {
        self.handlers.values().filter_map(|handler| handler.task.as_deref()).collect()
    }

    /// A route may drain for as long as its platform lets it.
    pub fn wake_destination(&self) -> Option<Destination> {
        let url = self.wake_url.clone()?;
        Some(Destination::at(url, self.wake_secret.clone(), Span::seconds(300), self.place.clone()))
    }

    fn default_batch_size() -> NonZeroU16 {
        const { NonZeroU16::new(2000).unwrap() }
    }

    fn default_statement_timeout() -> Span {
        Span::seconds(30)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    /// The oldest event in the log.
    #[default]
    Oldest,
    /// Whatever arrives after the first start.
    Now,
}
