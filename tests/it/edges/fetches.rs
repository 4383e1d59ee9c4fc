//! An object that cannot be fetched is a trouble, and at last a dead letter.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::http::StatusCode;
use hookonce_broker::Log;
use hookonce_schemas::config::{self, Needs};
use hookonce_schemas::envelope::{Envelope, Event, Via};
use hookonce_schemas::time;
use serde_json::{Value, json};

use crate::rig::receiver::Seen;
use crate::rig::*;

fn thin(meter: &str) -> Value {
    let related = json!({ "id": meter, "type": "billing.meter", "url": format!("/v1/billing/meters/{meter}") });
    json!({ "id": format!("evt_{meter}"), "type": "v1.billing.meter.updated", "created": "2026-01-01T00:00:00Z", "related_object": related })
}

/// The API refuses every object until the flag is set.
async fn stripe() -> (Rig, Receiver, Arc<AtomicBool>) {
    let is_allowed = Arc::new(AtomicBool::new(false));
    let flag = is_allowed.clone();
    let api = Receiver::start(move |seen: Seen| {
        std::future::ready(match seen.target.strip_prefix("/v1/billing/meters/") {
            None => (StatusCode::OK, json!({ "data": [] }).to_string()),
            Some("huge") => (StatusCode::OK, json!({ "id": "huge", "text": "x".repeat(6 << 20) }).to_string()),
            Some(id) if flag.load(Ordering::SeqCst) => (StatusCode::OK, json!({ "id": id }).to_string()),
            Some(_) => (StatusCode::FORBIDDEN, "{}".to_owned()),
        })
    })
    .await;
    let rig = Rig::new("CREATE TABLE meters (id text PRIMARY KEY)", "").await;
    let handler =
        "[meters]\ntypes = '*.snapshot'\nfields.id = '$.data.object.id'\nupsert = { table = 'meters', key = 'id' }";
    let source =
        format!("[sources.shop]\nprovider = 'stripe'\nsecrets = 's'\napi = {{ url = '{}', token = 't' }}\n", api.url);
    rig.configure(&format!("{CONSOLE}{source}{}", lab::handler_sections("team", handler)));
    (rig, api, is_allowed)
}

async fn until_fetch_error(rig: &Rig, is_wanted: impl Fn(Option<&str>) -> bool) {
    eventually(async || {
        let error = rig.cli("status --json").await.json()["sources"][0]["fetch_error"].take();
        is_wanted(error.as_str()).then_some(()).ok_or(format!("fetch_error is {error}"))
    })
    .await;
}

#[tokio::test]
async fn a_fetch_that_is_refused_is_a_trouble_until_it_works() {
    let (rig, _api, is_allowed) = stripe().await;
    let (run, url) = rig.serve("run").await;
    super::send(&rig, &url, &[thin("mtr_1")]).await;
    until_fetch_error(&rig, |error| error.is_some_and(|it| it.contains("403"))).await;
    rig.cli("status").await.expect(0, &["shop: fetching fails", "check the key"]);
    let overview = http().get(run.url("console").await).bearer_auth("admin token").send().await.unwrap();
    assert!(overview.text().await.unwrap().contains("Fetching for shop fails"));
    is_allowed.store(true, Ordering::SeqCst);
    rig.db.until("SELECT id FROM meters", &["mtr_1"]).await;
    until_fetch_error(&rig, |error| error.is_none()).await;
}

#[tokio::test]
async fn a_fetch_that_has_failed_for_a_day_is_a_dead_letter_and_a_replay_fetches_again() {
    let (rig, _api, is_allowed) = stripe().await;
    let _run = rig.start("run").await;
    let (body, yesterday) = (thin("mtr_1"), time::now() - Duration::from_secs(90_000));
    let envelope = Envelope::new("shop", "evt_mtr_1".to_owned(), "v1.billing.meter.updated".to_owned(), yesterday);
    let event = Event::new(Envelope { entity: Some("mtr_1".to_owned()), ..envelope }, [], body.to_string().into());
    let log = Log::open(&config::load(&rig.dir.path().join("hookonce.toml"), &Needs::default()).unwrap()).unwrap();
    let (publisher, hint) = (log.publisher().unwrap(), [event.to_hint(Via::Webhook, &[])]);
    eventually(async || publisher.publish(&hint).await.map_err(|error| error.to_string())).await;

    rig.db.until("SELECT entity, state FROM hookonce.held", &["mtr_1|dead"]).await;
    rig.cli("dlq list").await.expect(0, &["could not be fetched"]);
    rig.cli("dlq show mtr_1").await.expect(0, &["it answered 403", "evt_mtr_1"]);
    is_allowed.store(true, Ordering::SeqCst);
    rig.cli("dlq replay --all").await.expect(0, &[]);
    rig.db.until("SELECT id FROM meters", &["mtr_1"]).await;
    assert_eq!(rig.held().await, [""; 0]);
}

#[tokio::test]
async fn an_object_that_is_too_large_for_the_log_stops_no_other() {
    let (rig, _api, is_allowed) = stripe().await;
    is_allowed.store(true, Ordering::SeqCst);
    let (_run, url) = rig.serve("run").await;
    super::send(&rig, &url, &[thin("huge")]).await;
    until_fetch_error(&rig, |error| error.is_some_and(|it| it.contains("larger than"))).await;
    super::send(&rig, &url, &[thin("mtr_1")]).await;
    rig.db.until("SELECT id FROM meters", &["mtr_1"]).await;
}

also_on_the_built_in_log!(a_fetch_that_has_failed_for_a_day_is_a_dead_letter_and_a_replay_fetches_again);
