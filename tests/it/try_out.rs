//! `try` shows what the engine would do, and leaves nothing behind.

use serde_json::{Value, json};

use crate::rig::*;

const SCHEMA: &str = r#"
    CREATE TABLE "Stock" (sku text PRIMARY KEY, on_hand int CHECK (on_hand >= 0)); INSERT INTO "Stock" VALUES ('mug', 1), ('pot', 5);
    CREATE TABLE audit (note text); CREATE TABLE orders (id text PRIMARY KEY, sku text);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO audit VALUES (NEW.sku); RETURN NEW; END $$;
    CREATE TRIGGER note AFTER UPDATE ON "Stock" FOR EACH ROW EXECUTE FUNCTION note()"#;
const HANDLERS: &str = r#"
    [orders]
    fields = { id = "@entity", sku = "$.sku" }
    upsert = { table = "orders", key = "id" }
    [stock]
    types = "paid"
    when = { "$.live" = true }
    fields = { sku = "$.sku" }
    sql = 'UPDATE "Stock" SET on_hand = on_hand - 1 WHERE sku = :sku'
    call = { to = "courier", path = "/ship/{sku}", key = "ship-{sku}" }
"#;

fn order(id: &str, kind: &str, sku: &str, live: bool) -> Value {
    event(id, kind, id, 1, json!({ "sku": sku, "live": live }))
}

async fn rig() -> (Rig, Receiver) {
    let courier = Receiver::accepting().await;
    (Rig::new(SCHEMA, &format!("{HANDLERS}{}", courier.destination("courier"))).await, courier)
}

#[tokio::test]
async fn it_shows_each_handlers_reason_fields_rows_and_calls_and_rolls_back() {
    let (rig, courier) = rig().await;
    let events = [
        order("e1", "paid", "mug", true),
        order("e2", "paid", "mug", true),
        order("e1", "paid", "mug", true),
        order("e3", "paid", "pot", false),
        event("e4", "made", "e4", 1, json!({})),
    ];
    rig.write("events.json", json!(events).to_string());
    let tried: Value = serde_json::from_str(&rig.cli("try events.json --json").await.expect(1, &[]).out).unwrap();
    let of = |event: usize, handler: usize| &tried[event]["handlers"][handler];
    let outcomes = Vec::from_iter(
        (0..5).map(|event| format!("{} {}", of(event, 0)["outcome"], of(event, 1)["outcome"]).replace('"', "")),
    );
    assert_eq!(
        outcomes,
        ["applied applied", "applied dead", "duplicate duplicate", "applied not matched", "dead not matched"]
    );
    let change = |table: &str, inserted, updated, row: &str| json!({ "table": table, "inserted": inserted, "updated": updated, "deleted": 0, "rows": [row] });
    let by_stock =
        [change("\"Stock\"", 0, 1, r#"{"sku":"mug","on_hand":0}"#), change("audit", 1, 0, r#"{"note":"mug"}"#)];
    assert_eq!(of(0, 1)["tables"], json!(by_stock));
    assert_eq!(of(1, 0)["tables"], json!([change("orders", 1, 0, r#"{"id":"e2","sku":"mug"}"#)]), "only its own row");
    assert_eq!([&of(1, 1)["tables"], &of(1, 1)["calls"]], [&json!([]); 2]);

    let shown = [
        "call POST courier/ship/mug with the key ship-mug",
        "violates check constraint",
        "not matched: its `when` does not hold: $.live is false, and must be true",
        "not matched: its `types` are paid",
        "sku = (missing)",
    ];
    rig.cli("try events.json").await.expect(1, &shown);
    let left = r#"SELECT sum(on_hand), (SELECT count(*) FROM orders), (SELECT count(*) FROM audit), to_regnamespace('hookonce') FROM "Stock""#;
    assert_eq!((rig.db.rows(left).await, courier.count()), (vec!["6|0|0|".to_owned()], 0));
}

#[tokio::test]
async fn it_works_beside_a_running_consumer_on_exported_events_and_a_handler_that_is_not_deployed() {
    let (rig, courier) = rig().await;
    let (_run, url) = rig.serve("run").await;
    deliver(&url, &[order("e1", "paid", "pot", true)], 1).await;
    rig.settle().await;
    rig.write("export.jsonl", rig.cli("export --since 1h").await.out);
    let new = "[new]\nfields = { id = '@id' }\nsql = 'INSERT INTO audit VALUES (:id)'\n";
    rig.handlers(&format!("{HANDLERS}{new}{}", courier.destination("courier")));
    let shown = [
        "team.stock: duplicate: the handler has met this event before, where it is applied",
        "team.new: applied",
        r#"{"note":"e1"}"#,
    ];
    assert!(!rig.cli("try export.jsonl").await.expect(0, &shown).out.contains(r#"{"note":"pot"}"#));

    deliver(&url, &[order("e2", "made", "pot", true)], 1).await;
    assert_eq!(rig.settle().await["handlers"][0]["applied"], 2);
    assert_eq!(rig.db.rows("TABLE audit").await, ["pot"]);
}

#[tokio::test]
async fn what_it_cannot_try_is_named() {
    let (rig, _) = rig().await;
    rig.write("bare.json", "{}");
    rig.write("many.json", json!(numbered(1..=101)).to_string());
    for (line, status, text) in [
        ("try", 2, "shop has no sample"),
        ("try bare.json", 1, "event 1 would be a dead letter before any handler sees it"),
        ("try many.json", 2, "up to 100 events"),
        ("try bare.json --source shp", 2, "did you mean \"shop\""),
    ] {
        rig.cli(line).await.expect(status, &[text]);
    }
}
