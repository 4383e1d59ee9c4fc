//! Counts refused requests, and reports the counts to the log. A flood costs one small record a second.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use hookonce_broker::{Error, Log, Publisher};
use hookonce_schemas::refusals::{self, KEPT, REFUSALS, Refused};
use hookonce_schemas::time;
use tokio::sync::Notify;

use crate::refusal::Refusal;

const REPORT_AT_MOST_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// Pairs of a source and a cause. Past it, the one that was met longest ago makes room.
const COUNTS_MAX: usize = 500;

pub struct RefusalCounts {
    /// Names this process in its reports.
    process: String,
    counts: Mutex<Vec<Refused>>,
    changed: Notify,
}

impl RefusalCounts {
    pub fn new() -> Self {
        Self { process: format!("{:016x}", fastrand::u64(..)), counts: Mutex::default(), changed: Notify::new() }
    }

    pub fn add(&self, source: &str, tenant: Option<String>, refusal: &Refusal) {
        let (cause, now) = (refusal.cause(), time::now());
        let mut counts = self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        counts.retain(|it| it.last_at > now - KEPT);
        let known = counts.iter().rposition(|it| it.source == source && it.cause == cause);
        let mut before = known.map(|at| counts.remove(at)).unwrap_or_else(|| {
            let (source, fix) = (source.to_owned(), refusal.fix().to_owned());
            Refused { source, cause, fix, count: 0, first_at: now, last_at: now, tenants: Vec::new() }
        });
        tenant.into_iter().for_each(|tenant| before.note_tenant(tenant));
        if counts.len() == COUNTS_MAX {
            counts.remove(0);
        }
        counts.push(Refused { count: before.count + 1, last_at: now, ..before });
        self.changed.notify_one();
    }

    /// Never ends. Its failure makes ingest no less ready: events matter more than this.
    pub async fn keep_reporting(&self, log: &Log, publisher: &Publisher) {
        let mut has_failed = false;
        loop {
            match self.report(log, publisher).await {
                Ok(()) => {
                    has_failed = false;
                    tokio::time::sleep(REPORT_AT_MOST_EVERY).await;
                    self.changed.notified().await;
                }
                Err(error) => {
                    if !std::mem::replace(&mut has_failed, true) {
                        tracing::warn!(%error, "cannot report refused requests to the log; trying again");
                    }
                    tokio::time::sleep(RETRY_AFTER).await;
                }
            }
        }
    }

    /// The topic is made even with nothing to report: without it, nobody can tell that nothing was refused.
    async fn report(&self, log: &Log, publisher: &Publisher) -> Result<(), Error> {
        log.ensure_topics(&[REFUSALS.to_owned()]).await?;
        let counts = self.counts.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if counts.is_empty() {
            return Ok(());
        }
        publisher.publish(&[refusals::report(&self.process, &counts, time::now())]).await
    }
}
