//! Decides a batch's jobs one by one, exactly as if each had a transaction of its own. Pure.
//!
//! Decisions are made ahead, on a copy of the progress, assuming that each effect succeeds and that the user's
//! rows are as last seen. The database checks both, and only the decisions that held are accepted.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use hookonce_schemas::config::{Apply, Missing, NO_STATE};
use hookonce_schemas::envelope::Rank;
use hookonce_schemas::value::Value;

use super::order;
use crate::model::job::{Job, Key, OnceKey, Task};
use crate::model::outcome::Outcome;
use crate::model::version::Version;

/// A user's row as `Reads` gives it. `None` if there is none.
pub type Seen = Option<Arc<str>>;

/// Numbers the distinct things that jobs share, so that progress is a few flat lists and cheap to copy.
pub struct Slots<K> {
    /// Sorted, which is the order that they are locked in.
    pub keys: Vec<K>,
    pub of_job: Vec<Option<usize>>,
}

impl<K: Ord + Copy> Slots<K> {
    pub fn new(keys_of_jobs: impl Iterator<Item = Option<K>>) -> Self {
        let wanted: Vec<_> = keys_of_jobs.collect();
        let mut keys: Vec<K> = wanted.iter().flatten().copied().collect();
        keys.sort_unstable();
        keys.dedup();
        Self { of_job: wanted.iter().map(|key| keys.binary_search(key.as_ref()?).ok()).collect(), keys }
    }
}

impl<'a> Slots<Key<'a>> {
    /// Each entity, with the version of the last of these jobs that has it.
    pub fn last_versions(&self, jobs: &'a [Job<'_>]) -> Vec<(Key<'a>, Option<&'a Version>)> {
        let mut last: Vec<_> = self.keys.iter().map(|key| (*key, None)).collect();
        for (job, slot) in jobs.iter().zip(&self.of_job) {
            slot.iter().for_each(|slot| last[*slot].1 = job.version());
        }
        last
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Write {
    Insert,
    Update,
    /// Nobody has looked whether the row is there.
    Either,
    Delete,
}

#[derive(Debug, Clone)]
pub struct Decision<'a> {
    pub job: usize,
    pub outcome: Outcome,
    /// It holds only if the user's row still reads so.
    pub expects: Option<Seen>,
    /// The event is its entity's latest.
    pub advances: bool,
    pub write: Option<Write>,
    pub state: Option<&'a str>,
    /// The handler's `sql`, `call` and `rust` run.
    pub acts: bool,
    pub tie: bool,
    /// A snapshot that tells of no version and no effect that an event had not.
    pub is_old_news: bool,
}

impl Decision<'_> {
    pub fn without_effect(job: usize, outcome: Outcome) -> Self {
        Self {
            job,
            outcome,
            expects: None,
            advances: false,
            write: None,
            state: None,
            acts: false,
            tie: false,
            is_old_news: false,
        }
    }
}

/// The last decision on each job. A waiting event that was never woken has none.
pub type Decided<'a> = Vec<Option<Decision<'a>>>;

pub struct Plan<'a> {
    pub jobs: &'a [Job<'a>],
    pub entities: Slots<Key<'a>>,
    pub rows: Slots<Key<'a>>,
    pub once_keys: Slots<OnceKey<'a>>,
    /// Only upserts run, and only for events that are not below their entity's version.
    pub redo: bool,
}

#[derive(Clone)]
pub struct Progress<'a> {
    queue: VecDeque<usize>,
    /// How many jobs the queue began with.
    queued: usize,
    pub versions: Vec<Option<&'a Version>>,
    pub rows: Vec<Seen>,
    /// Whether each once key can still be taken.
    pub once_keys_free: Vec<bool>,
    /// The jobs that wait on each entity's state machine.
    parked: HashMap<usize, Vec<usize>>,
}

impl<'a> Plan<'a> {
    pub fn new(jobs: &'a [Job<'a>], redo: bool) -> Self {
        Self {
            jobs,
            entities: Slots::new(jobs.iter().map(Job::versioned_entity)),
            rows: Slots::new(jobs.iter().map(Job::read_row)),
            once_keys: Slots::new(jobs.iter().map(|job| job.once_key().filter(|_| !redo))),
            redo,
        }
    }

    /// The first `queued` jobs are to be done. The others were waiting, and are tried only if woken.
    pub fn begin(
        &self,
        queued: usize,
        versions: Vec<Option<&'a Version>>,
        rows: Vec<Seen>,
        once_keys_free: Vec<bool>,
    ) -> Progress<'a> {
        let mut progress =
            Progress { queue: (0..queued).collect(), queued, versions, rows, once_keys_free, parked: HashMap::new() };
        // One that is queued for a retry may be woken before its turn, as it would be one by one.
        (0..self.jobs.len()).filter(|job| self.was_waiting(*job)).for_each(|job| self.park(&mut progress, job));
        progress
    }

    /// The next decisions, if all goes well.
    pub fn ahead(&self, progress: &Progress<'a>, count_max: usize) -> Vec<Decision<'a>> {
        let (mut draft, mut decisions) = (progress.clone(), Vec::new());
        while let Some(&job) = draft.queue.front().filter(|_| decisions.len() < count_max) {
            let decision = match &self.jobs[job].task {
                Ok(task) if self.redo => self.decide_redo(&draft, job, task),
                Ok(task) => self.decide(&draft, job, task),
                Err(outcome) => Decision::without_effect(job, outcome.clone()),
            };
            self.accept(&mut draft, &decision);
            decisions.push(decision);
        }
        decisions
    }

    /// Takes the decision on the job at the head of the queue as done.
    pub fn accept(&self, progress: &mut Progress<'a>, decision: &Decision<'a>) {
        let job = decision.job;
        progress.queue.pop_front();
        if let Some(parked) = self.entities.of_job[job].and_then(|entity| progress.parked.get_mut(&entity)) {
            parked.retain(|other| *other != job);
        }
        if decision.outcome.waits() {
            self.park(progress, job);
        }
        if let Some(once_key) = self.once_keys.of_job[job].filter(|_| decision.acts) {
            progress.once_keys_free[once_key] = false;
        }
        if let (Some(row), Some(write)) = (self.rows.of_job[job], decision.write) {
            progress.rows[row] = (write != Write::Delete).then(|| decision.state.unwrap_or_default().into());
        }
        if let Some(entity) = self.entities.of_job[job].filter(|_| decision.advances) {
            progress.versions[entity] = self.jobs[job].version();
            let mut woken = progress.parked.remove(&entity).unwrap_or_default();
            woken.sort_by_key(|job| {
                self.jobs[*job].version().map(|version| (version.number, version.rank, &version.event_id))
            });
            if woken.iter().any(|job| *job < progress.queued && self.was_waiting(*job)) {
                progress.queue.retain(|job| !woken.contains(job));
            }
            woken.into_iter().rev().for_each(|job| progress.queue.push_front(job));
        }
    }

    fn was_waiting(&self, job: usize) -> bool {
        self.jobs[job].held.is_some_and(|held| held.wakes)
    }

    fn park(&self, progress: &mut Progress<'a>, job: usize) {
        let has_states = self.jobs[job].task.as_ref().is_ok_and(|task| task.handler.machine.is_some());
        if let Some(entity) = self.entities.of_job[job].filter(|_| has_states) {
            progress.parked.entry(entity).or_default().push(job);
        }
    }

    fn decide(&self, progress: &Progress<'a>, job: usize, task: &'a Task<'a>) -> Decision<'a> {
        let mut decision = Decision::without_effect(job, Outcome::Skipped);
        match self.order(progress, task, &mut decision) {
            Ok(()) => decision.advances = task.version.is_some(),
            Err(Outcome::Stale) => decision.outcome = Outcome::Stale,
            Err(held) => return Decision { outcome: held, ..decision },
        }
        decision.write =
            task.row.as_ref().filter(|_| decision.advances).map(|row| match (&row.rest, &decision.expects) {
                (None, _) => Write::Delete,
                (_, Some(None)) => Write::Insert,
                (_, Some(Some(_))) => Write::Update,
                (_, None) => Write::Either,
            });
        let spec = &task.handler.spec;
        let is_snapshot = self.jobs[job].event.envelope.rank == Rank::Snapshot;
        decision.acts = spec.acts()
            && (!is_snapshot || spec.acts_on_snapshots())
            && (decision.advances || spec.apply != Some(Apply::Latest))
            && self.once_keys.of_job[job].is_none_or(|once_key| progress.once_keys_free[once_key]);
        let last = self.entities.of_job[job].and_then(|entity| progress.versions[entity]);
        let is_newer =
            decision.advances && last.zip(task.version.as_ref()).is_none_or(|(last, own)| own.number > last.number);
        decision.is_old_news = is_snapshot && !is_newer && !decision.acts;
        if decision.acts || decision.write.is_some() {
            decision.outcome = Outcome::Applied;
        }
        decision
    }

    /// Passes if it is the event's turn. Notes in the decision what that rests on.
    fn order(&self, progress: &Progress<'a>, task: &'a Task<'a>, decision: &mut Decision<'a>) -> Result<(), Outcome> {
        let (Some(version), Some(entity)) = (&task.version, self.entities.of_job[decision.job]) else { return Ok(()) };
        let (spec, last) = (&task.handler.spec, progress.versions[entity]);
        if let (Some(last), None) = (last, &task.handler.machine) {
            decision.tie = order::is_tie(version, last, spec.tie_break.as_ref());
            if order::compare(version, last, spec.tie_break.as_ref()).is_le() {
                return Err(Outcome::Stale);
            }
        }
        let (Some(upsert), Some(row)) = (&spec.upsert, self.rows.of_job[decision.job]) else { return Ok(()) };
        if last.is_some() && upsert.missing == Missing::Insert && task.handler.machine.is_none() {
            return Ok(());
        }
        let seen = progress.rows[row].as_deref();
        decision.expects = Some(progress.rows[row].clone());
        if seen.is_none() && upsert.missing == Missing::Wait {
            return Err(Outcome::waiting(&format!("{} has no row with this key yet", upsert.table)));
        }
        if let Some(machine) = &task.handler.machine {
            let older = last.is_some_and(|last| version.number < last.number);
            decision.state = Some(machine.decide(&task.transitions, seen.unwrap_or(NO_STATE), older)?);
        } else if last.is_none()
            && seen.and_then(|text| order::number(Value::Text(text))).is_some_and(|it| version.number <= it)
        {
            return Err(Outcome::Stale);
        }
        Ok(())
    }

    fn decide_redo(&self, progress: &Progress<'a>, job: usize, task: &'a Task<'a>) -> Decision<'a> {
        let stale = Decision::without_effect(job, Outcome::Stale);
        let (Some(version), Some(entity), Some(row)) = (&task.version, self.entities.of_job[job], &task.row) else {
            return stale;
        };
        let spec = &task.handler.spec;
        let write = match progress.versions[entity] {
            // Its state stays; the last event that moved it gives the other columns.
            last if spec.states.is_some() => {
                last.filter(|last| last.event_id == version.event_id).map(|_| Write::Update)
            }
            // No version over an adopted row means that the row is newer than every event.
            None if spec.upsert.as_ref().is_some_and(|it| it.adopt_version.is_some()) => None,
            Some(last)
                if last.event_id != version.event_id
                    && order::compare(version, last, spec.tie_break.as_ref()).is_lt() =>
            {
                None
            }
            _ if row.rest.is_none() => Some(Write::Delete),
            _ if spec.upsert.as_ref().is_some_and(|it| it.missing == Missing::Wait) => Some(Write::Update),
            _ => Some(Write::Either),
        };
        if write.is_some() { Decision { outcome: Outcome::Applied, advances: true, write, ..stale } } else { stale }
    }
}
