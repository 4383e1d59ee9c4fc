//! One batch, one transaction. It knows no broker. Live events, replays and the drill go through `deliver`, held
//! events through `retry`, and mended upserts through `redo`; all three come to `batch::run`.

mod batch;
mod deliver;
mod deployment;
mod redo;
mod report;
mod retry;

use std::sync::Arc;
use std::time::{Duration, Instant};

use hookonce_database::Link;
use hookonce_schemas::config::{self, Consumer, Mistakes};
use hookonce_schemas::envelope::Event;
use sqlx::PgConnection;

pub use deployment::Role;
pub use report::Committed;

use crate::effects::run;
use crate::error::Fault;
use crate::model::position::Move;
use crate::model::program::Program;
use crate::store::{self, held, positions, registry};
use batch::Context;
use deployment::Deployment;

/// Column types and constraints are read again this often, so that an ALTER TABLE needs no restart.
const PREPARE_EVERY: Duration = Duration::from_secs(30);
/// Slower batches are halved, so that locks are short and a stop is prompt.
const BATCH_TIME_WANTED: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub enum Work<'a> {
    /// Deliveries: each gets a row in the ledger, or is a duplicate.
    Events(&'a [Event]),
    /// Held events whose time has come.
    Due,
    /// Deliveries for one handler alone. With `redo`, only its upsert runs, for events that it has handled.
    Only { handler: &'a str, redo: bool, events: &'a [Event] },
}

#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub work: Work<'a>,
    pub moves: &'a [Move],
}

pub struct Engine {
    deployment: Deployment,
    link: Link,
    /// Out while it is in use, so that after a fault or a cancelled call the handlers are prepared anew.
    prepared: Option<Prepared>,
    batch_size: usize,
}

struct Prepared {
    program: Arc<Program>,
    prepared_at: Instant,
}

impl Engine {
    pub fn new(name: &str, settings: &Consumer, role: Role) -> Result<Self, Mistakes> {
        Self::on(store::link(settings)?, name, settings, role)
    }

    pub(crate) fn on(link: Link, name: &str, settings: &Consumer, role: Role) -> Result<Self, Mistakes> {
        let deployment = Deployment::new(name, settings, role)?;
        Ok(Self { deployment, link, prepared: None, batch_size: batch_size_max(settings) })
    }

    pub(crate) fn name(&self) -> &str {
        &self.deployment.consumer
    }

    pub(crate) fn handler_names(&self) -> impl Iterator<Item = &String> {
        self.deployment.settings.handlers.keys()
    }

    /// How many events the next batch should have at most.
    pub fn batch_size(&self) -> usize {
        self.batch_size
    }

    /// Connects, migrates and compiles the handlers, unless that was done lately.
    pub async fn prepare(&mut self) -> Result<(), Fault> {
        self.prepared = Some(self.take_prepared(PREPARE_EVERY).await?);
        Ok(())
    }

    /// Does all that a start does, and rolls it back. Gives the migrations that a start would run.
    pub async fn check(&self) -> Result<Vec<String>, Fault> {
        self.deployment.check(&mut self.link.another()).await
    }

    pub async fn apply(&mut self, batch: Batch<'_>) -> Result<Committed, Fault> {
        let prepared = self.take_prepared(PREPARE_EVERY).await?;
        let started = Instant::now();
        let result = self.transact(&prepared.program, batch).await;

        let size = match batch.work {
            Work::Events(events) | Work::Only { events, .. } => events.len(),
            Work::Due => self.batch_size,
        };
        let crowded = matches!(result, Err(Fault::Crowded(_)));
        self.batch_size = match crowded || started.elapsed() > BATCH_TIME_WANTED {
            true => size.div_ceil(2).max(1),
            false => (self.batch_size + self.batch_size / 8 + 1).min(batch_size_max(&self.deployment.settings)),
        };
        if crowded {
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..50))).await;
        }
        self.prepared = (crowded || result.is_ok()).then_some(prepared);
        result
    }

    /// Applies events that move no position, in as many batches as that takes.
    pub async fn apply_all(
        &mut self,
        mut events: &[Event],
        only: Option<&str>,
        redo: bool,
    ) -> Result<Committed, Fault> {
        let mut total = Committed::default();
        while !events.is_empty() {
            let (now, later) = events.split_at(events.len().min(self.batch_size));
            let work = only.map_or(Work::Events(now), |handler| Work::Only { handler, redo, events: now });
            match self.apply(Batch { work, moves: &[] }).await {
                Err(Fault::Crowded(_)) => continue,
                result => total.absorb(result?),
            }
            events = later;
        }
        Ok(total)
    }

    /// Tries a batch of the held events that are due. `None` if there are none.
    pub async fn retry(&mut self) -> Result<Option<Committed>, Fault> {
        let prepared = self.take_prepared(Duration::MAX).await?;
        let due = self.link.ask(async |db| held::any_due(db, &prepared.program.handler_ids()).await).await?;
        self.prepared = Some(prepared);
        let Some(replaying) = due else { return Ok(None) };
        if replaying {
            // An operator has just mended something, maybe a column's type.
            self.prepared = Some(self.take_prepared(Duration::ZERO).await?);
        }
        match self.apply(Batch { work: Work::Due, moves: &[] }).await {
            Err(Fault::Crowded(_)) => Ok(Some(Committed::default())),
            result => result.map(Some),
        }
    }

    /// The handlers as they were last prepared.
    pub(crate) fn program(&self) -> Option<&Arc<Program>> {
        self.prepared.as_ref().map(|prepared| &prepared.program)
    }

    pub(crate) fn generation(&self) -> Option<i64> {
        self.deployment.generation
    }

    /// Runs queries of the caller's on the engine's connection, outside any transaction.
    pub(crate) async fn ask<T>(
        &mut self,
        ask: impl AsyncFnOnce(&mut PgConnection) -> sqlx::Result<T>,
    ) -> Result<T, Fault> {
        let prepared = self.take_prepared(PREPARE_EVERY).await?;
        let answer = self.link.ask(ask).await?;
        self.prepared = Some(prepared);
        Ok(answer)
    }

    async fn take_prepared(&mut self, age_max: Duration) -> Result<Prepared, Fault> {
        if let Some(prepared) = self.prepared.take().filter(|it| it.prepared_at.elapsed() < age_max) {
            return Ok(prepared);
        }
        let program = self.deployment.prepare(&mut self.link).await?;
        Ok(Prepared { program: program.into(), prepared_at: Instant::now() })
    }

    async fn transact(&mut self, program: &Program, batch: Batch<'_>) -> Result<Committed, Fault> {
        let Deployment { consumer, settings, role, generation, .. } = &self.deployment;
        let (context, count_max) = (Context { consumer, settings, role: *role, program }, self.batch_size);
        let work = async |db: &mut PgConnection| {
            if *role == Role::Live && registry::live_generation(db, consumer).await? != *generation {
                // Preparing again tells a newer deployment from a restored database.
                return Err(Fault::Moved);
            }
            let committed = match batch.work {
                Work::Events(events) => deliver::run(db, context, events, None).await?,
                Work::Only { handler, redo: false, events } => deliver::run(db, context, events, Some(handler)).await?,
                Work::Only { handler, redo: true, events } => redo::run(db, context, events, handler).await?,
                Work::Due => retry::run(db, context, count_max).await?,
            };
            positions::advance(db, consumer, batch.moves).await.map(|()| committed)
        };
        let local = store::settings(settings.statement_timeout.0, *role != Role::Scratch);
        let mut committed = self.link.transact(&local, work).await?;
        committed.moves = batch.moves.to_vec();
        if *role == Role::Live {
            committed.log_dead_letters(consumer);
        }
        Ok(committed)
    }
}

/// An event of a Rust handler takes a savepoint, and a second one for whatever else the handler does.
fn batch_size_max(settings: &Consumer) -> usize {
    let coded = settings.handlers.values().filter(|handler| handler.rust.is_some());
    let cost = |it: &config::Handler| 1 + usize::from(it.upsert.is_some() || it.sql.is_some() || it.call.is_some());
    let room = run::SUBTRANSACTIONS_MAX.checked_div(coded.map(cost).sum()).unwrap_or(usize::MAX);
    room.clamp(1, settings.batch_size.get().into())
}
