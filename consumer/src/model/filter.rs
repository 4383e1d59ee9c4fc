//! Which held events and failed calls an operator means.

use hookonce_schemas::time::{self, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Waiting,
    Dead,
}

impl State {
    pub fn name(self) -> &'static str {
        if self == Self::Dead { "dead" } else { "waiting" }
    }
}

// All that is given must fit.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Filter {
    #[serde(rename = "consumer")]
    pub consumers: Vec<String>,
    /// Of events or of entities, or keys of calls.
    #[serde(rename = "id")]
    pub ids: Vec<String>,
    pub handler: Option<String>,
    pub source: Option<String>,
    /// Or the shop or account, for a source that has no `tenants`.
    pub tenant: Option<String>,
    /// A glob.
    #[serde(rename = "type")]
    pub event_type: Option<String>,
    pub state: Option<State>,
    /// The ID that `causes` gives.
    pub cause: Option<String>,
    /// First held at or after this.
    pub since: Option<Time>,
    /// First held before this.
    pub until: Option<Time>,
}

impl Filter {
    /// Whether it picks among a consumer's held events.
    pub fn narrows(&self) -> bool {
        !self.words().is_empty()
    }

    /// As it would be typed, less the consumers.
    pub fn words(&self) -> Vec<String> {
        let parts = [
            ("handler", self.handler.clone()),
            ("source", self.source.clone()),
            ("tenant", self.tenant.clone()),
            ("type", self.event_type.clone()),
            ("state", self.state.map(|state| state.name().to_owned())),
            ("cause", self.cause.clone()),
            ("since", self.since.map(time::format)),
        ];
        self.ids
            .iter()
            .cloned()
            .chain(parts.into_iter().filter_map(|(name, value)| Some(format!("--{name} {}", value?))))
            .collect()
    }
}
