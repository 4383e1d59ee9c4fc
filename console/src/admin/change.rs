//! Replaying and discarding held events and calls, and the record of who did. A replay only marks rows as due: the
//! consumer tries them, under the lock that makes a second replay harmless.

use anyhow::Result;
use hookonce_consumer::model::filter::Filter;
use hookonce_consumer::store::actions::{self, Deed, Record};
use hookonce_consumer::store::{calls, dead_letters, entries, registry};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;

use super::{Admin, Team, WrongCall};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Replay,
    Discard,
}

/// Replays or discards the held events and failed calls that fit.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub action: Action,
    #[serde(flatten)]
    pub filter: Filter,
    /// Needed where no filter but the consumer is given.
    #[serde(default)]
    pub all: bool,
    /// Replays at most so many a second, for each consumer.
    pub rate: Option<f64>,
    /// Also replays calls that were overtaken, or whose key the receiver may have forgotten.
    #[serde(default)]
    pub force: bool,
    /// Counts, and changes nothing.
    #[serde(default)]
    pub dry_run: bool,
}

impl Change {
    pub fn new(action: Action, filter: Filter) -> Self {
        Self { action, filter, all: false, rate: None, force: false, dry_run: false }
    }
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Changed {
    pub consumer: String,
    pub count: usize,
    /// Left alone, as the running consumer no longer has their handler.
    pub orphaned: usize,
    /// Calls that were left alone, as replaying them could do harm.
    pub need_force: usize,
    /// The consumer last started with other handlers than those of this config, and replays with those.
    #[serde(default)]
    pub handlers_differ: bool,
}

impl Admin {
    pub(super) async fn change(&self, change: &Change, actor: Option<&str>) -> Result<Vec<Changed>> {
        if !change.all && !change.filter.narrows() {
            return Err(WrongCall(
                "say which: an event's ID, a filter such as --handler or --cause, or --all".to_owned(),
            )
            .into());
        }
        if change.rate.is_some_and(|rate| !(0.001..=1e9).contains(&rate)) {
            return Err(WrongCall("give a rate above zero, such as 50".to_owned()).into());
        }
        // Every database is reached first, so that one that is away does not leave the change half made.
        let mut reached = Vec::new();
        for team in self.teams(&change.filter.consumers)? {
            reached.extend(team.connect().await?.map(|link| (team, link)));
        }
        let mut all = Vec::new();
        for (team, link) in &mut reached {
            all.push(link.transact("", async |db| team.change(db, change, actor).await).await?);
        }
        Ok(all)
    }

    /// The newest first.
    pub(super) async fn records(&self, consumers: &[String], count_max: u32) -> Result<Vec<Record>> {
        let mut records: Vec<Record> = Vec::new();
        for team in self.teams(consumers)? {
            let Some(mut link) = team.connect().await? else { continue };
            records.extend(link.ask(async |db| actions::newest(db, team.name, count_max).await).await?);
        }
        records.sort_by_key(|record| std::cmp::Reverse(record.done_at));
        records.truncate(count_max as usize);
        Ok(records)
    }
}

impl Team<'_> {
    async fn change(self, db: &mut PgConnection, change: &Change, actor: Option<&str>) -> sqlx::Result<Changed> {
        let chosen = entries::choose(db, self.name, &change.filter).await?;
        let possible = chosen.iter().filter(|(_, has_handler)| *has_handler || change.action == Action::Discard);
        let ids: Vec<_> = possible.map(|(id, _)| *id).collect();
        let orphaned = chosen.len() - ids.len();
        let (held_ids, mut event_ids): (Vec<_>, Vec<_>) =
            dead_letters::lock(db, self.name, &ids).await?.into_iter().unzip();
        let mut locked = calls::lock(db, self.name, &ids).await?;
        let is_careful = change.action == Action::Replay && !change.force;
        let need_force = locked.extract_if(.., |call| call.is_risky && is_careful).count();
        let call_ids: Vec<_> = locked.iter().map(|call| call.id).collect();
        event_ids.extend(locked.into_iter().map(|call| call.event_id));
        let handlers_differ = registry::handlers_differ(db, self.name, self.settings).await?;
        let changed =
            Changed { consumer: self.name.to_owned(), count: event_ids.len(), orphaned, need_force, handlers_differ };
        if change.dry_run || event_ids.is_empty() {
            return Ok(changed);
        }
        let action = match change.action {
            Action::Replay => {
                let Change { rate, force, .. } = *change;
                dead_letters::make_due(db, &held_ids, rate).await?;
                calls::make_due(db, &call_ids, rate, force).await?;
                if force { "replay --force" } else { "replay" }
            }
            Action::Discard => {
                dead_letters::discard(db, &held_ids).await?;
                calls::discard(db, &call_ids).await?;
                "discard"
            }
        };
        let selection = if change.filter.narrows() { change.filter.words().join(" ") } else { "--all".to_owned() };
        actions::add(db, self.name, Deed { actor, action, selection, count: changed.count, event_ids: &event_ids })
            .await?;
        Ok(changed)
    }
}
