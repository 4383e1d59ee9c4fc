//! The log. This is the only crate that knows Kafka; it moves events and decides nothing about them.

mod client;
mod membership;
mod native;
mod publisher;
mod reader;
mod scan;
mod topics;

use std::sync::Arc;

use hookonce_schemas::config::{Config, Mistakes, Source};
use hookonce_schemas::snapshot::hints_of;
use indexmap::IndexMap;
use rdkafka::consumer::BaseConsumer;

pub use membership::{Membership, Shown};
pub use publisher::Publisher;
pub use reader::{Delivery, Reader};
pub use scan::{Scan, Stretch};
pub use topics::Extent;

use client::{Client, Complaints, Settings};

/// One partition of a source's topic.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Partition {
    pub source: Arc<str>,
    pub number: i32,
}

impl std::fmt::Display for Partition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.source, self.number)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Kafka: {0}")]
    Kafka(String),
    #[error("Kafka: the record is larger than the topic's max.message.bytes")]
    TooLarge,
}

impl From<rdkafka::error::KafkaError> for Error {
    fn from(error: rdkafka::error::KafkaError) -> Self {
        Self::Kafka(error.to_string())
    }
}

/// A handle on the cluster. Making one needs no broker to be up.
#[derive(Clone)]
pub struct Log(Arc<Shared>);

struct Shared {
    settings: Settings,
    sources: IndexMap<String, Source>,
    /// Asks about topics and offsets, on connections where no fetch is waiting.
    asker: Client<BaseConsumer<Complaints>>,
}

impl Log {
    pub fn open(config: &Config) -> Result<Self, Mistakes> {
        let kafka = config.kafka.as_ref().expect("a config that was not loaded as offline has [kafka]");
        let wrong = |message: String| Mistakes::one(&kafka.place, message);
        let settings = Settings::new(kafka).map_err(wrong)?;
        let asker = settings.create(&[], Complaints::default()).map_err(|error| wrong(error.to_string()))?;
        let with_hints =
            |(name, source): (&String, &Source)| [name.clone(), hints_of(name)].map(|name| (name, source.clone()));
        Ok(Self(Arc::new(Shared { settings, sources: config.sources.iter().flat_map(with_hints).collect(), asker })))
    }

    pub fn topic(&self, source: &str) -> String {
        self.0.settings.prefixed(source)
    }

    /// Runs a call that blocks, off the async threads.
    async fn blocking<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let log = self.clone();
        tokio::task::spawn_blocking(move || call(&log)).await.map_err(|error| Error::Kafka(error.to_string()))?
    }
}
