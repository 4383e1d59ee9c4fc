//! Seeded property tests. The engine, in batches of any size, must do what a plain model does one by one.

mod handler;
mod one_by_one;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use sqlx::{Connection, PgConnection};

use crate::rig::*;
use handler::{Event, Handler, Kind};
use one_by_one::Model;

async fn run(db: &mut PgConnection, sql: &str) -> Vec<String> {
    database::rows(db, sql).await.unwrap()
}

async fn reset(db: &mut PgConnection, tables: usize) {
    let table = |n| {
        format!(
            "CREATE TABLE t{n} (key text PRIMARY KEY, value int NOT NULL CHECK (value >= 0), id text, state text DEFAULT 'created', born int);
            CREATE TABLE l{n} (key text, item int, value int NOT NULL CHECK (value >= 0), id text, born int, PRIMARY KEY (key, item));"
        )
    };
    let schema = "DROP SCHEMA IF EXISTS public, hookonce CASCADE; CREATE SCHEMA public;
        CREATE TABLE balances (key text PRIMARY KEY, total int CHECK (total >= 0)); CREATE TABLE journal (turn serial, note text);";
    run(db, &format!("{schema}{}", (0..tables).map(table).collect::<String>())).await;
}

async fn dump(db: &mut PgConnection, tables: usize) -> Vec<String> {
    let rows: String =
        (0..tables).map(|n| format!("SELECT 't{n}', key, value, state, born FROM t{n} ORDER BY key;")).collect();
    let lines: String =
        (0..tables).map(|n| format!("SELECT 'l{n}', key, item, value, born FROM l{n} ORDER BY key, item;")).collect();
    let rest = "SELECT * FROM balances ORDER BY key; SELECT note FROM journal ORDER BY turn;
        SELECT event_id, name, outcome FROM hookonce.ledger JOIN hookonce.handlers ON id = handler ORDER BY 1, 2;
        SELECT event_id, name FROM hookonce.held JOIN hookonce.handlers ON handlers.id = handler ORDER BY held.id";
    run(db, &(rows + &lines + rest)).await
}

/// `SEEDS=1000` looks further.
fn seeds(default: u64) -> std::ops::Range<u64> {
    0..std::env::var("SEEDS").map_or(default, |count| count.parse().unwrap())
}

#[tokio::test]
async fn a_batch_equals_its_events_one_by_one() {
    let database = Database::new("").await;
    let db = &mut PgConnection::connect(&database.url).await.unwrap();
    let mut outcomes = BTreeSet::new();
    for seed in seeds(80) {
        let rng = &mut Rng::with_seed(seed);
        let handlers: Vec<_> = (0..rng.usize(1..5)).map(|_| Handler::random(rng)).collect();
        let events: Vec<_> = (0..40).map(|number| Event::random(rng, number)).collect();
        reset(db, handlers.len()).await;
        let mut engine = lab::engine(
            &database,
            &handlers.iter().enumerate().map(|(number, it)| it.toml(number)).collect::<String>(),
        );
        engine.prepare().await.unwrap();
        let mut model = Model::default();

        for turn in 0..12 {
            let key = format!("k{}", rng.u8(..4));
            match rng.u8(..6) {
                0 => {
                    model.retry_all(&handlers);
                    run(db, "UPDATE hookonce.held SET due_at = '2000-01-01'::timestamptz + id * interval '1s'").await;
                    // The engine's own timers and wake-ups would try events that the model does not.
                    let left = "UPDATE hookonce.held SET due_at = 'infinity' WHERE extract(year FROM due_at) <> 2000; SELECT FROM hookonce.held WHERE due_at < now()";
                    while !run(db, left).await.is_empty() {
                        engine.retry().await.unwrap();
                    }
                }
                1 => {
                    model.tables.balances.entry(key.clone()).or_insert(5);
                    run(db, &format!("INSERT INTO balances VALUES ('{key}', 5) ON CONFLICT DO NOTHING")).await;
                    let number = rng.usize(..handlers.len());
                    model.tables.rows.entry((number, key.clone())).or_insert((0, "created"));
                    run(db, &format!("INSERT INTO t{number} VALUES ('{key}', 0) ON CONFLICT DO NOTHING")).await;
                }
                _ => {
                    let batch: Vec<_> =
                        (0..[1, 3, 10, 30][rng.usize(..4)]).map(|_| &events[rng.usize(..events.len())]).collect();
                    batch.iter().for_each(|event| model.deliver(&handlers, event));
                    engine
                        .apply_all(&batch.iter().map(|it| it.record()).collect::<Vec<_>>(), None, false)
                        .await
                        .unwrap();
                }
            }
            assert_eq!(dump(db, handlers.len()).await, model.dump(), "seed {seed}, turn {turn}, {handlers:?}");
        }
        outcomes.extend(model.ledger.into_values());
    }
    assert_eq!(Vec::from_iter(outcomes), ["applied", "dead", "skipped", "stale", "waiting"]);
}

#[tokio::test]
async fn any_order_and_repetition_ends_in_the_same_rows() {
    let database = Database::new("").await;
    let db = &mut PgConnection::connect(&database.url).await.unwrap();
    reset(db, 1).await;
    let handler = Handler::plain(Kind::Latest { deletes: true, waits_for_row: false });
    let mut engine = lab::engine(&database, &handler.toml(0));
    engine.prepare().await.unwrap();
    for seed in seeds(40) {
        let rng = &mut Rng::with_seed(seed);
        let events: Vec<_> = (0..25).map(|number| Event::random(rng, number)).collect();
        let mut newest = BTreeMap::new();
        for event in events.iter().filter(|it| it.value >= 0 || it.kind == "deleted") {
            let known = newest.entry(&event.key).or_insert(event);
            *known = std::cmp::max_by_key(event, known, |it| it.stamp());
        }
        let expected: Vec<_> = newest
            .values()
            .filter(|it| it.kind != "deleted")
            .map(|it| format!("{}|{}|{}", it.key, it.value, it.id))
            .collect();

        for _ in 0..3 {
            run(
                db,
                "DELETE FROM t0; DELETE FROM hookonce.ledger; DELETE FROM hookonce.guards; DELETE FROM hookonce.held",
            )
            .await;
            let mut deliveries: Vec<_> =
                events.iter().flat_map(|event| vec![event.record(); rng.usize(1..4)]).collect();
            rng.shuffle(&mut deliveries);
            for batch in deliveries.chunks(rng.usize(1..60)) {
                engine.apply_all(batch, None, false).await.unwrap();
            }
            assert_eq!(run(db, "SELECT key, value, id FROM t0 ORDER BY 1").await, expected, "seed {seed}");
        }
    }
}

#[tokio::test]
async fn any_order_and_repetition_ends_in_the_same_lines() {
    let database = Database::new("").await;
    let db = &mut PgConnection::connect(&database.url).await.unwrap();
    reset(db, 1).await;
    run(db, "INSERT INTO balances SELECT 'k' || n, 2 FROM generate_series(0, 3) n").await;
    let handlers = [Handler { computes: true, ..Handler::plain(Kind::List { deletes: true }) }];
    let mut engine = lab::engine(&database, &handlers[0].toml(0));
    for seed in seeds(40) {
        let (rng, mut model) = (&mut Rng::with_seed(seed), Model::default());
        model.tables.balances.extend((0..4).map(|n| (format!("k{n}"), 2)));
        let events: Vec<_> = (0..25).map(|number| Event::random(rng, number)).collect();
        events.iter().for_each(|event| model.deliver(&handlers, event));
        let expected =
            Vec::from_iter(model.tables.lines.iter().map(|((_, key, item), value)| format!("{key}|{item}|{value}")));

        let mut deliveries: Vec<_> = events.iter().flat_map(|event| vec![event.record(); rng.usize(1..4)]).collect();
        rng.shuffle(&mut deliveries);
        for batch in deliveries.chunks(rng.usize(1..60)) {
            engine.apply_all(batch, None, false).await.unwrap();
        }
        assert_eq!(run(db, "SELECT key, item, value FROM l0 ORDER BY 1, 2").await, expected, "seed {seed}");
        run(db, "DELETE FROM l0; DELETE FROM hookonce.ledger; DELETE FROM hookonce.guards; DELETE FROM hookonce.held")
            .await;
    }
}

#[tokio::test]
async fn one_bad_event_stops_nothing_in_a_large_set_of_upserts() {
    let database = Database::new("").await;
    let db = &mut PgConnection::connect(&database.url).await.unwrap();
    let kind = Kind::Latest { deletes: false, waits_for_row: false };
    let handlers = [Handler::plain(kind)];
    for seed in seeds(12) {
        let rng = &mut Rng::with_seed(seed);
        let (bad_in_100, keys) = ([1, 5, 30, 100][seed as usize % 4], [50, 400, 100_000][seed as usize % 3]);
        let event = |number| Event {
            key: format!("k{}", rng.u32(..keys)),
            value: if rng.u8(..100) < bad_in_100 { -1 } else { number as i64 },
            ..Event::random(rng, number)
        };
        let (events, mut model): (Vec<_>, _) = ((0..400).map(event).collect(), Model::default());
        events.iter().for_each(|event| model.deliver(&handlers, event));
        reset(db, 1).await;
        let records: Vec<_> = events.iter().map(Event::record).collect();
        lab::engine(&database, &handlers[0].toml(0)).apply_all(&records, None, false).await.unwrap();
        assert_eq!(dump(db, 1).await, model.dump(), "seed {seed}");
    }
}
