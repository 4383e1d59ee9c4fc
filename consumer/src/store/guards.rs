//! The last event applied to each entity.

use hookonce_schemas::envelope::Rank;
use sqlx::{PgConnection, Row};

use super::column;
use crate::order::latest::Stamp;
use crate::plan::Key;

/// Creates and locks the guards of these sorted keys, and gives what each holds.
pub async fn lock(db: &mut PgConnection, keys: &[Key<'_>]) -> sqlx::Result<Vec<Option<Stamp>>> {
    let mut stamps = vec![None; keys.len()];
    if keys.is_empty() {
        return Ok(stamps);
    }
    let query = "
        INSERT INTO hookonce.guards AS guard (entity, handler) SELECT * FROM unnest($1::text[], $2::int[])
        ON CONFLICT (entity, handler) DO UPDATE SET rank = guard.rank
        RETURNING entity, handler, version::text, rank, tie, event_id, digest, sequence::text";
    for row in sqlx::query(query).bind(column(keys, |it| it.0)).bind(column(keys, |it| it.1)).fetch_all(db).await? {
        let Some(version) = row.try_get::<Option<&str>, _>(2)? else { continue };
        let Ok(slot) = keys.binary_search(&(row.try_get(0)?, row.try_get(1)?)) else { continue };
        stamps[slot] = Some(Stamp {
            version: version.parse().map_err(sqlx::Error::decode)?,
            rank: Rank::ALL.get(row.try_get::<i16, _>(3)? as usize).copied().unwrap_or_default(),
            tie: row.try_get(4)?,
            sequence: row.try_get::<Option<&str>, _>(7)?.and_then(|text| text.parse().ok()),
            event_id: row.try_get(5)?,
            digest: row.try_get(6)?,
        });
    }
    Ok(stamps)
}

pub async fn store(db: &mut PgConnection, rows: &[(Key<'_>, &Stamp)]) -> sqlx::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let query = "
        INSERT INTO hookonce.guards (entity, handler, version, rank, tie, event_id, digest, sequence)
        SELECT * FROM unnest($1::text[], $2::int[], $3::text[]::numeric[], $4::smallint[], $5::text[], $6::text[], $7::bigint[],
            $8::text[]::numeric[])
        ON CONFLICT (entity, handler) DO UPDATE SET (version, rank, tie, event_id, digest, sequence) =
            (excluded.version, excluded.rank, excluded.tie, excluded.event_id, excluded.digest, excluded.sequence)";
    sqlx::query(query)
        .bind(column(rows, |(key, _)| key.0))
        .bind(column(rows, |(key, _)| key.1))
        .bind(column(rows, |(_, stamp)| stamp.version.to_string()))
        .bind(column(rows, |(_, stamp)| stamp.rank as i16))
        .bind(column(rows, |(_, stamp)| stamp.tie.as_deref()))
        .bind(column(rows, |(_, stamp)| stamp.event_id.as_str()))
        .bind(column(rows, |(_, stamp)| stamp.digest))
        .bind(column(rows, |(_, stamp)| stamp.sequence.map(|it| it.to_string())))
        .execute(db)
        .await
        .map(drop)
}
