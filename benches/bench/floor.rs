//! What Postgres alone allows: the same dedup, version check and write in pgbench, with no log and no JSON.

use std::process::Command;
use std::time::Instant;

use crate::rig::{Rig, services};
use crate::work::{self, SCHEMA};

/// New events in a transaction. With their repeats, that is a little more than in one of ours.
const BATCH: u64 = 2000;

const TABLES: &str = r#"
    CREATE TABLE seen (event text COLLATE "C" PRIMARY KEY, at timestamptz DEFAULT now());
    CREATE TABLE guards (entity text COLLATE "C" PRIMARY KEY, version bigint) WITH (fillfactor = 70);
    CREATE FUNCTION one_by_one(ids text[], numbers bigint[]) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
        FOR i IN 1 .. cardinality(ids) LOOP
            INSERT INTO subscriptions VALUES (ids[i], 'cus_' || ids[i], 'active', numbers[i], to_timestamp(numbers[i])) {conflict};
        END LOOP;
    END $$"#;

const SCRIPT: &str = r"
\set last :first + :batch - 1
WITH fresh AS (
    INSERT INTO seen SELECT 'evt_' || left(md5(n::text), 14) || lpad(n::text, 10, '0')
    FROM (SELECT generate_series(:first::bigint, :last::bigint) UNION ALL SELECT generate_series(:first::bigint, :last::bigint, 10)) AS sent (n)
    ON CONFLICT DO NOTHING RETURNING right(event, 10)::bigint AS n
), newest AS (
    INSERT INTO guards SELECT 'sub_' || lpad((n * 7919 % :entities)::text, 24, '0'), n FROM fresh
    ON CONFLICT (entity) DO UPDATE SET version = excluded.version WHERE guards.version < excluded.version RETURNING entity, version
) {write};
\set first :last + 1
";

pub const SET_BASED: &str = "INSERT INTO subscriptions SELECT entity, 'cus_' || entity, 'active', version, to_timestamp(version) FROM newest {conflict}";
pub const IN_A_LOOP: &str = "SELECT one_by_one(array_agg(entity), array_agg(version)) FROM newest";

/// Deliveries a second, on one connection.
pub async fn rate(write: &str, events: u64, entities: u64) -> f64 {
    let events = events.next_multiple_of(BATCH);
    let with_conflict = |sql: &str| sql.replace("{conflict}", work::ON_CONFLICT);
    let rig = Rig::new(&with_conflict(&format!("{SCHEMA}{TABLES}")), "").await;
    rig.write("script.sql", with_conflict(&SCRIPT.replace("{write}", write)));
    rig.db.run("CHECKPOINT").await;
    let arguments = format!(
        "-n -M prepared -f script.sql -t {} -D first=0 -D batch={BATCH} -D entities={entities}",
        events / BATCH
    );
    let began = Instant::now();
    services::run(Command::new("pgbench").current_dir(&rig.dir).args(arguments.split(' ')).arg(&rig.db.url));
    let rate = events as f64 * 1.1 / began.elapsed().as_secs_f64();
    work::check(&rig, "subscriptions", events, entities).await;
    rate
}
