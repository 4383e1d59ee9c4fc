//! An entity's events keep the log's order while some of them wait.

use hookonce::{Error, Handler, Transaction};
use serde_json::{Value, json};
use sqlx::Connection;

use super::{BLOCKED, STOP_TIMERS, application, send};
use crate::rig::*;

const SCHEMA: &str = "CREATE TABLE orders (id text PRIMARY KEY, n int); CREATE TABLE journal (turn serial, n int)";
const UPDATE: &str = r#"
    [update]
    fields = { id = "$.row", n = "$.n" }
    sql = "UPDATE orders SET n = :n WHERE id = :id; INSERT INTO journal (n) VALUES (:n)"
    on_no_rows = "wait"
"#;
const JOURNAL: &str = "SELECT n FROM journal ORDER BY turn";
const OUT_OF_ORDER: &str = "SELECT count(*), count(*) FILTER (WHERE n <> place) FROM (SELECT n, rank() OVER (ORDER BY turn) AS place FROM journal) it";

/// Events of one entity, which each need this row.
fn needing(row: &str, numbers: impl IntoIterator<Item = i64>) -> Vec<Value> {
    numbers.into_iter().map(|n| event(&format!("e{n}"), "t", "order", n, json!({ "row": row, "n": n }))).collect()
}

#[tokio::test]
async fn a_waiting_event_goes_before_a_later_one_of_its_entity() {
    let api = Receiver::accepting().await;
    let rig = Rig::new(SCHEMA, &format!("{}{UPDATE}call.to = 'api'", api.destination("api"))).await;
    let (_run, url) = rig.serve("run").await;
    deliver(&url, &needing("a", [1]), 1).await;
    rig.settle().await;
    rig.db.run(&format!("{STOP_TIMERS}; INSERT INTO orders VALUES ('a', 0)")).await;
    deliver(&url, &needing("a", [2]), 1).await;
    rig.settle().await;
    assert_eq!(rig.db.rows(JOURNAL).await, ["1", "2"]);
    assert_eq!(Vec::from_iter(api.wait_for(2).await.iter().map(|it| it.json()["n"].clone())), [1, 2]);
    assert!(!rig.cli("trace order").await.out.contains("after the later"));
}

#[tokio::test]
async fn one_that_still_waits_holds_up_nothing_and_trace_says_that_it_came_late() {
    let rig = Rig::new(&format!("{SCHEMA}; INSERT INTO orders VALUES ('b', 0)"), UPDATE).await;
    let (_run, url) = rig.serve("run").await;
    deliver(&url, &needing("a", [1, 2]), 1).await;
    rig.settle().await;
    deliver(&url, &needing("b", [3]), 1).await;
    rig.db.until(JOURNAL, &["3"]).await;
    rig.db.run("INSERT INTO orders VALUES ('a', 0)").await;
    rig.db.until(JOURNAL, &["3", "1", "2"]).await;
    rig.cli("trace e2").await.expect(0, &["was applied after the later event e3"]);
    let outcomes = rig.cli("trace order --json").await.json()["outcomes"].take();
    let late = outcomes.as_array().unwrap().iter().map(|it| format!("{} {}", it["event_id"], it["overtaken_by"]));
    assert_eq!(Vec::from_iter(late), [r#""e3" null"#, r#""e1" "e3""#, r#""e2" "e3""#]);
}

#[tokio::test]
async fn a_row_that_appears_between_the_two_tries_reverses_nothing() {
    let gated = UPDATE.replace("UPDATE orders", "SELECT pg_advisory_xact_lock_shared(:n::bigint); UPDATE orders");
    let mut lab = Lab::new(SCHEMA, &gated).await;
    lab.apply(&needing("a", [1])).await;
    let (db, gate) = (lab.db.clone(), application(&lab.db, "SELECT pg_advisory_lock(2)").await);
    let meanwhile = async {
        db.until(BLOCKED, &["1"]).await;
        db.run("INSERT INTO orders VALUES ('a', 0)").await;
        gate.close().await.unwrap();
    };
    let later = needing("a", [2]);
    tokio::join!(lab.apply(&later), meanwhile);
    assert_eq!(db.rows(JOURNAL).await, ["1", "2"]);
}

#[tokio::test]
async fn a_line_that_is_longer_than_a_batch_keeps_its_order() {
    let rig = Rig::new(SCHEMA, &format!("batch_size = 100\n{UPDATE}")).await;
    let (_run, url) = rig.serve("run").await;
    send(&rig, &url, &needing("a", 1..=500)).await;
    rig.settle().await;
    rig.db.run(&format!("{STOP_TIMERS}; INSERT INTO orders VALUES ('a', 0)")).await;
    send(&rig, &url, &needing("a", 501..=510)).await;
    rig.settle().await;
    assert_eq!(rig.db.rows(OUT_OF_ORDER).await, ["510|0"]);
}

#[tokio::test]
async fn timers_keep_the_order_too() {
    let rig = Rig::new(SCHEMA, UPDATE).await;
    let (_run, url) = rig.serve("run").await;
    deliver(&url, &needing("a", 1..=3), 1).await;
    rig.settle().await;
    let last_first = "UPDATE hookonce.held SET due_at = now() WHERE event_id = 'e3'";
    rig.db.run(&format!("{STOP_TIMERS}; INSERT INTO orders VALUES ('a', 0); {last_first}")).await;
    rig.db.until(JOURNAL, &["1", "2", "3"]).await;
}

#[tokio::test]
async fn a_replay_after_one_that_came_too_early_keeps_the_order_in_two_processes() {
    let rig = Rig::new(SCHEMA, &format!("batch_size = 200\n{}", UPDATE.replace("\"wait\"", "\"dead\""))).await;
    let (run, url) = rig.serve("run").await;
    send(&rig, &url, &needing("a", 1..=1500)).await;
    rig.settle().await;
    rig.cli("dlq replay --all").await.expect(0, &["1,500"]);
    assert_eq!(rig.settle().await["handlers"][0]["dead"], 1500);
    run.stop().await;
    rig.cli("dlq replay --all").await.expect(0, &["1,500"]);
    // Updates leave rows wherever there is room.
    let shuffle = "CREATE INDEX shuffled ON hookonce.held (md5(event_id)); CLUSTER hookonce.held USING shuffled";
    rig.db.run(&format!("INSERT INTO orders VALUES ('a', 0); {shuffle}")).await;
    let _both = (rig.spawn("run"), rig.has_kafka.then(|| rig.spawn("consume")));
    rig.settle().await;
    assert_eq!(rig.db.rows(OUT_OF_ORDER).await, ["1500|0"]);
}

#[tokio::test]
async fn a_state_machine_that_the_application_moves_takes_its_waiting_events_oldest_first() {
    let handler = r#"
        [orders]
        fields = { id = "@entity", n = "$.n" }
        upsert = { table = "orders", key = "id" }
        apply = "latest"
        sql = "INSERT INTO journal (n) VALUES (:n)"
        states = { column = "state", transitions = [{ on = "open", from = "none", to = "open" }, { on = "t", from = "open", to = "open" }] }
    "#;
    let rig = Rig::new(&format!("{SCHEMA}; ALTER TABLE orders ADD state text"), handler).await;
    let (_run, url) = rig.serve("run").await;
    deliver(&url, &needing("", [3, 1, 2]), 1).await;
    rig.settle().await;
    rig.db.run("UPDATE hookonce.held SET due_at = now(); INSERT INTO orders VALUES ('order', 0, 'open')").await;
    rig.db.until("SELECT count(*) FROM hookonce.held", &["0"]).await;
    assert_eq!(rig.db.rows(JOURNAL).await, ["1", "2", "3"]);
}

pub struct Journal;

impl Handler for Journal {
    async fn handle(&self, event: &hookonce::Event<'_>, transaction: &mut Transaction<'_>) -> Result<(), Error> {
        let body: Value = event.json()?;
        let query = sqlx::query("INSERT INTO journal (n) SELECT $1 FROM orders WHERE id = $2");
        let done = query.bind(body["n"].as_i64()).bind(body["row"].as_str()).execute(&mut *transaction).await?;
        if done.rows_affected() == 0 { Err(Error::wait("no such order")) } else { Ok(()) }
    }
}

#[tokio::test]
async fn a_rust_handler_keeps_the_order_with_more_waiting_events_than_savepoints() {
    let mut lab =
        Lab::with_code(&format!("{SCHEMA}; INSERT INTO orders VALUES ('b', 0)"), "[code]\nrust = 'code'", Journal)
            .await;
    lab.apply(&needing("a", 2..=200)).await;
    lab.apply(&needing("b", [1])).await;
    lab.db.run("INSERT INTO orders VALUES ('a', 0)").await;
    lab.apply(&needing("a", [201])).await;
    lab.retry_until_none_is_held().await;
    assert_eq!(lab.db.rows(OUT_OF_ORDER).await, ["201|0"]);
}

also_on_the_built_in_log!(
    a_waiting_event_goes_before_a_later_one_of_its_entity,
    a_line_that_is_longer_than_a_batch_keeps_its_order,
    a_replay_after_one_that_came_too_early_keeps_the_order_in_two_processes,
);

#[tokio::test]
async fn events_that_waited_too_long_keep_no_place_in_line() {
    let mut lab = Lab::new(SCHEMA, UPDATE).await;
    lab.apply(&needing("never", 1..=100)).await;
    lab.db.run("UPDATE hookonce.held SET held_at = now() - interval '2 days'").await;
    lab.retry().await;
    lab.apply(&needing("a", [101])).await;
    assert_eq!(
        lab.db.rows("SELECT state, count(*) FROM hookonce.held GROUP BY 1 ORDER BY 1").await,
        ["waiting|1", "dead|100"]
    );
    lab.db.run("INSERT INTO orders VALUES ('a', 0)").await;
    lab.apply(&needing("a", [102])).await;
    assert_eq!(lab.db.rows(JOURNAL).await, ["101", "102"]);
}

#[tokio::test]
async fn another_handlers_event_wakes_only_the_head_of_a_line() {
    let mut lab = Lab::new(SCHEMA, &format!("{UPDATE}types = 't'\n[other]\ntypes = 'u'\nsql = 'SELECT 1'")).await;
    lab.apply(&needing("a", 1..=300)).await;
    lab.db.run(&format!("{STOP_TIMERS}; INSERT INTO orders VALUES ('a', 0)")).await;
    lab.apply(&[event("x", "u", "order", 1, json!({}))]).await;
    assert_eq!(lab.db.rows("SELECT count(*) FROM hookonce.held WHERE due_at < now()").await, ["64"]);
    lab.retry_until_none_is_held().await;
    assert_eq!(lab.db.rows(OUT_OF_ORDER).await, ["300|0"]);
}

#[tokio::test]
async fn a_retry_does_not_wait_for_the_earlier_events_that_another_process_has() {
    let mut lab = Lab::new(SCHEMA, UPDATE).await;
    lab.apply(&needing("a", [1, 2])).await;
    lab.db.run("INSERT INTO orders VALUES ('a', 0); UPDATE hookonce.held SET due_at = now()").await;
    let other = application(&lab.db, "BEGIN; SELECT FROM hookonce.held WHERE event_id = 'e1' FOR UPDATE").await;
    lab.engine.retry().await.unwrap();
    assert_eq!(lab.db.rows(JOURNAL).await, [""; 0]);
    other.close().await.unwrap();
    eventually(async || lab.db.rows("SELECT 1 FROM hookonce.held FOR UPDATE").await.pop().ok_or(String::new())).await;
    lab.retry().await;
    assert_eq!(lab.db.rows(JOURNAL).await, ["1", "2"]);
}
