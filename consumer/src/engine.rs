//! `apply`: one batch, one transaction. It knows no broker, and serves live events, retries, replays and
//! the drill alike.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hookonce_schemas::config::{self, Consumer, Mistakes};
use hookonce_schemas::envelope::Event;
use sqlx::PgConnection;
use sqlx::postgres::PgConnectOptions;

use crate::call::Clearance;
use crate::fault::Fault;
use crate::observe;
use crate::plan::{Key, Plan, Slots};
use crate::program::Program;
use crate::route::{self, Job};
use crate::run;
use crate::settle::{nudge, settle, ties};
use crate::store::guards::Guard;
use crate::store::migrate::{self, Migration};
use crate::store::positions::{self, Move};
use crate::store::registry::{self, Registration};
use crate::store::{self, basis, claims, counts, execute, guards, held, hints, ledger};
use crate::verdict::{Tally, Verdict};

/// Column types and constraints are read again this often, so that an ALTER TABLE needs no restart.
const PREPARE_EVERY: Duration = Duration::from_secs(30);
/// Slower batches are halved, so that locks are short and a stop is prompt.
const BATCH_TIME_WANTED: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    /// The consumer itself. Its handlers become the stored ones, and older processes stand aside.
    Live,
    /// Works beside the live consumer, whichever handlers that has.
    Guest,
    /// A guest in a database that will be thrown away, so commits need not wait for the disk.
    Scratch,
}

#[derive(Clone, Copy)]
pub enum Work<'a> {
    /// Deliveries: each is claimed in the ledger, or is a duplicate.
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

/// Proof of a commit: the only thing that positions can be taken from.
#[derive(Debug, Default)]
pub struct Committed {
    /// By handler.
    pub tallies: BTreeMap<String, Tally>,
    /// For a redo, which stores no dead letters: the ID and the error of each event that failed.
    pub failures: Vec<(String, String)>,
    /// What each handler made of the events whose trace is sampled, by their `traceparent`.
    pub(crate) traced: HashMap<String, Vec<String>>,
    moves: Vec<Move>,
}

impl Committed {
    pub(crate) fn into_moves(self) -> Vec<Move> {
        self.moves
    }

    pub fn absorb(&mut self, other: Self) {
        other.tallies.into_iter().for_each(|(name, tally)| *self.tallies.entry(name).or_default() += tally);
        self.failures.extend(other.failures);
    }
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
        migrate::own(&mut db).await?;
        let mut pending = Vec::new();
        while let Some(name) = migrate::next_of_team(&mut db, &self.name, &self.migrations).await? {
            pending.push(name.to_owned());
        }
        let registration = registry::identify(&mut db, &self.name, &self.settings).await?;
        Program::prepare(&mut db, &self.settings, &registration).await?;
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
    pub(crate) fn program(&self) -> Option<&Program> {
        self.prepared.as_ref().map(|prepared| &*prepared.program)
    }

    /// For the dispatchers, from a worker that began to check its database at `checked_at`.
    pub(crate) fn clearance(&self, checked_at: Instant) -> Option<Clearance> {
        Some(Clearance { program: self.prepared.as_ref()?.program.clone(), generation: self.generation, checked_at })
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
        let program = Program::prepare(&mut db, &self.settings, &registration).await?;
        if let Some(generation) = generation {
            registry::take_over(&mut db, &self.name, generation, &fingerprint, &registration).await?;
            for handler in &program.handlers {
                basis::store(&mut db, &handler.spec, &handler.identity).await?;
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
        let mut tallies: BTreeMap<i32, Tally> = BTreeMap::new();
        let (due, waiting);
        let mut jobs = Vec::new();
        let redo = matches!(batch.work, Work::Only { redo: true, .. });
        match batch.work {
            Work::Events(events) => {
                events.iter().for_each(|event| route::live(program, event, &mut jobs));
            }
            Work::Due => {
                due = held::lock_due(db, &program.handler_ids(), self.batch_size).await?;
                jobs.extend(due.iter().map(|held| route::again(program, held)));
            }
            Work::Only { handler, events, .. } => {
                events.iter().for_each(|event| route::live(program, event, &mut jobs));
                jobs.retain(|job| program.handler(job.handler_id).is_some_and(|it| it.name == handler));
                if redo {
                    ledger::keep_handled(db, &mut jobs).await?;
                }
            }
        }
        if !redo && !matches!(batch.work, Work::Due) {
            let new = tokio::select! {
                biased;
                new = ledger::claim(db, &jobs) => new?,
                never = route_meanwhile(program, &mut jobs) => match never {},
            };
            for duplicate in new.keep(&mut jobs)? {
                tallies.entry(duplicate.handler_id).or_default().duplicates += 1;
            }
        }

        route::complete(program, &mut jobs);
        let guarded = Slots::new(jobs.iter().map(Job::guard));
        let likely = guarded.last_stamps(&jobs);
        let (keys, locked) = (guarded.keys, guards::lock(db, &likely).await?);
        let has_states = |(_, id): &Key| !redo && program.handler(*id).is_some_and(|it| it.machine.is_some());
        let own: Vec<_> = jobs.iter().filter_map(|job| Some(job.held?.id)).collect();
        waiting = held::lock_waiting(db, &keys.iter().copied().filter(has_states).collect::<Vec<_>>(), &own).await?;
        // After a change of config an event may belong to an entity that is not locked. Its timer will try it.
        let sleepers = waiting.iter().map(|held| route::again(program, held));
        let sleepers: Vec<_> =
            sleepers.filter(|job| job.guard().is_some_and(|key| keys.binary_search(&key).is_ok())).collect();
        let queued = jobs.len();
        jobs.extend(sleepers);

        let plan = Plan::new(&jobs, redo);
        let claimed = claims::take(db, &self.name, &plan.claims.keys).await?;
        let rows = run::peek(db, program, &plan).await?;
        let mut progress = plan.begin(queued, locked.iter().map(Guard::last).collect(), rows, claimed);
        let mut decided = run::run(db, program, &plan, &mut progress).await?;

        guards::store(db, &plan.guards.last_stamps(&jobs[..queued]), &locked, &progress.guards).await?;
        let unused =
            plan.claims.keys.iter().zip(&progress.claims_free).filter(|(_, free)| **free).map(|(claim, _)| *claim);
        claims::release(db, &self.name, &unused.collect::<Vec<_>>()).await?;
        let ties = ties(&self.settings, &jobs, &decided);
        let verdicts = settle(program, &jobs, &mut decided, &mut tallies);
        if !redo {
            // Only people read the outcomes, and nobody looks into a scratch database.
            if self.role != Role::Scratch {
                ledger::correct(db, &verdicts).await?;
            }
            held::store(db, program, &verdicts).await?;
            nudge(db, program, &verdicts).await?;
            hints::add(db, &self.name, &ties).await?;
            // What a replay passes over is no repeat of the provider's.
            counts::add(db, &tallies, self.role != Role::Guest).await?;
        }
        positions::advance(db, &self.name, batch.moves).await?;
        execute(db, "COMMIT").await?;
        Ok(self.report(program, &verdicts, tallies, batch))
    }

    fn report(
        &self,
        program: &Program,
        verdicts: &[(&Job, Verdict)],
        tallies: BTreeMap<i32, Tally>,
        batch: Batch<'_>,
    ) -> Committed {
        let name = |id| program.handler(id).map_or(registry::UNREADABLE, |handler| &handler.name);
        let mut committed = Committed { moves: batch.moves.to_vec(), ..Committed::default() };
        committed.tallies = tallies.into_iter().map(|(id, tally)| (name(id).to_owned(), tally)).collect();
        let mut causes: BTreeMap<_, (usize, &str)> = BTreeMap::new();
        for (job, verdict) in verdicts {
            if let Some(traceparent) = observe::sampled(job.event) {
                let outcome = format!("{} {}", name(job.handler_id), verdict.outcome());
                committed.traced.entry(traceparent.to_owned()).or_default().push(outcome);
            }
            match (verdict, batch.work) {
                (Verdict::Held(hold), Work::Only { redo: true, .. }) => {
                    committed.failures.push((job.event.envelope.id.clone(), hold.error.clone()))
                }
                (Verdict::Held(hold), _) if !hold.waits && self.role == Role::Live => {
                    causes.entry((name(job.handler_id), &hold.cause)).or_insert((0, &job.event.envelope.id)).0 += 1;
                }
                _ => {}
            }
        }
        for ((handler, cause), (count, first_event)) in causes {
            tracing::warn!(consumer = self.name, handler, count, first_event, cause, "dead letters");
        }
        committed
    }
}

/// Parses bodies for as long as it is left to, in turns short enough that an answer of Postgres's is soon seen.
async fn route_meanwhile<'a>(program: &'a Program, jobs: &mut [Job<'a>]) -> Infallible {
    for turn in jobs.chunks_mut(128) {
        tokio::task::yield_now().await;
        route::complete(program, turn);
    }
    std::future::pending().await
}

/// An event of a Rust handler takes a savepoint, and a second one for whatever else the handler does.
fn batch_size_max(settings: &Consumer) -> usize {
    let coded = settings.handlers.values().filter(|handler| handler.rust.is_some());
    let cost = |it: &config::Handler| 1 + usize::from(it.upsert.is_some() || it.sql.is_some() || it.call.is_some());
    let room = run::SUBTRANSACTIONS_MAX.checked_div(coded.map(cost).sum()).unwrap_or(usize::MAX);
    room.clamp(1, settings.batch_size.get().into())
}
