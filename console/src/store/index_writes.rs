//! Fills the index of the log, and empties it as the log forgets.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

use hookonce_schemas::time;
use sqlx::PgConnection;

use super::index::{Topic, era, term_in};
use crate::delivery::Delivery;

const DELETED_AT_ONCE: i64 = 5000;

/// Gives the ID of a new, empty index. Any other of this topic's name is given up.
pub async fn begin(db: &mut PgConnection, name: &str, topic_id: &str, search_by: &[String]) -> sqlx::Result<i32> {
    let query = "
        WITH former AS (UPDATE hookonce.event_topics SET kept_until = '-infinity' WHERE name = $1)
        INSERT INTO hookonce.event_topics (name, topic_id, search_by, kept_until) VALUES ($1, $2, $3, now()) RETURNING id";
    sqlx::query_scalar(query).bind(name).bind(topic_id).bind(search_by).fetch_one(db).await
}

/// Puts its end off, and gives each of its partitions a position.
pub async fn keep(db: &mut PgConnection, topic: i32, partitions: i32, retention: Duration) -> sqlx::Result<()> {
    let query = "
        WITH kept AS (
            UPDATE hookonce.event_topics SET kept_until = now() + least($3, 3e9) * interval '1s' + interval '2h'
            WHERE id = $1 AND kept_until < now() + least($3, 3e9) * interval '1s' + interval '1h')
        INSERT INTO hookonce.event_positions SELECT $1, generate_series(0, $2 - 1), 0 ON CONFLICT DO NOTHING";
    sqlx::query(query).bind(topic).bind(partitions).bind(retention.as_secs_f64()).execute(db).await.map(drop)
}

/// Adds the next deliveries of a topic, each with its terms, and gives the positions after them. It fails if the
/// stored positions are not the topic's: another console has moved them, or the database was restored.
pub async fn add(
    db: &mut PgConnection,
    topic: &Topic,
    new: &[(Delivery, Vec<i64>)],
) -> sqlx::Result<BTreeMap<i32, i64>> {
    let moved = BTreeMap::from_iter(new.iter().map(|(it, _)| (it.partition, it.offset + 1)));
    let query = "
        UPDATE hookonce.event_positions SET next_offset = new FROM unnest($2::int[], $3::bigint[], $4::bigint[]) AS moved (number, old, new)
        WHERE (topic, partition, next_offset) = ($1, number, old)";
    let query = sqlx::query(query).bind(topic.id).bind(Vec::from_iter(moved.keys().copied()));
    let query = query.bind(Vec::from_iter(moved.keys().map(|it| topic.positions.get(it).copied())));
    if query.bind(Vec::from_iter(moved.values().copied())).execute(&mut *db).await?.rows_affected()
        != moved.len() as u64
    {
        return Err(sqlx::Error::RowNotFound);
    }
    let types = type_ids(db, topic.id, new.iter().map(|(it, _)| it.event_type.as_str()).collect()).await?;
    // Adding zero keeps the planner from taking the primary key, for a topic that it believes to be small.
    // `FROM unnest` would first copy each array.
    let query = "
        INSERT INTO hookonce.event_deliveries (topic, is_first, partition, number, received_at, type, id, entity, account, time, via, terms)
        SELECT $1, is_first_here AND (
                SELECT true FROM hookonce.event_deliveries WHERE hashtext(id) = hashtext(new.id) AND id = new.id
                    AND account IS NOT DISTINCT FROM new.account AND topic + 0 = $1 LIMIT 1) IS NULL,
            partition, number, received_at, type, id, entity, account, time, via, terms::bigint[]
        FROM (SELECT unnest($2::bool[]), unnest($3::int[]), unnest($4::bigint[]), unnest($5::timestamptz[]), unnest($6::int[]),
            unnest($7::text[]), unnest($8::text[]), unnest($9::text[]), unnest($10::text[]), unnest($11::text[]), unnest($12::text[])
        ) AS new (is_first_here, partition, number, received_at, type, id, entity, account, time, via, terms)";
    let (mut seen, all) = (HashSet::new(), || new.iter().map(|(it, _)| it));
    // Postgres has no ragged arrays, so each goes as text.
    let spelled = |offset: i64, terms: &[i64]| {
        format!("{{{}}}", Vec::from_iter(terms.iter().map(|term| term_in(era(offset), *term).to_string())).join(","))
    };
    sqlx::query(query)
        .bind(topic.id)
        .bind(Vec::from_iter(all().map(|it| seen.insert(it.identity()))))
        .bind(Vec::from_iter(all().map(|it| it.partition)))
        .bind(Vec::from_iter(all().map(|it| it.offset)))
        .bind(Vec::from_iter(all().map(|it| it.received_at)))
        .bind(Vec::from_iter(all().map(|it| types.get(&it.event_type).copied())))
        .bind(Vec::from_iter(all().map(|it| it.event_id.as_str())))
        .bind(Vec::from_iter(all().map(|it| it.entity.as_deref())))
        .bind(Vec::from_iter(all().map(|it| it.account.as_deref())))
        .bind(Vec::from_iter(all().map(|it| time::format(it.time))))
        .bind(Vec::from_iter(all().map(|it| it.via.as_str())))
        .bind(Vec::from_iter(new.iter().map(|(it, terms)| (!terms.is_empty()).then(|| spelled(it.offset, terms)))))
        .execute(db)
        .await?;
    Ok(moved)
}

async fn type_ids(db: &mut PgConnection, topic: i32, names: BTreeSet<&str>) -> sqlx::Result<HashMap<String, i32>> {
    let query = "
        WITH known AS (SELECT name, id FROM hookonce.event_types WHERE topic = $1 AND name = ANY($2)),
        new AS (
            INSERT INTO hookonce.event_types (topic, name)
            SELECT $1, name FROM unnest($2::text[]) name WHERE name NOT IN (SELECT name FROM known) RETURNING name, id)
        SELECT * FROM known UNION ALL SELECT * FROM new";
    Ok(sqlx::query_as(query).bind(topic).bind(Vec::from_iter(names)).fetch_all(db).await?.into_iter().collect())
}

/// Deletes some of the deliveries before a partition's oldest offset, and gives whether more may be left. An event
/// that has a later delivery is listed by that from now on.
pub async fn expire(db: &mut PgConnection, topic: i32, partition: i32, oldest: i64) -> sqlx::Result<bool> {
    let query = "
        WITH gone AS (
            DELETE FROM hookonce.event_deliveries WHERE ctid = ANY(ARRAY(
                SELECT ctid FROM hookonce.event_deliveries WHERE (topic, partition) = ($1, $2) AND number < $3 ORDER BY number LIMIT $4))
            RETURNING id, account, is_first),
        promoted AS (
            UPDATE hookonce.event_deliveries SET is_first = true WHERE ctid = ANY(ARRAY(
                SELECT (SELECT ctid FROM hookonce.event_deliveries WHERE hashtext(id) = hashtext(gone.id) AND id = gone.id
                        AND account IS NOT DISTINCT FROM gone.account AND topic + 0 = $1 AND (partition <> $2 OR number >= $3)
                        ORDER BY received_at LIMIT 1)
                FROM gone WHERE is_first)))
        SELECT count(*) = $4 FROM gone";
    sqlx::query_scalar(query).bind(topic).bind(partition).bind(oldest).bind(DELETED_AT_ONCE).fetch_one(db).await
}

/// Deletes some of an index that nobody keeps, and gives whether there was one.
pub async fn clear_abandoned(db: &mut PgConnection) -> sqlx::Result<bool> {
    let find = "SELECT id FROM hookonce.event_topics WHERE kept_until < now() ORDER BY id LIMIT 1";
    let Some::<i32>(topic) = sqlx::query_scalar(find).fetch_optional(&mut *db).await? else { return Ok(false) };
    let query = "
        WITH gone AS (
            DELETE FROM hookonce.event_deliveries
            WHERE ctid = ANY(ARRAY(SELECT ctid FROM hookonce.event_deliveries WHERE topic = $1 ORDER BY partition, number LIMIT $2)) RETURNING 1)
        DELETE FROM hookonce.event_topics WHERE id = $1 AND (SELECT count(*) FROM gone) < $2";
    sqlx::query(query).bind(topic).bind(DELETED_AT_ONCE).execute(db).await.map(|_| true)
}
