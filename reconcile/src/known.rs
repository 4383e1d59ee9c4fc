//! Which events the log holds, so that a poll need not publish them again. To know too few costs only duplicates.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hookonce_broker::{Log, Partition, Scan};
use hookonce_schemas::envelope::{Event, FormerId, OTHER_MODE_TYPE, Via};
use hookonce_schemas::time::Time;
use sha2::{Digest, Sha256};

use crate::Error;

const HASHES_MAX: usize = 1_000_000;
/// For one that is kept for good, in each of its two halves.
const HALF_MAX: usize = 400_000;
/// How far the provider's clock may be ahead of ours.
pub const CLOCK_SKEW: Duration = Duration::from_secs(300);

pub type Hash = [u8; 16];

#[derive(Default)]
pub struct Known(Mutex<Read>);

#[derive(Default)]
struct Read {
    /// Of their identities.
    hashes: HashSet<Hash>,
    older: HashSet<Hash>,
    halved_at: Option<Instant>,
    /// Of those that are no tenant's.
    newest_webhook: Option<Event>,
}

/// Reads a source's log into a `Known`. It keeps its client, since a new one for each look would leave memory behind.
pub struct Follower<'a> {
    known: &'a Known,
    log: &'a Log,
    source: &'a str,
    /// What is older may be forgotten.
    keep: Option<Duration>,
    scan: Scan,
    ends: BTreeMap<Partition, i64>,
}

impl<'a> Follower<'a> {
    pub fn new(known: &'a Known, log: &'a Log, source: &'a str, keep: Option<Duration>) -> Result<Self, Error> {
        Ok(Self { known, log, source, keep, scan: log.scan(Vec::new())?, ends: BTreeMap::new() })
    }

    /// Reads what the log has received `since`, less what it has read before.
    pub async fn catch_up(&mut self, since: Time) -> Result<(), Error> {
        let extents = self.log.extents(&[self.source.to_owned()]).await?;
        if extents.iter().all(|it| self.ends.get(&it.partition) == Some(&it.end)) {
            return Ok(());
        }
        let mut stretches = self.log.stretches(&extents, Some(since - CLOCK_SKEW), None).await?;
        for it in &mut stretches {
            let before = self.ends.insert(it.partition.clone(), it.end);
            it.start = it.start.max(before.filter(|end| *end <= it.end).unwrap_or(0));
        }
        self.scan.add(stretches)?;
        while let Some(deliveries) = self.scan.next().await?.filter(|_| self.known.read().hashes.len() < HASHES_MAX) {
            let mut read = self.known.read();
            self.keep.into_iter().for_each(|span| read.forget_beyond(span));
            read.learn(deliveries.iter().map(|it| &it.event).filter(|it| it.envelope.via != Via::Backfill));
        }
        Ok(())
    }
}

impl Known {
    pub fn has(&self, event: &Event) -> bool {
        self.read().has(&identity(event))
    }

    /// `holder` is empty for an event that has none.
    pub fn has_id(&self, holder: &str, id: &str) -> bool {
        self.read().has(&hash(&[id, holder, ""]))
    }

    pub fn add(&self, events: &[Event]) {
        let mut read = self.read();
        if read.hashes.len() < HASHES_MAX {
            read.hashes.extend(events.iter().map(identity));
        }
    }

    pub fn newest_webhook(&self) -> Option<Event> {
        self.read().newest_webhook.clone()
    }

    fn read(&self) -> MutexGuard<'_, Read> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Read {
    fn learn<'e>(&mut self, events: impl Iterator<Item = &'e Event> + Clone) {
        // An organization's webhook names its account, and that account's own list does not.
        let has_gained_account = |it: &&Event| FormerId::of(&it.headers).is_some_and(|former| former.scope.is_some());
        let unnamed = events.clone().filter(has_gained_account);
        let unnamed = unnamed.map(|it| hash(&[&it.envelope.id, it.envelope.tenant.as_deref().unwrap_or(""), ""]));
        self.hashes.extend(events.clone().map(identity).chain(unnamed));
        let webhooks = events.filter(|it| it.envelope.via == Via::Webhook && it.envelope.tenant.is_none());
        let received_at = |it: &Event| it.envelope.received_at;
        let newest = webhooks.max_by_key(|it| received_at(it)).cloned();
        self.newest_webhook = newest.into_iter().chain(self.newest_webhook.take()).max_by_key(received_at);
    }

    fn has(&self, hash: &Hash) -> bool {
        self.hashes.contains(hash) || self.older.contains(hash)
    }

    fn forget_beyond(&mut self, span: Duration) {
        if self.hashes.len() >= HALF_MAX || self.halved_at.get_or_insert_with(Instant::now).elapsed() > span {
            (self.older, self.halved_at) = (std::mem::take(&mut self.hashes), None);
        }
    }
}

/// One that was set aside for its mode is wanted again once the mode is corrected.
fn identity(event: &Event) -> Hash {
    let envelope = &event.envelope;
    let aside = if envelope.event_type == OTHER_MODE_TYPE { "aside" } else { "" };
    hash(&[&envelope.id, envelope.holder().as_deref().unwrap_or(""), aside])
}

pub fn hash(parts: &[&str]) -> Hash {
    let digest = parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0])).finalize();
    std::array::from_fn(|index| digest[index])
}
