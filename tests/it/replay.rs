//! Reading the log again: `replay`, `export` and `trace`.

use serde_json::{Value, json};

use crate::rig::*;

const ACCOUNTS: &str =
    "CREATE TABLE accounts (id text PRIMARY KEY, plan text); CREATE TABLE effects (event text, n int);";
const WRONG: &str = r#"
    [accounts]
    fields = { id = "@entity", plan = "$.previous" }
    upsert = { table = "accounts", key = "id", delete_on = "deleted" }
    apply = "every"
    sql = "INSERT INTO effects VALUES (:id, 1)"
"#;

fn change(id: &str, kind: &str, account: &str, at: i64, plan: &str) -> Value {
    event(id, kind, account, at, json!({ "plan": plan, "previous": "wrong" }))
}

#[tokio::test]
async fn a_mended_upsert_is_redone_with_no_delta_repeated() {
    let rig = Rig::new(ACCOUNTS, WRONG).await;
    let (run, url) = rig.serve("run").await;
    let history = [
        ("e2", "changed", "a", 2, "gold"),
        ("e1", "changed", "a", 1, "free"),
        ("e3", "changed", "b", 1, "free"),
        ("e4", "deleted", "b", 2, ""),
    ];
    deliver(&url, &history.map(|(id, kind, account, at, plan)| change(id, kind, account, at, plan)), 1).await;
    rig.settle().await;
    run.stop().await;
    rig.handlers(&WRONG.replace("$.previous", "$.plan"));
    let _run = rig.start("run").await;

    rig.cli("replay --consumer team --since 1h --redo accounts --dry-run").await.expect(0, &["would replay 4 records"]);
    assert_eq!(rig.db.rows("SELECT * FROM accounts").await, ["a|wrong"]);
    rig.cli("replay --consumer team --since 1h --redo accounts").await.expect(0, &["replayed 4 records"]);
    assert_eq!(rig.db.rows("SELECT * FROM accounts").await, ["a|gold"]);
    assert_eq!(rig.db.rows("SELECT count(*) FROM effects").await, ["4"]);
    rig.cli("dlq history").await.expect(0, &["redo", "--handler accounts"]);
    rig.cli("replay --consumer team --since 1h --redo acounts").await.expect(2, &["did you mean \"accounts\""]);
}

#[tokio::test]
async fn a_new_handler_is_filled_from_the_log_while_the_consumer_runs() {
    let rig = Rig::new(&format!("{EFFECTS} CREATE TABLE totals (id text PRIMARY KEY, total int)"), APPEND).await;
    let (run, url) = rig.serve("run").await;
    deliver(&url, &numbered(1..=1000), 16).await;
    rig.settle().await;
    run.stop().await;
    let sum =
        "INSERT INTO totals VALUES (:id, :n) ON CONFLICT (id) DO UPDATE SET total = totals.total + excluded.total";
    rig.handlers(&format!("{APPEND}[totals]\nfields = {{ id = \"@entity\", n = \"$.n\" }}\nsql = \"{sum}\""));

    let (_run, url) = rig.serve("run").await;
    let live = numbered(900..=2000);
    let (replayed, ()) = tokio::join!(rig.cli("replay --consumer team --since 1h"), deliver(&url, &live, 16));
    replayed.expect(0, &["totals"]);
    assert_eq!(rig.settle().await["lag"], 0);
    assert_eq!(rig.db.rows("SELECT (SELECT sum(n) FROM effects), sum(total) FROM totals").await, ["2001000|2001000"]);
    rig.cli("replay --consumer team --since 1h --redo totals").await.expect(2, &["only an upsert can be redone"]);
}

#[tokio::test]
async fn since_says_how_far_back_the_log_goes() {
    let rig = Rig::new(EFFECTS, APPEND).await;
    let (_ingest, url) = rig.serve("ingest").await;
    deliver(&url, &numbered(1..=3), 1).await;
    let lines = |printed: Output| {
        printed.expect(0, &[]).out.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>()
    };
    let all = lines(rig.cli("export --since 24h").await);
    assert_eq!(all.iter().map(|line| line["data"].clone()).collect::<Vec<_>>(), numbered(1..=3));
    let received = |index: usize| all[index]["receivedat"].as_str().unwrap();
    rig.cli("export --since 2001-01-01").await.expect(1, &["goes back to", received(0)]);

    rig.delete_records_before(2).await;
    for command in ["export", "drill", "replay --consumer team"] {
        rig.cli(&format!("{command} --since 24h")).await.expect(1, &["older than the log of shop", received(2)]);
    }
    assert_eq!(lines(rig.cli("export --since start").await), all[2..]);
    assert_eq!(lines(rig.cli(&format!("export --since {}", received(2))).await), all[2..]);
}

#[tokio::test]
async fn trace_shows_each_delivery_and_outcome_of_an_entity() {
    let rig = Rig::new(EFFECTS, APPEND).await;
    let (_run, url) = rig.serve("run").await;
    deliver(&url, &numbered([1, 2, 1, 101]), 1).await;
    rig.settle().await;
    let trace = rig.cli("trace thing1 --json").await.json();
    let ids = |list: &Value| {
        list.as_array().unwrap().iter().map(|it| it["event_id"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(ids(&trace["deliveries"]), ["e1", "e1", "e101"]);
    assert_eq!(ids(&trace["outcomes"]), ["e1", "e101"]);
    rig.cli("trace e2 --records 1").await.expect(0, &["applied", "searched the newest 1 of the log's 4"]);
    rig.cli("trace e3").await.expect(1, &["found no event or entity"]);
}

also_on_the_built_in_log!(
    a_mended_upsert_is_redone_with_no_delta_repeated,
    a_new_handler_is_filled_from_the_log_while_the_consumer_runs,
    trace_shows_each_delivery_and_outcome_of_an_entity,
);
