//! The drill: what it lets pass, and what it catches.

use hookonce_schemas::export::to_line;
use serde_json::{Value, json};

use crate::rig::*;

const ORDERS: &str = "CREATE TABLE orders (id text PRIMARY KEY, status text);";
const UNGUARDED: &str = r#"
    [status]
    fields = { id = "@entity", status = "@type" }
    sql = "UPDATE orders SET status = :status WHERE id = :id"
"#;

fn history() -> Vec<Value> {
    vec![
        event("e1", "paid", "o1", 1, json!({})),
        event("e2", "paid", "o2", 1, json!({})),
        event("e3", "shipped", "o1", 2, json!({})),
    ]
}

async fn rig_with_file(schema: &str, handlers: &str, bodies: &[Value]) -> Rig {
    let rig = Rig::new(schema, handlers).await;
    // As Windows saves it.
    let lines: Vec<_> = bodies.iter().map(|body| to_line(&lab::record(body))).collect();
    rig.write("events.jsonl", format!("\u{feff}{}", lines.join("\r\n\r\n")));
    rig.write("setup.sql", "INSERT INTO orders VALUES ('o1', 'new'), ('o2', 'new');");
    rig
}

#[tokio::test]
async fn an_unguarded_update_fails_with_its_rows_events_and_seed() {
    let rig = rig_with_file(ORDERS, UNGUARDED, &history()).await;
    let report = [
        "orders differs in 1 row",
        r#"in order  {"id":"o1","status":"shipped"}"#,
        "e1 (paid), e3 (shipped)",
        r#"{"id":"o1","status":"paid"}"#,
        "e3 (shipped), e1 (paid)",
    ];
    let first = rig.cli("drill --file events.jsonl --setup setup.sql").await.expect(1, &report).out;
    let seed = first.trim().rsplit_once("--seed ").unwrap().1;
    assert_eq!(rig.cli(&format!("drill --file events.jsonl --setup setup.sql --seed {seed}")).await.out, first);

    rig.handlers(&format!("{UNGUARDED}apply = \"latest\""));
    rig.cli("drill --file events.jsonl --setup setup.sql").await.expect(0, &["passed"]);
    assert_eq!(rig.db.rows("SELECT count(*), to_regnamespace('hookonce') FROM orders").await, ["0|"]);
}

#[tokio::test]
async fn a_handler_that_applied_nothing_fails() {
    let rig = rig_with_file(ORDERS, UNGUARDED, &history()).await;
    rig.cli("drill --file events.jsonl")
        .await
        .expect(1, &["team.status matched events and applied none", "changed no row", "--setup"]);
    rig.write("events.jsonl", "\n{\"id\": 1}");
    rig.cli("drill --file events.jsonl").await.expect(2, &["events.jsonl:2", "hookonce export"]);
}

#[tokio::test]
async fn serial_clock_and_random_columns_are_left_out_and_named() {
    let schema = "CREATE TABLE orders (turn serial PRIMARY KEY, token uuid DEFAULT gen_random_uuid(), id text UNIQUE, seen timestamptz, at timestamptz DEFAULT now());
        CREATE TABLE notes (turn int REFERENCES orders, event text);";
    let handlers = r#"
        [orders]
        fields = { id = "@entity", at = "@time", event = "@id" }
        sql = """INSERT INTO orders (id, seen, at) VALUES (:id, now(), :at) ON CONFLICT (id) DO UPDATE SET at = greatest(orders.at, excluded.at);
                 INSERT INTO notes SELECT turn, :event FROM orders WHERE id = :id"""
    "#;
    let rig = rig_with_file(schema, handlers, &history()).await;
    let report = rig.cli("drill --file events.jsonl --json").await.json();
    let left_out = report["databases"][0]["left_out"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{}.{}", it["table"], it["column"]).replace('"', ""));
    assert_eq!(left_out.collect::<Vec<_>>(), ["notes.turn", "orders.turn", "orders.token", "orders.seen"]);
}

#[tokio::test]
async fn against_live_finds_drift_and_leaves_no_database_behind() {
    let postgres = services::Own::new("postgres");
    let rig = Rig::on(&services::SHARED.0, Database::on(&postgres.up(), EFFECTS).await, APPEND);
    let (_run, url) = rig.serve("run").await;
    deliver(&url, &numbered([1, 2, 2, 3]), 1).await;
    rig.settle().await;
    rig.cli("drill --since 1h --against-live").await.expect(0, &["drilling 4 events"]);
    rig.db.run("INSERT INTO effects VALUES ('e2', 2)").await;
    rig.cli("drill --since 1h --against-live")
        .await
        .expect(1, &["effects differs in 1 row", r#"live      {"event":"e2","n":2}"#]);
    assert_eq!(rig.db.rows("SELECT count(*) FROM pg_database WHERE datname LIKE 'hookonce_drill%'").await, ["0"]);
    assert_eq!(rig.bodies().await.len(), 4);
}

also_on_the_built_in_log!(
    an_unguarded_update_fails_with_its_rows_events_and_seed,
    a_handler_that_applied_nothing_fails,
    serial_clock_and_random_columns_are_left_out_and_named,
    against_live_finds_drift_and_leaves_no_database_behind,
);
