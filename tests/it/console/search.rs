//! Any event in the log is found, with its payload, and with each team's outcome and its reason.

use serde_json::json;

use super::stage::*;
use crate::rig::*;

#[tokio::test]
async fn an_applied_event_is_found_with_its_payload_after_thousands_of_others() {
    let stage = Stage::new(EFFECTS, APPEND).await;
    let first = event("first", "order.paid", "order 7", 1, json!({ "n": 7, "note": SCRIPT }));
    stage
        .receive(&[first.clone(), event("first", "order.paid", "order 7", 1, json!({ "n": 7, "note": "again" }))])
        .await;
    deliver(&stage.ingest, &numbered(1..=5100), 32).await;
    indexed(&stage.rig, 5102).await;

    let browser = stage.browser().await;
    for id in ["order 7", "first"] {
        browser.open(&stage.console).await;
        browser.enter("id", id).await;
        let shown = [
            "received order.paid",
            "duplicate",
            "applied in team",
            &first.to_string(),
            "ce_id: first",
            "whole log: 5,102",
            "Delivery 2 counts as a duplicate of first, but differs from the first at $.note",
        ];
        browser.shows(&shown).await;
        assert_eq!(browser.evaluate("document.querySelectorAll('script, img').length").await.unwrap(), 0);
    }
    browser.click("Another delivery").await;
    browser.shows(&["Payload of delivery 2 of 2", "\"note\":\"again\""]).await;
    browser.enter("id", "thing1").await;
    browser.shows(&["An event's ID leads to its payload"]).await;
    browser.click("e101").await;
    browser.shows(&["Payload", "\"n\":101"]).await;

    assert_eq!(stage.rig.cli("trace first --body --records 0").await.expect(0, &[]).out, first.to_string());
    stage.rig.cli("trace thing1 --body").await.expect(1, &["has several events"]);
}

#[tokio::test]
async fn an_event_is_found_by_a_once_key_a_search_by_value_and_a_calls_key() {
    let courier = Receiver::accepting().await;
    let handlers = format!(
        "[book]\nfields = {{ order = '$.metadata.order' }}\nonce_per = 'order'\ncall.to = 'courier'\n{}",
        courier.destination("courier")
    );
    let config = format!("{SHOP}search_by = ['$.customer', '$.tags']\n{}", lab::handler_sections("team", &handlers));
    let stage = Stage::of(Rig::new("", "").await, &config).await;
    let rest = json!({ "metadata": { "order": 1042 }, "customer": "ann@example.com", "tags": ["red", "blue"], "coupon": "WINTER" });
    stage
        .receive(&[event("e1", "paid", "ch_1", 1, rest), event("e2", "paid", "ch_2", 1, json!({ "customer": "bo" }))])
        .await;
    let key = courier.wait_for(1).await[0].key().to_owned();
    indexed(&stage.rig, 2).await;
    assert!(!stage.rig.db.rows("TABLE hookonce.event_deliveries").await.concat().contains("ann@"));

    let browser = stage.browser().await;
    for value in ["1042", "ann@example.com", "blue", &key] {
        browser.open(&stage.console).await;
        browser.enter("id", value).await;
        browser.shows(&["applied in team", "call from team to courier", "\"coupon\":\"WINTER\""]).await;
        let trace = stage.rig.cli(&format!("trace {value} --json --records 0")).await.json();
        assert_eq!(column(&trace["deliveries"], "event_id"), ["e1"], "{value}");
    }
    browser.enter("id", "WINTER").await;
    browser
        .shows(&["No event, entity or call", "the value of $.customer or $.metadata.order or $.tags", "search_by"])
        .await;
}

#[tokio::test]
async fn a_team_that_is_behind_has_not_read_it_yet() {
    let (ours, theirs) =
        (lab::handler_sections("team", APPEND), lab::handler_sections("other", &APPEND.replace("effects", "theirs")));
    let rig = Rig::new(&format!("{EFFECTS} CREATE TABLE theirs (LIKE effects)"), "").await;
    let stage = Stage::of(rig, &format!("{SHOP}{ours}{theirs}")).await;
    stage.rig.db.run("ALTER TABLE theirs RENAME TO away").await;
    deliver(&stage.ingest, &numbered([1]), 1).await;
    let browser = stage.browser().await;
    browser.awaits(&stage.at("/search?id=thing1"), &["applied in team", "not read yet in other"]).await;
    browser.click("Events").await;
    browser.shows(&["applied team · append not read yet other"]).await;
    stage.rig.cli("trace e1").await.expect(0, &["not read yet"]);

    stage.rig.db.run("ALTER TABLE away RENAME TO theirs").await;
    let page = browser.awaits(&stage.at("/search?id=e1"), &["applied in team", "applied in other"]).await;
    assert!(!page.contains("not read yet"), "{page}");
}

const TABLES: &str = "
    CREATE TABLE things (id text PRIMARY KEY, status text, changed_at timestamptz); CREATE TABLE effects (event text);
    INSERT INTO things VALUES ('adopted', NULL, '2020-01-01')";
const HANDLERS: &str = r#"
    [rows]
    types = "updated"
    fields = { id = "@entity", changed_at = "@time" }
    upsert = { table = "things", key = "id", adopt_version = "changed_at" }
    [credits]
    types = "paid"
    when = { "$.currency" = ["eur", "usd"] }
    fields = { event = "@id", invoice = "$.invoice" }
    once_per = "invoice"
    skip_if = "SELECT WHERE :invoice = 'blocked'"
    sql = "INSERT INTO effects VALUES (:event)"
    [life]
    types = "order.*"
    fields = { id = "@entity" }
    upsert = { table = "things", key = "id" }
    states.column = "status"
    states.transitions = [{ on = "order.made", from = "none", to = "open" }, { on = "order.shut", from = "open", to = "shut" }]
"#;

#[tokio::test]
async fn every_outcome_has_its_reason() {
    let stage = Stage::new(TABLES, HANDLERS).await;
    let plain = |id, kind, entity, at| event(id, kind, entity, at, json!({}));
    let paid = |id, invoice: &str, currency: &str| {
        event(id, "paid", id, 1, json!({ "invoice": invoice, "currency": currency }))
    };
    let cases = [
        (plain("newer", "updated", "a", 2), "applied in team · rows"),
        (
            plain("older", "updated", "a", 1),
            "stale in team · rows older The newer event newer had been applied. See newer.",
        ),
        (plain("ancient", "updated", "adopted", 1), "The row had a version as new as this event's, or newer."),
        (paid("once", "in_1", "eur"), "applied in team · credits"),
        (paid("twice", "in_1", "eur"), "skipped in team · credits twice The once key in_1 had been taken."),
        (paid("barred", "blocked", "eur"), "skipped in team · credits barred Its skip_if found a row."),
        (
            paid("foreign", "in_2", "gbp"),
            "ignored in team · credits Its `when` does not hold: $.currency is \"gbp\", and must be eur or usd.",
        ),
        (plain("made", "order.made", "b", 1), "applied in team · life"),
        (plain("shut", "order.shut", "b", 2), "applied in team · life"),
        (plain("remade", "order.made", "b", 3), "The state was \"shut\" already"),
        (plain("noted", "order.noted", "b", 4), "No transition fits its type and values."),
        (plain("odd", "unheard.of", "c", 1), "ignored in team No handler takes its type."),
    ];
    stage.receive(&Vec::from_iter(cases.iter().map(|it| it.0.clone()))).await;
    let browser = stage.browser().await;
    for (body, reason) in &cases {
        browser.open(&stage.at(&format!("/event?source=shop&id={}", body["id"].as_str().unwrap()))).await;
        browser.shows(&[reason]).await;
    }
    assert_eq!(stage.get("/api/trace?id=older").await["outcomes"][0]["newer_event"], "newer");
    stage.rig.cli("trace twice").await.expect(0, &["the once key in_1 had been taken"]);
    stage.rig.cli("trace foreign").await.expect(0, &["$.currency is \"gbp\""]);

    // As version 1 left it.
    stage.rig.db.run("UPDATE hookonce.ledger SET reason = NULL").await;
    stage.rig.cli("trace older").await.expect(0, &["stale", "the reason was not recorded"]);
}

#[tokio::test]
async fn a_team_or_a_handler_that_came_later_says_so() {
    let stage = Stage::new(EFFECTS, APPEND).await;
    stage.receive(&numbered([1])).await;
    stage.run.stop().await;
    let ours = lab::handler_sections("team", &format!("{APPEND}{}", APPEND.replace("[append]", "[added]")));
    let stage = Stage::of(
        stage.rig,
        &format!("{SHOP}{ours}[consumers.late]\nstart = 'now'\n{}", lab::handler_sections("late", APPEND)),
    )
    .await;
    stage.rig.settle().await;
    let unhandled = stage.get("/api/trace?id=e1").await["unhandled"].take();
    assert_eq!([column(&unhandled, "consumer"), column(&unhandled, "handler")], [["team", "late"], ["added", ""]]);
    let why = column(&unhandled, "why");
    assert!(why[0].contains("added or changed after") && why[1].contains("before this team began"), "{why:?}");
}

#[tokio::test]
async fn two_accounts_with_one_id_are_two_events() {
    let config = format!("{SHOP}account = '$.shop'\n{}", lab::handler_sections("team", APPEND));
    let stage = Stage::of(Rig::new(EFFECTS, "").await, &config).await;
    stage
        .receive(
            &[("north/1", 1), ("south", -1)].map(|(shop, n)| event("e1", "t", "x", 1, json!({ "shop": shop, "n": n }))),
        )
        .await;
    indexed(&stage.rig, 2).await;
    let events = stage.get("/api/events").await["events"].take();
    let outcomes = Vec::from_iter(events.as_array().unwrap().iter().flat_map(|it| column(&it["outcomes"], "outcome")));
    assert_eq!([column(&events, "account"), outcomes], [["south", "north/1"], ["dead", "applied"]]);
    let north = stage.get("/api/trace?source=shop&account=north/1&id=e1&payload=1").await;
    assert_eq!(column(&north["outcomes"], "outcome"), ["applied"]);
    assert!(north["payload"]["body"].as_str().unwrap().contains("north"));
}

also_on_the_built_in_log!(
    an_applied_event_is_found_with_its_payload_after_thousands_of_others,
    an_event_is_found_by_a_once_key_a_search_by_value_and_a_calls_key,
    a_team_that_is_behind_has_not_read_it_yet,
    every_outcome_has_its_reason,
);
