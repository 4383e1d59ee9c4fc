//! Whose turn it is: the batch's own jobs in their order, and between them the events that wait in their lines. Pure.
//!
//! In the log's order, a line is tried right before a job, up to the first event that still waits. That one holds up
//! nothing, since the job may be what it waits for. But the row that both need may also appear between the two tries.
//! So the job is first *rehearsed*, and undone. If that went well and the other then still waits, the job runs.
//!
//! A state machine's line is tried after each move, oldest first, less the events that are still early.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::slots::Slots;
use crate::model::job::{Job, Key, Waiter};

/// Of a state machine's event whose own statement keeps it waiting, in one batch. Then its timer takes over.
const TRIES_MAX: u8 = 4;
/// Of the waiting events that one batch loads.
const LOADED_MAX: usize = 2000;
const LOADED_BYTES_MAX: usize = 32 << 20;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Turn {
    Run,
    Rehearse,
    /// Its line is too long for this batch, so it goes to the end of it.
    Defer,
}

/// What a turn came to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Taken {
    pub job: usize,
    pub turn: Turn,
    pub stays_in_line: bool,
    pub has_effect: bool,
    /// It is its entity's latest.
    pub advances: bool,
}

/// For each line that was not loaded whole, the place of the first event that is missing.
pub type Unloaded<'a> = BTreeMap<Key<'a>, i64>;

/// The IDs of the waiters to load: the first of every line, then the second, and so on. Each line's come in order.
pub fn to_load(waiters: &[Waiter], each_max: usize) -> Vec<i64> {
    let lines = waiters.chunk_by(|a, b| a.line == b.line);
    let mut by_depth = Vec::from_iter(lines.flat_map(|line| line.iter().take(each_max).enumerate()));
    by_depth.sort_by_key(|(depth, waiter)| (*depth, waiter.id));
    let mut bytes = 0;
    let fits = |(_, waiter): &(usize, &Waiter)| {
        let before = bytes;
        bytes += waiter.bytes;
        before < LOADED_BYTES_MAX
    };
    by_depth.into_iter().take(LOADED_MAX).take_while(fits).map(|(_, waiter)| waiter.id).collect()
}

pub struct Lines<'a> {
    jobs: &'a [Job<'a>],
    /// The first so many jobs are the batch's own. The others were waiting.
    own: usize,
    pub slots: Slots<Key<'a>>,
    /// The jobs that have a line, by line and by their order in it. A job's index here is its *rank*.
    ranked: Vec<usize>,
    rank_of: Vec<usize>,
    /// For each line.
    ranks: Vec<Range<usize>>,
    unloaded_from: Vec<Option<i64>>,
}

#[derive(Clone)]
pub struct Turns {
    next_own: usize,
    /// The own jobs from here on are left for the next batch.
    pub end: usize,
    /// No more waiting events are begun.
    pub is_hurried: bool,
    /// By rank.
    waiting: BTreeSet<usize>,
    tries: Vec<u8>,
    /// How often something may have changed, and for each job how often at its last try.
    changes: u32,
    tried_at: Vec<Option<u32>>,
    rehearsed: Option<usize>,
    /// What is left to try of a state machine's line.
    woken: Range<usize>,
}

impl<'a> Lines<'a> {
    pub fn new(jobs: &'a [Job<'a>], own: usize, slots: Slots<Key<'a>>, unloaded: &Unloaded) -> Self {
        let mut ranked = Vec::from_iter((0..jobs.len()).filter(|job| slots.of_job[*job].is_some()));
        ranked.sort_by_cached_key(|&job| {
            let version = jobs[job].version().filter(|_| jobs[job].has_states());
            (slots.of_job[job], version.map(|it| (it.number, it.rank, &it.event_id)), jobs[job].place())
        });
        let (mut rank_of, mut ranks) = (vec![0; jobs.len()], Vec::<Range<usize>>::new());
        ranked.iter().enumerate().for_each(|(rank, job)| rank_of[*job] = rank);
        for line in ranked.chunk_by(|a, b| slots.of_job[*a] == slots.of_job[*b]) {
            ranks.push(rank_of[line[0]]..rank_of[line[0]] + line.len());
        }
        let unloaded_from = slots.keys.iter().map(|key| unloaded.get(key).copied()).collect();
        Self { jobs, own, slots, ranked, rank_of, ranks, unloaded_from }
    }

    pub fn begin(&self) -> Turns {
        // One that is due may be tried before its turn, as it would be one by one.
        let waiting = (0..self.ranked.len()).filter(|rank| self.was_waiting(self.ranked[*rank])).collect();
        let (tries, tried_at) = (vec![0; self.jobs.len()], vec![None; self.jobs.len()]);
        let (end, woken) = (self.own, 0..0);
        Turns { next_own: 0, end, is_hurried: false, waiting, tries, changes: 0, tried_at, rehearsed: None, woken }
    }

    /// Each line's jobs in its order, and whether it was loaded whole.
    pub fn all(&self) -> impl Iterator<Item = (Key<'a>, &[usize], bool)> {
        let lines = self.slots.keys.iter().zip(&self.ranks).zip(&self.unloaded_from);
        lines.map(|((key, ranks), unloaded_from)| (*key, &self.ranked[ranks.clone()], unloaded_from.is_none()))
    }

    pub fn next(&self, turns: &Turns, mut is_early: impl FnMut(usize) -> bool) -> Option<(usize, Turn)> {
        let waiting = |ranks: Range<usize>| turns.waiting.range(ranks).map(|rank| self.ranked[*rank]);
        let mut first_ready = |ranks, tries_max| {
            waiting(ranks)
                .take_while(|_| !turns.is_hurried)
                .find(|job| turns.tries[*job] < tries_max && !is_early(*job))
        };
        if let Some(woken) = first_ready(turns.woken.clone(), TRIES_MAX) {
            return Some((woken, Turn::Run));
        }
        let job = Some(turns.next_own).filter(|job| *job < turns.end)?;
        let Some(line) = self.slots.of_job[job] else { return Some((job, Turn::Run)) };
        let ahead = self.ranks[line].start..self.rank_of[job];
        if self.jobs[job].has_states() {
            let older = if self.was_waiting(job) { first_ready(ahead, 1) } else { None };
            return Some((older.unwrap_or(job), Turn::Run));
        }
        let is_behind_unloaded = |job: usize| self.unloaded_from[line].is_some_and(|it| it < self.jobs[job].place());
        Some(match waiting(ahead).next().filter(|first| !is_behind_unloaded(*first)) {
            None if is_behind_unloaded(job) => (job, Turn::Defer),
            None => (job, Turn::Run),
            Some(first) if turns.is_hurried && turns.tries[first] == 0 => (job, Turn::Defer),
            Some(first) if turns.tried_at[first] != Some(turns.changes) => (first, Turn::Run),
            Some(_) if turns.rehearsed != Some(job) => (job, Turn::Rehearse),
            Some(_) => (job, Turn::Run),
        })
    }

    pub fn take(&self, turns: &mut Turns, Taken { job, turn, stays_in_line, has_effect, advances }: Taken) {
        if turn == Turn::Rehearse {
            (turns.rehearsed, turns.changes) = (Some(job), turns.changes + 1);
            return;
        }
        turns.changes += u32::from(has_effect);
        (turns.tries[job], turns.tried_at[job]) = (turns.tries[job].saturating_add(1), Some(turns.changes));
        while turns.next_own < self.own && turns.tries[turns.next_own] > 0 {
            turns.next_own += 1;
        }
        let (rank, woken) = (self.rank_of[job], std::mem::take(&mut turns.woken));
        let Some(line) = self.slots.of_job[job] else { return };
        match stays_in_line && turn == Turn::Run {
            true => turns.waiting.insert(rank),
            false => turns.waiting.remove(&rank),
        };
        if advances && self.jobs[job].has_states() {
            turns.woken = self.ranks[line].clone();
        } else if woken.contains(&rank) {
            turns.woken = rank + 1..woken.end;
        }
    }

    /// The batch is to end with the event that it has begun, which is at least its first.
    pub fn end_early(&self, turns: &mut Turns) {
        let last = self.jobs[turns.next_own.saturating_sub(1)].number;
        turns.end = turns.end.min(self.jobs[..self.own].partition_point(|job| job.number <= last));
    }

    fn was_waiting(&self, job: usize) -> bool {
        self.jobs[job].held.is_some_and(|held| held.line.is_some())
    }
}
