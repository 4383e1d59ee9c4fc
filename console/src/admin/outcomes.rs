//! What each team that reads an event's source has made of it, also where its ledger has no row. It only reads.

use std::collections::BTreeMap;

use anyhow::Result;
use hookonce_broker::{Extent, Partition};
use hookonce_consumer::model::position::Position;
use hookonce_consumer::store::outcomes::{self, TracedOutcome};
use hookonce_consumer::store::positions;
use hookonce_schemas::config::Handler;
use hookonce_schemas::envelope::{Event, OTHER_MODE_TYPE, Rank, Via};
use hookonce_schemas::mirror;
use hookonce_schemas::time::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;

use super::Team;
use crate::delivery::Delivery;

pub const UNREAD: &str = "not read yet";
pub const IGNORED: &str = "ignored";
pub const UNKNOWN: &str = "unknown";

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TeamOutcome {
    pub event_id: String,
    pub consumer: String,
    /// Absent where it holds for the whole team.
    pub handler: Option<String>,
    /// One of the ledger's; or `not read yet`; or `ignored`, if no handler took it; or `unknown`.
    pub outcome: String,
    pub why: Option<String>,
    /// Only for one of the ledger's.
    pub decided_at: Option<Time>,
}

/// What a team's database says of some events.
#[derive(Default)]
pub(super) struct Known {
    positions: BTreeMap<Partition, Position>,
    pub outcomes: Vec<TracedOutcome>,
}

impl Team<'_> {
    pub(super) async fn known(
        self,
        db: &mut PgConnection,
        entity: Option<&str>,
        event_ids: &[&str],
    ) -> sqlx::Result<Known> {
        // The positions first: an event that they have passed then has its rows.
        let positions = positions::read(db, self.name).await?;
        Ok(Known { positions, outcomes: outcomes::traced(db, self.name, entity, event_ids).await? })
    }

    pub(super) fn reads(self, source: &str) -> bool {
        self.settings.handlers.values().any(|handler| handler.source.iter().any(|it| it == source))
    }

    /// `deliveries` are those of one event. With its `record`, a `when` that left it out can be named.
    pub(super) fn outcomes(
        self,
        known: &Result<Known>,
        deliveries: &[&Delivery],
        extents: &[Extent],
        record: Option<&Event>,
    ) -> Vec<TeamOutcome> {
        let Some(event) = deliveries.first().filter(|it| self.reads(&it.source)) else { return Vec::new() };
        let without_row = |handler: Option<&String>, outcome: &str, why: Option<String>| TeamOutcome {
            event_id: event.event_id.clone(),
            consumer: self.name.to_owned(),
            handler: handler.cloned(),
            outcome: outcome.to_owned(),
            why,
            decided_at: None,
        };
        let known = match known {
            Ok(known) => known,
            Err(error) => return vec![without_row(None, UNKNOWN, Some(error.to_string()))],
        };
        let rows =
            known.outcomes.iter().filter(|it| (&*it.source, it.account.as_deref(), &*it.event_id) == event.identity());
        let decided = |it: &TracedOutcome| TeamOutcome {
            decided_at: Some(it.decided_at),
            ..without_row(Some(&it.handler), &it.outcome, it.why())
        };
        let mut all = Vec::from_iter(rows.map(decided));
        let (is_read, is_ahead) = known.has_read(deliveries, extents);
        if all.is_empty() && !is_read {
            let earlier = "it came before this team began to read the source; `hookonce replay` applies it";
            let (outcome, why) = if is_ahead { (UNREAD, None) } else { (IGNORED, Some(earlier.to_owned())) };
            return vec![without_row(None, outcome, why)];
        }
        // Each table of a mirror takes every type, and picks its own objects.
        let own = self.settings.handlers.iter().filter(|(name, _)| !mirror::is_its_handler(name));
        let takers = own.filter(|(_, it)| it.takes(&event.source, &event.event_type));
        let idle = Vec::from_iter(takers.filter(|(name, _)| all.iter().all(|it| it.handler.as_ref() != Some(name))));
        // An event that no handler could read has its one row under no handler's name.
        if !all.iter().any(|it| it.handler.as_ref().is_some_and(|name| name.starts_with('('))) {
            all.extend(
                idle.into_iter().map(|(name, it)| without_row(Some(name), IGNORED, Some(why_idle(it, event, record)))),
            );
        }
        if all.is_empty() {
            let why = match event.event_type == OTHER_MODE_TYPE {
                true => "it is not of the source's mode",
                false if self.settings.mirrors.is_empty() => "no handler takes its type",
                false => "no handler takes its type, and no mirror kept its object when it was read",
            };
            all.push(without_row(None, IGNORED, Some(why.to_owned())));
        }
        all
    }
}

impl Known {
    /// Whether the team has read one of these, and whether one is still ahead of it.
    fn has_read(&self, deliveries: &[&Delivery], extents: &[Extent]) -> (bool, bool) {
        let read = |it: &Delivery| {
            let partition = Partition { source: it.source.as_str().into(), number: it.partition };
            let extent = extents.iter().find(|extent| extent.partition == partition)?;
            let position = self.positions.get(&partition).filter(|it| *it.topic_id == *extent.topic_id)?;
            Some(position.origin..position.next_offset)
        };
        (
            deliveries.iter().any(|it| read(it).is_some_and(|read| read.contains(&it.offset))),
            deliveries.iter().any(|it| read(it).is_none_or(|read| it.offset >= read.end)),
        )
    }
}

/// Why a handler that takes an event's type has no row for it, by today's config.
fn why_idle(handler: &Handler, event: &Delivery, record: Option<&Event>) -> String {
    const ADDED: &str = "the handler was added or changed after the event was read; `hookonce replay` applies it";
    let via = if event.via == Via::Backfill.name() { Via::Backfill } else { Via::Fetch };
    let is_snapshot = event.event_type.ends_with("snapshot") && event.via != Via::Webhook.name();
    if let Some(why) = handler.why_blind_to(via, if is_snapshot { Rank::Snapshot } else { Rank::Other }) {
        return why.to_owned();
    }
    match record {
        _ if handler.when.is_empty() => ADDED.to_owned(),
        Some(record) => handler.when.why_not(record).unwrap_or(ADDED.to_owned()),
        None => "its `when` does not hold, or the handler was added later".to_owned(),
    }
}
