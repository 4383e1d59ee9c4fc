//! One consumer in one process: read, apply, and only then show the offset. Whatever goes wrong, it forgets
//! what it had read and starts again from the stored positions.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use hookonce_broker::{Extent, Log, Membership, Partition, Shown};
use hookonce_schemas::config::{Consumer, Mistakes, Start};
use hookonce_schemas::envelope::Event;
use hookonce_schemas::health::Health;
use sqlx::postgres::PgConnectOptions;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::call::{Clearance, Lane};
use crate::engine::{Batch, Engine, Role, Work};
use crate::fault::Fault;
use crate::feed::{Feed, Origin};
use crate::hinter::Hinter;
use crate::store::positions::{self, Position};
use crate::store::{self, registry};
use crate::{carry_over, observe};

/// How long a read waits for a record, and so how soon everything else is looked at.
const TICK: Duration = Duration::from_millis(200);
/// How soon a restored database or a replaced topic is noticed while nothing arrives.
const ALIGN_EVERY: Duration = Duration::from_secs(3);
const PAUSE_AFTER_FAULT: Duration = Duration::from_secs(1);
/// Then a batch in flight is given up, and rolls back.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
/// While live events queue, retries rest this many times as long as they worked.
const RETRY_REST_FACTOR: u32 = 30;
/// A backlog has short reads too, between two fetches. It is over when they have been short for this long.
const BACKLOG_OVER_AFTER: Duration = Duration::from_millis(500);

pub struct Worker {
    name: String,
    sources: Vec<String>,
    start: Start,
    database: PgConnectOptions,
    log: Log,
    engine: Engine,
    health: Health,
    membership: Option<Membership>,
    lanes: Vec<Lane>,
    hinter: Option<Hinter>,
    clearance: watch::Sender<Option<Clearance>>,
}

impl Worker {
    pub fn new(name: &str, settings: &Consumer, log: Log, health: Health) -> Result<Self, Mistakes> {
        let clearance = watch::Sender::new(None);
        let lanes = settings.destinations.keys().map(|it| Lane::new(name, settings, it, clearance.subscribe()));
        Ok(Self {
            lanes: lanes.collect::<Result<_, _>>()?,
            hinter: (!settings.fetchable.is_empty()).then(|| Hinter::new(name, settings, log.clone())).transpose()?,
            clearance,
            name: name.to_owned(),
            sources: settings.sources(),
            start: settings.start,
            database: store::options(settings)?,
            log,
            engine: Engine::new(name, settings, Role::Live)?,
            health,
            membership: None,
        })
    }

    /// Runs until `stop`. It fails only if its config turns out to be wrong before it has ever started.
    pub async fn run(mut self, stop: CancellationToken) -> Result<(), Mistakes> {
        let drained = async {
            stop.cancelled().await;
            tokio::time::sleep(DRAIN_TIMEOUT).await;
        };
        let mut helpers: JoinSet<()> = self.lanes.drain(..).map(|lane| lane.run(stop.clone())).collect();
        if let Some(hinter) = self.hinter.take() {
            helpers.spawn(hinter.run(self.clearance.subscribe(), stop.clone()));
        }
        let working = async {
            let helpers = async {
                helpers.join_all().await;
                Ok(())
            };
            tokio::try_join!(self.persist(&stop), helpers).map(drop)
        };
        let result = tokio::select! {
            result = working => result,
            () = drained => Ok(()),
        };
        self.leave().await;
        result
    }

    async fn persist(&mut self, stop: &CancellationToken) -> Result<(), Mistakes> {
        let mut has_started = false;
        while !stop.is_cancelled() {
            let ended = match self.engine.prepare().await {
                Err(Fault::Mistake(mistakes)) if !has_started => return Err(mistakes),
                Err(fault) => Err(fault),
                Ok(()) => {
                    has_started = true;
                    self.consume(stop).await
                }
            };
            match ended {
                Ok(()) => break,
                Err(Fault::Moved) => {
                    tracing::info!(consumer = self.name, "{}", Fault::Moved);
                    tokio::time::sleep(TICK).await;
                    continue;
                }
                Err(Fault::Superseded) => {
                    self.health.failing(Fault::Superseded);
                    self.leave().await;
                }
                Err(fault) => {
                    self.health.failing(&fault);
                    let leave_word = async {
                        registry::set_trouble(
                            &mut store::connect(&self.database).await?,
                            &self.name,
                            Some(&fault.to_string()),
                        )
                        .await
                    };
                    // The database may be what is wrong.
                    let _ = tokio::time::timeout(PAUSE_AFTER_FAULT, leave_word).await;
                }
            }
            stop.run_until_cancelled(tokio::time::sleep(PAUSE_AFTER_FAULT)).await;
        }
        Ok(())
    }

    async fn leave(&mut self) {
        if let Some(membership) = self.membership.take() {
            membership.leave().await;
        }
    }

    async fn consume(&mut self, stop: &CancellationToken) -> Result<(), Fault> {
        self.log.ensure_topics(&self.sources).await?;
        let membership = match self.membership.take().filter(|membership| membership.check().is_ok()) {
            Some(membership) => membership,
            None => self.log.join(&self.name, &self.sources)?,
        };
        let mut session = Session {
            feed: Feed::new(self.log.reader(&self.name)?),
            membership: self.membership.insert(membership),
            name: &self.name,
            sources: &self.sources,
            start: self.start,
            log: &self.log,
            engine: &mut self.engine,
            health: &self.health,
            clearance: &self.clearance,
        };
        session.run(stop).await
    }
}

/// A worker between two faults.
struct Session<'w> {
    name: &'w str,
    sources: &'w [String],
    start: Start,
    log: &'w Log,
    engine: &'w mut Engine,
    health: &'w Health,
    clearance: &'w watch::Sender<Option<Clearance>>,
    membership: &'w mut Membership,
    feed: Feed,
}

impl Session<'_> {
    async fn run(&mut self, stop: &CancellationToken) -> Result<(), Fault> {
        let now = Instant::now();
        let (mut align_at, mut retry_at, mut rested_at, mut show_at) = (now, now, now, now);
        let mut queuing_until = now;
        while !stop.is_cancelled() {
            if self.membership.has_changed() || self.feed.needs_aligning() || Instant::now() >= align_at {
                self.align().await?;
                align_at = Instant::now() + ALIGN_EVERY;
            }
            let wait = retry_at.max(rested_at.min(queuing_until)).saturating_duration_since(Instant::now()).min(TICK);
            let (mut events, origins) = self.feed.read(self.engine.batch_size(), wait).await?;
            let queuing = events.len() * 2 >= self.engine.batch_size();
            self.apply(&mut events, &origins).await?;

            let now = Instant::now();
            if queuing {
                queuing_until = now + BACKLOG_OVER_AFTER;
            }
            if now >= retry_at.max(rested_at.min(queuing_until)) {
                let retried = self.engine.retry().await?.inspect(|committed| observe::count(self.name, committed));
                let retried = retried.is_some_and(|committed| !committed.tallies.is_empty());
                if retried {
                    self.wake_lanes();
                }
                retry_at = if retried { now } else { now + TICK };
                rested_at = now + now.elapsed() * RETRY_REST_FACTOR;
            }
            if now >= show_at {
                self.membership.commit(self.feed.unshown());
                show_at = now + TICK;
            }
        }
        self.membership.commit(self.feed.unshown());
        Ok(())
    }

    async fn apply(&mut self, events: &mut [Event], origins: &[Origin]) -> Result<(), Fault> {
        let jumped = origins.iter().any(Origin::follows_a_jump);
        let extents = if jumped { self.log.extents(self.sources).await? } else { Vec::new() };
        let (mut done, mut spans) = (0, observe::begin(self.name, events));
        while done < events.len() {
            let began = Instant::now();
            let part = done..events.len().min(done + self.engine.batch_size());
            let moves = self.feed.moves(&events[part.clone()], &origins[part.clone()], &extents);
            match self.engine.apply(Batch { work: Work::Events(&events[part.clone()]), moves: &moves }).await {
                Err(Fault::Crowded(why)) => tracing::debug!(consumer = self.name, why, "trying a smaller batch"),
                result => {
                    let committed = result?;
                    observe::commit(self.name, &events[part.clone()], &mut spans[part.clone()], began, &committed);
                    self.feed.advance(self.name, committed);
                    self.wake_lanes();
                    self.ready().await?;
                    done = part.end;
                }
            }
        }
        Ok(())
    }

    async fn align(&mut self) -> Result<(), Fault> {
        self.membership.check()?;
        if self.clearance.receiver_count() > 0 {
            let began = Instant::now();
            self.notice_restore().await?;
            self.clearance.send_replace(self.engine.clearance(began));
        }
        loop {
            let name = self.name;
            let stored = self.engine.ask(async |db| positions::read(db, name).await).await?;
            let extents = self.log.extents(self.sources).await?;
            if let Some(carried) = carry_over::pending(self.log, &stored, &extents)? {
                self.engine.ask(async |db| positions::set_aside(db, name, &carried).await).await?;
                continue;
            }
            let new = self.first_positions(&stored, &extents).await?;
            if !new.is_empty() {
                self.engine.ask(async |db| positions::create(db, name, &new).await).await?;
                continue;
            }
            let moves = self.feed.align(&self.membership.owned(), &stored, &extents)?;
            // Even with no moves: an idle process must also learn that it has been superseded.
            let committed = self.engine.apply(Batch { work: Work::Events(&[]), moves: &moves }).await?;
            self.feed.advance(name, committed);
            if moves.is_empty() {
                self.engine.ask(async |db| registry::note_alive(db, name).await).await?;
                // With events to handle, only a commit shows that the trouble is over.
                return if self.feed.has_read(&extents) { self.ready().await } else { Ok(()) };
            }
        }
    }

    fn wake_lanes(&self) {
        self.clearance.send_modify(|_| ());
    }

    /// An offset is shown only after its commit, so one that is ahead of the database proves that commits were
    /// lost. This must go on record before any call is rebuilt, and before the offset is shown anew.
    async fn notice_restore(&mut self) -> Result<(), Fault> {
        let (name, extents) = (self.name, self.log.extents(self.sources).await?);
        let partitions: Vec<_> = extents.into_iter().map(|extent| extent.partition).collect();
        let shown = self.membership.shown(&partitions).await?;
        let stored = self.engine.ask(async |db| positions::read(db, name).await).await?;
        let is_ahead = |(partition, shown): (&Partition, &Option<Shown>)| {
            shown.is_some_and(|it| it.next_offset > stored.get(partition).map_or(it.origin, |it| it.next_offset))
        };
        if partitions.iter().zip(&shown).any(is_ahead) {
            tracing::warn!(consumer = name, "the database has lost commits; they are made again from the log");
            self.engine.ask(async |db| registry::note_restore(db, name).await).await?;
        }
        Ok(())
    }

    /// For every partition that has none, owned or not, so that `start = "now"` means one moment for all.
    async fn first_positions(
        &self,
        stored: &BTreeMap<Partition, Position>,
        extents: &[Extent],
    ) -> Result<Vec<(Partition, Position)>, Fault> {
        let lacking: Vec<_> = extents.iter().filter(|extent| !stored.contains_key(&extent.partition)).collect();
        let partitions: Vec<_> = lacking.iter().map(|extent| extent.partition.clone()).collect();
        let origins = match self.start {
            Start::Now if !lacking.is_empty() => self.membership.shown(&partitions).await?,
            _ => vec![None; lacking.len()],
        };
        let positions = lacking.into_iter().zip(origins).map(|(extent, remembered)| {
            // A partition that was added later holds only new events.
            let is_new_source = stored.keys().all(|partition| partition.source != extent.partition.source);
            let origin = remembered.map(|it| it.origin).unwrap_or(if self.start == Start::Now && is_new_source {
                extent.end
            } else {
                extent.oldest
            });
            Position { topic_id: extent.topic_id.to_string(), next_offset: origin, fingerprint: None, origin }
        });
        Ok(partitions.into_iter().zip(positions).collect())
    }

    async fn ready(&mut self) -> Result<(), Fault> {
        if self.health.trouble().is_some() {
            let name = self.name;
            self.engine.ask(async |db| registry::set_trouble(db, name, None).await).await?;
            self.health.ready();
        }
        Ok(())
    }
}
