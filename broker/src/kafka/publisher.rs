//! Writes events to Kafka, and says yes only when the broker has.

use std::sync::{Arc, PoisonError, RwLock};

use hookonce_schemas::envelope::Event;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};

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
        let sender = self.sender.read().unwrap_or_else(PoisonError::into_inner).clone();
        let sent = tokio::time::timeout(ACK_TIMEOUT, self.send(&sender, events)).await;
        let error = match sent {
            Ok(Ok(())) => return Ok(()),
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

    async fn send(&self, sender: &Sender, events: &[Event]) -> Result<(), KafkaError> {
        // All are queued before any is awaited, so that they share the wait.
        let mut receipts = Vec::with_capacity(events.len());
        for event in events {
            let headers = event.headers.iter().fold(OwnedHeaders::new_with_capacity(16), |headers, (name, value)| {
                headers.insert(Header { key: &String::from_utf8_lossy(name), value: Some(value) })
            });
            let topic = self.cluster.topic(&event.envelope.source);
            let mut record = FutureRecord::to(&topic).payload(&event.body[..]).headers(headers);
            record.key = event.key.as_deref();
            record.timestamp = Some(event.envelope.received_at.timestamp_millis());
            receipts.push(sender.send_result(record).map_err(|(error, _)| error)?);
        }
        for receipt in receipts {
            receipt.await.map_err(|_| KafkaError::Canceled)?.map_err(|(error, _)| error)?;
        }
        Ok(())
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
