//! What the one process on a log does for it: holds the lease, and deletes old records.
//!
//! The lease is there to tell a second `run` that it needs Kafka. No guarantee rests on it.

use std::time::Duration;

use hookonce_schemas::health::Health;
use hookonce_schemas::time::Time;
use tokio_util::sync::CancellationToken;

use super::Table;
use crate::Error;

const RENEW_EVERY: Duration = Duration::from_secs(1);
/// So a start after a kill waits this long at most.
const LEASE: Duration = Duration::from_secs(3);
const PRUNE_EVERY: Duration = Duration::from_secs(60);
const PRUNE_AT_ONCE: i64 = 5000;

impl Table {
    /// Makes the tables and takes the lease.
    pub async fn settle_in(&self) -> Result<(), Error> {
        self.create(&self.names()).await?;
        self.hold().await
    }

    /// Takes or renews the lease. Another holder counts as alive only once it is seen to renew.
    pub async fn hold(&self) -> Result<(), Error> {
        let query = "
            INSERT INTO hookonce.log_lease AS held VALUES (true, $1, now())
            ON CONFLICT (is_only) DO UPDATE SET holder = $1, renewed_at = now()
            WHERE held.holder = $1 OR now() NOT BETWEEN held.renewed_at - $2 AND held.renewed_at + $2";
        let mut first_seen = None;
        loop {
            let taken = sqlx::query(query).bind(self.0.holder).bind(LEASE);
            if self.ask(async |db| taken.execute(db).await).await?.rows_affected() == 1 {
                return Ok(());
            }
            let renewed = sqlx::query_scalar("SELECT renewed_at FROM hookonce.log_lease");
            let renewed_at: Option<Time> = self.ask(async |db| renewed.fetch_optional(db).await).await?;
            if renewed_at.is_some_and(|at| *first_seen.get_or_insert(at) != at) {
                return Err(Error::Taken);
            }
            tokio::time::sleep(RENEW_EVERY / 10).await;
        }
    }

    pub async fn release(&self) {
        let query = sqlx::query("DELETE FROM hookonce.log_lease WHERE holder = $1").bind(self.0.holder);
        let _ = tokio::time::timeout(RENEW_EVERY, self.ask(async |db| query.execute(db).await)).await;
    }

    /// Until `stop`, or until another process turns out to have the log.
    pub async fn keep(&self, health: &Health, stop: &CancellationToken) -> Result<(), Error> {
        let renew = async {
            loop {
                let held = if health.trouble().is_some() { self.settle_in().await } else { self.hold().await };
                match held {
                    Ok(()) => health.ready(),
                    Err(Error::Taken) => return Err(Error::Taken),
                    Err(error) => health.failing(error),
                }
                tokio::time::sleep(RENEW_EVERY).await;
            }
        };
        let ended = tokio::select! {
            taken = renew => taken,
            () = self.prune_for_ever() => Ok(()),
            () = stop.cancelled() => Ok(()),
        };
        self.release().await;
        ended
    }

    async fn prune_for_ever(&self) {
        // By the stored retention, so that a source which has left the config is forgotten too.
        let query = "
            DELETE FROM hookonce.log WHERE ctid = ANY (ARRAY(
                SELECT old.ctid FROM hookonce.log_sources AS head, LATERAL (
                    SELECT ctid FROM hookonce.log WHERE source = head.source AND latest_at < now() - head.retention
                    ORDER BY latest_at, number LIMIT $1
                ) AS old
            ))";
        let every = self.0.sources.values().map(|source| source.retention.0).fold(PRUNE_EVERY, Duration::min);
        loop {
            let mut link = self.link();
            let mut prune =
                async || link.ask(async |db| sqlx::query(query).bind(PRUNE_AT_ONCE).execute(db).await).await;
            loop {
                match prune().await {
                    Ok(done) if done.rows_affected() > 0 => continue,
                    Ok(_) => {}
                    Err(error) => tracing::warn!(%error, "could not delete old records"),
                }
                break;
            }
            drop(link);
            tokio::time::sleep(every.max(RENEW_EVERY)).await;
        }
    }
}
