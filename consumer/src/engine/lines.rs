//! Loads the events that wait in the lines of a batch's jobs, as many as one batch can try.

use std::collections::{BTreeMap, HashSet};

use sqlx::PgConnection;

use crate::decide::route;
use crate::decide::turns::{self, Unloaded};
use crate::model::job::{Held, Job, Key, Waiter};
use crate::model::program::Program;
use crate::store::waiting;

/// Mostly the first of a line still waits, and the rest are loaded for nothing.
const IN_LOG_ORDER_MAX: usize = 64;
/// Any of a state machine's may be the next.
const OF_STATES_MAX: usize = 1000;
/// Of all lines together.
const LISTED_MAX: usize = 20_000;

#[derive(Default)]
pub struct Loaded {
    held: Vec<Held>,
    /// Those that were seen and not loaded, each with its line.
    left: Vec<(String, i32, i64)>,
}

/// What is loaded, for a plan.
#[derive(Default)]
pub struct Lined<'a> {
    pub jobs: Vec<Job<'a>>,
    pub unloaded: Unloaded<'a>,
    /// Lines with an event that today's config puts elsewhere. Only a retry can move it.
    pub outdated: Vec<Key<'a>>,
}

/// A state machine's event that another process is trying is passed over: that process needs the entity's version
/// too, so it will see what this one did. Other lines have no such lock, so there a live event waits for it. A retry
/// holds later rows of the line already, and would deadlock; it is put off.
pub async fn load(db: &mut PgConnection, own: &[Job<'_>], of_states: bool) -> sqlx::Result<Loaded> {
    let lined = || own.iter().filter(|job| job.has_states() == of_states).filter_map(|job| Some((job, job.line()?)));
    // Mostly nothing waits at all, and then no list of lines is made and sent.
    if lined().next().is_none() || !waiting::any_in_line(db).await? {
        return Ok(Loaded::default());
    }
    let mut ends = BTreeMap::new();
    for (job, line) in lined() {
        let end = ends.entry(line).or_default();
        *end = if of_states { i64::MAX } else { job.place().max(*end) };
    }
    let (lines, except) = (Vec::from_iter(ends), Vec::from_iter(own.iter().filter_map(|job| Some(job.held?.id))));
    let each_max = (LISTED_MAX / lines.len()).clamp(1, if of_states { OF_STATES_MAX } else { IN_LOG_ORDER_MAX });
    // One more shows that there are more.
    let waiters =
        waiting::waiters(db, &lines, &except, (each_max + 1, if of_states { each_max + 1 } else { each_max / 2 }))
            .await?;
    let ids = turns::to_load(&waiters, each_max);
    let is_put_off = !of_states && !except.is_empty();
    let held = waiting::lock(db, &ids, !of_states && !is_put_off).await?;
    // Otherwise one that was asked for and did not come is gone, unless the bytes ran out before it.
    let known: HashSet<_> = if is_put_off { held.iter().map(|it| it.id).collect() } else { ids.into_iter().collect() };
    let last = held.last().map_or(i64::MAX, |it| it.id);
    let left = waiters.iter().filter(|it| (!known.contains(&it.id) || it.id > last) && (of_states || !it.is_overdue));
    let with_line = |it: &Waiter| (lines[it.line].0.0.to_owned(), lines[it.line].0.1, it.id);
    Ok(Loaded { left: left.map(with_line).collect(), held: held.into_iter().filter(|it| it.line.is_some()).collect() })
}

impl Loaded {
    pub fn add_to<'a>(&'a self, lined: &mut Lined<'a>, program: &'a Program) {
        let line_of = |held: &'a Held| (held.line.as_deref().unwrap_or_default(), held.handler);
        let (jobs, count) = route::retries(program, &self.held);
        for job in jobs {
            match job.held.map(line_of) {
                Some(line) if job.line() != Some(line) => lined.outdated.push(line),
                _ => lined.jobs.push(job),
            }
        }
        let too_heavy = self.held[count..].iter().map(|held| (line_of(held), held.id));
        for (line, id) in
            self.left.iter().map(|(entity, handler, id)| ((entity.as_str(), *handler), *id)).chain(too_heavy)
        {
            lined.unloaded.entry(line).and_modify(|first| *first = id.min(*first)).or_insert(id);
        }
    }
}
