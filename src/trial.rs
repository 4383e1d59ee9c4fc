//! One consumer on a database of a test's own, with no broker. It sends nothing.

use std::collections::BTreeMap;
use std::error::Error;

use hookonce_consumer::store::{self, dead_letters, outbox};
use hookonce_consumer::{Engine, Role};
use hookonce_database::Link;
use hookonce_ingest::{Request, Source};
use hookonce_schemas::config::Config;
use hookonce_schemas::names::suggest;
use hookonce_schemas::time;

pub(crate) type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Delivers events straight to a consumer's handlers, for tests. [`App::trial`](crate::App::trial) makes one.
///
/// It is the engine that runs in production, less Kafka, signatures and the sending of calls.
pub struct Trial {
    consumer: String,
    config: Config,
    engine: Engine,
    link: Link,
}

/// What became of a delivery in one handler.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Its effect is committed.
    Applied,
    /// The handler had seen it before.
    Duplicate,
    /// A newer event had been applied.
    Stale,
    /// By `skip_if` or `once_per`, or for want of a transition.
    Skipped,
    /// It would be tried again, for this reason.
    Waiting(String),
    /// A dead letter, with its error.
    Dead(String),
}

/// A call in the outbox.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Enqueued {
    /// Its name in the config.
    pub destination: String,
    /// The idempotency key.
    pub key: String,
    /// What is added to the destination's URL.
    pub path: String,
    /// As it would be sent.
    pub body: String,
}

impl Trial {
    pub(crate) async fn start(config: Config, consumer: &str) -> Result<Self> {
        let settings = &config.consumers[consumer];
        let mut engine = Engine::new(consumer, settings, Role::Scratch)?;
        engine.prepare().await?;
        let link = store::link(settings)?;
        Ok(Self { consumer: consumer.to_owned(), config, engine, link })
    }

    /// Applies one event, and gives its outcome for each handler that took it.
    ///
    /// `headers` are for providers that name the event in one, such as `X-GitHub-Event`.
    pub async fn deliver(
        &mut self,
        source: &str,
        headers: &[(&str, &str)],
        body: impl Into<Vec<u8>>,
    ) -> Result<BTreeMap<String, Outcome>> {
        let known = &self.config.sources;
        let unknown = || format!("there is no source \"{source}\"; {}", suggest(source, known.keys()));
        let reader = Source::new(source, known.get(source).ok_or_else(unknown)?)?;
        let headers = headers.iter().map(|(name, value)| (name.to_ascii_lowercase(), value)).collect();
        let events = reader.trusted(&Request { headers, ..Request::of(body.into()) }, time::now(), time::now())?;
        let handlers = self.engine.apply_all(&events, None, false).await?.tallies;
        let ids: Vec<_> = events.iter().map(|event| event.envelope.id.as_str()).collect();

        let mut outcomes = BTreeMap::new();
        for (handler, tally) in handlers {
            let held = self
                .link
                .ask(async |db| dead_letters::state_and_error(db, &self.consumer, &handler, &ids).await)
                .await?;
            let outcome = match held {
                _ if tally.duplicates > 0 => Outcome::Duplicate,
                Some((state, error)) if state == "waiting" => Outcome::Waiting(error),
                Some((_, error)) => Outcome::Dead(error),
                None if tally.applied + tally.queued > 0 => Outcome::Applied,
                None if tally.stale > 0 => Outcome::Stale,
                None => Outcome::Skipped,
            };
            outcomes.insert(handler, outcome);
        }
        Ok(outcomes)
    }

    /// The calls that would be sent, oldest first.
    pub async fn calls(&mut self) -> Result<Vec<Enqueued>> {
        let rows = self.link.ask(async |db| outbox::all(db, &self.consumer).await).await?;
        Ok(rows.into_iter().map(|(destination, key, path, body)| Enqueued { destination, key, path, body }).collect())
    }
}
