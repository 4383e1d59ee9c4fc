//! Reads the index of the log.

use std::collections::{BTreeMap, BTreeSet};

use hookonce_broker::{Extent, Stretch};
use hookonce_schemas::search::term;
use hookonce_schemas::time::{self, Time};
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::query::Query;
use sqlx::{PgConnection, Postgres, Row};

use crate::delivery::{Delivery, Wanted};

/// For a transaction on the index. Its statistics lag far behind it while it is being filled.
pub const SETTINGS: &str =
    "SET LOCAL enable_seqscan = off; SET LOCAL jit = off; SET LOCAL plan_cache_mode = force_custom_plan";

/// Entities and terms are indexed within their era. `003_eras.sql` has the same shift.
pub fn era(offset: i64) -> i64 {
    offset >> 14
}

/// A term as it is stored: 16 bits of the era, and then 48 of its own.
pub fn term_in(era: i64, term: i64) -> i64 {
    era << 48 | term & ((1 << 48) - 1)
}

#[derive(Clone)]
pub struct Topic {
    pub id: i32,
    pub name: String,
    pub topic_id: String,
    pub search_by: Vec<String>,
    /// The next offset to index, by partition.
    pub positions: BTreeMap<i32, i64>,
}

impl Topic {
    /// Whether it is the index of the topic with this name and these partitions, and not of one that was replaced.
    pub fn is_of(&self, name: &str, partitions: &[Extent]) -> bool {
        let fits = |it: &Extent| *it.topic_id == *self.topic_id && self.next_offset(it) <= it.end;
        self.name == name && partitions.iter().all(fits)
    }

    pub fn next_offset(&self, extent: &Extent) -> i64 {
        self.positions.get(&extent.partition.number).copied().unwrap_or(0)
    }
}

/// Those that a console keeps, the newest first. An earlier release's would be misread, so they are left out.
pub async fn topics(db: &mut PgConnection) -> sqlx::Result<Vec<Topic>> {
    if !super::is_current(db).await? {
        return Ok(Vec::new());
    }
    let query = "
        SELECT id, name, topic_id, search_by, array_agg(partition), array_agg(next_offset)
        FROM hookonce.event_topics JOIN hookonce.event_positions ON topic = id WHERE kept_until > now() GROUP BY id ORDER BY id DESC";
    let topic = |(id, name, topic_id, search_by, partitions, offsets): (_, _, _, _, Vec<i32>, Vec<i64>)| Topic {
        id,
        name,
        topic_id,
        search_by,
        positions: partitions.into_iter().zip(offsets).collect(),
    };
    Ok(sqlx::query_as(query).fetch_all(db).await?.into_iter().map(topic).collect())
}

/// The records that a question is about. The index may hold others, which the log has deleted since.
#[derive(Default)]
pub struct Covered {
    topics: Vec<i32>,
    sources: Vec<String>,
    /// Where each topic's partitions begin in `starts` and `ends`, from one.
    bases: Vec<i32>,
    starts: Vec<i64>,
    ends: Vec<i64>,
}

impl Covered {
    /// `stretches` are those of every partition of one source, in order.
    pub fn add(&mut self, topic: i32, source: &str, stretches: &[Stretch]) {
        self.topics.push(topic);
        self.sources.push(source.to_owned());
        self.bases.push(self.starts.len() as i32 + 1);
        self.starts.extend(stretches.iter().map(|it| it.start));
        self.ends.extend(stretches.iter().map(|it| it.end));
    }

    pub fn is_empty(&self) -> bool {
        self.topics.is_empty()
    }

    fn eras(&self) -> Vec<i64> {
        let eras = self.starts.iter().zip(&self.ends).flat_map(|(start, end)| era(*start)..=era(end - 1));
        BTreeSet::from_iter(eras).into_iter().collect()
    }

    fn query(&self, sql: &'static str) -> Query<'static, Postgres, PgArguments> {
        sqlx::query(sql).bind(&self.topics).bind(&self.sources).bind(&self.bases).bind(&self.starts).bind(&self.ends)
    }
}

/// `covered` is a row for each topic, from `$1` to `$3`.
macro_rules! with_covered {
    ($($part:expr),*) => {
        concat!("WITH covered AS (SELECT * FROM unnest($1::int[], $2::text[], $3::int[]) AS it (topic, source, base))", $($part),*)
    };
}

/// Whether a delivery lies within what is covered of its partition.
macro_rules! is_covered {
    () => {
        " number >= ($4::bigint[])[base + partition] AND number < ($5::bigint[])[base + partition] "
    };
}

fn read(row: PgRow) -> sqlx::Result<Delivery> {
    Ok(Delivery {
        received_at: row.try_get("received_at")?,
        source: row.try_get("source")?,
        partition: row.try_get("partition")?,
        offset: row.try_get("number")?,
        event_id: row.try_get("id")?,
        event_type: row.try_get("name")?,
        entity: row.try_get("entity")?,
        account: row.try_get("account")?,
        time: time::parse(row.try_get("time")?).unwrap_or_default(),
        via: row.try_get("via")?,
    })
}

/// The first deliveries of the newest events that are wanted.
pub async fn newest(
    db: &mut PgConnection,
    covered: &Covered,
    Wanted { types, tenant, since, before }: Wanted<'_>,
    count_max: usize,
) -> sqlx::Result<Vec<Delivery>> {
    macro_rules! newest_of_type {
        () => {
            concat!(
                "SELECT * FROM hookonce.event_deliveries WHERE type = kind.id AND is_first AND",
                is_covered!(),
                "AND ($12::text IS NULL OR account IS NOT NULL AND split_part(account, '/', 1) = $12)
                AND received_at >= coalesce($7::timestamptz, '-infinity')
                AND (received_at, partition, number) < (coalesce($8::timestamptz, 'infinity'), $9::int, $10::bigint)
                ORDER BY received_at DESC, partition DESC, number DESC"
            )
        };
    }
    // Only the types with the newest events can be on the page at all.
    let query = with_covered!(
        ", leading_types AS (
            SELECT kind.id, name, source, base FROM covered JOIN hookonce.event_types kind USING (topic), LATERAL (",
        newest_of_type!(),
        " LIMIT 1) head WHERE name LIKE $6 ORDER BY received_at DESC, partition DESC, number DESC LIMIT $11)
        SELECT delivery.*, name, source FROM leading_types kind, LATERAL (",
        newest_of_type!(),
        " LIMIT $11) delivery ORDER BY received_at DESC, partition DESC, number DESC LIMIT $11"
    );
    hookonce_database::execute(db, "SET LOCAL enable_bitmapscan = off").await?;
    let query = covered.query(query).bind(hookonce_database::like(types)).bind(since);
    let query = query.bind(Time::from_timestamp_micros(before.0)).bind(before.1).bind(before.2);
    query.bind(count_max as i64).bind(tenant).try_map(read).fetch_all(db).await
}

/// The newest deliveries of the events with these IDs, and of those with `value` as their entity or a term.
pub async fn find(
    db: &mut PgConnection,
    covered: &Covered,
    (event_ids, value): (&[&str], Option<&str>),
    count_max: usize,
) -> sqlx::Result<Vec<Delivery>> {
    // Adding zero keeps the planner from taking the primary key, for a topic that it believes to be small.
    let query = with_covered!(
        "SELECT delivery.*, source, (SELECT name FROM hookonce.event_types WHERE id = type) FROM covered, LATERAL (
            (SELECT * FROM hookonce.event_deliveries WHERE hashtext(id) = ANY(ARRAY(SELECT hashtext(unnest($6::text[]))))
                AND id = ANY($6) AND topic + 0 = covered.topic AND",
        is_covered!(),
        "ORDER BY received_at DESC LIMIT $9)
            UNION (SELECT of_era.* FROM unnest($10::bigint[]) era, LATERAL (
                SELECT * FROM hookonce.event_deliveries WHERE number >> 14 = era AND hashtext(entity) = hashtext($7) AND entity = $7
                    AND topic + 0 = covered.topic AND",
        is_covered!(),
        "ORDER BY received_at DESC LIMIT $9) of_era ORDER BY received_at DESC LIMIT $9)
            UNION (SELECT * FROM hookonce.event_deliveries WHERE terms && $8::bigint[] AND topic + 0 = covered.topic AND",
        is_covered!(),
        "ORDER BY received_at DESC LIMIT $9)
        ) delivery ORDER BY received_at DESC LIMIT $9"
    );
    let eras = covered.eras();
    let terms = value.map(term).map(|term| Vec::from_iter(eras.iter().map(|era| term_in(*era, term))));
    let query = covered.query(query).bind(event_ids).bind(value).bind(terms);
    query.bind(count_max as i64).bind(eras).try_map(read).fetch_all(db).await
}

/// The places in the list, from zero, of the deliveries whose event the index has met before.
pub async fn repeats(db: &mut PgConnection, covered: &Covered, deliveries: &[Delivery]) -> sqlx::Result<Vec<i64>> {
    let query = with_covered!(
        "SELECT place - 1 FROM unnest($6::text[], $7::text[], $8::text[]) WITH ORDINALITY AS new (source, account, id, place)
        JOIN covered USING (source), LATERAL (
            SELECT FROM hookonce.event_deliveries WHERE hashtext(id) = hashtext(new.id) AND id = new.id
                AND account IS NOT DISTINCT FROM new.account AND topic + 0 = covered.topic AND",
        is_covered!(),
        "LIMIT 1) earlier"
    );
    let identities = || deliveries.iter().map(Delivery::identity);
    let query = covered.query(query).bind(Vec::from_iter(identities().map(|it| it.0)));
    let query =
        query.bind(Vec::from_iter(identities().map(|it| it.1))).bind(Vec::from_iter(identities().map(|it| it.2)));
    query.try_map(|row: PgRow| row.try_get(0)).fetch_all(db).await
}
