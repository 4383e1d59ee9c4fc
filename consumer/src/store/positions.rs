//! How far a consumer has read in each partition, and what the log lost before that.

use std::collections::BTreeMap;

use hookonce_broker::{Extent, Former, Partition};
use hookonce_schemas::time::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, Row};

use super::column;
use crate::error::Fault;
use crate::model::position::{FORMER_PARTITION, Loss, Move, Position};

pub async fn read(db: &mut PgConnection, consumer: &str) -> sqlx::Result<BTreeMap<Partition, Position>> {
    let query = "SELECT source, partition, topic_id, next_offset, fingerprint, origin FROM hookonce.positions WHERE consumer = $1";
    let rows = sqlx::query(query).bind(consumer).fetch_all(db).await?;
    let entry = |row| Ok((partition(row)?, sqlx::FromRow::from_row(row)?));
    rows.iter().map(entry).collect()
}

/// How many records of a partition lie beyond what was `read`.
pub fn unread(stored: &BTreeMap<Partition, Position>, extent: &Extent) -> i64 {
    let position = stored.get(&extent.partition).filter(|it| *it.topic_id == *extent.topic_id);
    (extent.end - position.map_or(0, |it| it.next_offset).max(extent.oldest)).max(0)
}

fn partition(row: &sqlx::postgres::PgRow) -> sqlx::Result<Partition> {
    Ok(Partition { source: row.try_get::<&str, _>("source")?.into(), number: row.try_get("partition")? })
}

/// First positions. Where two processes race, the first one's stand.
pub(crate) async fn create(db: &mut PgConnection, consumer: &str, new: &[(Partition, Position)]) -> sqlx::Result<()> {
    let query = "
        INSERT INTO hookonce.positions (consumer, source, partition, topic_id, next_offset, origin)
        SELECT $1, *, start FROM unnest($2::text[], $3::int[], $4::text[], $5::bigint[]) AS new (source, partition, topic_id, start)
        ON CONFLICT DO NOTHING";
    sqlx::query(query)
        .bind(consumer)
        .bind(column(new, |(partition, _)| &*partition.source))
        .bind(column(new, |(partition, _)| partition.number))
        .bind(column(new, |(_, position)| position.topic_id.as_str()))
        .bind(column(new, |(_, position)| position.next_offset))
        .execute(db)
        .await
        .map(drop)
}

pub(crate) async fn set_aside(
    db: &mut PgConnection,
    consumer: &str,
    source: &str,
    former: &Former,
) -> sqlx::Result<()> {
    let query = "
        WITH former AS (DELETE FROM hookonce.positions WHERE (consumer, source, partition, topic_id) = ($1, $2, 0, $3) RETURNING *),
        gap AS (
            INSERT INTO hookonce.gaps (consumer, source, partition, first_offset, records)
            SELECT $1, $2, 0, next_offset, $4 - next_offset FROM former WHERE next_offset < $4
        )
        INSERT INTO hookonce.positions (consumer, source, partition, topic_id, next_offset, origin)
        SELECT $1, $2, $5, topic_id, next_offset, origin FROM former
        ON CONFLICT (consumer, source, partition) DO UPDATE SET topic_id = excluded.topic_id, next_offset = excluded.next_offset";
    let query = sqlx::query(query).bind(consumer).bind(source).bind(&former.topic_id);
    query.bind(former.first_moved).bind(FORMER_PARTITION).execute(db).await.map(drop)
}

/// For a person to run, once a built-in log is gone for good.
pub(crate) fn forgetting(topic_id: &str) -> String {
    format!("DELETE FROM hookonce.positions WHERE topic_id = '{topic_id}'")
}

/// Fails unless every position is where the batch began. That fences a process that has lost its partition,
/// and notices a restored database.
pub(crate) async fn advance(db: &mut PgConnection, consumer: &str, moves: &[Move]) -> Result<(), Fault> {
    if moves.is_empty() {
        return Ok(());
    }
    let query = "
        UPDATE hookonce.positions AS stored
        SET topic_id = move.to_topic, next_offset = move.to_offset, fingerprint = move.fingerprint, origin = move.origin
        FROM unnest($2::text[], $3::int[], $4::text[], $5::bigint[], $6::text[], $7::bigint[], $8::bigint[], $9::bigint[])
            AS move (source, partition, from_topic, from_offset, to_topic, to_offset, fingerprint, origin)
        WHERE (stored.consumer, stored.source, stored.partition, stored.topic_id, stored.next_offset)
            = ($1, move.source, move.partition, move.from_topic, move.from_offset)";
    let moved = sqlx::query(query)
        .bind(consumer)
        .bind(column(moves, |it| &*it.partition.source))
        .bind(column(moves, |it| it.partition.number))
        .bind(column(moves, |it| it.from.topic_id.as_str()))
        .bind(column(moves, |it| it.from.next_offset))
        .bind(column(moves, |it| it.to.topic_id.as_str()))
        .bind(column(moves, |it| it.to.next_offset))
        .bind(column(moves, |it| it.to.fingerprint))
        .bind(column(moves, |it| it.to.origin))
        .execute(&mut *db)
        .await?;
    if moved.rows_affected() != moves.len() as u64 {
        return Err(Fault::Moved);
    }
    let losses: Vec<_> = moves.iter().flat_map(|it| it.losses.iter().map(|loss| (&it.partition, loss))).collect();
    for (partition, loss) in losses {
        let range = if let Loss::Deleted(range) = loss { Some(range) } else { None };
        sqlx::query("INSERT INTO hookonce.gaps (consumer, source, partition, first_offset, records) VALUES ($1, $2, $3, $4, $5)")
            .bind(consumer)
            .bind(&*partition.source)
            .bind(partition.number)
            .bind(range.map(|range| range.start))
            .bind(range.map(|range| range.end - range.start))
            .execute(&mut *db)
            .await?;
    }
    Ok(())
}

/// What a source's log lost before the consumer read it.
#[derive(Debug, Serialize, Deserialize, JsonSchema, sqlx::FromRow)]
pub struct Gap {
    pub source: String,
    /// Unknown if the log was replaced.
    pub records: Option<i64>,
    pub noticed_at: Time,
}

pub async fn gaps(db: &mut PgConnection, consumer: &str) -> sqlx::Result<Vec<Gap>> {
    let query = "
        SELECT source, sum(records)::bigint AS records, max(noticed_at) AS noticed_at FROM hookonce.gaps
        WHERE consumer = $1 GROUP BY source, records IS NULL ORDER BY 3";
    sqlx::query_as(query).bind(consumer).fetch_all(db).await
}
