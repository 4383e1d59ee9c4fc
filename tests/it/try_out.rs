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

fn exported(body: &Value) -> String {
    hookonce_schemas::export::to_line(&lab::record(body))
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
    rig.write("mixed.jsonl", format!("{}\n{{}}", exported(&order("e1", "paid", "mug", true))));
    rig.write("many.json", json!(numbered(1..=101)).to_string());
    for (line, status, text) in [
        ("try", 2, "shop has no sample"),
        ("try mixed.jsonl", 2, "event 2 is not a line of `hookonce export`"),
        ("try many.json", 2, "up to 100 events"),
        ("try bare.json --source shp", 2, "did you mean \"shop\""),
    ] {
        rig.cli(line).await.expect(status, &[text]);
    }
}

#[tokio::test]
async fn an_unreadable_event_is_shown_as_dead_beside_the_others() {
    let (rig, _) = rig().await;
    rig.write("events.json", json!([{}, order("e1", "made", "mug", true)]).to_string());
    let out = rig.cli("try events.json").await.expect(1, &[]).out;
    let (first, second) = out.split_once("(e1)").unwrap();
    assert!(first.contains("dead before any handler sees it") && second.contains("team.orders: applied"), "{out}");
}

#[tokio::test]
async fn an_array_of_exported_events_shows_the_calls_of_an_account() {
    let (rig, _) = rig().await;
    let mut line: Value = serde_json::from_str(&exported(&order("e1", "paid", "mug", true))).unwrap();
    line["account"] = json!("acct_1");
    rig.write("events.json", json!([line]).to_string());
    rig.cli("try events.json").await.expect(0, &["call POST courier/ship/mug"]);
}

#[tokio::test]
async fn an_event_that_waits_for_a_later_one_is_shown_as_it_ends() {
    let schema = "CREATE TABLE orders (id text PRIMARY KEY, status text); CREATE TABLE notes (id text, order_id text REFERENCES orders)";
    let handlers = r#"
        [orders]
        fields = { id = "@entity" }
        upsert = { table = "orders", key = "id" }
        states.column = "status"
        states.transitions = [{ on = "made", from = "none", to = "made" }, { on = "paid", from = "made", to = "paid" }]
        apply = "latest"
        call = { to = "courier", path = "/{id}" }
        [notes]
        types = "noted"
        fields = { id = "@id", order = "$.order" }
        sql = "INSERT INTO notes VALUES (:id, :order)"
    "#;
    let rig = Rig::new(schema, &format!("{handlers}{}", Receiver::accepting().await.destination("courier"))).await;
    let note = |id, entity, order| event(id, "noted", entity, 1, json!({ "order": order }));
    let events = [
        note("by_timer", "a", "o1"),
        note("in_line", "b", "o1"),
        note("for_ever", "c", "o2"),
        event("woken", "paid", "o1", 2, json!({})),
        event("first", "made", "o1", 1, json!({})),
        note("later", "b", "o1"),
    ];
    rig.write("events.json", json!(events).to_string());
    let tried = rig.cli("try events.json --json").await.json();
    let told = |(event, handler): (usize, usize)| {
        let it = &tried[event]["handlers"][handler];
        format!(
            "{} {} {}",
            it["outcome"].as_str().unwrap(),
            it["tables"][0]["inserted"],
            it["calls"].as_array().unwrap().len()
        )
    };
    let expected = ["applied 1 0", "applied null 0", "waiting null 0", "applied null 1", "applied 1 1", "applied 2 0"];
    assert_eq!([(0, 1), (1, 1), (2, 1), (3, 0), (4, 0), (5, 1)].map(told), expected, "{tried}");
}

#[tokio::test]
async fn a_consumer_starts_while_a_try_is_under_way() {
    let rig = Rig::new(EFFECTS, APPEND).await;
    rig.serve("run").await.0.stop().await;
    rig.write("event.json", numbered([1])[0].to_string());
    let slow = "[slow]\nsql = 'SELECT pg_sleep(25)'\n";
    rig.handlers(&format!("{APPEND}{slow}"));
    let _trying = rig.spawn("try event.json");
    let sleepers =
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    rig.db.until(sleepers, &["1"]).await;

    rig.handlers(APPEND);
    let (_run, url) = rig.serve("run").await;
    deliver(&url, &numbered([2]), 1).await;
    rig.db.until("SELECT event FROM effects", &["e2"]).await;
    assert_eq!(rig.db.rows(sleepers).await, ["1"], "it did not wait for the try to end");
}

#[tokio::test]
async fn pending_migrations_count_whichever_consumer_has_them() {
    let rig = Rig::new("CREATE TYPE kind AS ENUM ('made')", "").await;
    std::fs::create_dir(rig.dir.path().join("tables")).unwrap();
    rig.write("tables/1.sql", "CREATE TABLE things (id text PRIMARY KEY, kind kind); ALTER TYPE kind ADD VALUE 'paid'");
    let handler = "[things]\nfields = { id = '@entity', kind = '@type' }\nupsert = { table = 'things', key = 'id' }";
    let owner = "[consumers.owner]\nmigrations = 'tables'\n[consumers.owner.handlers.none]\nsource = 'shop'\nsql = 'SELECT 1'\n";
    rig.configure(&format!("{SHOP}{}\n{owner}", lab::handler_sections("team", handler)));
    rig.cli("check").await.expect(0, &["consumer team: every handler fits"]);
    for (kind, status, text) in [("made", 0, "things: 1 row inserted"), ("paid", 1, "let `hookonce run` migrate first")]
    {
        rig.write("event.json", order("e1", kind, "mug", true).to_string());
        rig.cli("try event.json").await.expect(status, &[text]);
    }
}
