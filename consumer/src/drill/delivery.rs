//! The whole history, in one order, into one scratch database.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use hookonce_database::Link;
use sqlx::postgres::PgConnectOptions;

use super::history::History;
use super::order::Order;
use super::scratch;
use super::worker::Worker;
use crate::engine::Engine;
use crate::error::Fault;
use crate::model::outcome::Tally;
use crate::model::program::Program;
use crate::store::{self, dead_letters};

/// Deliveries done and to do, for a progress bar.
#[derive(Debug, Default)]
pub struct Meter {
    pub done: AtomicU64,
    pub total: AtomicU64,
}

/// A scratch database that has had the whole history.
pub struct Finished {
    pub order: Order,
    pub database: PgConnectOptions,
    engines: Vec<Engine>,
    pub handlers: BTreeMap<String, Tally>,
}

impl Finished {
    pub fn programs(&self) -> Vec<&Program> {
        self.engines.iter().filter_map(Engine::program).map(|it| &**it).collect()
    }
}

pub async fn deliver(
    mut engines: Vec<Engine>,
    database: PgConnectOptions,
    history: Arc<History>,
    order: Order,
    worker: Option<Worker>,
    meter: Arc<Meter>,
) -> Result<Finished, Fault> {
    for engine in &mut engines {
        engine.prepare().await.map_err(|fault| match fault {
            Fault::Unfit(why) => Fault::Outage(format!("in the scratch database: {why}; if the migrations do not make all that the handlers use, add --live-schema")),
            other => other,
        })?;
    }
    let mut chunks = history.read_ahead(order, engines[0].batch_size());
    while let Some(events) = chunks.recv().await.transpose().map_err(spool_fault)? {
        for engine in &mut engines {
            engine.apply_all(&events, None, false).await?;
        }
        meter.done.fetch_add(events.len() as u64, Ordering::Relaxed);
    }
    let mut link = scratch::link(&database);
    loop {
        while try_all_waiting(&mut engines, &mut link).await? {}
        match &worker {
            Some(worker) if worker.work_off(&database, &mut link).await? => {}
            _ => break,
        }
    }
    let mut handlers: BTreeMap<_, _> = (engines.iter())
        .flat_map(|engine| engine.handler_names().map(|name| (format!("{}.{name}", engine.name()), Tally::default())))
        .collect();
    handlers.extend(link.ask(store::counts::totals).await?);
    Ok(Finished { order, database, engines, handlers })
}

/// Whether that got any of them further.
async fn try_all_waiting(engines: &mut [Engine], link: &mut Link) -> Result<bool, Fault> {
    link.ask(dead_letters::wake_all).await?;
    let mut further = false;
    for engine in engines {
        while link.ask(async |db| dead_letters::any_woken(db, engine.name()).await).await? {
            let committed = match engine.retry().await?.committed {
                None => engine.retry_apart().await?,
                in_line => in_line,
            };
            let Some(committed) = committed else { break };
            further |= committed.tallies.values().any(|tally| tally.applied + tally.queued > 0);
        }
    }
    Ok(further)
}

pub fn spool_fault(error: std::io::Error) -> Fault {
    Fault::Outage(format!("cannot read the drill's temporary file: {error}"))
}
