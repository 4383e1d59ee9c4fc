//! Makes sure of the objects that seemed to differ from their rows, and has them repaired through the log.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use hookonce_broker::{Log, Publisher};
use hookonce_consumer::store::positions;
use hookonce_reconcile::{History, Object};
use hookonce_schemas::mirror::Kind;
use serde_json::json;

use crate::Error;
use crate::compare::Comparer;
use crate::rows::{Row, Tables};
use crate::verdict::{Difference, Problem, Verdict};
use crate::walk::AT_ONCE;

const LOOK_EVERY: Duration = Duration::from_millis(50);
/// A consumer that is behind, and has read nothing for this long, is not waited for.
const STILL_MAX: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Repair {
    Nothing,
    /// The kinds that can change with no event.
    Silent,
    All,
}

/// Both sides of one mirror.
pub struct Sides {
    pub history: Arc<History>,
    pub log: Log,
    pub publisher: Option<Publisher>,
    pub consumer: String,
    pub tables: Tables,
}

impl Sides {
    /// `suspects` were read long enough ago for their webhooks to be in the log.
    pub async fn settle(
        &mut self,
        (account, kind): (&str, &'static Kind),
        suspects: Vec<Object>,
        repair: Repair,
        verdict: &mut Verdict,
    ) -> Result<(), Error> {
        let (wrong, changing) = self.wrong(account, kind, suspects).await?;
        verdict.tally(&kind.table).changing += changing;
        for (object, problem) in &wrong {
            verdict.add(Difference {
                table: kind.table.clone(),
                account: account.to_owned(),
                id: object.id.clone(),
                problem: problem.clone(),
            });
        }
        if repair == Repair::All || repair == Repair::Silent && kind.is_silent {
            let (found, objects) = (wrong.len(), wrong.into_iter().map(|(object, _)| object).collect());
            let mut left = self.repair(account, kind, objects).await?;
            // A row that was removed has left its version behind, and that may be newer than the first read.
            if !left.is_empty() {
                let fresh = self.fetch(account, kind, left.into_iter().map(|it| it.id).collect()).await?;
                let wrong = self.wrong(account, kind, fresh).await?.0;
                left = self.repair(account, kind, wrong.into_iter().map(|(object, _)| object).collect()).await?;
            }
            verdict.tally(&kind.table).repaired += (found - left.len()) as u64;
        }
        Ok(())
    }

    pub async fn fetch(&mut self, account: &str, kind: &'static Kind, ids: Vec<String>) -> Result<Vec<Object>, Error> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let (rows, objects) = (&self.tables.rows(account, kind, ids.clone()).await?, self.history.of(account));
        let fetch = |id: String| async move {
            objects.fetch(kind, &id, rows.get(&id).and_then(|row| row.own["customer"].as_str())).await
        };
        let fetched: Vec<Object> = stream::iter(ids).map(fetch).buffer_unordered(AT_ONCE).try_collect().await?;
        let is_live = |it: &Object| rows.get(&it.id).is_some_and(|row| row.own["raw"]["livemode"] == true);
        if !self.history.is_live() && fetched.iter().any(|it| it.raw.is_empty() && is_live(it)) {
            return Err(Error::Unable("the mirror has live objects, and the key is a test key".to_owned()));
        }
        Ok(fetched)
    }

    /// Those that differ from their rows, and how many could not be compared as their rows were newer each time.
    async fn wrong(
        &mut self,
        account: &str,
        kind: &'static Kind,
        objects: Vec<Object>,
    ) -> Result<(Vec<(Object, Problem)>, u64), Error> {
        self.catch_up().await?;
        let (mut wrong, outdated) = self.compare(account, kind, objects).await?;
        let fresh = self.fetch(account, kind, outdated).await?;
        let (more, changing) = self.compare(account, kind, fresh).await?;
        wrong.extend(more);
        Ok((wrong, changing.len() as u64))
    }

    /// Those that differ, apart from the IDs of those whose rows are newer than they are.
    async fn compare(
        &mut self,
        account: &str,
        kind: &'static Kind,
        objects: Vec<Object>,
    ) -> Result<(Vec<(Object, Problem)>, Vec<String>), Error> {
        let rows = self.tables.rows(account, kind, objects.iter().map(|it| it.id.clone()).collect()).await?;
        let (comparer, mut wrong, mut outdated) = (Comparer::new(kind), Vec::new(), Vec::new());
        for object in objects {
            match (comparer.problem(&object, rows.get(&object.id)), rows.get(&object.id)) {
                (None, _) => {}
                (_, Some(row)) if row.is_newer_than(object.as_of) => outdated.push(object.id),
                (Some(Problem::Deleted), Some(row)) => {
                    wrong.push((with_last_state(object, kind, row), Problem::Deleted))
                }
                (Some(problem), _) => wrong.push((object, problem)),
            }
        }
        Ok((wrong, outdated))
    }

    /// Gives those whose rows are still wrong.
    async fn repair(&mut self, account: &str, kind: &'static Kind, objects: Vec<Object>) -> Result<Vec<Object>, Error> {
        let events = objects.iter().map(|it| self.history.event(account, kind, it)).collect::<Result<Vec<_>, _>>()?;
        let publisher = match &mut self.publisher {
            Some(publisher) => publisher,
            none => none.insert(self.log.publisher()?),
        };
        publisher.publish(&events).await?;
        Ok(self.wrong(account, kind, objects).await?.0.into_iter().map(|(object, _)| object).collect())
    }

    /// Until the consumer has read all that is in the log now.
    pub async fn catch_up(&mut self) -> Result<(), Error> {
        let (extents, consumer) = (self.log.extents(&[self.history.name().to_owned()]).await?, self.consumer.clone());
        let (mut least, mut moved_at) = (i64::MAX, Instant::now());
        loop {
            let stored = self.tables.link.ask(async |db| positions::read(db, &consumer).await).await?;
            match extents.iter().map(|extent| positions::unread(&stored, extent)).sum() {
                0 => return Ok(()),
                lag if lag < least => (least, moved_at) = (lag, Instant::now()),
                _ if moved_at.elapsed() > STILL_MAX => {
                    return Err(Error::Unable(format!(
                        "{consumer} is behind the log and not moving; start it, or see `hookonce status`"
                    )));
                }
                _ => {}
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}

/// A deletion keeps what the row knew. A row that was written by hand may not say what it is.
fn with_last_state(gone: Object, kind: &Kind, row: &Row) -> Object {
    let mut raw = Some(row.own["raw"].clone()).filter(|it| it.is_object()).unwrap_or(json!({}));
    (raw["object"], raw[kind.id_member()]) = (json!(kind.object), json!(gone.id));
    Object { raw: raw.to_string(), api_version: row.own["api_version"].as_str().map(str::to_owned), ..gone }
}
