//! One implementation of each operation, over the log and the teams' databases.

mod change;
mod held;
mod operation;
mod replay;
mod status;
mod trace;
mod wait;
mod window;

use std::time::Duration;

use anyhow::{Result, anyhow};
use hookonce_broker::Log;
use hookonce_consumer::store::{self, registry};
use hookonce_database::Link;
use hookonce_schemas::config::{Config, Consumer};
use hookonce_schemas::names::suggest;

pub use change::{Action, Change, Changed};
pub use held::Page;
pub use hookonce_consumer::model::filter::{Filter, State};
pub use hookonce_consumer::model::redo::Forecast;
pub use hookonce_consumer::store::actions::Record;
pub use hookonce_consumer::store::counts::HandlerStatus;
pub use hookonce_consumer::store::entries::{Cause, Detail, Entry};
pub use operation::{GetStatus, ListCauses, ListHeld, ListRecords, Operation, ShowHeld};
pub use replay::{Replay, Replayed};
pub use status::{ConsumerStatus, SourceStatus, Status};
pub use trace::{GetTrace, Trace};
pub use window::{Since, Window};

/// For one question, which may be about a million held events.
const PATIENCE: Duration = Duration::from_secs(60);

/// The request cannot be right, whatever the state of the system.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WrongCall(pub String);

/// Told how many records are done, and of how many.
pub type Progress<'p> = &'p (dyn Fn(u64, u64) + Sync);

#[derive(Clone, Copy)]
pub struct Caller<'a> {
    /// Who goes on record for a change. Default: the database's user.
    pub actor: Option<&'a str>,
    pub progress: Progress<'a>,
}

#[derive(Clone)]
pub struct Admin {
    config: Config,
    /// Absent for a config that was loaded as offline.
    log: Option<Log>,
}

impl Admin {
    pub fn new(config: Config) -> Result<Self> {
        Ok(Self { log: (!config.is_offline).then(|| Log::open(&config)).transpose()?, config })
    }

    /// For a process that has opened the log already.
    pub(crate) fn with_log(config: Config, log: Log) -> Self {
        Self { config, log: Some(log) }
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The same, knowing only these consumers and their sources.
    pub fn only(&self, consumers: &[String]) -> Self {
        let mut config = self.config.clone();
        config.consumers.retain(|name, _| consumers.contains(name));
        config.sources.retain(|name, _| config.consumers.values().any(|consumer| consumer.sources().contains(name)));
        Self { config, log: self.log.clone() }
    }

    fn log(&self) -> &Log {
        self.log.as_ref().expect("an operation that reads the log is not given an offline config")
    }

    /// The consumers of these names, or all.
    fn teams(&self, names: &[String]) -> Result<Vec<Team<'_>>> {
        let consumers = &self.config.consumers;
        if let Some(name) = names.iter().find(|name| !consumers.contains_key(*name)) {
            return Err(
                WrongCall(format!("there is no consumer \"{name}\"; {}", suggest(name, consumers.keys()))).into()
            );
        }
        let chosen = consumers.iter().filter(|(name, _)| names.is_empty() || names.contains(name));
        Ok(chosen.map(|(name, settings)| Team { name, settings }).collect())
    }
}

#[derive(Clone, Copy)]
struct Team<'a> {
    name: &'a str,
    settings: &'a Consumer,
}

impl Team<'_> {
    /// `None` if no consumer has ever started in its database.
    async fn connect(self) -> Result<Option<Link>> {
        let mut link = store::link(self.settings)?.with_patience(PATIENCE);
        let has_started = link.ask(registry::exists).await;
        Ok(has_started.map_err(|error| anyhow!("the database of {}: {error}", self.name))?.then_some(link))
    }
}
