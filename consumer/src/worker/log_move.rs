//! A consumer's side of the move from the built-in log to Kafka. Its old position is set aside under a partition
//! that no topic has, and from then on says which of the moved records it had read.

use std::collections::BTreeMap;

use hookonce_broker::{Extent, Former, Log, Partition, was_built_in};

use crate::error::Fault;
use crate::model::position::{FORMER_PARTITION, Position};
use crate::store::positions;

/// A source whose position is still in a built-in log, while `extents` are Kafka's.
pub fn pending(
    log: &Log,
    stored: &BTreeMap<Partition, Position>,
    extents: &[Extent],
) -> Result<Option<(String, Former)>, Fault> {
    for extent in extents.iter().filter(|extent| !was_built_in(&extent.topic_id)) {
        let Some(position) = stored.get(&extent.partition).filter(|it| was_built_in(&it.topic_id)) else { continue };
        let source = extent.partition.source.to_string();
        let Some(former) = log.former(&position.topic_id) else {
            return Err(Fault::Outage(format!(
                "it was reading {source} in the built-in log, which may hold unread events. Start `hookonce run` once, \
                with [kafka] and the same database: that moves them. If that log is gone, {}",
                positions::forgetting(&position.topic_id)
            )));
        };
        return Ok(Some((source, former.clone())));
    }
    Ok(None)
}

/// The position that was set aside for this partition's source.
pub fn former_position(stored: &BTreeMap<Partition, Position>, partition: &Partition) -> Option<Position> {
    stored.get(&Partition { number: FORMER_PARTITION, ..partition.clone() }).cloned()
}
