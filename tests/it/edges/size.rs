//! No event, entity or batch takes work or memory without bound. Work is counted, never timed.

use serde_json::{Value, json};

use super::order::Journal;
use super::send;
use crate::rig::*;

const SCHEMA: &str = "CREATE TABLE orders (id text PRIMARY KEY, state text); CREATE TABLE journal (turn serial, n int); CREATE SEQUENCE tries";
const MACHINE: &str = r#"
    [code]
    fields = { id = "@entity" }
    upsert = { table = "orders", key = "id" }
    states.column = "state"
    states.transitions = [{ on = "open", from = "none", to = "open" }, { on = "note", from = "open", to = "open" }, { on = "pay", from = "open", to = "paid" }, { on = "t", from = "paid", to = "paid" }]
"#;

fn of_type(kind: &str, numbers: impl IntoIterator<Item = i64>) -> Vec<Value> {
    numbers
        .into_iter()
        .map(|n| event(&format!("{kind}{n}"), kind, "order", n, json!({ "row": "order", "n": n })))
        .collect()
}

#[tokio::test]
async fn events_that_wait_on_a_state_machine_are_not_tried_for_each_that_passes() {
    let rig = Rig::new(SCHEMA, &format!("{MACHINE}skip_if = \"SELECT WHERE nextval('tries') < 0\"")).await;
    let (run, url) = rig.serve("run").await;
    send(&rig, &url, &[of_type("open", [0]), of_type("t", 1001..=1300)].concat()).await;
    rig.settle().await;
    rig.db.run(&format!("{}; ALTER SEQUENCE tries RESTART", super::STOP_TIMERS)).await;
    send(&rig, &url, &of_type("note", 1..=300)).await;
    rig.settle().await;
    assert_eq!(rig.db.rows("SELECT last_value FROM tries").await, ["300"]);
    send(&rig, &url, &of_type("pay", [1000])).await;
    assert_eq!(rig.settle().await["handlers"][0]["applied"], 602);
    assert!(run.peak_mebibytes() < 256.0);
}

#[tokio::test]
async fn a_rust_handler_gets_through_more_woken_events_than_savepoints_oldest_first() {
    let mut lab = Lab::with_code(SCHEMA, &format!("{MACHINE}apply = 'latest'\nrust = 'code'"), Journal).await;
    let mut early = of_type("t", 3..=200);
    fastrand::Rng::with_seed(1).shuffle(&mut early);
    lab.apply(&[early, of_type("open", [1])].concat()).await;
    lab.apply(&of_type("pay", [2])).await;
    lab.retry_until_none_is_held().await;
    assert_eq!(
        lab.db.rows("SELECT n FROM journal ORDER BY turn").await,
        Vec::from_iter((1..=200).map(|n| n.to_string()))
    );
}

#[tokio::test]
async fn a_backlog_of_long_lists_with_a_large_field_takes_bounded_memory() {
    let handler = r#"
        [lines]
        for_each = "$.items[*]"
        fields = { id = "@id", note = "$.note", n = "item:$" }
        sql = "INSERT INTO effects VALUES (:id, :n + octet_length(:note::text))"
    "#;
    let rig = Rig::new(EFFECTS, "").await;
    rig.configure(SHOP);
    let (run, url) = rig.serve("run").await;
    let rest = json!({ "note": "x".repeat(50_000), "items": Vec::from_iter(0..2000) });
    let bodies = Vec::from_iter((0..12).flat_map(|n| vec![event(&format!("e{n}"), "t", "x", 1, rest.clone()); 2]));
    deliver(&url, &bodies, 1).await;
    run.stop().await;
    rig.configure(&format!("{SHOP}{}", lab::handler_sections("lists", handler)));
    let run = rig.start("run").await;
    let tally = rig.settle().await["handlers"][0].take();
    assert_eq!((&tally["applied"], &tally["duplicates"]), (&json!(12), &json!(12)));
    assert_eq!(rig.db.rows("SELECT count(*), min(n), max(n) FROM effects").await, ["24000|50000|51999"]);
    assert!(run.peak_mebibytes() < 256.0, "{} MiB", run.peak_mebibytes());
}

#[tokio::test]
async fn a_batch_that_ends_early_leaves_its_other_events_untouched() {
    let handlers = r#"
        [things]
        fields = { id = "@entity", n = "$.n" }
        upsert = { table = "things", key = "id" }
        once_per = "n"
        sql = "INSERT INTO effects VALUES (:id, :n)"
        skip_if = "SELECT WHERE :n % 2 = 1"
    "#;
    // Each skip costs a subtransaction, of which a batch has few.
    let rig = Rig::new(&format!("{EFFECTS} CREATE TABLE things (id text PRIMARY KEY, n int)"), "").await;
    rig.configure(SHOP);
    let (run, url) = rig.serve("run").await;
    send(&rig, &url, &numbered((0..600).chain(0..600))).await;
    run.stop().await;
    rig.configure(&format!("{SHOP}{}", lab::handler_sections("skipping", handlers)));
    let _run = rig.start("run").await;
    let tally = rig.settle().await["handlers"][0].take();
    assert_eq!(["applied", "skipped", "duplicates", "stale"].map(|it| tally[it].clone()), [300, 300, 600, 0]);
    assert_eq!(
        rig.db.rows("SELECT count(*), min(n) FROM things UNION ALL SELECT count(*), max(n) FROM effects").await,
        ["50|500", "300|598"]
    );
}

#[tokio::test]
async fn listing_all_dead_letters_reads_each_a_few_times_at_most() {
    let mut lab = Lab::new(EFFECTS, APPEND).await;
    lab.apply(&numbered([-1])).await;
    let Lab { db, .. } = { lab };
    // With holes in the IDs, as calls leave them.
    db.run(
        "INSERT INTO hookonce.held (id, handler, source, event_id, event_type, state, cause, error, received_at, header_names, header_values, body)
        OVERRIDING SYSTEM VALUE SELECT n + n / 7000 * 100000, handler, source, n, event_type, state, cause, error, received_at, '{}', '{}', body
        FROM hookonce.held, generate_series(2, 30000) n",
    )
    .await;
    let rig = Rig::on("127.0.0.1:1", db, APPEND);
    assert_eq!(rig.held().await.len(), 30_000);
    // A session hands in its statistics as it ends.
    rig.db.until("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'hookonce'", &["0"]).await;
    let read = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'held'";
    let read: u32 = rig.db.rows(read).await[0].parse().unwrap();
    assert!((30_000..120_000).contains(&read), "{read}");
}

also_on_the_built_in_log!(a_backlog_of_long_lists_with_a_large_field_takes_bounded_memory);
