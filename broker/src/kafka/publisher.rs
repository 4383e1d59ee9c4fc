//! Writes events to Kafka, and says yes only when the broker has.

use std::collections::HashSet;
use std::sync::{Arc, PoisonError, RwLock};

use bytes::Bytes;
use hookonce_schemas::envelope::Event;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord, Producer};

use super::Cluster;
use super::client::{Client, Complaints};
use super::topics::record_bytes_max;
use crate::{ACK_TIMEOUT, Error};

type Sender = Arc<Client<FutureProducer<Complaints>>>;

pub struct Publisher {
    cluster: Cluster,
    sender: RwLock<Sender>,
}

impl Cluster {
    pub fn publisher(&self) -> Result<Publisher, Error> {
        Ok(Publisher { cluster: self.clone(), sender: RwLock::new(self.sender()?) })
    }

    fn sender(&self) -> Result<Sender, Error> {
        let bytes_max = self.0.sources.values().map(record_bytes_max).max().unwrap_or(1 << 20);
        let own = [
            ("enable.idempotence", "true"),    // Brings acks=all, and keeps retries in order.
            ("partitioner", "murmur2_random"), // As the Java client does.
            ("message.timeout.ms", "3000"),
            ("message.max.bytes", &bytes_max.to_string()),
            ("queue.buffering.max.kbytes", "131072"),
            ("linger.ms", "3"), // Each partition takes a request, which costs far more than a record.
            ("compression.type", "lz4"),
        ];
        self.0.settings.create(&own, Complaints::default()).map(Arc::new)
    }
}

impl Publisher {
    pub async fn publish(&self, events: &[Event]) -> Result<(), Error> {
        self.store(events).await.map(drop)
    }

    /// Gives the partitions that took the events.
    async fn store(&self, events: &[Event]) -> Result<Vec<i32>, Error> {
        let sender = self.sender.read().unwrap_or_else(PoisonError::into_inner).clone();
        let sent = tokio::time::timeout(ACK_TIMEOUT, self.send(&sender, events)).await;
        let error = match sent {
            Ok(Ok(partitions)) => return Ok(partitions),
            Ok(Err(error)) if error.rdkafka_error_code() == Some(RDKafkaErrorCode::MessageSizeTooLarge) => {
                Error::TooLarge
            }
            Ok(Err(error)) => error.into(),
            Err(_) => Error::Kafka("no acknowledgement in time".to_owned()),
        };
        if let Some((_, why)) = sender.client().fatal_error() {
            self.replace(&sender, &why)?;
        }
        Err(error)
    }

    /// Only a report with an offset is the broker's word. A broker takes any first sequence number from a producer
    /// that it does not know. So it can refuse one request and take the next, and librdkafka then reports both
    /// as delivered, the first with no offset.
    async fn send(&self, sender: &Sender, events: &[Event]) -> Result<Vec<i32>, KafkaError> {
        let (mut unstored, mut partitions) = (Vec::from_iter(events), Vec::with_capacity(events.len()));
        while !unstored.is_empty() {
            // All are queued before any is awaited, so that they share the wait.
            let receipts = unstored.drain(..).map(|event| Ok((event, self.queue(sender, event)?)));
            for (event, receipt) in receipts.collect::<Result<Vec<_>, KafkaError>>()? {
                let report = receipt.await.map_err(|_| KafkaError::Canceled)?.map_err(|(error, _)| error)?;
                if report.offset >= 0 { partitions.push(report.partition) } else { unstored.push(event) }
            }
            if !unstored.is_empty() {
                tracing::info!(records = unstored.len(), "Kafka gave no offset for records; sending them again");
            }
        }
        Ok(partitions)
    }

    fn queue(&self, sender: &Sender, event: &Event) -> Result<DeliveryFuture, KafkaError> {
        let headers = event.headers.iter().fold(OwnedHeaders::new_with_capacity(16), |headers, (name, value)| {
            headers.insert(Header { key: &String::from_utf8_lossy(name), value: Some(value) })
        });
        let topic = self.cluster.topic(&event.envelope.source);
        let mut record = FutureRecord::to(&topic).payload(&event.body[..]).headers(headers);
        record.key = event.key.as_deref();
        record.timestamp = Some(event.envelope.received_at.timestamp_millis());
        sender.send_result(record).map_err(|(error, _)| error)
    }

    /// After a fatal error a producer fails every send for good.
    fn replace(&self, broken: &Sender, why: &str) -> Result<(), Error> {
        let mut current = self.sender.write().unwrap_or_else(PoisonError::into_inner);
        if Arc::ptr_eq(&current, broken) {
            tracing::error!(why, "the Kafka producer failed for good; starting a new one");
            *current = self.cluster.sender()?;
        }
        Ok(())
    }
}

/// Fills one topic in a given order. A record that `send` repeats lands behind later ones, and that can happen only
/// while its partition has taken nothing from this producer. Until then, records go one at a time.
pub struct InOrder {
    publisher: Publisher,
    partition_count: usize,
    met_partitions: HashSet<i32>,
    /// Their partitions are among those that were met.
    met_keys: HashSet<Option<Bytes>>,
}

impl InOrder {
    pub fn new(publisher: Publisher, partition_count: usize) -> Self {
        Self { publisher, partition_count, met_partitions: HashSet::new(), met_keys: HashSet::new() }
    }

    pub async fn publish(&mut self, mut events: &[Event]) -> Result<(), Error> {
        while self.met_partitions.len() < self.partition_count
            && let Some(at) = events.iter().position(|event| !self.met_keys.contains(&event.key))
        {
            self.publisher.publish(&events[..at]).await?;
            self.met_partitions.extend(self.publisher.store(&events[at..=at]).await?);
            self.met_keys.insert(events[at].key.clone());
            events = &events[at + 1..];
        }
        self.publisher.publish(events).await
    }
}
