//! Finding, replaying and discarding held events.

use serde_json::json;

use crate::rig::*;

const STOCK: &str =
    "CREATE TABLE stock (sku text PRIMARY KEY, on_hand int); INSERT INTO stock VALUES ('mug', 10), ('tea', 10);";
const BOOK: &str = r#"
    [stock]
    for_each = "$.lines[*]"
    fields = { sku = "item:$.sku", quantity = "item:$.quantity" }
    sql = "UPDATE stock SET on_hand = on_hand - :quantity WHERE sku = :sku"
"#;

#[tokio::test]
async fn an_unknown_sku_changes_no_stock_and_two_replays_book_it_once() {
    let rig = Rig::new(STOCK, BOOK).await;
    let ((_run, url), _second) = (rig.serve("run").await, rig.start("consume").await);
    let lines = ["mug", "tea", "pot"].map(|sku| json!({ "sku": sku, "quantity": 2 }));
    deliver(&url, &[event("e1", "order.paid", "order7", 1, json!({ "lines": lines }))], 1).await;
    rig.settle().await;
    assert_eq!(rig.db.rows("SELECT * FROM stock ORDER BY 1").await, ["mug|10", "tea|10"]);
    rig.cli("dlq show order7").await.expect(0, &["changed no row, for item 3", "sku = pot"]);

    rig.db.run("INSERT INTO stock VALUES ('pot', 10)").await;
    let (one, other) = tokio::join!(rig.cli("dlq replay e1"), rig.cli("dlq replay --all"));
    assert_eq!((one.status, other.status), (0, 0));
    rig.settle().await;
    rig.cli("dlq replay --all").await.expect(0, &["Nothing that is held matches"]);
    assert_eq!(rig.db.rows("SELECT * FROM stock ORDER BY 1").await, ["mug|8", "pot|8", "tea|8"]);
    assert!(rig.held().await.is_empty());
}

/// 10,000 dead letters of three causes: 5,000 too small, 3,000 not numbers and 2,000 without the field.
async fn many_dead() -> Rig {
    let rig = Rig::new(EFFECTS, APPEND).await;
    let value = |n: i64| {
        [json!({ "n": -1 - n }), json!({ "n": format!("word{n}") }), json!({})]
            [usize::from(n >= 5000) + usize::from(n >= 8000)]
        .clone()
    };
    let events: Vec<_> = (0..10_000)
        .map(|n| lab::record(&event(&format!("e{n}"), ["even", "odd"][n as usize % 2], "x", 1, value(n))))
        .collect();
    lab::engine(&rig.db, APPEND).apply_all(&events, None, false).await.unwrap();
    rig
}

#[tokio::test]
async fn ten_thousand_dead_letters_read_as_three_lines_and_list_in_pages() {
    let mut rig = many_dead().await;
    let causes = rig.cli("dlq causes --json").await.json();
    assert_eq!(causes.as_array().unwrap().iter().map(|it| &it["count"]).collect::<Vec<_>>(), [5000, 3000, 2000]);
    let screen = rig.cli("dlq list").await.expect(0, &["--after team:50", "violates check constraint", "is missing"]);
    assert!(screen.out.lines().count() < 60);
    assert_eq!(rig.held().await.len(), 10_000);
    let page = rig.cli("dlq list --json --limit 2 --type o*d --after team:50").await.json();
    assert_eq!([&page[0]["event_id"], &page[1]["event_id"], &page[2]], [&json!("e51"), &json!("e53"), &json!(null)]);

    let missing = causes[2]["cause_id"].as_str().unwrap();
    rig.set("HOOKONCE_ACTOR", "on-call");
    rig.cli("dlq discard").await.expect(2, &["--all"]);
    rig.cli(&format!("dlq discard --cause {missing} --dry-run")).await.expect(0, &["would discard 2,000"]);
    rig.cli(&format!("dlq discard --cause {missing}")).await.expect(0, &["discarded 2,000"]);
    assert_eq!(rig.held().await.len(), 8000);
    let history = rig.cli("dlq history --json").await.json();
    assert_eq!(history.as_array().unwrap().len(), 1);
    assert_eq!(
        [&history[0]["actor"], &history[0]["action"], &history[0]["event_ids"][0]],
        ["on-call", "discard", "e8000"]
    );
}

#[tokio::test]
async fn a_replay_keeps_to_its_rate_and_uses_todays_config() {
    let rig = Rig::new(EFFECTS, APPEND).await;
    let (run, url) = rig.serve("run").await;
    deliver(&url, &numbered(-10..0), 1).await;
    rig.settle().await;
    run.stop().await;
    rig.cli("dlq replay --handler append --rate 5").await.expect(0, &["marked 10"]);
    assert_eq!(rig.db.rows("SELECT max(due_at) - min(due_at) FROM hookonce.held").await, ["00:00:01.8"]);

    rig.handlers(&APPEND.replace(":n)", "abs(:n::int))"));
    let _run = rig.start("run").await;
    rig.settle().await;
    assert_eq!(rig.db.rows("SELECT count(*), sum(n) FROM effects").await, ["10|55"]);
}

#[tokio::test]
async fn a_discarded_event_stays_a_duplicate_and_a_payload_cannot_drive_the_terminal() {
    let rig = Rig::new(EFFECTS, APPEND).await;
    let (_run, url) = rig.serve("run").await;
    let bad = [event("e\u{1b}[2J", "kind", "order7", 1, json!({ "n": "\u{1b}[31m" }))];
    deliver(&url, &bad, 1).await;
    rig.settle().await;
    for line in ["dlq list", "dlq show order7", "trace order7"] {
        assert!(!rig.cli(line).await.expect(0, &["[2J"]).out.contains('\u{1b}'), "{line}");
    }
    rig.cli("dlq discard order7").await.expect(0, &["discarded 1"]);
    deliver(&url, &bad, 1).await;
    assert_eq!(rig.settle().await["handlers"][0]["duplicates"], 1);
    rig.cli("dlq show order7").await.expect(1, &["no such event is held"]);
}

also_on_the_built_in_log!(
    ten_thousand_dead_letters_read_as_three_lines_and_list_in_pages,
    a_replay_keeps_to_its_rate_and_uses_todays_config,
    a_discarded_event_stays_a_duplicate_and_a_payload_cannot_drive_the_terminal,
);
