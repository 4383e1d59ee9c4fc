//! Ingest's reports of what it refused, each read from the log once. It only reads.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, bail};
use hookonce_broker::{Delivery, Extent, Log};
use hookonce_schemas::envelope::Event;
use hookonce_schemas::refusals::{KEPT, REFUSALS};
use hookonce_schemas::time;

/// Past it, the process that has been silent longest is forgotten.
const PROCESSES_MAX: usize = 1000;

#[derive(Default)]
pub struct Reports(Mutex<Read>);

#[derive(Default)]
struct Read {
    /// By the topic's ID and the partition.
    next_offsets: HashMap<(Arc<str>, i32), i64>,
    /// Of each process, the oldest first.
    newest: Vec<Event>,
}

impl Read {
    fn add(&mut self, topic_id: &Arc<str>, Delivery { partition, offset, event }: Delivery) {
        let next = self.next_offsets.entry((topic_id.clone(), partition.number)).or_default();
        // Another question may have read it meanwhile.
        if offset >= *next {
            *next = offset + 1;
            self.newest.retain(|older| older.envelope.id != event.envelope.id);
            self.newest.push(event);
            self.newest.drain(..self.newest.len().saturating_sub(PROCESSES_MAX));
        }
    }
}

impl Reports {
    /// The newest report of each process, which has all that the process has counted.
    pub async fn newest(&self, log: &Log) -> Result<Vec<Event>> {
        let extents = log.extents(&[REFUSALS.to_owned()]).await?;
        let Some(Extent { topic_id, .. }) = extents.first() else {
            bail!("ingest has not made the topic {}", log.topic(REFUSALS));
        };
        let read = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let unread = |it: &Extent| {
            let next = read().next_offsets.get(&(topic_id.clone(), it.partition.number)).copied().unwrap_or(0);
            Extent { oldest: it.oldest.max(next), ..it.clone() }
        };
        let unread = Vec::from_iter(extents.iter().map(unread).filter(|it| it.oldest < it.end));
        // Kafka may keep them for much longer than they count.
        let mut stretches = log.stretches(&unread, Some(time::now() - KEPT), None).await?;
        stretches
            .iter_mut()
            .zip(&unread)
            .for_each(|(stretch, extent)| stretch.start = stretch.start.max(extent.oldest));
        if stretches.iter().any(|it| it.start < it.end) {
            let mut scan = log.scan(stretches)?;
            while let Some(records) = scan.next().await? {
                records.into_iter().for_each(|record| read().add(topic_id, record));
            }
        }
        Ok(read().newest.clone())
    }
}
