//! Sources that a consumer takes on after its first start. What they held before is left for `replay`.

use hookonce_broker::Partition;
use hookonce_schemas::time::Time;
use sqlx::PgConnection;

use super::column;
use crate::model::position::Position;
use crate::model::program::Program;

/// Before the deployment takes over. A source is not added if the deployment that is being replaced reads it, or if a
/// handler comes back to it: the consumer then goes on where it stood.
pub async fn note(db: &mut PgConnection, program: &Program, added_at: Time) -> sqlx::Result<()> {
    let query = "
        WITH wanted AS (SELECT * FROM unnest($2::int[], $3::text[]) AS wanted (id, source)),
        read AS (SELECT source FROM hookonce.positions WHERE consumer = $1)
        INSERT INTO hookonce.added_sources SELECT $1, source, $4 FROM (
            SELECT source FROM wanted WHERE EXISTS (SELECT FROM read)
            EXCEPT SELECT unnest(coalesce(sources, ARRAY(TABLE read))) FROM hookonce.consumers WHERE name = $1
            EXCEPT SELECT source FROM wanted JOIN hookonce.handlers USING (id) WHERE source = ANY(coalesce(sources, ARRAY(TABLE read)))) added
        ON CONFLICT DO NOTHING";
    let wanted = program.handlers.iter().flat_map(|it| it.spec.source.iter().map(|source| (it.identity.id, source)));
    let (ids, sources): (Vec<_>, Vec<_>) = wanted.unzip();
    sqlx::query(query)
        .bind(&program.registration.consumer)
        .bind(ids)
        .bind(sources)
        .bind(added_at)
        .execute(&mut *db)
        .await?;
    for handler in &program.handlers {
        let query = "
            UPDATE hookonce.handlers SET sources = ARRAY(SELECT DISTINCT unnest(sources || $2))
            WHERE id = $1 AND NOT coalesce(sources @> $2, false)";
        sqlx::query(query).bind(handler.identity.id).bind(&handler.spec.source[..]).execute(&mut *db).await?;
    }
    Ok(())
}

/// Each source whose positions are yet to be set, and when it was added.
pub async fn pending(db: &mut PgConnection, consumer: &str) -> sqlx::Result<Vec<(String, Time)>> {
    let query = "SELECT source, added_at FROM hookonce.added_sources WHERE consumer = $1";
    sqlx::query_as(query).bind(consumer).fetch_all(db).await
}

/// Sets the positions of a pending source, unless another process just has.
pub async fn begin(
    db: &mut PgConnection,
    consumer: &str,
    source: &str,
    new: &[(Partition, Position)],
) -> sqlx::Result<()> {
    let query = "
        WITH taken AS (DELETE FROM hookonce.added_sources WHERE (consumer, source) = ($1, $2) RETURNING source)
        INSERT INTO hookonce.positions (consumer, source, partition, topic_id, next_offset, origin)
        SELECT $1, source, new.*, start FROM taken, unnest($3::int[], $4::text[], $5::bigint[]) AS new (partition, topic_id, start)
        ON CONFLICT (consumer, source, partition) DO UPDATE
        SET (topic_id, next_offset, fingerprint, origin) = (excluded.topic_id, excluded.next_offset, NULL, excluded.origin)";
    let query = sqlx::query(query).bind(consumer).bind(source).bind(column(new, |(partition, _)| partition.number));
    let query = query.bind(column(new, |(_, it)| it.topic_id.as_str())).bind(column(new, |(_, it)| it.next_offset));
    query.execute(db).await.map(drop)
}
