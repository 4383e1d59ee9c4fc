//! The log in Kafka: a topic for each source. The only user of rdkafka.

mod client;
mod membership;
mod native;
mod publisher;
mod reader;
mod topics;

use std::sync::Arc;

use hookonce_schemas::config::{Kafka, Source};
use indexmap::IndexMap;
use rdkafka::consumer::BaseConsumer;

pub use membership::Membership;
pub use publisher::{InOrder, Publisher};
pub use reader::Reader;

use crate::Error;
use client::{Client, Complaints, Settings};

/// Making one needs no broker to be up.
#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

struct Shared {
    settings: Settings,
    sources: IndexMap<String, Source>,
    /// Asks about topics and offsets, on connections where no fetch is waiting.
    asker: Client<BaseConsumer<Complaints>>,
}

impl Cluster {
    pub fn open(kafka: &Kafka, sources: IndexMap<String, Source>) -> Result<Self, String> {
        let settings = Settings::new(kafka)?;
        let asker = settings.create(&[], Complaints::default()).map_err(|error| error.to_string())?;
        Ok(Self(Arc::new(Shared { settings, sources, asker })))
    }

    pub fn topic(&self, source: &str) -> String {
        self.0.settings.prefixed(source)
    }

    /// Runs a call that blocks, off the async threads.
    async fn blocking<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let cluster = self.clone();
        tokio::task::spawn_blocking(move || call(&cluster)).await.map_err(|error| Error::Kafka(error.to_string()))?
    }
}
