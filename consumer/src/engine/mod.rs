//! One batch, one transaction. It knows no broker. Live events, replays and the drill go through `deliver`, held
//! events through `retry`, and mended upserts through `redo`; all three come to `batch::run`.

mod batch;
mod deliver;
mod redo;
mod report;
mod retry;

use std::sync::Arc;
use std::time::{Duration, Instant};

use hookonce_database::execute;
use hookonce_schemas::config::{self, Consumer, Mistakes};
use hookonce_schemas::envelope::Event;
use sqlx::PgConnection;
use sqlx::postgres::PgConnectOptions;

pub use batch::Role;
pub use report::Committed;

use crate::effects::migrate::{self, Migration};
use crate::effects::{prepare, run};
use crate::error::Fault;
use crate::model::position::Move;
use crate::model::program::{Program, Registration};
use crate::store::{self, held, key_definitions, migrations, positions, registry};
use batch::Context;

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
    name: String,
    settings: Consumer,
    role: Role,
    database: PgConnectOptions,
    migrations: Vec<Migration>,
    /// Out while a transaction is open, so that a cancelled call closes the connection and rolls back.
    prepared: Option<Prepared>,
    generation: Option<i64>,
    batch_size: usize,
}

/// A connection, and the handlers as they fit its database.
struct Prepared {
    db: PgConnection,
    program: Arc<Program>,
    prepared_at: Instant,
}

impl Engine {
    pub fn new(name: &str, settings: &Consumer, role: Role) -> Result<Self, Mistakes> {
        Self::in_database(name, settings, role, store::options(settings)?)
    }

    pub(crate) fn in_database(
        name: &str,
        settings: &Consumer,
        role: Role,
        database: PgConnectOptions,
    ) -> Result<Self, Mistakes> {
        Ok(Self {
            name: name.to_owned(),
            settings: settings.clone(),
            role,
            database,
            migrations: migrate::read(settings)?,
            prepared: None,
            generation: None,
            batch_size: batch_size_max(settings),
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn handler_names(&self) -> impl Iterator<Item = &String> {
        self.settings.handlers.keys()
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
        let mut db = store::connect(&self.database).await?;
        execute(&mut db, "BEGIN; SET LOCAL lock_timeout = '5s'").await?;
        migrations::run_own(&mut db).await?;
        let mut pending = Vec::new();
        while let Some(name) = migrate::next_of_team(&mut db, &self.name, &self.migrations).await? {
            pending.push(name.to_owned());
        }
        let registration = registry::identify(&mut db, &self.name, &self.settings).await?;
        prepare::program(&mut db, &self.settings, &registration).await?;
        execute(&mut db, "ROLLBACK").await?;
        Ok(pending)
    }

    pub async fn apply(&mut self, batch: Batch<'_>) -> Result<Committed, Fault> {
        let mut prepared = self.take_prepared(PREPARE_EVERY).await?;
        let started = Instant::now();
        // The server's own time-outs come first. This one is for a server that has vanished.
        let deadline = self.settings.statement_timeout.0 * 4 + Duration::from_secs(10);
        let transaction = tokio::time::timeout(deadline, self.transact(&mut prepared.db, &prepared.program, batch));
        let result = transaction.await.unwrap_or_else(|_| Err(Fault::Outage("Postgres: no answer in time".to_owned())));

        let size = match batch.work {
            Work::Events(events) | Work::Only { events, .. } => events.len(),
            Work::Due => self.batch_size,
        };
        let crowded = matches!(result, Err(Fault::Crowded(_)));
        self.batch_size = match crowded || started.elapsed() > BATCH_TIME_WANTED {
            true => size.div_ceil(2).max(1),
            false => (self.batch_size + self.batch_size / 8 + 1).min(batch_size_max(&self.settings)),
        };
        if crowded {
            execute(&mut prepared.db, "ROLLBACK").await?;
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
        let mut prepared = self.take_prepared(Duration::MAX).await?;
        let due = held::any_due(&mut prepared.db, &prepared.program.handler_ids()).await?;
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
        self.generation
    }

    /// Runs queries of the caller's on the engine's connection, outside any transaction.
    pub(crate) async fn ask<T>(
        &mut self,
        ask: impl AsyncFnOnce(&mut PgConnection) -> sqlx::Result<T>,
    ) -> Result<T, Fault> {
        let mut prepared = self.take_prepared(PREPARE_EVERY).await?;
        let answer = tokio::time::timeout(self.settings.statement_timeout.0 * 2, ask(&mut prepared.db)).await;
        let answer = answer.map_err(|_| Fault::Outage("Postgres: no answer in time".to_owned()))??;
        self.prepared = Some(prepared);
        Ok(answer)
    }

    async fn take_prepared(&mut self, age_max: Duration) -> Result<Prepared, Fault> {
        let mut db = match self.prepared.take() {
            Some(prepared) if prepared.prepared_at.elapsed() < age_max => return Ok(prepared),
            Some(prepared) => prepared.db,
            None => store::connect(&self.database).await?,
        };
        migrate::all(&mut db, &self.name, &self.migrations).await?;
        execute(&mut db, hookonce_database::BEGIN).await?;
        hookonce_database::lock(&mut db).await?;
        execute(&mut db, "SET LOCAL lock_timeout = '5s'").await?;
        // First, so that a process that has been superseded changes nothing. If its handlers turn out not
        // to fit, this is rolled back and the running processes go on.
        let fingerprint = registry::fingerprint(&self.settings);
        let generation = match self.role {
            Role::Live => Some(registry::generation(&mut db, &self.name, &fingerprint, self.generation).await?),
            Role::Guest | Role::Scratch => None,
        };
        let registration: Registration = registry::identify(&mut db, &self.name, &self.settings).await?;
        let program = prepare::program(&mut db, &self.settings, &registration).await?;
        if let Some(generation) = generation {
            registry::take_over(&mut db, &self.name, generation, &fingerprint, &registration).await?;
            for handler in &program.handlers {
                key_definitions::store(&mut db, &handler.spec, &handler.identity).await?;
            }
        }
        execute(&mut db, "COMMIT").await?;
        self.generation = generation;
        Ok(Prepared { db, program: program.into(), prepared_at: Instant::now() })
    }

    async fn transact(&self, db: &mut PgConnection, program: &Program, batch: Batch<'_>) -> Result<Committed, Fault> {
        let stored =
            store::begin(db, &self.name, self.settings.statement_timeout.0, self.role != Role::Scratch).await?;
        if self.role == Role::Live && stored != self.generation {
            // Preparing again tells a newer deployment from a restored database.
            return Err(Fault::Moved);
        }
        let context = Context { consumer: &self.name, settings: &self.settings, role: self.role, program };
        let mut committed = match batch.work {
            Work::Events(events) => deliver::run(db, context, events, None).await?,
            Work::Only { handler, redo: false, events } => deliver::run(db, context, events, Some(handler)).await?,
            Work::Only { handler, redo: true, events } => redo::run(db, context, events, handler).await?,
            Work::Due => retry::run(db, context, self.batch_size).await?,
        };
        positions::advance(db, &self.name, batch.moves).await?;
        execute(db, "COMMIT").await?;
        committed.moves = batch.moves.to_vec();
        if self.role == Role::Live {
            committed.log_dead_letters(&self.name);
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
