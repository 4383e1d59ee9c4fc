//! Reads a source's hints, and publishes what the provider says of each. One that arrives during a fetch is
//! read after it, so it gets a fetch of its own.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use hookonce_broker::{Log, Publisher};
use hookonce_schemas::envelope::{Event, Via};
use hookonce_schemas::health::Health;
use hookonce_schemas::snapshot::hints_of;
use hookonce_schemas::time;
use hookonce_telemetry::metrics::FETCHES;

use crate::Error;
use crate::apis::Api;
use crate::queue::{Entry, Queue};
use crate::reach::Reach;
use crate::store::Store;

const AT_ONCE: usize = 8;
const TICK: Duration = Duration::from_millis(200);
/// How often the position is stored, and a replaced topic looked for.
const CHECK_EVERY: Duration = Duration::from_secs(3);
/// A trusted hint is given up at this age, which no restart sets back. An unsigned one only makes room for others.
const AGE_MAX: Duration = Duration::from_secs(86_400);
/// However old it is. `--once` ends after as many.
const FAILURES_MIN: u32 = 4;

pub struct Fetcher<'a> {
    pub api: &'a dyn Api,
    pub reach: Reach<'a>,
    pub log: &'a Log,
    pub publisher: &'a Publisher,
    pub store: &'a Store,
    /// It ends when the hints that are there now are dealt with.
    pub is_once: bool,
}

impl Fetcher<'_> {
    /// Gives how many events it published. It ends only if `is_once`, or if the topic was made anew.
    pub async fn run(&self) -> Result<u64, Error> {
        let (name, mut published) = (self.reach.source.name(), 0);
        let (hints, health) = ([hints_of(name)], Health::starting(format!("fetching for {name}")));
        let extents = self.log.extents(&hints).await?;
        let (mut reader, mut next) = (self.log.reader("reconcile")?, BTreeMap::new());
        // The position in another log, whose hints may have been moved here.
        let mut former = None;
        for extent in &extents {
            let mut stored = self.store.hint_position(extent).await?;
            former = stored.take_if(|(topic_id, _)| **topic_id != *extent.topic_id).or(former);
            let start = stored.map(|(_, next)| next).filter(|next| *next <= extent.end).unwrap_or(0).max(extent.oldest);
            reader.start(&extent.partition, start)?;
            next.insert(extent.partition.number, start);
        }
        let (mut queue, mut checked_at) = (Queue::new(self.reach.client.rate() / 2.0, Instant::now()), Instant::now());
        let (mut stored, mut stored_error, mut is_behind) = (next.clone(), None, false);
        loop {
            let wait = queue.next_at().map_or(TICK, |at| at.saturating_duration_since(Instant::now()).min(TICK));
            let has_all = self.is_once && extents.iter().all(|it| next[&it.partition.number] >= it.end);
            if queue.is_full() || has_all {
                tokio::time::sleep(wait).await;
            } else {
                let deliveries = reader.read(10_000, if is_behind { Duration::ZERO } else { wait }).await?;
                is_behind = !deliveries.is_empty();
                for delivery in deliveries {
                    next.insert(delivery.partition.number, delivery.offset + 1);
                    if former.as_ref().is_none_or(|(topic_id, next)| !delivery.lay_before(topic_id, *next)) {
                        queue.add(delivery, Instant::now());
                    }
                }
            }
            published += self.fetch(queue.take(AT_ONCE, Instant::now()), &mut queue, &health).await?;

            let is_done = has_all && queue.is_empty();
            if is_done || checked_at.elapsed() >= CHECK_EVERY {
                for extent in &extents {
                    let partition = extent.partition.number;
                    let position = queue.first_open(partition).unwrap_or(next[&partition]);
                    if stored.insert(partition, position) != Some(position) {
                        self.store.set_hint_position(extent, position).await?;
                    }
                }
                if stored_error.replace(queue.error().cloned()) != Some(queue.error().cloned()) {
                    self.store.set_fetch_error(queue.error().map(String::as_str)).await?;
                }
                if queue.dropped > 0 {
                    tracing::warn!(
                        source = name,
                        count = std::mem::take(&mut queue.dropped),
                        "a flood: unsigned hints were dropped"
                    );
                }
                let now = self.log.extents(&hints).await?;
                if is_done || !now.iter().map(|it| &it.topic_id).eq(extents.iter().map(|it| &it.topic_id)) {
                    return Ok(published);
                }
                checked_at = Instant::now();
            }
        }
    }

    async fn fetch(&self, entries: Vec<Entry>, queue: &mut Queue, health: &Health) -> Result<u64, Error> {
        // If the log fails no position is stored, and the hints are read again.
        let results = try_join_all(entries.iter().map(|entry| self.fetch_and_publish(&entry.hint))).await?;
        let (mut given_up, mut found) = (Vec::new(), 0);
        for (entry, result) in entries.into_iter().zip(results) {
            let outcome = result.as_ref().map_or("failed", |is_found| if *is_found { "found" } else { "unknown" });
            FETCHES.add(1, [self.reach.source.name(), outcome]);
            match result {
                Ok(is_found) => {
                    health.ready();
                    queue.finish(entry, is_found);
                    found += u64::from(is_found);
                }
                Err(error) if self.is_once && entry.failures >= FAILURES_MIN => return Err(error),
                Err(error) if is_given_up(&entry) => {
                    let (source, hint) = (self.reach.source.name(), &entry.hint);
                    tracing::error!(source, entity = hint.envelope.entity, %error, "gave a fetch up");
                    // An `ask` query lists it again for as long as it matters.
                    if hint.envelope.via != Via::Ask {
                        given_up.push(hint.to_unfetched(source, &error.to_string(), time::now()));
                    }
                    queue.finish(entry, false);
                }
                Err(error) => {
                    health.failing(&error);
                    queue.retry(entry, error.to_string(), Instant::now());
                }
            }
        }
        self.publisher.publish(&given_up).await?;
        Ok(found + given_up.len() as u64)
    }

    /// Whether the provider knows the object. The outer error is the log's, and the inner one this hint's alone.
    async fn fetch_and_publish(&self, hint: &Event) -> Result<Result<bool, Error>, Error> {
        let via = if hint.envelope.via == Via::Backfill { Via::Backfill } else { Via::Fetch };
        let event = match self.api.fetch(hint, self.reach).await {
            Ok(Some(event)) => event.amended(|envelope| envelope.via = via),
            other => return Ok(other.map(|_| false)),
        };
        match self.publisher.publish(&[event]).await {
            Err(error @ hookonce_broker::Error::TooLarge) => Ok(Err(error.into())),
            other => Ok(Ok(other.map(|()| true)?)),
        }
    }
}

fn is_given_up(entry: &Entry) -> bool {
    let envelope = &entry.hint.envelope;
    envelope.via != Via::Stranger && entry.failures >= FAILURES_MIN && envelope.received_at + AGE_MAX < time::now()
}
