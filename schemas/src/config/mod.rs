//! `hookonce.toml`: its shape, how it is read, and what makes it a mistake.
//!
//! The doc comments of these types are the help that editors show, through `config.schema.json`.

mod api;
mod call;
mod conditions;
mod console;
mod consumer;
mod document;
mod handler;
mod list;
mod load;
mod needs;
mod source;
mod units;
mod validate;
mod variables;

use std::net::SocketAddr;
use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

pub use api::{Api, Ask};
pub use call::{Call, Destination, Format, Method};
pub use conditions::{Condition, Conditions};
pub use console::{Alerts, Console, Grant};
pub use consumer::{Consumer, Start};
pub use document::{Mistake, Mistakes, Place, read_text, to_text};
pub use handler::{Apply, Handler, Missing, NO_STATE, OnNoRows, States, TieBreak, Transition, Upsert};
pub use list::{ForEach, ListPath};
pub use load::load;
pub use needs::{Needs, Which};
pub use source::{Algorithm, BasicAuth, ByType, Encoding, KeyEncoding, Mode, Signature, Source, TimeUnit, Token};
pub use units::{Moment, Network, OneOrMany, Secret, Size, Span, Zone};

/// The configuration of hookonce. `${NAME}` and `${NAME:-default}` in any string are replaced from the environment.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "hookonce.toml")]
pub struct Config {
    /// More files to read, as globs relative to this one.
    #[serde(default)]
    pub include: Vec<String>,
    /// A file of NAME=value lines, for the variables that the environment lacks. It need not exist.
    pub env_file: Option<PathBuf>,
    /// A Postgres URL: the default for consumers, and the home of the built-in log, the reconciler's cursors and the console's index.
    /// Default: a private Postgres in .hookonce/, beside this file.
    pub database: Option<Secret>,
    /// Without it, `hookonce run` keeps the log in `database`.
    pub kafka: Option<Kafka>,
    #[serde(default)]
    pub ingest: Ingest,
    pub console: Option<Console>,
    pub alerts: Option<Alerts>,
    /// Who sends webhooks. Each is received at /in/<name>.
    #[serde(default)]
    pub sources: IndexMap<String, Source>,
    /// One for each team: a Kafka group, a database and its handlers.
    #[serde(default)]
    pub consumers: IndexMap<String, Consumer>,
    #[serde(skip)]
    pub database_place: Place,
    /// The folder of the private Postgres, if this process needs a database that the config does not name.
    #[serde(skip)]
    pub private_postgres: Option<PathBuf>,
    /// It was loaded without what the log needs.
    #[serde(skip)]
    pub is_offline: bool,
}

impl Config {
    /// Sets the top-level database, and with it that of each consumer that has none.
    pub fn default_to(&mut self, database: Secret) {
        for consumer in self.consumers.values_mut() {
            consumer.database.get_or_insert_with(|| database.clone());
        }
        self.database = Some(database);
    }

    /// What editors check the config with.
    pub fn json_schema() -> String {
        format!("{:#}\n", schemars::schema_for!(Self).as_value())
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Kafka {
    /// host:port, several with commas.
    pub brokers: OneOrMany<String>,
    /// Topics are named <prefix>.<source>, and groups <prefix>.<consumer>.
    #[serde(default = "Kafka::default_topic_prefix")]
    pub topic_prefix: String,
    /// For topics that hookonce creates. It bounds the processes of one consumer.
    #[serde(default = "Kafka::default_partitions")]
    pub partitions: std::num::NonZeroU16,
    /// Copies, for topics that hookonce creates. Default: three, or as many brokers as there are.
    pub replication: Option<std::num::NonZeroU8>,
    /// librdkafka settings, such as "security.protocol".
    #[serde(default, deserialize_with = "units::properties")]
    #[schemars(with = "IndexMap<String, serde_json::Value>")]
    pub properties: IndexMap<String, Secret>,
    #[serde(skip)]
    pub place: Place,
}

impl Kafka {
    fn default_topic_prefix() -> String {
        "webhooks".to_owned()
    }

    fn default_partitions() -> std::num::NonZeroU16 {
        const { std::num::NonZeroU16::new(12).unwrap() }
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Ingest {
    /// The public address. It serves /in/<source>, /healthz and /readyz.
    pub listen: SocketAddr,
    /// How long a connection may take to send a request's headers, or stay idle.
    pub header_timeout: Span,
    /// How long a request may take to send its body.
    pub body_timeout: Span,
    /// Bytes of all bodies held at once. Past it, requests get 503.
    pub max_in_flight: Size,
    /// Proxies whose X-Forwarded-For is believed.
    #[serde(default)]
    pub trusted_proxies: OneOrMany<Network>,
    /// Where providers reach ingest, such as "https://hooks.example.com".
    pub public_url: Option<String>,
}

impl Default for Ingest {
    fn default() -> Self {
        Self {
            listen: ([0, 0, 0, 0], 8080).into(),
            header_timeout: Span::seconds(10),
            body_timeout: Span::seconds(20),
            max_in_flight: Size::mebibytes(64),
            trusted_proxies: OneOrMany::default(),
            public_url: None,
        }
    }
}
