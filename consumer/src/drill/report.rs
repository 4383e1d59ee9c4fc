//! What a drill found.

use std::collections::BTreeMap;

use serde::Serialize;

use super::compare::Difference;
use super::tables::LeftOut;
use crate::model::outcome::Tally;

/// On the consumers that share one database.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub consumers: Vec<String>,
    /// By `consumer.handler`, for each order that was run.
    pub runs: Vec<Run>,
    pub tables: Vec<String>,
    pub left_out: Vec<LeftOut>,
    pub differences: Vec<Difference>,
    /// Handlers that matched events and applied none.
    pub idle_handlers: Vec<Idle>,
    /// Those of `Options::ignored` that this database does not have.
    #[serde(skip)]
    pub unknown: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Run {
    pub order: &'static str,
    pub handlers: BTreeMap<String, Tally>,
}

#[derive(Debug, Serialize)]
pub struct Idle {
    pub handler: String,
    pub example_error: Option<String>,
}

impl Report {
    pub fn passed(&self) -> bool {
        self.differences.is_empty() && self.idle_handlers.is_empty()
    }
}
