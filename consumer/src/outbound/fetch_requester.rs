//! Tells the reconciler what to fetch: the ties that the engine met, and the IDs that `ask` queries list. It has
//! a connection of its own, so a slow query delays no event.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use hookonce_broker::{Log, Publisher};
use hookonce_database::Link;
use hookonce_schemas::config::Consumer;
use hookonce_schemas::envelope::{Envelope, Event, Via};
use hookonce_schemas::health::Health;
use hookonce_schemas::names::bounded;
use hookonce_schemas::snapshot::hints_of;
use hookonce_schemas::{tenant, time};
use sqlx::PgConnection;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::permit::Permit;
use crate::effects::ask;
use crate::error::Fault;
use crate::store::{self, hints};

const LOOK_EVERY: Duration = Duration::from_millis(250);
const PAUSE_AFTER_FAULT: Duration = Duration::from_secs(1);
const TURN_EVERY: Duration = Duration::from_secs(1);
/// Of one query, each time.
pub const IDS_MAX: usize = 10_000;

pub struct FetchRequester {
    consumer: String,
    settings: Consumer,
    /// Of each transaction.
    local_settings: String,
    log: Log,
}

impl FetchRequester {
    pub fn new(consumer: &str, settings: &Consumer, log: Log) -> Self {
        let local_settings = store::settings(settings.statement_timeout.0, true);
        Self { consumer: consumer.to_owned(), settings: settings.clone(), local_settings, log }
    }

    /// Begins once the worker has prepared the database.
    pub async fn run(self, mut link: Link, mut permit: watch::Receiver<Option<Permit>>, stop: CancellationToken) {
        let health = Health::starting(format!("hints of {}", self.consumer));
        let work = async {
            while permit.wait_for(Option::is_some).await.is_ok() {
                let Err(fault) = self.relay(&mut link, &health).await;
                health.failing(fault);
                tokio::time::sleep(PAUSE_AFTER_FAULT).await;
            }
        };
        stop.run_until_cancelled(work).await;
    }

    async fn relay(&self, link: &mut Link, health: &Health) -> Result<Infallible, Fault> {
        self.log.ensure_topics(&Vec::from_iter(self.settings.fetchable.iter().map(|it| hints_of(it)))).await?;
        let (publisher, mut turn_at) = (self.log.publisher()?, Instant::now());
        loop {
            if Instant::now() >= turn_at {
                self.ask(link, &publisher).await?;
                turn_at = Instant::now() + TURN_EVERY;
            }
            let mut count = 0;
            if link.ask(async |db| hints::any(db, &self.consumer).await).await? {
                let hand_on = async |db: &mut PgConnection| {
                    let hints = hints::take(db, &self.consumer).await?;
                    publisher.publish(&hints).await?;
                    Ok::<_, Fault>(hints.len())
                };
                count = link.transact(&self.local_settings, hand_on).await?;
            }
            health.ready();
            if count == 0 {
                tokio::time::sleep(LOOK_EVERY).await;
            }
        }
    }

    async fn ask(&self, link: &mut Link, publisher: &Publisher) -> Result<(), Fault> {
        for (source, ask) in &self.settings.ask {
            let query = ask::query(&ask.sql, IDS_MAX).map_err(Fault::Outage)?;
            if !link.ask(async |db| hints::take_turn(db, &self.consumer, source, ask.every.0).await).await? {
                continue;
            }
            let ids = link.transact(&self.local_settings, async |db| ask::list(db, query).await).await?;
            if ids.len() == IDS_MAX {
                tracing::warn!(
                    consumer = self.consumer,
                    source,
                    "the ask query lists over {IDS_MAX} IDs; the rest are left out"
                );
            }
            let hint = |(id, tenant): &(String, Option<String>)| {
                let id = bounded(id).into_owned();
                let envelope = Envelope {
                    entity: Some(id.clone()),
                    tenant: tenant.clone().filter(|it| tenant::is_id(it)),
                    ..Envelope::new(source, id, "ask".to_owned(), time::now())
                };
                Event::new(envelope, [], "{}".into()).to_hint(Via::Ask, &[])
            };
            publisher.publish(&Vec::from_iter(ids.iter().map(hint))).await?;
        }
        Ok(())
    }
}
