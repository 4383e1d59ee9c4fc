//! The one process owns every partition. All that is left of a group is the offsets that it shows.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::{Table, partition, sources};
use crate::{Error, Partition, Shown};

const LEAVE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Membership {
    table: Table,
    consumer: String,
    pub owned: BTreeSet<Partition>,
    shown: watch::Sender<BTreeMap<Partition, Shown>>,
    storing: JoinHandle<()>,
}

impl Table {
    pub fn join(&self, consumer: &str, sources: &[String]) -> Membership {
        let (shown, changes) = watch::channel(BTreeMap::new());
        let storing = tokio::spawn(self.clone().store_offsets(consumer.to_owned(), changes));
        let owned = sources.iter().map(|source| partition(source)).collect();
        Membership { table: self.clone(), consumer: consumer.to_owned(), owned, shown, storing }
    }

    async fn store_offsets(self, consumer: String, mut changes: watch::Receiver<BTreeMap<Partition, Shown>>) {
        while changes.changed().await.is_ok() {
            let (partitions, shown): (Vec<_>, Vec<_>) = changes.borrow_and_update().clone().into_iter().unzip();
            let query = sqlx::query(
                "INSERT INTO hookonce.log_offsets SELECT $1, * FROM unnest($2::text[], $3::bigint[], $4::bigint[])
                ON CONFLICT (consumer, source) DO UPDATE SET next_offset = excluded.next_offset, origin = excluded.origin",
            );
            let (next, origins): (Vec<_>, Vec<_>) = shown.iter().map(|it| (it.next_offset, it.origin)).unzip();
            let query = query.bind(&consumer).bind(sources(&partitions)).bind(next).bind(origins);
            if let Err(error) = self.ask(async |db| query.execute(db).await).await {
                tracing::debug!(%error, "showing offsets");
            }
        }
    }
}

impl Membership {
    pub fn commit<'p>(&self, offsets: impl IntoIterator<Item = (&'p Partition, i64, i64)>) {
        for (partition, next_offset, origin) in offsets {
            self.shown.send_modify(|shown| {
                shown.insert(partition.clone(), Shown { next_offset, origin });
            });
        }
    }

    pub async fn shown(&self, partitions: &[Partition]) -> Result<Vec<Option<Shown>>, Error> {
        let query = sqlx::query_as("SELECT source, next_offset, origin FROM hookonce.log_offsets WHERE consumer = $1");
        let rows: Vec<(String, i64, i64)> =
            self.table.ask(async |db| query.bind(&self.consumer).fetch_all(db).await).await?;
        let shown = |partition: &Partition| {
            let &(_, next_offset, origin) = rows.iter().find(|(source, ..)| *source == *partition.source)?;
            Some(Shown { next_offset, origin })
        };
        Ok(partitions.iter().map(shown).collect())
    }

    pub async fn leave(self) {
        drop(self.shown);
        let _ = tokio::time::timeout(LEAVE_TIMEOUT, self.storing).await;
    }
}
