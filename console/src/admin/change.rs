//! Replaying and discarding held events and calls. A replay only marks rows as due: the consumer tries them, under
//! the lock that makes a second replay harmless.

use std::collections::HashSet;

use anyhow::Result;
use futures_util::future::try_join_all;
use hookonce_consumer::model::filter::Filter;
use hookonce_consumer::store::actions::{self, Deed};
use hookonce_consumer::store::entries::Chosen;
use hookonce_consumer::store::{calls, dead_letters, entries, registry, tasks};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;

use super::confirmation::Confirmation;
use super::{Admin, Team, WrongCall, identifiers};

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
    /// Each `confirmation` of a dry run. Only what that counted is changed, and only if it is as it was then.
    #[serde(default)]
    pub confirmed: Vec<String>,
}

impl Change {
    pub fn new(action: Action, filter: Filter) -> Self {
        Self { action, filter, all: false, rate: None, force: false, dry_run: false, confirmed: Vec::new() }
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
    /// Calls that were not discarded, as a replay is sending them now.
    #[serde(default)]
    pub under_way: usize,
    /// Tasks that were left alone, as a worker is running them now.
    #[serde(default)]
    pub running: usize,
    /// Left alone, as they were held or changed their cause after the count.
    #[serde(default)]
    pub arrived: usize,
    /// Counted, and no longer there or no longer fitting.
    #[serde(default)]
    pub departed: usize,
    /// The five commonest.
    #[serde(default)]
    pub causes: Vec<String>,
    /// Of a dry run, for `confirmed`.
    #[serde(default)]
    pub confirmation: Option<String>,
    /// The `id` of its record in the history.
    #[serde(default)]
    pub record: Option<i64>,
}

impl Admin {
    pub(super) async fn change<'a>(&'a self, change: &Change, actor: Option<&str>) -> Result<Vec<Changed>> {
        if !change.all && !change.filter.narrows() {
            return Err(WrongCall(
                "say which: an event's ID, a filter such as --handler or --cause, or --all".to_owned(),
            )
            .into());
        }
        if change.rate.is_some_and(|rate| !(0.001..=1e9).contains(&rate)) {
            return Err(WrongCall("give a rate above zero, such as 50".to_owned()).into());
        }
        let confirmed = change.confirmed.iter().map(|it| it.parse()).collect::<Result<Vec<Confirmation>, _>>()?;
        let confirmed_of = |team: &Team| confirmed.iter().find(|it| it.consumer == team.name);
        let mut teams = self.teams(&change.filter.consumers)?;
        teams.retain(|team| confirmed.is_empty() || confirmed_of(team).is_some());
        if change.dry_run {
            let count = |team: Team<'a>| async move {
                team.ask(async |db| team.change(db, change, confirmed_of(&team), None).await.map(Some)).await
            };
            return Ok(try_join_all(teams.into_iter().map(count)).await?.into_iter().flatten().collect());
        }
        // Every database is reached first, so that one that is away does not leave the change half made.
        let (links, mut all) = (try_join_all(teams.iter().map(|team| team.connect())).await?, Vec::new());
        for (team, link) in teams.into_iter().zip(links) {
            let Some(mut link) = link else { continue };
            let changed = link.transact("", async |db| team.change(db, change, confirmed_of(&team), actor).await).await;
            all.push(
                changed.map_err(|it| anyhow::anyhow!("{}: {}", team.database(), hookonce_database::explain(&it)))?,
            );
        }
        Ok(all)
    }
}

fn ids<'c>(chosen: impl IntoIterator<Item = &'c Chosen>) -> Vec<i64> {
    chosen.into_iter().map(|it| it.id).collect()
}

/// Gives how many it took out.
fn leave_out(chosen: &mut Vec<Chosen>, is_left: impl Fn(&Chosen) -> bool) -> usize {
    chosen.extract_if(.., |it| is_left(it)).count()
}

impl Team<'_> {
    async fn change(
        self,
        db: &mut PgConnection,
        change: &Change,
        confirmed: Option<&Confirmation>,
        actor: Option<&str>,
    ) -> sqlx::Result<Changed> {
        let snapshot = match confirmed {
            Some(confirmed) => confirmed.snapshot.clone(),
            None => entries::snapshot(db).await?,
        };
        let mut chosen = entries::choose(db, self.name, &change.filter).await?;
        let mut changed = Changed { consumer: self.name.to_owned(), ..Changed::default() };
        changed.arrived = leave_out(&mut chosen, |it| confirmed.is_some_and(|confirmed| it.id > confirmed.last_id));
        if !change.dry_run {
            dead_letters::lock(db, self.name, &ids(&chosen)).await?;
            calls::lock(db, self.name).await?;
        }
        let running = HashSet::<_>::from_iter(tasks::running(db, self.name, &ids(&chosen), !change.dry_run).await?);
        changed.running = leave_out(&mut chosen, |it| running.contains(&it.id));
        // After the locks, since a try that was waited for may have changed a cause.
        let unchanged = HashSet::<_>::from_iter(entries::unchanged_since(db, &ids(&chosen), &snapshot).await?);
        changed.arrived += leave_out(&mut chosen, |it| !unchanged.contains(&it.id));
        self.spare(db, change, &mut chosen, &mut changed).await?;
        // What was spared at the count may no longer be, as when a handler has come back. Nothing tells which it is.
        let is_more = confirmed.is_some_and(|it| chosen.len() > it.count);
        changed.arrived += leave_out(&mut chosen, |_| is_more);

        changed.count = chosen.len();
        changed.departed = confirmed
            .filter(|_| !is_more)
            .map_or(0, |it| it.count.saturating_sub(changed.count + changed.under_way + changed.running));
        changed.causes = entries::causes_of(db, &ids(&chosen)).await?;
        changed.handlers_differ = registry::handlers_differ(db, self.name, self.settings).await?;
        if change.dry_run {
            let (consumer, last_id) = (self.name.to_owned(), chosen.last().map_or(0, |it| it.id));
            changed.confirmation = Some(Confirmation { consumer, count: changed.count, last_id, snapshot }.to_string());
        } else if !chosen.is_empty() {
            changed.record = Some(self.carry_out(db, change, &chosen, &changed.causes, actor).await?);
        }
        Ok(changed)
    }

    /// Takes out what the action cannot or should not be done to, and counts it.
    async fn spare(
        self,
        db: &mut PgConnection,
        change: &Change,
        chosen: &mut Vec<Chosen>,
        changed: &mut Changed,
    ) -> sqlx::Result<()> {
        let call_ids = ids(chosen.iter().filter(|it| it.is_call));
        if change.action == Action::Discard {
            let under_way = HashSet::<_>::from_iter(calls::being_replayed(db, &call_ids).await?);
            changed.under_way = leave_out(chosen, |it| under_way.contains(&it.id));
            return Ok(());
        }
        changed.orphaned = leave_out(chosen, |it| !it.has_handler);
        if !change.force {
            let risky = HashSet::<_>::from_iter(calls::risky_to_replay(db, &call_ids).await?);
            changed.need_force = leave_out(chosen, |it| risky.contains(&it.id));
        }
        Ok(())
    }

    /// Gives the ID of the record.
    async fn carry_out(
        self,
        db: &mut PgConnection,
        change: &Change,
        chosen: &[Chosen],
        causes: &[String],
        actor: Option<&str>,
    ) -> sqlx::Result<i64> {
        let Change { rate, force, .. } = *change;
        let action = match change.action {
            Action::Replay if force => "replay --force",
            Action::Replay => "replay",
            Action::Discard => "discard",
        };
        let selection = if change.filter.narrows() { change.filter.words().join(" ") } else { "--all".to_owned() };
        let event_ids = Vec::from_iter(chosen.iter().map(|it| it.event_id.clone()));
        let deed = Deed { actor, action, selection, count: chosen.len(), event_ids: &event_ids };
        let record = actions::add(db, self.name, deed).await?;
        actions::add_entries(db, record, &ids(chosen), causes).await?;
        // Held events and tasks have their IDs from one sequence, so each table finds its own.
        let [held_ids, call_ids] = [false, true].map(|is_call| ids(chosen.iter().filter(|it| it.is_call == is_call)));
        if change.action == Action::Replay {
            let sources = identifiers(self.config, self.settings.sources().iter());
            dead_letters::identify_anew(db, &held_ids, |it| sources.get(&it.envelope.source)?.identify_anew(it))
                .await?;
            dead_letters::make_due(db, &held_ids, rate).await?;
            tasks::make_due(db, &held_ids, rate).await?;
            calls::make_due(db, &call_ids, rate, force).await?;
        } else {
            dead_letters::discard(db, &held_ids).await?;
            tasks::discard(db, self.name, &held_ids).await?;
            calls::discard(db, &call_ids).await?;
        }
        Ok(record)
    }
}
