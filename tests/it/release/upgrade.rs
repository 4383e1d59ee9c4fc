//! Today's binary starts on the database of a release that was killed. Nothing is lost, and nothing repeated.

use serde_json::{Value, json};

use super::fixture::{Fixture, by_path, effects_with, json, released_calls, send, send_all, text};
use crate::rig::*;

const HELD: [&str; 6] = [
    "paid_early|orders|waiting",
    "paid_unknown_sku|stock|dead",
    "moved_1|addresses|waiting",
    "dd663a44c2ebcab574f4b59e69360755d559768d49beae6f89109ba62ee69c26|(unreadable)|dead",
    "packed_refused|parcels|dead",
    "packed_postponed|parcels|waiting",
];

async fn status(rig: &Rig) -> Vec<Value> {
    rig.cli("status --wait --timeout 2m --json").await.json()["consumers"].as_array().unwrap().clone()
}

/// Sums over all handlers.
async fn counts<const N: usize>(rig: &Rig, names: [&str; N]) -> [i64; N] {
    let consumers = status(rig).await;
    let handlers = || consumers.iter().flat_map(|it| it["handlers"].as_array().unwrap());
    names.map(|name| handlers().map(|it| it[name].as_i64().unwrap()).sum())
}

async fn goes_on(old: Fixture) {
    let _run = old.resume().await;
    assert_eq!(old.effects().await, effects_with(&[]));
    assert_eq!(old.rig.held().await, HELD);
    // Two events lie in the log twice, and two handlers take each. Reading anything again would add to that.
    assert_eq!(counts(&old.rig, ["duplicates"]).await, [4]);
    let gaps = Vec::from_iter(status(&old.rig).await.iter().map(|it| it["gaps"].as_array().unwrap().len()));
    assert_eq!(gaps, [0, 1]);

    let calls = old.calls();
    assert_eq!(calls, released_calls("after"));
    let again = released_calls("before").into_iter().filter(|it| calls.iter().any(|call| call["key"] == it["key"]));
    assert_eq!(Vec::from_iter(again.map(|it| it["path"].clone())), ["/parcels/busy", "/parcels/slow"]);
    // No poll is due, and the earlier tie has been fetched.
    let asked = old.remote.seen().into_iter().filter(|it| it.method == "GET").map(|it| it.target);
    assert_eq!(Vec::from_iter(asked), ["/v1/subscriptions/sub_tied"]);
}

#[tokio::test]
async fn it_goes_on_where_the_release_stopped() {
    goes_on(Fixture::restored().await).await;
}

#[tokio::test]
async fn it_goes_on_after_moving_the_released_log_to_kafka() {
    goes_on(Fixture::restored().await.with_kafka()).await;
}

#[tokio::test]
async fn it_is_no_new_deployment() {
    let old = Fixture::restored().await;
    let facts = "
        SELECT name, generation, fingerprint, handlers, restored_at FROM hookonce.consumers ORDER BY name;
        SELECT id, name, names FROM hookonce.handlers ORDER BY id;
        SELECT consumer, name, applied_at FROM hookonce.team_migrations ORDER BY name;
        SELECT consumer, source, asked_at FROM hookonce.asks;
        SELECT said FROM \"odd; \"\"name\"\"\"";
    let before = old.rig.db.rows(facts).await;
    old.rig.cli("check").await.expect(0, &[]);
    let _run = old.resume().await;
    assert_eq!(old.rig.db.rows(facts).await, before);

    // So the stored checksums do count.
    old.rig.write("migrations/002_spellings.sql", text("migrations/002_spellings.sql").replace("it counts", "so what"));
    old.rig.cli("check").await.expect(2, &["002_spellings.sql"]);
}

/// They would differ if a released migration had been edited.
#[tokio::test]
async fn an_upgraded_schema_is_the_same_as_a_new_one() {
    let (old, new) = (Fixture::restored().await, Fixture::on("").await);
    let _runs = (old.rig.start("run").await, new.rig.start("run").await);
    // Less the functions that are generated from handlers, and named by a hash.
    let schema = "
        SELECT table_name, column_name, udt_name, is_nullable, collation_name, column_default
        FROM information_schema.columns WHERE table_schema = 'hookonce' ORDER BY 1, 2;
        SELECT indexdef FROM pg_indexes WHERE schemaname = 'hookonce' ORDER BY 1;
        SELECT conrelid::regclass::text, pg_get_constraintdef(oid) FROM pg_constraint
        WHERE connamespace = 'hookonce'::regnamespace ORDER BY 1, 2;
        SELECT typname, enumlabel FROM pg_enum JOIN pg_type ON pg_type.oid = enumtypid ORDER BY 1, enumsortorder;
        SELECT pg_get_functiondef(oid) FROM pg_proc
        WHERE pronamespace = 'hookonce'::regnamespace AND proname !~ '[0-9a-f]{16}$' ORDER BY 1;
        SELECT said FROM \"odd; \"\"name\"\"\"";
    let (upgraded, made) = (old.rig.db.rows(schema).await, new.rig.db.rows(schema).await);
    let only = |own: &[String], other: &[String]| Vec::from_iter(own.iter().filter(|it| !other.contains(it)).cloned());
    assert_eq!(only(&upgraded, &made), only(&made, &upgraded));
}

#[tokio::test]
async fn every_old_event_is_a_duplicate() {
    let old = Fixture::restored().await;
    let (_run, url) = old.resume().await;
    let others = ["applied", "stale", "skipped", "waiting", "dead", "discarded"];
    let before = counts(&old.rig, others).await;
    send_all(&url).await;
    send(&url, "stripe", &json("api/v1/events.json")["data"][0].to_string()).await;

    assert_eq!(counts(&old.rig, others).await, before);
    assert_eq!(counts(&old.rig, ["duplicates"]).await, [4 + 51]);
    assert_eq!(old.effects().await, effects_with(&[]));
    assert_eq!(old.calls(), released_calls("after"));
}

#[tokio::test]
async fn spent_keys_stay_spent_and_older_events_are_stale() {
    let old = Fixture::restored().await;
    let (_run, url) = old.resume().await;
    let names = ["stale", "skipped", "ties", "dead"];
    let [stale, skipped, ties, dead] = counts(&old.rig, names).await;

    let stripe = async |id: &str, kind: &str, second: i64, object: Value| {
        let body = json!({ "id": id, "type": kind, "created": 1_767_225_600 + second, "data": { "object": object } });
        send(&url, "stripe", &body.to_string()).await;
    };
    stripe("again", "charge.captured", 900, json!({ "id": "ch_1", "paid": true, "currency": "eur", "amount": 7 }))
        .await;
    for (id, second, subscription, status, plan) in [
        ("z_older", 199, "sub_1", "active", "wrong"),
        ("z_lower_status", 200, "sub_1", "trialing", "wrong"),
        ("z_before_the_delete", 200, "sub_gone", "active", "wrong"),
        // Only its ID is lower. That is no tie, as long as the stored digest of the values still fits.
        ("a_twin", 200, "sub_1", "active", "gold"),
    ] {
        let object = json!({ "object": "subscription", "id": subscription, "status": status, "plan": plan });
        stripe(id, "customer.subscription.updated", second, object).await;
    }
    for (id, version, revision) in [("z_version", 1, 99), ("z_revision", 2, 4), ("a_newer", 2, 6)] {
        let rest = json!({ "store": "north", "sku": "mug", "version": version, "revision": revision, "price": 1 });
        send(&url, "shop", &event(id, "price.set", "", 1, rest).to_string()).await;
    }
    // Its call has an old key. It would be a dead letter if the stored digest of the request no longer fitted.
    send(&url, "shop", &event("booked_2", "pickup.booked", "", 1, json!({ "day": "monday" })).to_string()).await;

    assert_eq!(counts(&old.rig, names).await, [stale + 6, skipped + 2, ties, dead]);
    assert_eq!(old.effects().await, effects_with(&["prices: a_newer|1 price_2|12.5"]));
    assert!(status(&old.rig).await.iter().all(|it| it["destinations"][0]["queued"] == 0));
    assert_eq!(old.calls(), released_calls("after"));
}

#[tokio::test]
async fn waiting_events_apply_when_their_rows_come() {
    let old = Fixture::restored().await;
    // Before the start, as an event of this age is next tried minutes after that.
    old.rig.db.run(&text("setup.sql")).await;
    let (_run, url) = old.resume().await;
    old.rig.db.until("SELECT city FROM customers", &["Zürich"]).await;
    send(&url, "shop", &event("created_early", "order.created", "", 1, json!({ "order": "ord_early" })).to_string())
        .await;
    old.rig.settle().await;

    let orders = "orders: ord_1|paid ord_2|paid ord_3|paid ord_early|paid ord_imported|paid ord_unread|paid";
    assert_eq!(old.effects().await, effects_with(&["customers: cus_1|Zürich|east", orders, "stock: mug|93 teapot|10"]));
    assert_eq!(old.rig.held().await, [HELD[1], HELD[3], HELD[4], HELD[5]]);
}

#[tokio::test]
async fn held_events_and_calls_are_replayed_once() {
    let old = Fixture::restored().await;
    let _run = old.resume().await;
    old.rig.db.run(&text("setup.sql")).await;
    for _ in 0..2 {
        old.rig.cli("dlq replay --all").await.expect(0, &[]);
        old.rig.settle().await;
    }
    let sent = "sent: busy ch_1 ch_connected ch_unread first monday postponed queued refused sent slow unread";
    assert_eq!(old.effects().await, effects_with(&["customers: cus_1|Zürich|east", sent, "stock: mug|93 teapot|7"]));
    assert_eq!(old.rig.held().await, [HELD[0], HELD[3]]);
    let was_held = |call: &Value| call["path"] == "/parcels/refused" || call["path"] == "/parcels/postponed";
    let held = released_calls("before").into_iter().filter(was_held);
    assert_eq!(old.calls(), by_path(held.chain(released_calls("after")).collect()));
}
