//! The steps that every batch takes, in the open transaction: lock, decide, run the effects, keep the books.

use std::collections::BTreeMap;

use hookonce_schemas::config::Consumer;
use sqlx::PgConnection;

use super::deployment::Role;
use super::report::{self, Committed};
use crate::decide::plan::{Plan, Slots};
use crate::decide::{route, settle};
use crate::effects;
use crate::error::Fault;
use crate::model::job::{Job, Key};
use crate::model::outcome::Tally;
use crate::model::program::Program;
use crate::store::versions::Locked;
use crate::store::{counts, held, hints, ledger, once_keys, versions};

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub consumer: &'a str,
    pub settings: &'a Consumer,
    pub role: Role,
    pub program: &'a Program,
}

/// `tallies` has the duplicates, by handler. With `redo` only upserts run, and no books are kept.
pub async fn run(
    db: &mut PgConnection,
    Context { consumer, settings, role, program }: Context<'_>,
    jobs: Vec<Job<'_>>,
    mut tallies: BTreeMap<i32, Tally>,
    redo: bool,
) -> Result<Committed, Fault> {
    let entities = Slots::new(jobs.iter().map(Job::versioned_entity));
    let likely = entities.last_versions(&jobs);
    let (keys, locked) = (entities.keys, versions::lock(db, &likely).await?);
    let has_states = |(_, id): &Key| !redo && program.handler(*id).is_some_and(|it| it.machine.is_some());
    let own: Vec<_> = jobs.iter().filter_map(|job| Some(job.held?.id)).collect();
    let waiting = held::lock_waiting(db, &keys.iter().copied().filter(has_states).collect::<Vec<_>>(), &own).await?;
    // After a change of config an event may belong to an entity that is not locked. Its timer will try it.
    let sleepers = waiting.iter().map(|held| route::again(program, held));
    let sleepers: Vec<_> =
        sleepers.filter(|job| job.versioned_entity().is_some_and(|key| keys.binary_search(&key).is_ok())).collect();
    let (queued, mut jobs) = (jobs.len(), jobs);
    jobs.extend(sleepers);

    let plan = Plan::new(&jobs, redo);
    let taken = once_keys::take(db, consumer, &plan.once_keys.keys).await?;
    let rows = effects::run::peek(db, program, &plan).await?;
    let mut progress = plan.begin(queued, locked.iter().map(Locked::last).collect(), rows, taken);
    let mut decided = effects::run::run(db, program, &plan, &mut progress).await?;

    versions::store(db, &plan.entities.last_versions(&jobs[..queued]), &locked, &progress.versions).await?;
    let unused = plan.once_keys.keys.iter().zip(&progress.once_keys_free).filter(|(_, free)| **free);
    once_keys::release(db, consumer, &unused.map(|(key, _)| *key).collect::<Vec<_>>()).await?;
    let ties = settle::ties(settings, &jobs, &decided);
    let outcomes = settle::settle(program, &jobs, &mut decided, &mut tallies);
    if !redo {
        // Only people read the outcomes, and nobody looks into a scratch database.
        if role != Role::Scratch {
            ledger::correct(db, &outcomes).await?;
        }
        held::store(db, program, &outcomes).await?;
        let (waiters, applied) = settle::to_wake(program, &outcomes);
        held::wake_waiting(db, &waiters, &applied).await?;
        hints::add(db, consumer, &ties).await?;
        // What a replay passes over is no repeat of the provider's.
        counts::add(db, &tallies, role != Role::Guest).await?;
    }
    Ok(report::of(program, &outcomes, tallies, redo))
}
