//! The requests that ingest has refused, from its reports in the log. It only reads.

use anyhow::Result;
use hookonce_broker::Extent;
use hookonce_schemas::refusals::{self, NO_SOURCE, Refused};
use hookonce_schemas::time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Admin;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Refusal {
    #[serde(flatten)]
    pub refused: Refused,
    /// The source's log has taken an event since the last of these.
    pub has_received_since: bool,
}

impl Admin {
    /// `extents` are those of the sources.
    pub(super) async fn refusals(&self, extents: &[Extent]) -> Result<Vec<Refusal>> {
        let mut refusals = Vec::new();
        for refused in refusals::sum(&self.reports.newest(self.log()).await?, time::now()) {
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
}
