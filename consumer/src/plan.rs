//! Decides a batch's jobs one by one, exactly as if each had a transaction of its own. Pure.
//!
//! Decisions are made ahead, on a copy of the progress, assuming that each effect succeeds and that the user's
//! rows are as last seen. The database checks both, and only the decisions that held are accepted.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use hookonce_schemas::config::{Apply, Missing, NO_STATE};
use hookonce_schemas::envelope::Rank;
use hookonce_schemas::value::Value;

use crate::order::latest::{self, Stamp};
use crate::route::{Job, Task};
use crate::verdict::Verdict;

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
    /// Each guard's key, with the stamp of the last of these jobs that has it.
    pub fn last_stamps(&self, jobs: &'a [Job<'_>]) -> Vec<(Key<'a>, Option<&'a Stamp>)> {
        let mut last: Vec<_> = self.keys.iter().map(|key| (*key, None)).collect();
        for (job, slot) in jobs.iter().zip(&self.of_job) {
            slot.iter().for_each(|slot| last[*slot].1 = job.stamp());
        }
        last
    }
}

/// A guard's or a row's key: the entity or the row's ID, and the handler.
pub type Key<'a> = (&'a str, i32);
/// The `once_per` values, and their scope.
pub type Claim<'a> = (&'a str, &'a str);

impl Job<'_> {
    pub fn guard(&self) -> Option<Key<'_>> {
        let task = self.task.as_ref().ok().filter(|task| task.stamp.is_some())?;
        Some((task.entity.as_deref()?, self.handler_id))
    }

    fn stamp(&self) -> Option<&Stamp> {
        self.task.as_ref().ok()?.stamp.as_ref()
    }

    pub fn read_row(&self) -> Option<Key<'_>> {
        let task = self.task.as_ref().ok()?;
        task.handler.upsert.as_ref()?.reads.as_ref()?;
        Some((&task.row.as_ref()?.id, self.handler_id))
    }

    pub fn claim(&self) -> Option<Claim<'_>> {
        let task = self.task.as_ref().ok()?;
        Some((task.claim.as_deref()?, task.handler.once_scope()))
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
    pub verdict: Verdict,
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
    pub fn without_effect(job: usize, verdict: Verdict) -> Self {
        Self {
            job,
            verdict,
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

pub struct Plan<'a> {
    pub jobs: &'a [Job<'a>],
    pub guards: Slots<Key<'a>>,
    pub rows: Slots<Key<'a>>,
    pub claims: Slots<Claim<'a>>,
    /// Only upserts run, and only for events that are not below their guard.
    pub redo: bool,
}

#[derive(Clone)]
pub struct Progress<'a> {
    queue: VecDeque<usize>,
    /// How many jobs the queue began with.
    queued: usize,
    pub guards: Vec<Option<&'a Stamp>>,
    pub rows: Vec<Seen>,
    /// Whether each claim can still be taken.
    pub claims_free: Vec<bool>,
    /// The jobs that wait on each guard's state machine.
    parked: HashMap<usize, Vec<usize>>,
}

impl<'a> Plan<'a> {
    pub fn new(jobs: &'a [Job<'a>], redo: bool) -> Self {
        Self {
            jobs,
            guards: Slots::new(jobs.iter().map(Job::guard)),
            rows: Slots::new(jobs.iter().map(Job::read_row)),
            claims: Slots::new(jobs.iter().map(|job| job.claim().filter(|_| !redo))),
            redo,
        }
    }

    /// The first `queued` jobs are to be done. The others were waiting, and are tried only if woken.
    pub fn begin(
        &self,
        queued: usize,
        guards: Vec<Option<&'a Stamp>>,
        rows: Vec<Seen>,
        claims_free: Vec<bool>,
    ) -> Progress<'a> {
        let mut progress =
            Progress { queue: (0..queued).collect(), queued, guards, rows, claims_free, parked: HashMap::new() };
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
                Err(verdict) => Decision::without_effect(job, verdict.clone()),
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
        if let Some(parked) = self.guards.of_job[job].and_then(|guard| progress.parked.get_mut(&guard)) {
            parked.retain(|other| *other != job);
        }
        if decision.verdict.waits() {
            self.park(progress, job);
        }
        if let Some(claim) = self.claims.of_job[job].filter(|_| decision.acts) {
            progress.claims_free[claim] = false;
        }
        if let (Some(row), Some(write)) = (self.rows.of_job[job], decision.write) {
            progress.rows[row] = (write != Write::Delete).then(|| decision.state.unwrap_or_default().into());
        }
        if let Some(guard) = self.guards.of_job[job].filter(|_| decision.advances) {
            progress.guards[guard] = self.jobs[job].stamp();
            let mut woken = progress.parked.remove(&guard).unwrap_or_default();
            woken.sort_by_key(|job| self.jobs[*job].stamp().map(|stamp| (stamp.version, stamp.rank, &stamp.event_id)));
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
        if let Some(guard) = self.guards.of_job[job].filter(|_| has_states) {
            progress.parked.entry(guard).or_default().push(job);
        }
    }

    fn decide(&self, progress: &Progress<'a>, job: usize, task: &'a Task<'a>) -> Decision<'a> {
        let mut decision = Decision::without_effect(job, Verdict::Skipped);
        match self.order(progress, task, &mut decision) {
            Ok(()) => decision.advances = task.stamp.is_some(),
            Err(Verdict::Stale) => decision.verdict = Verdict::Stale,
            Err(held) => return Decision { verdict: held, ..decision },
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
            && self.claims.of_job[job].is_none_or(|claim| progress.claims_free[claim]);
        let last = self.guards.of_job[job].and_then(|guard| progress.guards[guard]);
        let is_newer =
            decision.advances && last.zip(task.stamp.as_ref()).is_none_or(|(last, own)| own.version > last.version);
        decision.is_old_news = is_snapshot && !is_newer && !decision.acts;
        if decision.acts || decision.write.is_some() {
            decision.verdict = Verdict::Applied;
        }
        decision
    }

    /// Passes if it is the event's turn. Notes in the decision what that rests on.
    fn order(&self, progress: &Progress<'a>, task: &'a Task<'a>, decision: &mut Decision<'a>) -> Result<(), Verdict> {
        let (Some(stamp), Some(guard)) = (&task.stamp, self.guards.of_job[decision.job]) else { return Ok(()) };
        let (spec, last) = (&task.handler.spec, progress.guards[guard]);
        if let (Some(last), None) = (last, &task.handler.machine) {
            decision.tie = stamp.ties_with(last, spec.tie_break.as_ref());
            if stamp.compare(last, spec.tie_break.as_ref()).is_le() {
                return Err(Verdict::Stale);
            }
        }
        let (Some(upsert), Some(row)) = (&spec.upsert, self.rows.of_job[decision.job]) else { return Ok(()) };
        if last.is_some() && upsert.missing == Missing::Insert && task.handler.machine.is_none() {
            return Ok(());
        }
        let seen = progress.rows[row].as_deref();
        decision.expects = Some(progress.rows[row].clone());
        if seen.is_none() && upsert.missing == Missing::Wait {
            return Err(Verdict::waiting(&format!("{} has no row with this key yet", upsert.table)));
        }
        if let Some(machine) = &task.handler.machine {
            let older = last.is_some_and(|last| stamp.version < last.version);
            decision.state = Some(machine.decide(&task.transitions, seen.unwrap_or(NO_STATE), older)?);
        } else if last.is_none()
            && seen.and_then(|text| latest::version(Value::Text(text))).is_some_and(|it| stamp.version <= it)
        {
            return Err(Verdict::Stale);
        }
        Ok(())
    }

    fn decide_redo(&self, progress: &Progress<'a>, job: usize, task: &'a Task<'a>) -> Decision<'a> {
        let stale = Decision::without_effect(job, Verdict::Stale);
        let (Some(stamp), Some(guard), Some(row)) = (&task.stamp, self.guards.of_job[job], &task.row) else {
            return stale;
        };
        let spec = &task.handler.spec;
        let write = match progress.guards[guard] {
            // Its state stays; the last event that moved it gives the other columns.
            last if spec.states.is_some() => last.filter(|last| last.event_id == stamp.event_id).map(|_| Write::Update),
            // An empty guard over an adopted row means that the row is newer than every event.
            None if spec.upsert.as_ref().is_some_and(|it| it.adopt_version.is_some()) => None,
            Some(last) if last.event_id != stamp.event_id && stamp.compare(last, spec.tie_break.as_ref()).is_lt() => {
                None
            }
            _ if row.rest.is_none() => Some(Write::Delete),
            _ if spec.upsert.as_ref().is_some_and(|it| it.missing == Missing::Wait) => Some(Write::Update),
            _ => Some(Write::Either),
        };
        if write.is_some() { Decision { verdict: Verdict::Applied, advances: true, write, ..stale } } else { stale }
    }
}
