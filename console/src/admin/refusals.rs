//! The requests that ingest has refused, from its reports in the log. It only reads.

use std::sync::{Mutex, PoisonError};

use anyhow::{Result, bail};
use hookonce_broker::{Extent, Stretch};
use hookonce_schemas::envelope::Event;
use hookonce_schemas::refusals::{self, NO_SOURCE, REFUSALS, Refused};
use hookonce_schemas::time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Admin;

/// A report has all that its process has counted, so only the newest are read.
const REPORTS_READ: i64 = 100;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Refusal {
    #[serde(flatten)]
    pub refused: Refused,
    /// The source's log has taken an event since the last of these.
    pub has_received_since: bool,
}

/// Those that were read last, and the log as it was then. Mostly it has not changed.
#[derive(Default)]
pub(super) struct Reports(Mutex<(Vec<Extent>, Vec<Event>)>);

impl Admin {
    /// `extents` are those of the sources.
    pub(super) async fn refusals(&self, extents: &[Extent]) -> Result<Vec<Refusal>> {
        let mut refusals = Vec::new();
        for refused in refusals::sum(&self.reports().await?, time::now()) {
            if !(self.config.sources.contains_key(&refused.source) || refused.source == NO_SOURCE && !self.is_limited) {
                continue;
            }
            // After a wrong URL, no source's events say that it was mended.
            let own = extents.iter().filter(|it| *it.partition.source == refused.source);
            let own = Vec::from_iter(own.map(|it| it.partition.clone()));
            let later = self.log().offsets_since(&own, refused.last_at).await?;
            refusals.push(Refusal { refused, has_received_since: later.iter().any(Option::is_some) });
        }
        Ok(refusals)
    }

    async fn reports(&self) -> Result<Vec<Event>> {
        let extents = self.log().extents(&[REFUSALS.to_owned()]).await?;
        if extents.is_empty() {
            bail!("ingest has not made the topic {}", self.log().topic(REFUSALS));
        }
        let last = || self.reports.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(reports) = Some(last()).filter(|it| it.0 == extents).map(|it| it.1.clone()) {
            return Ok(reports);
        }
        let newest = |it: &Extent| Stretch {
            partition: it.partition.clone(),
            start: it.oldest.max(it.end - REPORTS_READ),
            end: it.end,
        };
        let (mut scan, mut reports) = (self.log().scan(extents.iter().map(newest).collect())?, Vec::<Event>::new());
        while let Some(records) = scan.next().await? {
            for record in records {
                reports.retain(|older| older.envelope.id != record.event.envelope.id);
                reports.push(record.event);
            }
        }
        *last() = (extents, reports.clone());
        Ok(reports)
    }
}
