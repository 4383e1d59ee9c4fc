//! One destination's dispatcher in one process, on a connection of its own. Each turn is one short transaction
//! that records the attempts that have ended and leases the next. None is open while a request is awaited.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hookonce_database::Link;
use hookonce_schemas::config::{Consumer, Mistakes};
use hookonce_schemas::health::Health;
use sqlx::PgConnection;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::attempt::attempt;
use super::permit::Permit;
use super::send::Sender;
use crate::decide::pace::CONFLICTS_MAX;
use crate::decide::rewrite::rewrite;
use crate::effects::follow_up;
use crate::error::Fault;
use crate::model::call::{CallOutcome, Ending, Lease, Leased};
use crate::model::program::Program;
use crate::store::{self, outbox};

/// How soon a call that another process enqueued, or an operator replayed, is seen.
const LOOK_EVERY: Duration = Duration::from_millis(200);
const LOOK_AFTER_MIN: Duration = Duration::from_millis(5);
/// Attempts that end within this of each other share a turn.
const LINGER: Duration = Duration::from_millis(3);
const RENEW_EVERY: Duration = Duration::from_secs(outbox::LEASE.as_secs() / 3);
const PAUSE_AFTER_FAULT: Duration = Duration::from_secs(1);
const STUCK_AFTER: Duration = Duration::from_secs(15);
const WINDOW_MAX: usize = 10_000;

pub struct Dispatcher {
    consumer: String,
    name: String,
    sender: Arc<Sender>,
    /// Of each turn's transaction.
    local_settings: String,
    permit: watch::Receiver<Option<Permit>>,
    attempts: JoinSet<(Leased, CallOutcome)>,
    /// Of the attempts under way, and of those in `ended`.
    leases: HashSet<Lease>,
    /// Not yet recorded.
    ended: Vec<(Leased, CallOutcome)>,
    renewed_at: Instant,
    /// How many more due calls to look at than there is room for. It grows while calls are being parked.
    lookahead: usize,
    /// Turns that ended in a conflict, since all was last recorded.
    conflicts: u32,
    /// Since when an attempt that has ended could not be recorded.
    stuck_since: Option<Instant>,
    pub health: Health,
}

impl Dispatcher {
    pub fn new(
        consumer: &str,
        settings: &Consumer,
        name: &str,
        permit: watch::Receiver<Option<Permit>>,
    ) -> Result<Self, Mistakes> {
        Ok(Self {
            consumer: consumer.to_owned(),
            name: name.to_owned(),
            sender: Arc::new(Sender::new(name, &settings.destinations[name])?),
            local_settings: store::settings(settings.statement_timeout.0, true),
            permit,
            attempts: JoinSet::new(),
            leases: HashSet::new(),
            ended: Vec::new(),
            renewed_at: Instant::now(),
            lookahead: 0,
            conflicts: 0,
            stuck_since: None,
            health: Health::starting(format!("destination {consumer}.{name}")),
        })
    }

    /// After `stop` it leases no more, and ends when all that is under way has been recorded.
    pub async fn run(mut self, mut link: Link, stop: CancellationToken) {
        while let Err(fault) = self.dispatch(&mut link, &stop).await {
            self.health.failing(&fault);
            // The database may be what is wrong.
            let _ = tokio::time::timeout(PAUSE_AFTER_FAULT, self.leave_word(&mut link, Some(&fault.to_string()))).await;
            if stop.run_until_cancelled(tokio::time::sleep(PAUSE_AFTER_FAULT)).await.is_none() {
                return;
            }
        }
    }

    async fn dispatch(&mut self, link: &mut Link, stop: &CancellationToken) -> Result<(), Fault> {
        while !(stop.is_cancelled() && self.leases.is_empty()) {
            // Early, so that the first permit is already newer than the connection.
            let connected_at = link.connect().await?;
            let (permit, mut rest) = (self.permit.borrow_and_update().clone(), LOOK_EVERY);
            if let Some(permit) = permit {
                // A restore breaks connections, so a new one waits for a new check.
                let may_lease = permit.checked_at > connected_at && !stop.is_cancelled();
                match self.look(link, &permit, may_lease).await {
                    Err(Fault::Crowded(_)) => self.conflicts += 1,
                    result => rest = result?,
                }
                self.tell_health(link).await?;
            }
            tokio::select! {
                Some(Ok(ended)) = self.attempts.join_next() => self.ended.push(ended),
                Ok(()) = self.permit.changed() => {}
                () = tokio::time::sleep(rest) => {}
            }
            let until = tokio::time::Instant::now() + if self.ended.is_empty() { Duration::ZERO } else { LINGER };
            while let Ok(Some(Ok(ended))) = tokio::time::timeout_at(until, self.attempts.join_next()).await {
                self.ended.push(ended);
            }
        }
        Ok(())
    }

    async fn tell_health(&mut self, link: &mut Link) -> Result<(), Fault> {
        if self.ended.is_empty() {
            (self.stuck_since, self.conflicts) = (None, 0);
        } else {
            self.stuck_since.get_or_insert_with(Instant::now);
        }
        let is_stuck = self.stuck_since.is_some_and(|since| since.elapsed() > STUCK_AFTER);
        let trouble = is_stuck.then_some("how a call ended cannot be recorded: a row that its SQL needs stays locked");
        if trouble.is_some() || self.health.trouble().is_some() {
            self.leave_word(link, trouble).await?;
            trouble.map_or_else(|| self.health.ready(), |why| self.health.failing(why));
        }
        Ok(())
    }

    async fn leave_word(&self, link: &mut Link, trouble: Option<&str>) -> sqlx::Result<()> {
        link.ask(async |db| outbox::set_trouble(db, &self.consumer, &self.name, trouble).await).await
    }

    /// Takes a turn if there is anything to do. Gives how long to rest, unless something happens.
    async fn look(&mut self, link: &mut Link, permit: &Permit, may_lease: bool) -> Result<Duration, Fault> {
        let destination = permit.program.registration.destinations[&self.name];
        if self.ended.is_empty() && !self.needs_renewing() {
            let due = if may_lease && self.room() > 0 {
                link.ask(async |db| outbox::next_due(db, destination).await).await?
            } else {
                None
            };
            if due != Some(Duration::ZERO) {
                return Ok(due.unwrap_or(LOOK_EVERY).clamp(LOOK_AFTER_MIN, LOOK_EVERY));
            }
        }
        let got_on = self.turn(link, permit, destination, may_lease).await?;
        // Otherwise other processes have all the room, or a row of the team's is locked.
        Ok(if got_on { Duration::ZERO } else { LOOK_EVERY })
    }

    fn room(&self) -> usize {
        usize::from(self.sender.settings.concurrency.get()).saturating_sub(self.leases.len())
    }

    fn needs_renewing(&self) -> bool {
        !self.leases.is_empty() && self.renewed_at.elapsed() >= RENEW_EVERY
    }

    /// Whether it recorded, leased or parked anything.
    async fn turn(
        &mut self,
        link: &mut Link,
        permit: &Permit,
        destination: i32,
        may_lease: bool,
    ) -> Result<bool, Fault> {
        let (program, began) = (&permit.program, Instant::now());
        let (renews, settings) = (self.needs_renewing(), self.local_settings.clone());
        let work = async |db: &mut PgConnection| {
            let is_current = outbox::lock(db, destination).await? == permit.generation;
            if renews {
                outbox::renew(db, &Vec::from_iter(self.leases.iter().copied())).await?;
            }
            let recorded = self.record(db, program, destination).await?;
            let room = self.room() + recorded;
            let (mut leased, parked) = match may_lease && is_current && room > 0 {
                true => outbox::lease(db, destination, &self.sender.settings, room, room + self.lookahead).await?,
                false => (Vec::new(), 0),
            };
            for leased in leased.iter_mut().filter(|leased| leased.replaying) {
                if rewrite(program, leased) {
                    outbox::rewrite(db, leased).await?;
                }
            }
            Ok::<_, Fault>((recorded, leased, parked))
        };
        let (recorded, leased, parked) = link.transact(&settings, work).await?;

        self.lookahead = (parked * 2).min(WINDOW_MAX);
        for (leased, outcome) in self.ended.drain(..recorded) {
            self.leases.remove(&leased.lease);
            if matches!(outcome.ending, Ending::Failed | Ending::Held) {
                tracing::warn!(consumer = self.consumer, destination = self.name, cause = outcome.cause, "a dead call");
            }
        }
        // The first that is left has met a locked row, and must not keep the others from being recorded.
        if !self.ended.is_empty() {
            self.ended.rotate_left(1);
        }
        if renews || self.leases.is_empty() {
            self.renewed_at = began;
        }
        let got_on = recorded + parked + leased.len() > 0;
        for leased in leased {
            self.leases.insert(leased.lease);
            self.attempts.spawn(attempt(self.sender.clone(), program.clone(), leased, began));
        }
        Ok(got_on)
    }

    /// Gives how many of `ended` it wrote down. One whose lease was lost is forgotten: its new holder repeats it.
    async fn record(&mut self, db: &mut PgConnection, program: &Program, destination: i32) -> Result<usize, Fault> {
        if self.ended.is_empty() {
            return Ok(0);
        }
        let held = outbox::still_held(db, &store::column(&self.ended, |it| it.0.lease)).await?;
        let held: HashSet<_> = held.into_iter().collect();
        for (lost, _) in self.ended.extract_if(.., |(leased, _)| !held.contains(&leased.lease)) {
            self.leases.remove(&lost.lease);
        }
        let done = follow_up::run(db, program, &mut self.ended, self.conflicts >= CONFLICTS_MAX).await?;
        outbox::finish(db, destination, &self.ended[..done]).await?;
        Ok(done)
    }
}
