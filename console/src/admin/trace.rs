//! What happened to an event or an entity: its deliveries in the log, and each team's outcome and calls. It only reads.

use std::collections::BTreeSet;

use anyhow::Result;
use hookonce_broker::{Extent, Stretch};
use hookonce_consumer::store::calls::{self, TracedCall};
use hookonce_consumer::store::ledger::{self, TracedOutcome};
use hookonce_schemas::names::bounded;
use hookonce_schemas::time::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Admin, Progress};

/// A busy entity shows its newest deliveries.
const DELIVERIES_MAX: usize = 1000;

/// What happened to an event, an entity or a call.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct GetTrace {
    pub id: String,
    #[serde(default, rename = "consumer")]
    pub consumers: Vec<String>,
    /// How many of the log's newest records to search.
    #[serde(default = "GetTrace::quick_records")]
    pub records: u64,
}

impl GetTrace {
    pub fn quick_records() -> u64 {
        5000
    }
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Trace {
    pub id: String,
    pub deliveries: Vec<Delivery>,
    pub outcomes: Vec<TracedOutcome>,
    pub calls: Vec<TracedCall>,
    /// The log has no index, so its newest records are read: this many, of `records_in_log`.
    pub records_searched: u64,
    pub records_in_log: u64,
    /// If that was not all: from when on every delivery was seen.
    pub searched_since: Option<Time>,
    /// What could not be asked.
    pub errors: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Delivery {
    pub received_at: Time,
    pub source: String,
    pub partition: i32,
    pub offset: i64,
    pub event_id: String,
    #[serde(rename = "type")]
    pub event_type: String,
    pub entity: Option<String>,
    pub account: Option<String>,
    pub time: Time,
    /// `webhook`, `poll` or `fetch`.
    pub via: String,
}

impl Admin {
    pub(super) async fn trace(&self, asked: &GetTrace, progress: Progress<'_>) -> Result<Trace> {
        let mut trace = Trace { id: bounded(&asked.id).into_owned(), ..Trace::default() };
        if let Err(error) = self.search_log(&mut trace, asked.records, progress).await {
            trace.errors.push(format!("{error:#}"));
        }
        let event_ids: BTreeSet<_> =
            trace.deliveries.iter().map(|it| it.event_id.as_str()).chain([trace.id.as_str()]).collect();
        let event_ids = Vec::from_iter(event_ids);
        for team in self.teams(&asked.consumers)? {
            let ask = async {
                let Some(mut link) = team.connect().await? else { return Ok(()) };
                trace
                    .outcomes
                    .extend(link.ask(async |db| ledger::traced(db, team.name, &trace.id, &event_ids).await).await?);
                trace
                    .calls
                    .extend(link.ask(async |db| calls::traced(db, team.name, &trace.id, &event_ids).await).await?);
                anyhow::Ok(())
            };
            trace.errors.extend(ask.await.err().map(|error| format!("{error:#}")));
        }
        Ok(trace)
    }

    async fn search_log(&self, trace: &mut Trace, records_max: u64, progress: Progress<'_>) -> Result<()> {
        let extents = self.log().extents(&self.config.sources.keys().cloned().collect::<Vec<_>>()).await?;
        trace.records_in_log = extents.iter().map(|it| (it.end - it.oldest) as u64).sum();
        let share = (records_max as f64 / trace.records_in_log.max(1) as f64).min(1.0);
        let newest = |it: &Extent| {
            let start = it.end - ((it.end - it.oldest) as f64 * share).ceil() as i64;
            Stretch { partition: it.partition.clone(), start, end: it.end }
        };
        let stretches: Vec<_> = extents.iter().map(newest).collect();
        let cut = extents.iter().zip(&stretches).filter(|(extent, stretch)| stretch.start > extent.oldest);
        let cuts: BTreeSet<_> = cut.map(|(_, stretch)| (stretch.partition.clone(), stretch.start)).collect();
        let mut scan = self.log().scan(stretches)?;
        while let Some(deliveries) = scan.next().await? {
            trace.records_searched += deliveries.len() as u64;
            progress(trace.records_searched, scan.size);
            for found in deliveries {
                let envelope = found.event.envelope;
                if cuts.contains(&(found.partition.clone(), found.offset)) {
                    trace.searched_since = trace.searched_since.max(Some(envelope.received_at));
                }
                if envelope.id == trace.id || envelope.entity.as_ref() == Some(&trace.id) {
                    trace.deliveries.push(Delivery {
                        received_at: envelope.received_at,
                        source: envelope.source,
                        partition: found.partition.number,
                        offset: found.offset,
                        event_id: envelope.id,
                        event_type: envelope.event_type,
                        entity: envelope.entity,
                        account: envelope.account,
                        time: envelope.time,
                        via: envelope.via.name().to_owned(),
                    });
                }
            }
            trace.deliveries.sort_by_key(|it| (it.received_at, it.offset));
            trace.deliveries.drain(..trace.deliveries.len().saturating_sub(DELIVERIES_MAX));
        }
        Ok(())
    }
}
