//! A consumer's side of the move from the built-in log to Kafka. Its old position is set aside under a partition
//! that no topic has, and from then on says which of the moved records it had read.

use std::collections::BTreeMap;

use hookonce_broker::{Extent, Former, Log, Partition, was_built_in};
use hookonce_schemas::config::Consumer;
use sqlx::PgConnection;

use crate::error::Fault;
use crate::model::position::{FORMER_PARTITION, Position};
use crate::store::{self, positions, registry};

/// A source whose position is still in a built-in log, while `extents` are Kafka's.
pub async fn pending(
    log: &Log,
    consumer: &str,
    stored: &BTreeMap<Partition, Position>,
    extents: &[Extent],
) -> Result<Option<(String, Former)>, Fault> {
    for extent in extents.iter().filter(|extent| !was_built_in(&extent.topic_id)) {
        let Some(position) = stored.get(&extent.partition).filter(|it| was_built_in(&it.topic_id)) else { continue };
        let source = extent.partition.source.to_string();
        return Ok(Some((source.clone(), former(log, consumer, &source, position).await?)));
    }
    Ok(None)
}

async fn former(log: &Log, consumer: &str, source: &str, position: &Position) -> Result<Former, Fault> {
    let unasked = match log.former(consumer, &position.topic_id).await {
        Ok(Some(former)) => return Ok(former),
        Ok(None) => String::new(),
        Err(error) => format!(" Whether that was done could not be read ({error})."),
    };
    Err(Fault::Outage(format!(
        "it was reading {source} in the built-in log, which may hold unread events. Start `hookonce run` once, with \
        [kafka], that log's database and the source {source}: that moves them.{unasked} If that log is gone, {}",
        positions::forgetting(&position.topic_id)
    )))
}

/// For a consumer that is to run apart, on Kafka. Fails if it would hold its position until its log is moved.
pub async fn check_log_move(log: &Log, consumer: &str, settings: &Consumer) -> Result<(), Fault> {
    let read = async |db: &mut PgConnection| match registry::exists(db).await? {
        true => positions::read(db, consumer).await,
        false => Ok(BTreeMap::new()),
    };
    let stored = store::link(settings)?.ask(read).await?;
    for source in settings.sources() {
        let position = stored.get(&Partition { source: source.as_str().into(), number: 0 });
        if let Some(position) = position.filter(|it| was_built_in(&it.topic_id)) {
            former(log, consumer, &source, position).await?;
        }
    }
    Ok(())
}

/// The position that was set aside for this partition's source.
pub fn former_position(stored: &BTreeMap<Partition, Position>, partition: &Partition) -> Option<Position> {
    stored.get(&Partition { number: FORMER_PARTITION, ..partition.clone() }).cloned()
}
