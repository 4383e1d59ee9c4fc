//! `[console]` and `[alerts]`.

use std::net::SocketAddr;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{OneOrMany, Place, Secret, Span};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Console {
    /// The address of the pages and the API. Keep it private, and put TLS in front of it.
    #[serde(default = "Console::default_listen")]
    pub listen: SocketAddr,
    /// Where people reach the console. Alerts link to it, and `https` marks the cookie Secure. Default: from `listen`.
    pub public_url: Option<String>,
    /// A token that can do everything, under the name `admin`. An empty one counts as none.
    pub token: Option<Secret>,
    /// More tokens. Each one's name goes on record for the changes that it makes.
    #[serde(default)]
    pub tokens: IndexMap<String, Grant>,
    #[serde(skip)]
    pub place: Place,
}

impl Console {
    /// Those that are not empty.
    pub fn grants(&self) -> impl Iterator<Item = (&str, Grant)> {
        let admin = self.token.clone().map(|token| ("admin", Grant { token, read_only: false, consumers: None }));
        let named = self.tokens.iter().map(|(name, grant)| (name.as_str(), grant.clone()));
        admin.into_iter().chain(named).filter(|(_, grant)| !grant.token.expose().trim().is_empty())
    }

    fn default_listen() -> SocketAddr {
        ([127, 0, 0, 1], 8081).into()
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// The token itself.
    pub token: Secret,
    /// The token cannot replay or discard.
    #[serde(default)]
    pub read_only: bool,
    /// The token sees only these consumers and their sources. Default: all.
    pub consumers: Option<OneOrMany<String>>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Alerts {
    /// It is sent `{"text": …}`, as Slack's incoming webhooks take it. An empty URL counts as none.
    pub url: Secret,
    /// How long a trouble must last, or be over, before it is posted.
    #[serde(default = "Alerts::default_after")]
    pub after: Span,
    #[serde(skip)]
    pub place: Place,
}

impl Alerts {
    pub fn default_after() -> Span {
        Span::seconds(15)
    }
}
