//! Reads the log into the index. Nothing waits for it: whoever asks reads the rest from the log itself.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use hookonce_broker::{Extent, Log, Pace, Partition, Reader};
use hookonce_database::Link;
use hookonce_schemas::config::Config;
use hookonce_schemas::search::SearchBy;
use sqlx::PgConnection;
use tokio_util::sync::CancellationToken;

use crate::delivery::Delivery;
use crate::store::index::{self, Topic};
use crate::store::leases::{Holder, LEASE};
use crate::store::{self, index_writes};

/// How often the leases are renewed, and the index compared with the log.
const ALIGN_EVERY: Duration = Duration::from_secs(LEASE.as_secs() / 3);
const BATCH_MAX: usize = 5000;
const READ_AT_ONCE: usize = 1000;
const WAIT_FOR_FIRST: Duration = Duration::from_millis(500);
/// From its first record on, since many small batches would cost the consumers their Postgres.
const GATHER_FOR: Duration = Duration::from_millis(200);
const REST: Duration = Duration::from_millis(100);
const RETRY_AFTER: Duration = Duration::from_secs(2);

pub struct Indexer {
    config: Arc<Config>,
    log: Log,
    link: Link,
    holder: Holder,
    /// Of each transaction.
    settings: String,
    search_by: HashMap<String, SearchBy>,
    /// What it logged last.
    complaint: Option<String>,
}

/// What a console knows while it has the leases of some sources.
struct Reading {
    sources: Vec<String>,
    reader: Reader,
    /// By source.
    topics: HashMap<Arc<str>, Topic>,
    /// The oldest offset of each partition, as far as the index has been emptied.
    expired: BTreeMap<Partition, i64>,
}

impl Indexer {
    pub fn new(config: Arc<Config>, log: Log, link: Link) -> Self {
        Self {
            holder: Holder::random(),
            settings: format!("{}; SET LOCAL synchronous_commit = off", index::SETTINGS),
            search_by: config.sources.keys().map(|it| (it.clone(), SearchBy::of(&config, it))).collect(),
            config,
            log,
            link,
            complaint: None,
        }
    }

    pub async fn run(mut self, stop: CancellationToken) {
        let keeping = async {
            loop {
                let complaint = self.keep().await.err().map(|error| format!("{error:#}"));
                if let Some(why) = complaint.as_ref().filter(|_| complaint != self.complaint) {
                    tracing::warn!(why, "cannot keep the index of events; searches reach only the newest records");
                }
                self.complaint = complaint;
                tokio::time::sleep(RETRY_AFTER).await;
            }
        };
        stop.run_until_cancelled(keeping).await;
        let _ = tokio::time::timeout(RETRY_AFTER, self.link.ask(async |db| self.holder.release_all(db).await)).await;
    }

    /// The sources that this console is to index. Each has a lease of its own, since consoles may differ in theirs.
    async fn own_sources(&mut self) -> Result<Vec<String>> {
        let name = |source: &String| format!("index {}", self.log.topic(source));
        let names = Vec::from_iter(self.config.sources.keys().map(name));
        let held = self.link.ask(async |db| self.holder.hold(db, &names).await).await?;
        Ok(self.config.sources.keys().filter(|source| held.contains(&name(source))).cloned().collect())
    }

    /// For as long as this console has any lease.
    async fn keep(&mut self) -> Result<()> {
        store::prepare(&mut self.link).await?;
        let mut kept: Option<Reading> = None;
        while let sources = self.own_sources().await?
            && !sources.is_empty()
        {
            kept.take_if(|it| it.sources != sources);
            let reading = match &mut kept {
                Some(reading) => reading,
                none => none.insert(Reading {
                    sources: sources.clone(),
                    reader: self.log.reader_at(Pace::Unhurried, "scan")?,
                    topics: HashMap::new(),
                    expired: BTreeMap::new(),
                }),
            };
            let (began, extents) = (Instant::now(), self.log.extents(&sources).await?);
            self.align(reading, &extents).await?;
            self.complaint = None;
            // A topic that is missing is about to be made.
            let is_whole = reading.topics.len() == sources.len();
            let mut is_tidy = false;
            loop {
                is_tidy = is_tidy || !self.tidy(reading, &extents).await?;
                let batch = self.gather(reading, if is_tidy { WAIT_FOR_FIRST } else { Duration::ZERO }).await?;
                self.add(reading, batch).await?;
                if began.elapsed() > ALIGN_EVERY || is_tidy && !is_whole {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Finds or begins each source's index, and points the reader to where that ends.
    async fn align(&mut self, reading: &mut Reading, extents: &[Extent]) -> Result<()> {
        let find = async |db: &mut PgConnection| {
            let (stored, mut ids) = (index::topics(db).await?, HashMap::new());
            for partitions in extents.chunk_by(|a, b| a.partition.source == b.partition.source) {
                let Extent { partition: Partition { source, .. }, topic_id, .. } = &partitions[0];
                let (name, search_by) = (self.log.topic(source), self.search_by[&**source].names());
                let id = match stored.iter().find(|it| it.is_of(&name, partitions) && it.search_by == search_by) {
                    Some(topic) => topic.id,
                    None => index_writes::begin(db, &name, topic_id, &search_by).await?,
                };
                let retention = self.config.sources[&**source].retention.0;
                index_writes::keep(db, id, partitions.len() as i32, retention).await?;
                ids.insert(id, source.clone());
            }
            let topics = index::topics(db).await?.into_iter();
            Ok::<_, sqlx::Error>(HashMap::from_iter(topics.filter_map(|it| Some((ids.remove(&it.id)?, it)))))
        };
        let topics: HashMap<Arc<str>, Topic> = self.link.transact(&self.settings, find).await?;
        let place = |topics: &HashMap<Arc<str>, Topic>, partition: &Partition| {
            let topic = topics.get(&partition.source)?;
            Some((topic.id, *topic.positions.get(&partition.number)?))
        };
        for Extent { partition, oldest, .. } in extents {
            if let Some((_, next)) =
                place(&topics, partition).filter(|it| Some(*it) != place(&reading.topics, partition))
            {
                reading.reader.start(partition, next.max(*oldest))?;
            }
        }
        reading.topics = topics;
        Ok(())
    }

    /// Deletes a part of what the log no longer holds. Gives whether there may be more.
    async fn tidy(&mut self, reading: &mut Reading, extents: &[Extent]) -> Result<bool> {
        for Extent { partition, oldest, .. } in extents {
            let is_due = reading.expired.get(partition).copied().unwrap_or(0) != *oldest;
            let Some(topic) = reading.topics.get(&partition.source).filter(|_| is_due) else { continue };
            let expire =
                async |db: &mut PgConnection| index_writes::expire(db, topic.id, partition.number, *oldest).await;
            if self.link.transact(&self.settings, expire).await? {
                return Ok(true);
            }
            reading.expired.insert(partition.clone(), *oldest);
        }
        Ok(self.link.transact(&self.settings, index_writes::clear_abandoned).await?)
    }

    async fn gather(&mut self, reading: &mut Reading, within: Duration) -> Result<Vec<(Delivery, Vec<i64>)>> {
        let (mut batch, mut until) = (Vec::new(), Instant::now() + within);
        loop {
            let records = reading.reader.read(READ_AT_ONCE, until.saturating_duration_since(Instant::now())).await?;
            if !records.is_empty() {
                until = until.min(Instant::now() + GATHER_FOR);
            }
            let is_drained = records.len() < READ_AT_ONCE / 10;
            for record in records {
                let terms = self.search_by[&*record.partition.source].terms(&record.event);
                batch.push((record.into(), terms));
            }
            if batch.len() >= BATCH_MAX || Instant::now() >= until {
                return Ok(batch);
            }
            if is_drained {
                tokio::time::sleep_until(until.min(Instant::now() + REST).into()).await;
            }
        }
    }

    async fn add(&mut self, reading: &mut Reading, mut batch: Vec<(Delivery, Vec<i64>)>) -> Result<()> {
        batch.sort_by(|a, b| a.0.source.cmp(&b.0.source));
        for new in batch.chunk_by(|a, b| a.0.source == b.0.source) {
            let Some(topic) = reading.topics.get_mut(&*new[0].0.source) else { continue };
            let moved = self.link.transact(&self.settings, async |db| index_writes::add(db, topic, new).await).await?;
            topic.positions.extend(moved);
        }
        Ok(())
    }
}
