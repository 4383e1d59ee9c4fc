//! One pass over one of an API's lists. It publishes what the log does not hold yet.

use std::collections::HashSet;
use std::ops::Range;
use std::time::Duration;

use hookonce_broker::{Log, Publisher};
use hookonce_schemas::envelope::{Event, FormerId, OTHER_MODE_TYPE, Via};
use hookonce_schemas::names::glob_matches;
use hookonce_schemas::time::Time;
use sha2::{Digest, Sha256};

use crate::Error;
use crate::client::{Answer, Ask};
use crate::reach::Reach;

/// Past this many, events are published though the log may hold them. Consumers absorb that.
const KNOWN_MAX: usize = 1_000_000;
/// How far the provider's clock may be ahead of ours without that happening.
const CLOCK_SKEW: Duration = Duration::from_secs(300);
const PAGES_MAX: usize = 1_000_000;

/// Told how many seconds of a window are done, and of how many.
pub type Progress<'p> = &'p (dyn Fn(u64, u64) + Sync);

/// The events that the log holds.
#[derive(Default)]
pub struct Known {
    /// Hashes of their identities.
    hashes: HashSet<[u8; 16]>,
    newest_webhook: Option<Event>,
}

impl Known {
    pub async fn since(log: &Log, source: &str, since: Time) -> Result<Self, Error> {
        let extents = log.extents(&[source.to_owned()]).await?;
        let mut scan = log.scan(log.stretches(&extents, Some(since - CLOCK_SKEW), None).await?)?;
        let mut known = Self::default();
        while let Some(deliveries) = scan.next().await?.filter(|_| known.hashes.len() < KNOWN_MAX) {
            let events = deliveries.iter().map(|it| &it.event).filter(|it| it.envelope.via != Via::Backfill);
            // An organization's webhook names its account, and that account's own list does not.
            let has_gained_account =
                |it: &&Event| FormerId::of(&it.headers).is_some_and(|former| former.scope.is_some());
            let unnamed = events.clone().filter(has_gained_account).map(|it| hash(&[&it.envelope.id, "", ""]));
            known.hashes.extend(events.clone().map(Self::of).chain(unnamed));
            let webhooks = events.chain(&known.newest_webhook).filter(|it| it.envelope.via == Via::Webhook);
            known.newest_webhook = webhooks.max_by_key(|it| it.envelope.received_at).cloned();
        }
        Ok(known)
    }

    /// One that was set aside for its mode is wanted again once the mode is corrected.
    fn of(event: &Event) -> [u8; 16] {
        let envelope = &event.envelope;
        hash(&[
            &envelope.id,
            envelope.account.as_deref().unwrap_or(""),
            if envelope.event_type == OTHER_MODE_TYPE { "aside" } else { "" },
        ])
    }
}

fn hash(parts: &[&str]) -> [u8; 16] {
    let digest = parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0])).finalize();
    std::array::from_fn(|index| digest[index])
}

pub struct Poll<'a> {
    pub reach: Reach<'a>,
    pub window: Range<Time>,
    pub published: u64,
    /// What the provider could no longer give.
    pub losses: Vec<String>,
    pub warning: Option<String>,
    types: Option<&'a [String]>,
    publisher: &'a Publisher,
    known: &'a mut Known,
    pages: HashSet<[u8; 16]>,
    /// The span of the times that were met, whichever way the list runs.
    covered: Option<Range<Time>>,
    progress: Progress<'a>,
}

impl<'a> Poll<'a> {
    pub fn new(
        reach: Reach<'a>,
        window: Range<Time>,
        types: Option<&'a [String]>,
        publisher: &'a Publisher,
        known: &'a mut Known,
        progress: Progress<'a>,
    ) -> Self {
        Self {
            reach,
            window,
            published: 0,
            losses: Vec::new(),
            warning: None,
            types,
            publisher,
            known,
            pages: HashSet::new(),
            covered: None,
            progress,
        }
    }

    pub async fn get(&self, ask: &Ask) -> Result<Answer, Error> {
        self.reach.client.insist(ask).await?.success()
    }

    /// Lets through the request for a next page, unless the pages lead in a circle.
    pub fn turn(&mut self, ask: Ask) -> Result<Ask, Error> {
        self.note_page(&ask.query).map(|()| ask)
    }

    pub fn note_page(&mut self, mark: &str) -> Result<(), Error> {
        let is_new = self.pages.insert(hash(&[mark])) && self.pages.len() <= PAGES_MAX;
        if is_new { Ok(()) } else { Err(Error::Refused("its pages never end".to_owned())) }
    }

    pub fn is_known(&self, id: &str) -> bool {
        self.known.hashes.contains(&hash(&[id, "", ""]))
    }

    pub fn lose(&mut self, what: String) {
        tracing::warn!(source = self.reach.source.name(), "{what}");
        if self.losses.len() < 20 {
            self.losses.push(what);
        }
    }

    /// Only the first of a poll counts.
    pub fn warn(&mut self, what: String) {
        self.warning.get_or_insert_with(|| {
            tracing::warn!(source = self.reach.source.name(), "{what}");
            what
        });
    }

    /// Of those that the log received in the stretch that is polled.
    pub fn newest_webhook(&self) -> Option<&Event> {
        self.known.newest_webhook.as_ref()
    }

    pub fn reached(&mut self, time: Time) {
        let time = time.clamp(self.window.start, self.window.end.max(self.window.start));
        let covered = self.covered.take().map_or(time..time, |it| it.start.min(time)..it.end.max(time));
        let seconds = |span: &Range<Time>| (span.end - span.start).num_seconds().unsigned_abs();
        (self.progress)(seconds(&covered), seconds(&self.window));
        self.covered = Some(covered);
    }

    pub async fn publish(&mut self, mut events: Vec<Event>) -> Result<(), Error> {
        events.iter().for_each(|event| self.reached(event.envelope.time));
        let is_wanted = |event: &Event| {
            self.types.is_none_or(|types| types.iter().any(|it| glob_matches(it, &event.envelope.event_type)))
        };
        events.retain(|event| is_wanted(event) && !self.known.hashes.contains(&Known::of(event)));
        let events: Vec<_> =
            events.into_iter().map(|event| event.amended(|envelope| envelope.via = Via::Poll)).collect();
        // Hints first: once an event is in the log, no later poll would raise its hint.
        self.publisher
            .publish(&Vec::from_iter(events.iter().filter_map(|event| self.reach.source.hint_for(event))))
            .await?;
        self.publisher.publish(&events).await?;
        self.published += events.len() as u64;
        if self.known.hashes.len() < KNOWN_MAX {
            self.known.hashes.extend(events.iter().map(Known::of));
        }
        Ok(())
    }
}
