//! `status --wait`: until the consumers have caught up with the log. It only reads.

use std::time::{Duration, Instant};

use anyhow::Result;
use hookonce_broker::Extent;
use hookonce_consumer::store::{dead_letters, outbox, positions, tasks};
use sqlx::PgConnection;

use super::{Admin, Team};

const LOOK_EVERY: Duration = Duration::from_millis(50);
/// For one round of tries. A consumer that is stopped or busy is not late for that.
const RETRY_PATIENCE: Duration = Duration::from_secs(3);

impl Admin {
    /// Waits until all that is in the log now has been handled. Gives the consumers that did not get there in time.
    pub(super) async fn wait(&self, timeout: Duration) -> Result<Vec<String>> {
        let deadline = Instant::now() + timeout;
        let sources: Vec<_> = self.config.sources.keys().cloned().collect();
        let extents = loop {
            match self.log().extents(&sources).await {
                Ok(extents) => break extents,
                Err(error) if Instant::now() >= deadline => return Err(error.into()),
                Err(_) => tokio::time::sleep(LOOK_EVERY).await,
            }
        };
        let mut late = Vec::new();
        for team in self.teams(&[])? {
            let left = deadline.saturating_duration_since(Instant::now()).max(Duration::from_secs(1));
            if tokio::time::timeout(left, team.catch_up(&extents)).await.is_err() {
                late.push(team.name.to_owned());
            } else {
                let _ = tokio::time::timeout_at(deadline.into(), team.see_retries()).await;
            }
        }
        Ok(late)
    }
}

impl Team<'_> {
    /// Outlasts an outage, as the consumer does.
    async fn catch_up(self, extents: &[Extent]) {
        let mut last_task = None;
        loop {
            if let Ok(Some(mut link)) = self.connect().await {
                while let Ok(done) = link.ask(async |db| self.is_done(db, extents, &mut last_task).await).await {
                    if done {
                        return;
                    }
                    tokio::time::sleep(LOOK_EVERY).await;
                }
            }
            tokio::time::sleep(LOOK_EVERY * 4).await;
        }
    }

    /// `last_task` is the newest once the log has been read. Those of later events are not waited for.
    async fn is_done(
        self,
        db: &mut PgConnection,
        extents: &[Extent],
        last_task: &mut Option<i64>,
    ) -> sqlx::Result<bool> {
        if !self.has_applied(db, extents).await? {
            return Ok(false);
        }
        let last_id = match *last_task {
            Some(id) => id,
            None => *last_task.insert(tasks::last_id(db).await?),
        };
        Ok(!tasks::any_open(db, self.name, last_id).await?)
    }

    async fn has_applied(self, db: &mut PgConnection, extents: &[Extent]) -> sqlx::Result<bool> {
        let stored = positions::read(db, self.name).await?;
        let has_begun =
            |extent: &Extent| stored.get(&extent.partition).is_some_and(|it| *it.topic_id == *extent.topic_id);
        Ok(self.own(extents).all(|extent| has_begun(extent) && stored[&extent.partition].next_offset >= extent.end)
            && !dead_letters::any_woken(db, self.name).await?
            && !outbox::any_replaying(db, self.name).await?)
    }

    /// An event may wait for a row that a later one has made since. So those that have just begun to wait get their
    /// next try, and another for as long as that gets any of them further.
    async fn see_retries(self) -> Result<()> {
        let (Some(mut link), mut before) = (self.connect().await?, i64::MAX) else { return Ok(()) };
        loop {
            let (count, by) = link.ask(async |db| dead_letters::waiting_now(db, self.name).await).await?;
            if count == 0 || count >= std::mem::replace(&mut before, count) {
                return Ok(());
            }
            let began = Instant::now();
            while began.elapsed() < RETRY_PATIENCE
                && link.ask(async |db| dead_letters::any_due_by(db, self.name, by).await).await?
            {
                tokio::time::sleep(LOOK_EVERY).await;
            }
        }
    }
}
