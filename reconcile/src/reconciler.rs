//! One source in one process: take its lease, then poll when that is due and fetch what is hinted at.

use std::convert::Infallible;
use std::time::Duration;

use chrono::SubsecRound;
use hookonce_broker::{Log, Publisher};
use hookonce_ingest::Source;
use hookonce_schemas::config::{self, Config, Mistakes, Which};
use hookonce_schemas::health::Health;
use hookonce_schemas::snapshot::hints_of;
use hookonce_schemas::time::{self, Time};
use hookonce_telemetry::metrics::POLLS;
use serde::Serialize;
use sqlx::postgres::PgConnectOptions;
use tokio_util::sync::CancellationToken;

use crate::Error;
use crate::apis::{self, Api};
use crate::client::Client;
use crate::fetch::Fetcher;
use crate::poll::{Known, Poll, Progress};
use crate::reach::Reach;
use crate::store::{Cursor, LEASE, Store};

const OVERLAP: Duration = Duration::from_secs(600);
const PAUSE: Duration = Duration::from_secs(1);
/// After a failed poll. It doubles, up to `poll_every`.
const RETRY_AFTER: Duration = Duration::from_secs(15);

pub struct Reconciler {
    source: Source,
    settings: config::Api,
    api: Box<dyn Api>,
    client: Client,
    database: PgConnectOptions,
    log: Log,
    holder: i64,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub source: String,
    /// Events and snapshots that the log did not hold.
    pub polled: u64,
    pub fetched: u64,
    /// What the provider could no longer give.
    pub losses: Vec<String>,
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
}

impl Reconciler {
    /// One for each of these sources that has an `api`.
    pub fn all(config: &Config, which: &Which, log: &Log) -> Result<Vec<Self>, Mistakes> {
        let chosen = config.sources.iter().filter(|(name, _)| which.has(name));
        chosen.filter_map(|(name, source)| Some(Self::new(name, source.api.clone()?, config, log.clone()))).collect()
    }

    pub fn name(&self) -> &str {
        self.source.name()
    }

    fn new(name: &str, settings: config::Api, config: &Config, log: Log) -> Result<Self, Mistakes> {
        let source = &config.sources[name];
        let wrong = |why: String| Mistakes::one(&source.place, format!("source \"{name}\": {why}"));
        let (api, client) = apis::build(source, &settings).map_err(wrong)?;
        let database =
            hookonce_database::parse_url(config.database.as_ref().map_or("", |url| url.expose())).map_err(wrong)?;
        Ok(Self { source: Source::new(name, source)?, settings, api, client, database, log, holder: fastrand::i64(..) })
    }

    /// Runs until `stop`. A failing API leaves it ready, since another process would do no better.
    pub async fn run(self, health: Health, stop: CancellationToken) {
        let work = async {
            loop {
                match self.stand(&health).await {
                    Err(Error::Deposed) => tracing::info!(source = self.source.name(), "{}", Error::Deposed),
                    Err(error) => health.failing(error),
                }
                tokio::time::sleep(PAUSE).await;
            }
        };
        let _: Option<Infallible> = stop.run_until_cancelled(work).await;
        let release = async { Store::open(&self.database, self.source.name()).await?.release(self.holder).await };
        let _ = tokio::time::timeout(PAUSE, release).await;
    }

    /// One poll of every stream, from `since` or else from its cursor, and then the hints that are waiting.
    pub async fn once(&self, since: Option<Time>, progress: Progress<'_>) -> Result<Report, Error> {
        let (store, publisher) = self.take_over(true, None).await?;
        let work = async {
            let mut report = self.poll(self.cursors(&store).await?, since, &store, &publisher, progress).await?;
            match self.fetcher(&store, &publisher, true).run().await {
                Ok(fetched) => report.fetched = fetched,
                Err(error) => report.errors.push(error.to_string()),
            }
            Ok::<_, Error>(report)
        };
        let report = tokio::select! {
            report = work => report?,
            Err(error) = self.keep_lease(&store, true) => return Err(error),
        };
        store.release(self.holder).await?;
        Ok(report)
    }

    async fn stand(&self, health: &Health) -> Result<Infallible, Error> {
        let (store, publisher) = self.take_over(false, Some(health)).await?;
        let fetching = async {
            loop {
                self.fetcher(&store, &publisher, false).run().await?;
                self.ensure_topics().await?;
            }
        };
        let polling = async {
            loop {
                let mut cursors = self.cursors(&store).await?;
                health.ready();
                let next_at = cursors.iter().map(|cursor| self.due_at(cursor)).min();
                cursors.retain(|cursor| self.due_at(cursor) <= time::now());
                self.poll(cursors, None, &store, &publisher, &|_, _| ()).await?;
                tokio::time::sleep(next_at.map_or(Duration::MAX, |at| (at - time::now()).to_std().unwrap_or_default()))
                    .await;
            }
        };
        tokio::select! {
            failed = fetching => failed,
            failed = polling => failed,
            failed = self.keep_lease(&store, false) => failed,
        }
    }

    async fn take_over(&self, is_once: bool, health: Option<&Health>) -> Result<(Store, Publisher), Error> {
        self.ensure_topics().await?;
        let store = Store::open(&self.database, self.source.name()).await?;
        while !store.hold(self.holder, is_once).await? {
            health.inspect(|standing_by| standing_by.ready());
            tokio::time::sleep(PAUSE).await;
        }
        Ok((store, self.log.publisher()?))
    }

    async fn ensure_topics(&self) -> Result<(), Error> {
        Ok(self.log.ensure_topics(&[self.source.name().to_owned(), hints_of(self.source.name())]).await?)
    }

    async fn keep_lease(&self, store: &Store, is_once: bool) -> Result<Infallible, Error> {
        while store.hold(self.holder, is_once).await? {
            tokio::time::sleep(LEASE / 6).await;
        }
        Err(Error::Deposed)
    }

    fn reach(&self) -> Reach<'_> {
        Reach { client: &self.client, source: &self.source }
    }

    fn fetcher<'a>(&'a self, store: &'a Store, publisher: &'a Publisher, is_once: bool) -> Fetcher<'a> {
        Fetcher { api: &*self.api, reach: self.reach(), log: &self.log, publisher, store, is_once }
    }

    async fn cursors(&self, store: &Store) -> sqlx::Result<Vec<Cursor>> {
        store.cursors(&self.api.streams(), self.settings.since.map(|it| it.0), self.every(), time::now()).await
    }

    fn every(&self) -> Duration {
        self.settings.poll_every.map_or(self.api.poll_every(), |it| it.0)
    }

    /// The time of the last try is stored, so restarts use up no allowance.
    fn due_at(&self, cursor: &Cursor) -> Time {
        let every = self.every();
        let wait =
            if cursor.failures > 0 { every.min(RETRY_AFTER * (1 << (cursor.failures - 1).min(12))) } else { every };
        cursor.tried_at.map_or(Time::UNIX_EPOCH, |at| at + wait)
    }

    /// A cursor moves only when its whole window is in the log.
    async fn poll(
        &self,
        cursors: Vec<Cursor>,
        since: Option<Time>,
        store: &Store,
        publisher: &Publisher,
        progress: Progress<'_>,
    ) -> Result<Report, Error> {
        let (name, overlap) = (self.source.name(), self.settings.overlap.map_or(OVERLAP, |it| it.0));
        let mut report = Report { source: name.to_owned(), ..Report::default() };
        let wanted = |cursor: &Cursor| since.unwrap_or((cursor.until - overlap).max(cursor.since)).trunc_subsecs(0);
        let Some(earliest) = cursors.iter().map(wanted).min() else { return Ok(report) };
        let mut known = Known::since(&self.log, name, earliest).await?;
        for cursor in &cursors {
            let (now, types) = (time::now(), self.settings.types.as_deref());
            let start = wanted(cursor).max(self.api.memory().map_or(Time::UNIX_EPOCH, |memory| now - memory));
            let mut poll = Poll::new(self.reach(), start..now, types, publisher, &mut known, progress);
            if start > wanted(cursor) {
                poll.lose(format!("the provider keeps nothing from before {}", time::format(start.trunc_subsecs(0))));
            }
            let error = self.api.poll(&cursor.stream, &mut poll).await.err().map(|error| error.to_string());
            let is_whole = error.is_none() && wanted(cursor) <= cursor.until.max(cursor.since);
            store.note_poll(&cursor.stream, now, is_whole.then_some(now), error.clone()).await?;
            match &error {
                Some(error) => tracing::error!(source = name, stream = cursor.stream, error, "a poll failed"),
                None => tracing::info!(source = name, stream = cursor.stream, published = poll.published, "polled"),
            }
            POLLS.add(1, [name, if error.is_some() { "failed" } else { "done" }]);
            report.polled += poll.published;
            report.losses.extend(poll.losses);
            report.warnings.extend(poll.warning);
            report.errors.extend(error.map(|error| format!("{}: {error}", cursor.stream)));
        }
        Ok(report)
    }
}
