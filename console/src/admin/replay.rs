//! Feeds a stretch of the log to a consumer's engine again, beside the live consumer. It moves no offsets.

use std::collections::BTreeMap;

use anyhow::Result;
use hookonce_consumer::store::actions::{self, Deed};
use hookonce_consumer::{Committed, Engine, Role, Tally};
use hookonce_schemas::names::suggest;
use hookonce_schemas::time::{self, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Admin, Caller, Since, Team, Window, WrongCall};

const FAILURES_KEPT_MAX: usize = 20;

/// Feeds a stretch of the log to a consumer again, and answers when that is done.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Replay {
    pub consumer: String,
    /// By the time of receipt. Default: all that the log holds.
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// Only this handler is given the events.
    pub handler: Option<String>,
    /// Runs that handler's upsert again for the events that it has handled, and nothing else.
    #[serde(default)]
    pub redo: bool,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Replayed {
    pub records: u64,
    /// For a dry run: the deliveries that each handler's `source` and `types` take.
    pub matched: BTreeMap<String, u64>,
    pub handlers: BTreeMap<String, Tally>,
    /// The first events for which a redo failed, each with its error. Their rows are as they were.
    pub failures: Vec<(String, String)>,
}

impl Admin {
    pub(super) async fn replay(&self, replay: &Replay, caller: Caller<'_>) -> Result<Replayed> {
        let team = self.teams(std::slice::from_ref(&replay.consumer))?[0];
        let sources = team.sources_to_replay(replay)?;
        let mut scan = self
            .scan(&sources, Window { since: replay.since.map_or(Since::Start, Since::Time), until: replay.until })
            .await?;
        let mut engine = Engine::new(team.name, team.settings, Role::Guest)?;
        if replay.dry_run {
            engine.check().await?;
        } else {
            engine.prepare().await?;
            // Before the work, so that one that is cut short is on record too.
            team.record_replay(replay, scan.size, caller.actor).await?;
        }
        let (mut replayed, mut total) = (Replayed::default(), Committed::default());
        while let Some(deliveries) = scan.next().await? {
            let events: Vec<_> = deliveries.into_iter().map(|delivery| delivery.event).collect();
            for (name, handler) in team
                .settings
                .handlers
                .iter()
                .filter(|(name, _)| replay.handler.as_ref().is_none_or(|only| only == *name))
            {
                let taken = events.iter().filter(|it| handler.takes(&it.envelope.source, &it.envelope.event_type));
                *replayed.matched.entry(name.clone()).or_default() += taken.count() as u64;
            }
            if !replay.dry_run {
                total.absorb(engine.apply_all(&events, replay.handler.as_deref(), replay.redo).await?);
                total.failures.truncate(FAILURES_KEPT_MAX);
            }
            replayed.records += events.len() as u64;
            (caller.progress)(replayed.records, scan.size);
        }
        Ok(Replayed { handlers: total.tallies, failures: total.failures, ..replayed })
    }
}

impl Team<'_> {
    fn sources_to_replay(self, replay: &Replay) -> Result<Vec<String>, WrongCall> {
        let handlers = &self.settings.handlers;
        let Some(name) = &replay.handler else {
            return if replay.redo {
                Err(WrongCall("redo needs a handler".to_owned()))
            } else {
                Ok(self.settings.sources())
            };
        };
        match handlers.get(name) {
            None => {
                Err(WrongCall(format!("{} has no handler \"{name}\"; {}", self.name, suggest(name, handlers.keys()))))
            }
            Some(handler) if replay.redo && handler.upsert.is_none() => Err(WrongCall(format!(
                "\"{name}\" has no upsert, and only an upsert can be redone: anything else would take effect twice"
            ))),
            Some(handler) => Ok(handler.source.to_vec()),
        }
    }

    async fn record_replay(self, replay: &Replay, records: u64, actor: Option<&str>) -> Result<()> {
        let Some(mut link) = self.connect().await? else { return Ok(()) };
        let mut selection = format!("--since {}", replay.since.map_or("start".to_owned(), time::format));
        selection.extend(replay.until.map(|until| format!(" --until {}", time::format(until))));
        selection.extend(replay.handler.iter().map(|name| format!(" --handler {name}")));
        let action = if replay.redo { "redo" } else { "replay-log" };
        let deed = Deed { actor, action, selection, count: records as usize, event_ids: &[] };
        Ok(link.ask(async |db| actions::add(db, self.name, deed).await).await?)
    }
}
