//! Hints that wait for their fetch. Those about one thing merge. Pure: the time is passed in.
//!
//! Anyone can send an unsigned hint, so those have a budget of their own, which their senders get in turn. A
//! sender's turns go to its oldest and its newest hint alike, so one that comes after a flood need not wait it out.
//! One tenant's hints are spaced to half of the rate, so that another's go between them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use hookonce_broker::Delivery;
use hookonce_schemas::envelope::{Event, SENDER_HEADER, Via};
use hookonce_schemas::snapshot;
use indexmap::IndexMap;

/// Past it, no more are read from the log for now.
const TRUSTED_MAX: usize = 20_000;
/// Past it, a tenant that has its share gets no more room, which leaves some for the others.
const CROWDED: usize = 15_000;
const TENANTS_SHARE: usize = 100;
/// Past it, the sender with the most loses one.
const STRANGERS_MAX: usize = 50_000;
const CONFIRMED_MAX: usize = 100_000;
/// A snapshot stands for the whole second of its hint, which began before the hint was made.
const SECOND: Duration = Duration::from_millis(1100);
const BACKOFF_MAX: Duration = Duration::from_secs(3600);

/// The holder and the entity. A hint that asks for a snapshot also has its type, since a price and its plan share an
/// ID, and whether it is a mirror's.
type Key = (Option<String>, Option<String>, Option<(String, bool)>);
/// A partition and an offset.
type Record = (i32, i64);

pub struct Entry {
    pub hint: Event,
    pub failures: u32,
    /// Of the first hint that was merged into it.
    record: Record,
    /// `None` while it is only a stranger's.
    ready_at: Option<Instant>,
}

#[derive(Default)]
struct Line {
    keys: VecDeque<Key>,
    newest_next: bool,
}

pub struct Queue {
    entries: HashMap<Key, Entry>,
    trusted: BTreeSet<(Instant, Key)>,
    /// By sender. A line may still name a hint that has since become trusted.
    strangers: IndexMap<String, Line>,
    turn: usize,
    stranger_gap: Duration,
    stranger_at: Instant,
    /// Entities that the provider knew. Strangers' hints about them have a line of their own.
    confirmed: HashSet<String>,
    /// Of all that is queued or being fetched.
    records: BTreeSet<Record>,
    /// Why each of those failed last. Of strangers' hints only the latest failure counts, until a fetch works.
    errors: BTreeMap<Option<Record>, String>,
    /// Of each that has any records: how many, and when its last is ready.
    tenants: HashMap<String, (usize, Instant)>,
    pub crowded_out: Vec<Event>,
    pub dropped: u64,
}

fn key(hint: &Event) -> Key {
    let envelope = &hint.envelope;
    let snapshot = || (snapshot::type_of(&envelope.event_type), envelope.via == Via::Backfill);
    (
        envelope.holder().map(Into::into),
        envelope.entity.clone(),
        envelope.event_type.contains(['.', '/']).then(snapshot),
    )
}

impl Queue {
    /// `stranger_rate` is fetches a second.
    pub fn new(stranger_rate: f64, now: Instant) -> Self {
        Self {
            entries: HashMap::new(),
            trusted: BTreeSet::new(),
            strangers: IndexMap::new(),
            turn: 0,
            stranger_gap: Duration::from_secs_f64(1.0 / stranger_rate),
            stranger_at: now,
            confirmed: HashSet::new(),
            records: BTreeSet::new(),
            errors: BTreeMap::new(),
            tenants: HashMap::new(),
            crowded_out: Vec::new(),
            dropped: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// Of the oldest hint that is failing.
    pub fn error(&self) -> Option<&String> {
        self.errors.values().next()
    }

    pub fn is_full(&self) -> bool {
        self.trusted.len() >= TRUSTED_MAX
    }

    /// The first offset of a partition that is not yet dealt with.
    pub fn first_open(&self, partition: i32) -> Option<i64> {
        self.records.range((partition, 0)..=(partition, i64::MAX)).next().map(|(_, offset)| *offset)
    }

    pub fn add(&mut self, Delivery { partition, offset, event: hint }: Delivery, now: Instant) {
        let key = key(&hint);
        let ready_at = (hint.envelope.via != Via::Stranger).then(|| if key.2.is_some() { now + SECOND } else { now });
        let mut new = Entry { hint, failures: 0, record: (partition.number, offset), ready_at };
        if let Some(old) = self.entries.get(&key) {
            let is_later = key.2.is_some() && new.hint.envelope.time.timestamp() > old.hint.envelope.time.timestamp();
            if !is_later && (old.ready_at.is_some() || ready_at.is_none()) {
                return;
            }
            (new.record, new.ready_at) =
                (old.record, ready_at.max(old.ready_at.filter(|_| new.hint.envelope.tenant.is_some())));
            old.ready_at.iter().for_each(|at| drop(self.trusted.take(&(*at, key.clone()))));
        } else if let Some((tenant, ready_at)) = new.hint.envelope.tenant.clone().zip(ready_at) {
            let (count, last_at) = self.tenants.entry(tenant).or_insert((0, ready_at));
            if *count >= TENANTS_SHARE && self.trusted.len() >= CROWDED {
                return self.crowded_out.push(new.hint);
            }
            *last_at = ready_at.max(*last_at + self.stranger_gap * u32::from(*count > 0));
            (*count, new.ready_at) = (*count + 1, Some(*last_at));
        }
        self.records.insert(new.record);
        self.insert(key, new);
    }

    /// What can be fetched now, each about another thing. Each must come back through `finish`, `retry` or `put_off`.
    pub fn take(&mut self, count_max: usize, now: Instant) -> Vec<Entry> {
        let mut taken = Vec::new();
        if now >= self.stranger_at {
            taken.extend(self.take_of_stranger().inspect(|_| self.stranger_at = now + self.stranger_gap));
        }
        while taken.len() < count_max && self.trusted.first().is_some_and(|(at, _)| *at <= now) {
            taken.extend(self.trusted.pop_first().and_then(|(_, key)| self.entries.remove(&key)));
        }
        taken
    }

    pub fn next_at(&self) -> Option<Instant> {
        let of_strangers = (!self.strangers.is_empty()).then_some(self.stranger_at);
        self.trusted.first().map(|(at, _)| *at).into_iter().chain(of_strangers).min()
    }

    pub fn finish(&mut self, entry: Entry, was_known: bool) {
        self.release(&entry);
        self.errors.remove(&None);
        if self.confirmed.len() >= CONFIRMED_MAX {
            self.confirmed.clear();
        }
        self.confirmed.extend(entry.hint.envelope.entity.filter(|_| was_known));
    }

    pub fn retry(&mut self, mut entry: Entry, error: String, now: Instant) {
        self.errors.insert(entry.ready_at.map(|_| entry.record), error);
        let backoff = Duration::from_secs(1 << entry.failures.min(12)).min(BACKOFF_MAX);
        (entry.failures, entry.ready_at) = (entry.failures.saturating_add(1), entry.ready_at.map(|_| now + backoff));
        let key = key(&entry.hint);
        // One that came during the fetch merges into it.
        if let Some(later) = self.entries.remove(&key) {
            later.ready_at.iter().for_each(|at| drop(self.trusted.take(&(*at, key.clone()))));
            self.release(&later);
            entry.hint = std::cmp::max_by_key(entry.hint, later.hint, |it| it.envelope.time);
        }
        self.insert(key, entry);
    }

    /// For one that was taken just now.
    pub fn put_off(&mut self, entry: Entry, until: Instant) {
        self.insert(key(&entry.hint), Entry { ready_at: entry.ready_at.map(|_| until), ..entry });
    }

    fn release(&mut self, entry: &Entry) {
        self.records.remove(&entry.record);
        self.errors.remove(&Some(entry.record));
        if let Some(tenant) = &entry.hint.envelope.tenant {
            match self.tenants.get_mut(tenant) {
                Some((count @ 2.., _)) => *count -= 1,
                _ => drop(self.tenants.remove(tenant)),
            }
        }
    }

    fn insert(&mut self, key: Key, entry: Entry) {
        match entry.ready_at {
            Some(at) => drop(self.trusted.insert((at, key.clone()))),
            None => self.strangers.entry(self.sender(&entry.hint)).or_default().keys.push_back(key.clone()),
        }
        self.entries.insert(key, entry);
        if self.entries.len() - self.trusted.len() > STRANGERS_MAX
            && let Some(longest) = self.strangers.values_mut().max_by_key(|line| line.keys.len())
            && let Some(key) = longest.keys.remove(longest.keys.len() / 2)
            && let Some(entry) = self.remove_of_stranger(&key)
        {
            self.records.remove(&entry.record);
            self.dropped += 1;
        }
    }

    fn sender(&self, hint: &Event) -> String {
        match hint.headers.text(SENDER_HEADER).and_then(|text| text.parse().ok()) {
            _ if hint.envelope.entity.as_ref().is_some_and(|it| self.confirmed.contains(it)) => "confirmed".to_owned(),
            // One subscriber has a whole /64.
            Some(IpAddr::V6(address)) => format!("{:x}", address.to_bits() >> 64),
            Some(address) => address.to_string(),
            None => String::new(),
        }
    }

    fn take_of_stranger(&mut self) -> Option<Entry> {
        while !self.strangers.is_empty() {
            self.turn = (self.turn + 1) % self.strangers.len();
            let line = &mut self.strangers[self.turn];
            line.newest_next = !line.newest_next;
            let key = if line.newest_next { line.keys.pop_front() } else { line.keys.pop_back() };
            if line.keys.is_empty() {
                self.strangers.swap_remove_index(self.turn);
            }
            if let Some(entry) = key.and_then(|key| self.remove_of_stranger(&key)) {
                return Some(entry);
            }
        }
        None
    }

    fn remove_of_stranger(&mut self, key: &Key) -> Option<Entry> {
        self.entries.get(key).filter(|entry| entry.ready_at.is_none())?;
        self.entries.remove(key)
    }
}

#[cfg(test)]
mod tests {
    use hookonce_broker::Partition;
    use hookonce_schemas::envelope::Envelope;
    use hookonce_schemas::time;

    use super::*;

    fn hint(offset: i64, entity: &str, kind: &str, via: Via, sender: &str) -> Delivery {
        let envelope =
            Envelope { entity: Some(entity.into()), ..Envelope::new("s", entity.into(), kind.into(), time::now()) };
        let event = Event::new(envelope, [], "{}".into()).to_hint(via, &[(SENDER_HEADER, sender)]);
        Delivery { partition: Partition { source: "s.hints".into(), number: 0 }, offset, event }
    }

    fn drain(queue: &mut Queue, start: Instant, seconds: u64) -> Vec<String> {
        let taken: Vec<_> =
            (0..seconds).flat_map(|second| queue.take(8, start + Duration::from_secs(second))).collect();
        let entities = taken.iter().map(|entry| entry.hint.envelope.entity.clone().unwrap()).collect();
        taken.into_iter().for_each(|entry| queue.finish(entry, true));
        entities
    }

    #[test]
    fn a_flood_is_bounded_and_shuts_out_no_other_sender_and_nothing_confirmed_or_trusted() {
        let now = Instant::now();
        let mut queue = Queue::new(1.0, now);
        queue.add(hint(0, "known", "notification", Via::Stranger, "192.0.2.1"), now);
        drain(&mut queue, now, 1);
        for offset in 1..60_000 {
            let (entity, via, sender) = match offset {
                30_000 => ("other sender".to_owned(), Via::Stranger, "192.0.2.2"),
                30_001 => ("known".to_owned(), Via::Stranger, "192.0.2.1"),
                30_002 => ("20000".to_owned(), Via::Ask, ""),
                _ => (offset.to_string(), Via::Stranger, "192.0.2.1"),
            };
            queue.add(hint(offset, &entity, "notification", via, sender), now);
        }
        assert!(queue.entries.len() <= STRANGERS_MAX + 1 && queue.dropped > 9000);
        let mut taken = drain(&mut queue, now + Duration::from_secs(1), 4);
        taken.sort();
        assert_eq!(taken, ["1", "20000", "59999", "known", "other sender"]);
        assert_eq!(queue.first_open(0), Some(2));
    }

    #[test]
    fn one_tenants_flood_neither_fills_the_queue_nor_delays_another() {
        let now = Instant::now();
        let mut queue = Queue::new(1.0, now);
        for offset in 0..=30_000 {
            let mut it = hint(offset, &offset.to_string(), "notification", Via::Webhook, "");
            it.event.envelope.tenant = Some(if offset < 30_000 { "loud" } else { "quiet" }.to_owned());
            queue.add(it, now);
        }
        assert_eq!((queue.is_full(), queue.crowded_out.len()), (false, 15_000));
        assert_eq!(drain(&mut queue, now, 2), ["0", "30000", "1"]);
    }

    #[test]
    fn ties_merge_and_wait_out_their_second() {
        let now = Instant::now();
        let mut queue = Queue::new(1.0, now);
        let first = hint(5, "sub", "subscription.updated", Via::Tie, "");
        queue.add(first.clone(), now);
        queue.add(Delivery { offset: 6, ..first }, now);
        assert!(queue.take(8, now + Duration::from_secs(1)).is_empty());
        assert_eq!(queue.first_open(0), Some(5));
        assert_eq!(drain(&mut queue, now, 5), ["sub"]);
        assert!(queue.is_empty());
    }
}
