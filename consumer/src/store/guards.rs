//! The last event applied to each entity.

use hookonce_schemas::envelope::Rank;
use sqlx::postgres::PgRow;
use sqlx::{PgConnection, Row};

use super::column;
use crate::order::latest::Stamp;
use crate::plan::Key;

/// Locks the guards of these sorted keys, creating those that are new, and gives what each holds.
pub async fn lock(db: &mut PgConnection, keys: &[Key<'_>]) -> sqlx::Result<Vec<Option<Stamp>>> {
    // The second alone would do, but it writes each row anew just to lock it.
    const QUERIES: [&str; 2] = [
        "SELECT guard.* FROM unnest($1::text[], $2::int[]) AS wanted (entity, handler), LATERAL (
            SELECT entity, handler, version::text, rank, tie, event_id, digest, sequence::text FROM hookonce.guards
            WHERE (entity, handler) = (wanted.entity, wanted.handler) FOR NO KEY UPDATE) guard",
        "INSERT INTO hookonce.guards AS guard (entity, handler) SELECT * FROM unnest($1::text[], $2::int[])
        ON CONFLICT (entity, handler) DO UPDATE SET rank = guard.rank
        RETURNING entity, handler, version::text, rank, tie, event_id, digest, sequence::text",
    ];
    let mut locked: Vec<Option<Option<Stamp>>> = vec![None; keys.len()];
    for query in QUERIES {
        let wanted: Vec<_> = keys.iter().zip(&locked).filter(|(_, it)| it.is_none()).map(|(key, _)| key).collect();
        if wanted.is_empty() {
            break;
        }
        let query = sqlx::query(query).bind(column(&wanted, |it| it.0)).bind(column(&wanted, |it| it.1));
        for row in query.fetch_all(&mut *db).await? {
            if let Ok(slot) = keys.binary_search(&(row.try_get(0)?, row.try_get(1)?)) {
                locked[slot] = Some(stamp(&row)?);
            }
        }
    }
    Ok(locked.into_iter().map(Option::flatten).collect())
}

fn stamp(row: &PgRow) -> sqlx::Result<Option<Stamp>> {
    let Some(version) = row.try_get::<Option<&str>, _>(2)? else { return Ok(None) };
    Ok(Some(Stamp {
        version: version.parse().map_err(sqlx::Error::decode)?,
        rank: Rank::ALL.get(row.try_get::<i16, _>(3)? as usize).copied().unwrap_or_default(),
        tie: row.try_get(4)?,
        sequence: row.try_get::<Option<&str>, _>(7)?.and_then(|text| text.parse().ok()),
        event_id: row.try_get(5)?,
        digest: row.try_get(6)?,
    }))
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
