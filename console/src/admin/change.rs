//! Replaying and discarding held events and calls, and the record of who did. A replay only marks rows as due: the
//! consumer tries them, under the lock that makes a second replay harmless.

use anyhow::Result;
use hookonce_schemas::time::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{Connection, FromRow, PgConnection, Row};

use super::held::with_chosen;
use super::{Admin, Filter, Team, WrongCall, calls};

/// A record names this many of the events that a change touched.
const IDS_RECORDED_MAX: usize = 1000;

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
}

#[derive(Debug, Serialize, Deserialize, JsonSchema, FromRow)]
pub struct Record {
    pub done_at: Time,
    pub consumer: String,
    pub actor: String,
    pub action: String,
    pub selection: String,
    pub count: i64,
    pub event_ids: Vec<String>,
}

/// A change as it goes on record.
pub(super) struct Deed<'a> {
    pub actor: Option<&'a str>,
    pub action: &'a str,
    pub selection: String,
    pub count: usize,
    pub event_ids: &'a [String],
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
            reached.extend(team.connect().await?.map(|db| (team, db)));
        }
        let mut all = Vec::new();
        for (team, db) in &mut reached {
            let mut transaction = db.begin().await?;
            all.push(team.change(&mut transaction, change, actor).await?);
            transaction.commit().await?;
        }
        Ok(all)
    }

    /// The newest first.
    pub(super) async fn records(&self, consumers: &[String], count_max: u32) -> Result<Vec<Record>> {
        let mut records: Vec<Record> = Vec::new();
        for team in self.teams(consumers)? {
            let Some(mut db) = team.connect().await? else { continue };
            let query = sqlx::query_as("SELECT * FROM hookonce.actions WHERE consumer = $1 ORDER BY id DESC LIMIT $2");
            records.extend(query.bind(team.name).bind(i64::from(count_max)).fetch_all(&mut db).await?);
        }
        records.sort_by_key(|record| std::cmp::Reverse(record.done_at));
        records.truncate(count_max as usize);
        Ok(records)
    }
}

impl Team<'_> {
    async fn change(self, db: &mut PgConnection, change: &Change, actor: Option<&str>) -> sqlx::Result<Changed> {
        let query =
            with_chosen!("SELECT id, handler_id IN (SELECT id FROM hookonce.current_handlers) FROM chosen ORDER BY id");
        let pair = |row: sqlx::postgres::PgRow| Ok((row.try_get::<i64, _>(0)?, row.try_get::<bool, _>(1)?));
        let chosen = change.filter.query(query, self).try_map(pair).fetch_all(&mut *db).await?;
        let possible = chosen.iter().filter(|(_, has_handler)| *has_handler || change.action == Action::Discard);
        let ids: Vec<_> = possible.map(|(id, _)| *id).collect();
        let orphaned = chosen.len() - ids.len();
        // A row that the consumer is trying now is waited for, and may be gone by then.
        let query = sqlx::query_as::<_, (i64, String)>(
            "SELECT id, event_id FROM hookonce.held WHERE id = ANY($1) ORDER BY id FOR UPDATE",
        );
        let (held_ids, mut event_ids): (Vec<i64>, Vec<String>) =
            query.bind(&ids).fetch_all(&mut *db).await?.into_iter().unzip();
        let mut locked = self.lock_calls(db, &ids).await?;
        let is_careful = change.action == Action::Replay && !change.force;
        let need_force = locked.extract_if(.., |call| call.is_risky && is_careful).count();
        let call_ids: Vec<_> = locked.iter().map(|call| call.id).collect();
        event_ids.extend(locked.into_iter().map(|call| call.event_id));
        let changed = Changed { consumer: self.name.to_owned(), count: event_ids.len(), orphaned, need_force };
        if change.dry_run || event_ids.is_empty() {
            return Ok(changed);
        }
        let action = match change.action {
            Action::Replay => {
                let Change { rate, force, .. } = *change;
                make_due(db, &held_ids, rate).await?;
                calls::make_due(db, &call_ids, rate, force).await?;
                if force { "replay --force" } else { "replay" }
            }
            Action::Discard => {
                discard(db, &held_ids).await?;
                calls::discard(db, &call_ids).await?;
                "discard"
            }
        };
        let selection = if change.filter.narrows() { change.filter.words().join(" ") } else { "--all".to_owned() };
        self.record(db, Deed { actor, action, selection, count: changed.count, event_ids: &event_ids }).await?;
        Ok(changed)
    }

    pub(super) async fn record(self, db: &mut PgConnection, deed: Deed<'_>) -> sqlx::Result<()> {
        let query = "
            INSERT INTO hookonce.actions (consumer, actor, action, selection, count, event_ids)
            VALUES ($1, coalesce($2, session_user), $3, $4, $5, $6)";
        let query = sqlx::query(query)
            .bind(self.name)
            .bind(deed.actor)
            .bind(deed.action)
            .bind(deed.selection)
            .bind(deed.count as i64);
        query.bind(&deed.event_ids[..deed.event_ids.len().min(IDS_RECORDED_MAX)]).execute(db).await.map(drop)
    }
}

async fn make_due(db: &mut PgConnection, ids: &[i64], rate: Option<f64>) -> sqlx::Result<()> {
    let query = "
        UPDATE hookonce.held SET replaying = true, due_at = now() + coalesce((turn - 1) / $2, 0) * interval '1s'
        FROM unnest($1::bigint[]) WITH ORDINALITY AS asked (id, turn) WHERE held.id = asked.id";
    sqlx::query(query).bind(ids).bind(rate).execute(db).await.map(drop)
}

/// The ledger row stays, so the event is still a duplicate when it comes again.
async fn discard(db: &mut PgConnection, ids: &[i64]) -> sqlx::Result<()> {
    let query = "
        WITH gone AS (DELETE FROM hookonce.held WHERE id = ANY($1) RETURNING event_id, handler, source),
        marked AS (
            UPDATE hookonce.ledger SET outcome = 'discarded', decided_at = now() FROM gone
            WHERE (ledger.event_id, ledger.handler, ledger.source) = (gone.event_id, gone.handler, gone.source))
        INSERT INTO hookonce.counts AS total (handler, shard, discarded) SELECT handler, -1, count(*) FROM gone GROUP BY handler
        ON CONFLICT (handler, shard) DO UPDATE SET discarded = total.discarded + excluded.discarded";
    sqlx::query(query).bind(ids).execute(db).await.map(drop)
}
