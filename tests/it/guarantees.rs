//! A test for each guarantee, named after it. Those of order are in `model`, and of keys in `dispatch`.

use std::time::{Duration, Instant};

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::rig::services::{Own, SHARED};
use crate::rig::*;

const TALLY: &str = "SELECT count(*), count(DISTINCT event), sum(n) FROM effects";

#[tokio::test]
async fn acknowledged_means_stored() {
    let kafka = Own::new("kafka");
    let rig = Rig::on(&kafka.up(), Database::new(EFFECTS).await, APPEND);
    let (run, url) = rig.serve("run").await;
    deliver(&url, &numbered([1]), 1).await;

    kafka.down();
    let asked_at = Instant::now();
    let answer = post(&url, numbered([2])[0].to_string()).await.unwrap();
    assert!(asked_at.elapsed() < Duration::from_secs(4), "providers give up after 5 s");
    assert_eq!(answer.status(), 503);
    assert!(answer.headers().contains_key("retry-after"));
    run.readiness(503, "Kafka").await;

    kafka.up();
    deliver(&url, &numbered([2, 3]), 1).await;
    run.readiness(200, "").await;
    rig.db.until("SELECT event FROM effects ORDER BY 1", &["e1", "e2", "e3"]).await;
}

#[tokio::test]
async fn acknowledged_means_stored_when_the_broker_stops_and_then_sigterm_comes() {
    let kafka = Own::new("kafka");
    let rig = Rig::on(&kafka.up(), Database::new(EFFECTS).await, APPEND);
    let (run, url) = rig.serve("run").await;
    deliver(&url, &numbered(1..=50), 8).await;
    kafka.down();
    let mut unanswered = TcpStream::connect(url.trim_start_matches("http://")).await.unwrap();
    let body = numbered([51])[0].to_string();
    let head = format!("X-Signature: {}\r\nContent-Length: {}", hmac_hex("shop secret", &body), body.len());
    unanswered.write_all(format!("POST /in/shop HTTP/1.1\r\n{head}\r\n\r\n{body}").as_bytes()).await.unwrap();
    http().get(format!("{url}/healthz")).send().await.unwrap();

    let (stopped_at, mut answer) = (Instant::now(), String::new());
    run.stop().await;
    assert!(stopped_at.elapsed() < Duration::from_secs(10), "the deadline that the docs give");
    let _ = unanswered.read_to_string(&mut answer).await;
    assert!(!answer.starts_with("HTTP/1.1 200"), "{answer}");
    kafka.up();
    let _consumer = rig.spawn("consume");
    rig.db.until(TALLY, &["50|50|1275"]).await;
}

/// With this property, any record that the broker refuses ends the producer for good.
#[tokio::test]
async fn acknowledged_means_stored_through_a_fatal_error_of_the_producer() {
    let rig = Rig::new(EFFECTS, APPEND).await;
    rig.start("consume").await.stop().await;
    let source = format!("properties.'enable.gapless.guarantee' = true\n{SHOP}max_body = '10MiB'\n");
    rig.configure(&(source + &lab::handler_sections("team", APPEND)));
    let (run, url) = rig.serve("run").await;
    deliver(&url, &numbered([1]), 1).await;
    let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(9 << 20).collect();
    let over_the_topics_limit = json!({ "id": "big", "n": 100, "pad": noise }).to_string();
    assert_ne!(post(&url, over_the_topics_limit).await.unwrap().status(), 200);
    deliver(&url, &numbered([2, 3]), 1).await;
    run.logs("the Kafka producer failed for good").await;
    rig.settle().await;
    assert_eq!(rig.db.rows(TALLY).await, ["3|3|6"]);
}

#[tokio::test]
async fn nothing_unverified_is_stored() {
    let rig = Rig::new(EFFECTS, APPEND).await;
    let (ingest, url) = rig.serve("ingest").await;
    let forged = numbered([666])[0].to_string();
    let good = hmac_hex("shop secret", &forged);
    for signature in
        [None, Some(""), Some(&good[..62]), Some(&hmac_hex("other", &forged)), Some(&hmac_hex("shop secret", "other"))]
    {
        let request = signature
            .into_iter()
            .fold(http().post(format!("{url}/in/shop")), |it, value| it.header("X-Signature", value));
        assert_eq!(request.body(forged.clone()).send().await.unwrap().status(), 401, "{signature:?}");
    }
    deliver(&url, &numbered([1]), 1).await;
    assert_eq!(rig.bodies().await, [numbered([1])[0].to_string()]);
    let log = ingest.log();
    assert!(log.contains("fits none of the source's secrets") && log.contains("header is missing"), "{log}");
    assert!(!log.contains("shop secret") && !log.contains("e666"), "{log}");
}

#[tokio::test]
async fn once_through_kills_and_rebalances() {
    let mut rig = Rig::new(EFFECTS, APPEND).await;
    let other = Database::new(EFFECTS).await;
    rig.partitions = 12;
    let (team, late) = (lab::handler_sections("team", APPEND), lab::handler_sections("late", APPEND));
    rig.configure(&format!(
        "{SHOP}[consumers.team]\nbatch_size = 50\n{team}[consumers.late]\ndatabase = \"{}\"\n{late}",
        other.url
    ));
    let mut bodies = numbered((1..=20_000).chain((1..=20_000).step_by(10)));
    fastrand::Rng::with_seed(1).shuffle(&mut bodies);

    let ((_first, one), (_second, two)) = (rig.serve("ingest").await, rig.serve("ingest").await);
    let mut consumers =
        vec![rig.start("consume team").await, rig.start("consume team").await, rig.start("consume team").await];
    for (round, part) in bodies.chunks(5500).enumerate() {
        let (left, right) = part.split_at(part.len() / 2);
        let kill_in_mid_flow = async {
            let before = &rig.db.rows("SELECT count(*) FROM effects").await[0];
            rig.db.until(&format!("SELECT count(*) > {before} + 200 FROM effects"), &["t"]).await;
            consumers[round % 3] = rig.spawn("consume team");
        };
        tokio::join!(deliver(&one, left, 32), deliver(&two, right, 32), kill_in_mid_flow);
    }
    consumers.push(rig.spawn("consume team"));
    let status = rig.cli("status --wait --timeout 3m --consumer team --json").await.json();
    assert_eq!(rig.db.rows(TALLY).await, ["20000|20000|200010000"]);
    assert_eq!(status["consumers"][0]["handlers"][0]["applied"], 20_000);
    assert!(status["consumers"][0]["handlers"][0]["duplicates"].as_i64().unwrap() >= 2000);

    let _late = rig.spawn("consume late");
    rig.settle().await;
    assert_eq!(other.rows(TALLY).await, ["20000|20000|200010000"]);
}

/// The backlog is slow enough to outlast the consumer's next look at its positions.
#[tokio::test]
async fn once_no_position_is_committed_ahead_of_its_effects_while_a_backlog_is_read_ahead() {
    let rig = Rig::new(EFFECTS, APPEND).await;
    rig.configure(&format!("{SHOP}[consumers.team]\nbatch_size = 20\n{}", lab::handler_sections("team", APPEND)));
    let (_ingest, url) = rig.serve("ingest").await;
    rig.start("consume").await.stop().await;
    let watch = "CREATE TABLE leads (records bigint);
        CREATE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO leads SELECT sum(next_offset) - (SELECT count(*) FROM effects) FROM hookonce.positions;
            PERFORM pg_sleep(0.05);
            RETURN NULL;
        END $$;
        CREATE TRIGGER watch AFTER UPDATE ON hookonce.positions EXECUTE FUNCTION watch()";
    rig.db.run(watch).await;
    deliver(&url, &numbered(1..=2000), 32).await;
    let _consumer = rig.spawn("consume");
    rig.settle().await;
    assert_eq!(rig.db.rows("SELECT max(records) FROM leads").await, ["0"]);
    assert_eq!(rig.db.rows(TALLY).await, ["2000|2000|2001000"]);
}

#[tokio::test]
async fn once_for_twenty_deliveries_at_once_and_another_after_a_restart() {
    let api = Receiver::accepting().await;
    let rig = Rig::new(EFFECTS, &format!("{}{APPEND}call.to = 'api'", api.destination("api"))).await;
    let ((run, one), (_ingest, two)) = (rig.serve("run").await, rig.serve("ingest").await);
    let answers = futures_util::future::join_all(
        [&one, &two].repeat(10).into_iter().map(|url| post(url, numbered([1])[0].to_string())),
    );
    assert!(answers.await.into_iter().all(|answer| answer.unwrap().status() == 200));
    rig.settle().await;
    run.stop().await;
    assert_eq!(rig.committed_offset(), Some(20));

    let (_run, one) = rig.serve("run").await;
    deliver(&one, &numbered([1]), 1).await;
    assert_eq!(rig.settle().await["handlers"][0]["duplicates"], 20);
    assert_eq!(rig.db.rows(TALLY).await, ["1|1|1"]);
    rig.db.until("SELECT count(*) FROM hookonce.outbox", &["0"]).await;
    assert_eq!(api.count(), 1);
}

#[tokio::test]
async fn nothing_vanishes() {
    let schema =
        "CREATE TABLE things (id text PRIMARY KEY, n int CHECK (n >= 0)); INSERT INTO things VALUES ('there', 0)";
    let handlers = r#"
        [things]
        fields = { id = "@entity", n = "$.n" }
        upsert = { table = "things", key = "id", missing = "wait" }
        skip_if = "SELECT WHERE :n = 99"
    "#;
    let rig = Rig::new(schema, handlers).await;
    let (_run, url) = rig.serve("run").await;
    let cases = [
        ("applied", "there", 5, 1),
        ("stale", "there", 4, 2),
        ("skipped", "there", 6, 99),
        ("waiting", "absent", 1, 1),
        ("dead", "there", 7, -1),
        ("discarded", "there", 8, -1),
    ];
    deliver(&url, &cases.map(|(id, entity, at, n)| event(id, "changed", entity, at, json!({ "n": n }))), 1).await;
    rig.settle().await;
    rig.cli("dlq discard discarded").await.expect(0, &["discarded 1 held event"]);

    let counts = &rig.settle().await["handlers"][0];
    for (outcome, ..) in cases {
        assert_eq!(rig.cli(&format!("trace {outcome} --json")).await.json()["outcomes"][0]["outcome"], outcome);
        assert_eq!(counts[outcome], 1, "{outcome}");
    }
}

#[tokio::test]
async fn nothing_vanishes_unreported_when_the_log_deletes_unread_records() {
    let rig = Rig::new(EFFECTS, APPEND).await;
    let ((_ingest, url), consumer) = (rig.serve("ingest").await, rig.start("consume").await);
    deliver(&url, &numbered(1..=5), 1).await;
    rig.settle().await;
    consumer.stop().await;
    deliver(&url, &numbered(6..=18), 1).await;
    rig.delete_records_before(15).await;

    let consumer = rig.spawn("consume");
    let status = rig.settle().await;
    assert_eq!(status["gaps"].as_array().unwrap().len(), 1);
    assert_eq!(status["gaps"][0]["records"], 10);
    assert_eq!(rig.db.rows("SELECT n FROM effects ORDER BY 1").await, ["1", "2", "3", "4", "5", "16", "17", "18"]);
    consumer.logs("the log deleted 10 records").await;
    rig.cli("status").await.expect(0, &["gap: the log of shop lost 10 records"]);
}

#[tokio::test]
async fn one_bad_event_stops_nothing() {
    let rig = Rig::new(EFFECTS, APPEND).await;
    let (_ingest, url) = rig.serve("ingest").await;
    deliver(&url, &numbered((1..=500).map(|n| if n == 250 { -n } else { n })), 16).await;
    let consumer = rig.spawn("consume");
    rig.settle().await;
    assert_eq!(rig.held().await, ["e-250|append|dead"]);
    assert_eq!(rig.db.rows(TALLY).await, ["499|499|125000"]);
    consumer.logs("violates check constraint").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outage_dead_letters_nothing_when_postgres_stops_under_load_and_consumers_join_and_leave() {
    let postgres = Own::new("postgres");
    let mut rig = Rig::on(&SHARED.0, Database::on(&postgres.up(), EFFECTS).await, APPEND);
    rig.partitions = 4;
    rig.handlers(APPEND);
    let (run, url) = rig.serve("run").await;
    let (leaver, load) = (rig.start("consume").await, numbered(1..=3000));
    let stop_in_mid_flow = async {
        rig.db.until("SELECT count(*) > 200 FROM effects", &["t"]).await;
        postgres.down();
    };
    tokio::join!(deliver(&url, &load, 16), stop_in_mid_flow);
    deliver(&url, &numbered(3001..=3100), 8).await;
    leaver.stop().await;
    run.readiness(503, "consumer team: Postgres").await;
    let visitor = rig.spawn("consume");
    visitor.readiness(503, "Postgres").await;
    visitor.stop().await;
    rig.cli("status").await.expect(1, &["the database of team"]);

    postgres.up();
    rig.settle().await;
    run.readiness(200, "").await;
    assert_eq!(rig.db.rows(TALLY).await, ["3100|3100|4806550"]);
    assert!(rig.held().await.is_empty());
}

#[tokio::test]
async fn an_outage_dead_letters_nothing_when_a_table_is_renamed() {
    let rig = Rig::new(EFFECTS, APPEND).await;
    let (run, url) = rig.serve("run").await;
    deliver(&url, &numbered([1]), 1).await;
    rig.settle().await;
    rig.db.run("ALTER TABLE effects RENAME TO away").await;
    deliver(&url, &numbered([2, 3]), 1).await;
    run.readiness(503, "\"effects\" does not exist").await;
    rig.db.until("SELECT trouble IS NOT NULL FROM hookonce.consumers", &["t"]).await;
    rig.cli("status").await.expect(0, &["lag 2", "holding its position"]);

    rig.db.run("ALTER TABLE away RENAME TO effects").await;
    rig.settle().await;
    run.readiness(200, "").await;
    assert_eq!(rig.db.rows(TALLY).await, ["3|3|6"]);
    assert!(rig.held().await.is_empty());
}

#[tokio::test]
async fn a_dead_letter_that_cannot_be_stored_holds_the_position() {
    let rig = Rig::new(EFFECTS, APPEND).await;
    let ((_ingest, url), consumer) = (rig.serve("ingest").await, rig.start("consume").await);
    rig.db.run("ALTER TABLE hookonce.held ADD CONSTRAINT broken CHECK (false)").await;
    deliver(&url, &numbered([-1, 2]), 1).await;
    consumer.readiness(503, "broken").await;
    drop(consumer);
    assert_eq!(rig.committed_offset().unwrap_or(0), 0);

    rig.db.run("ALTER TABLE hookonce.held DROP CONSTRAINT broken").await;
    let _consumer = rig.spawn("consume");
    rig.settle().await;
    assert_eq!(rig.held().await, ["e-1|append|dead"]);
    assert_eq!(rig.db.rows(TALLY).await, ["1|1|2"]);
}

#[tokio::test]
async fn the_database_is_the_truth() {
    let rig = Rig::new(EFFECTS, APPEND).await;
    let (run, url) = rig.serve("run").await;
    deliver(&url, &numbered(1..=10), 4).await;
    rig.settle().await;
    let backup = rig.db.backup().await;
    deliver(&url, &numbered(11..=20), 4).await;
    rig.settle().await;

    // Idle, so that no new event prompts it.
    rig.db.restore(&backup).await;
    rig.db.until(TALLY, &["20|20|210"]).await;

    run.stop().await;
    assert_eq!(rig.committed_offset(), Some(20));
    rig.db.restore(&backup).await;
    let _run = rig.spawn("run");
    rig.db.until(TALLY, &["20|20|210"]).await;
}

also_on_the_built_in_log!(
    nothing_unverified_is_stored,
    nothing_vanishes,
    an_outage_dead_letters_nothing_when_a_table_is_renamed,
);
