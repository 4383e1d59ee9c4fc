//! Hints: notifications that hold only an ID, `ask` queries, thin events and ties.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::rig::receiver::Seen;
use crate::rig::*;

const PAYMENTS: &str =
    "CREATE TABLE payments (id text PRIMARY KEY, state text); CREATE TABLE effects (n serial, id text, state text)";

/// The API's objects by path. Each request for one needs a permit of the gate.
pub struct Fake {
    objects: Arc<Mutex<HashMap<String, Value>>>,
    gate: Arc<Semaphore>,
    pub api: Receiver,
}

impl Fake {
    pub async fn start() -> Self {
        let (objects, gate) = (Arc::new(Mutex::new(HashMap::<String, Value>::new())), Arc::new(Semaphore::new(1000)));
        let shared = (objects.clone(), gate.clone());
        let api = Receiver::start(move |seen: Seen| {
            let (objects, gate) = shared.clone();
            let asked = serde_json::from_str::<Value>(&seen.body).unwrap_or_default();
            let path = asked["CheckoutRequestID"].as_str().unwrap_or(&seen.target).to_owned();
            let found = objects.lock().unwrap().get(&path).cloned();
            async move {
                if path.contains("oauth") {
                    return (
                        StatusCode::OK,
                        json!({ "access_token": format!("t{}", seen.attempt), "expires_in": 1800 }).to_string(),
                    );
                }
                let _permit = gate.acquire().await;
                match found {
                    // The first token has expired before its time.
                    _ if seen.header("authorization") == "Bearer t1" && path.starts_with('/') => {
                        (StatusCode::FORBIDDEN, "{}".to_owned())
                    }
                    Some(object) => (StatusCode::OK, object.to_string()),
                    None => (StatusCode::NOT_FOUND, "{}".to_owned()),
                }
            }
        })
        .await;
        Self { objects, gate, api }
    }

    pub fn set(&self, path: &str, object: Value) {
        self.objects.lock().unwrap().insert(path.to_owned(), object);
    }

    fn fetches(&self, part: &str) -> usize {
        self.api.seen().iter().filter(|it| it.target.contains(part)).count()
    }
}

async fn gopay(rest: &str) -> (Fake, Rig) {
    let (fake, rig) = (Fake::start().await, Rig::new(PAYMENTS, "").await);
    rig.configure(&format!(
        "[sources.gopay]\nprovider = 'gopay'\napi = {{ url = '{}/api', client_id = 'id', client_secret = 's', goid = 81 }}\n\
        [consumers.team.handlers.payments]\nsource = 'gopay'\nfields = {{ id = '$.id', state = '$.state' }}\n\
        upsert = {{ table = 'payments', key = 'id' }}\napply = 'every'\nsql = 'INSERT INTO effects (id, state) VALUES (:id, :state)'\n{rest}",
        fake.api.url
    ));
    (fake, rig)
}

fn set_payment(fake: &Fake, id: u64, state: &str) {
    fake.set(&format!("/api/payments/payment/{id}"), json!({ "id": id, "state": state, "target": { "goid": 81 } }));
}

async fn notify(url: &str, id: impl std::fmt::Display) -> u16 {
    http().get(format!("{url}/in/gopay?id={id}")).send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn identical_notifications_around_a_refund_give_paid_and_then_refunded() {
    let (fake, rig) = gopay("").await;
    let (_run, url) = rig.serve("run").await;
    let effects = "SELECT id, state FROM effects ORDER BY n";
    fake.set("/api/payments/payment/8", json!({ "id": 8, "state": "PAID", "target": { "goid": 99 } }));
    for forged in ["7", "8"] {
        assert_eq!(notify(&url, forged).await, 200);
    }
    for malformed in ["", "1%2F..%2Fx", "-1"] {
        assert_eq!(notify(&url, malformed).await, 400);
    }
    eventually(async || (fake.fetches("/8") > 0).then_some(()).ok_or("no fetch".to_owned())).await;

    // The API hangs, and the refund lands in the middle of the fetch.
    set_payment(&fake, 1, "PAID");
    let closed = fake.gate.acquire_many(1000).await.unwrap();
    assert_eq!(notify(&url, 1).await, 200);
    eventually(async || (fake.fetches("/1") > 0).then_some(()).ok_or("no fetch".to_owned())).await;
    set_payment(&fake, 1, "REFUNDED");
    assert_eq!(notify(&url, 1).await, 200);
    drop(closed);
    rig.db.until(effects, &["1|PAID", "1|REFUNDED"]).await;

    set_payment(&fake, 2, "PARTIALLY_REFUNDED");
    for count in 1..=2 {
        fake.set("/api/payments/payment/2/refunds", (0..count).map(|id| json!({ "id": id })).collect());
        notify(&url, 1).await;
        notify(&url, 2).await;
        rig.db.until("SELECT count(*) FROM effects WHERE id = '2'", &[&count.to_string()]).await;
    }
    rig.settle().await;
    assert_eq!(rig.db.rows("SELECT * FROM payments ORDER BY 1").await, ["1|REFUNDED", "2|PARTIALLY_REFUNDED"]);
    assert_eq!(rig.db.rows(effects).await.len(), 4);
}

#[tokio::test]
async fn a_flood_of_made_up_ids_starves_no_real_fetch() {
    let (fake, rig) =
        gopay("[consumers.team.ask.gopay]\nsql = \"SELECT id FROM payments WHERE state = 'CREATED'\"\nevery = '1s'")
            .await;
    let (_run, url) = rig.serve("run").await;
    futures_util::stream::iter(1_000_000..1_003_000)
        .for_each_concurrent(16, async |id| assert_eq!(notify(&url, id).await, 200))
        .await;
    set_payment(&fake, 1, "PAID");
    set_payment(&fake, 2, "PAID");
    notify(&url, 1).await;
    rig.db.run("INSERT INTO payments VALUES ('2', 'CREATED')").await;
    rig.db.until("SELECT * FROM payments ORDER BY 1", &["1|PAID", "2|PAID"]).await;
    assert!(fake.fetches("/100") < 1500, "the real ones waited for the flood");
}

#[tokio::test]
async fn open_payments_are_asked_about_and_hints_outlast_a_kill() {
    let (fake, rig) =
        gopay("[consumers.team.ask.gopay]\nsql = \"SELECT id FROM payments WHERE state = 'CREATED'\"\nevery = '1h'")
            .await;
    let config = std::fs::read_to_string(rig.dir.path().join("hookonce.toml")).unwrap();
    rig.write("hookonce.toml", config.replace("goid = 81", "goid = 81, rate = 2000"));
    (0..1000).for_each(|id| set_payment(&fake, id, "PAID"));
    rig.db.run("INSERT INTO payments SELECT n, 'CREATED' FROM generate_series(0, 999) n").await;
    let (_ingest, url) = rig.serve("ingest").await;
    for id in (0..1000).flat_map(|id| vec![id; [0, 0, 0, 2, 2, 2, 1, 1, 1, 1][id % 10]]) {
        notify(&url, id).await;
    }
    let _consumer = rig.start("consume").await;
    rig.db.until("SELECT count(*) FROM hookonce.asks", &["1"]).await;
    let reconciler = rig.spawn("reconcile");
    fake.api.wait_for(300).await;
    drop(reconciler);
    let _reconciler = rig.spawn("reconcile");
    rig.db.until("SELECT count(*) FROM payments WHERE state = 'PAID'", &["1000"]).await;
    rig.cli("reconcile --once").await.expect(0, &[]);
    rig.settle().await;
    assert_eq!(rig.db.rows("SELECT count(*), count(DISTINCT id) FROM effects").await, ["1000|1000"]);
}

#[tokio::test]
async fn an_stk_push_that_is_asked_about_has_the_identity_of_its_callback() {
    let (fake, rig) = (Fake::start().await, Rig::new(PAYMENTS, "").await);
    rig.configure(&format!(
        "[sources.ke]\nprovider = 'mpesa'\nsecrets = 'abc'\n\
        api = {{ url = '{}', client_id = 'id', client_secret = 's', shortcode = 174379, passkey = 'p', pull = false, rate = 100 }}\n\
        [consumers.team.ask.ke]\nsql = \"VALUES ('x') EXCEPT SELECT 'x'\"\n\
        [consumers.team.handlers.stk]\nsource = 'ke'\ntypes = 'stk'\nfields = {{ id = '@entity', state = '$.Body.stkCallback.ResultCode' }}\n\
        sql = 'INSERT INTO effects (id, state) VALUES (:id, :state)'",
        fake.api.url
    ));
    rig.cli("check").await.expect(2, &["ask.ke: it must be one SELECT"]);
    let config = std::fs::read_to_string(rig.dir.path().join("hookonce.toml")).unwrap();
    rig.write(
        "hookonce.toml",
        config.replace("VALUES ('x') EXCEPT SELECT 'x'", "SELECT unnest(ARRAY['running', 'unknown', 'paid'])"),
    );
    fake.set("running", json!({ "ResultCode": "4999" }));
    fake.set("paid", json!({ "ResultCode": "0", "ResultDesc": "Done" }));
    let (_run, url) = rig.serve("run").await;
    rig.db.until("SELECT id, state FROM effects", &["paid|0"]).await;
    let asked = fake.api.wait_for(4).await[1].json();
    let password = format!("174379p{}", asked["Timestamp"].as_str().unwrap());
    assert_eq!(asked["Password"], base64::Engine::encode(&base64::prelude::BASE64_STANDARD, password));

    rig.write(
        "late.json",
        json!({ "Body": { "stkCallback": { "CheckoutRequestID": "paid", "ResultCode": 0 } } }).to_string(),
    );
    rig.cli(&format!("send --url {url} ke late.json")).await.expect(0, &[]);
    assert_eq!(rig.settle().await["handlers"][0]["duplicates"], 1);
    assert_eq!(rig.db.rows("SELECT count(*) FROM effects").await, ["1"]);

    fake.set("running", json!({ "errorCode": "500.001.1001", "errorMessage": "Wrong credentials" }));
    rig.db.run("DELETE FROM hookonce.asks").await;
    eventually(async || {
        let status = rig.cli("status").await.out;
        status.contains("check api.shortcode and api.passkey").then_some(()).ok_or(status)
    })
    .await;
}

#[tokio::test]
async fn a_mollie_refund_is_not_a_second_payment() {
    let (fake, rig) = (Fake::start().await, Rig::new(PAYMENTS, "").await);
    rig.configure(&format!(
        "[sources.mollie]\nprovider = 'mollie_classic'\napi = {{ url = '{}', token = 'k' }}\n[consumers.team.handlers.h]\nsource = 'mollie'\n\
        fields = {{ id = '@entity', state = '@type' }}\nsql = 'INSERT INTO effects (id, state) VALUES (:id, :state)'",
        fake.api.url
    ));
    let (_run, url) = rig.serve("run").await;
    rig.write("notice.json", r#"{"id":"tr_1"}"#);
    for (refunded, expected) in [("0.00", &["payment.paid"][..]), ("5.00", &["payment.paid", "payment.refunded"])] {
        fake.set(
            "/v2/payments/tr_1",
            json!({ "id": "tr_1", "status": "paid", "amountRefunded": { "value": refunded } }),
        );
        rig.cli(&format!("send --url {url} mollie notice.json --times 2")).await.expect(0, &[]);
        rig.db.until("SELECT state FROM effects ORDER BY n", expected).await;
    }
}

async fn stripe(fake: &Fake, api: &str) -> (Rig, Process, String) {
    let rig = Rig::new(PAYMENTS, "").await;
    rig.configure(&format!(
        "[sources.stripe]\nprovider = 'stripe'\nsecrets = 's'\napi = {{ url = '{}', token = 'k'{api} }}\n\
        [consumers.team.handlers.payments]\nsource = 'stripe'\ntypes = 'customer.subscription.*'\n\
        fields = {{ id = '@entity', state = '$.data.object.status' }}\nupsert = {{ table = 'payments', key = 'id' }}\n\
        apply = 'every'\nsql = 'INSERT INTO effects (id, state) VALUES (:id, :state)'",
        fake.api.url
    ));
    let (run, url) = rig.serve("run").await;
    (rig, run, url)
}

async fn send(rig: &Rig, url: &str, events: &[Value]) {
    rig.write("events.jsonl", events.iter().map(|event| format!("{event}\n")).collect::<String>());
    rig.cli(&format!("send --url {url} stripe events.jsonl")).await.expect(0, &[]);
}

#[tokio::test]
async fn two_updates_in_one_second_end_as_the_api_says_with_one_fetch() {
    let fake = Fake::start().await;
    fake.set("/v1/events", json!({}));
    let (rig, _run, url) = stripe(&fake, "").await;
    let update = |id: &str, subscription: &str, status: &str, at: i64| {
        let object = json!({ "id": subscription, "object": "subscription", "status": status });
        json!({ "id": id, "type": "customer.subscription.updated", "created": at, "api_version": "2024-06-20", "account": "acct_1", "data": { "object": object } })
    };
    for id in ["one", "other"] {
        fake.set(&format!("/v1/subscriptions/{id}"), json!({ "id": id, "status": "true" }));
    }
    let events = [
        update("a1", "one", "true", 100),
        update("z1", "one", "wrong", 100),
        update("z2", "other", "wrong", 100),
        update("a2", "other", "true", 100),
        update("a3", "apart", "old", 100),
        update("b3", "apart", "true", 101),
        update("a4", "alike", "true", 100),
        update("b4", "alike", "true", 100),
    ];
    send(&rig, &url, &[&events[..], &events].concat()).await;
    rig.db.until("SELECT count(*) FROM payments WHERE state = 'true'", &["4"]).await;

    // The snapshot has the tie's version: it outranks that second, and no later one.
    send(&rig, &url, &[update("zz", "one", "wrong", 100), update("a5", "other", "later", 101)]).await;
    rig.settle().await;
    assert_eq!(
        rig.db.rows("SELECT state FROM payments WHERE id IN ('one', 'other') ORDER BY id").await,
        ["true", "later"]
    );
    assert_eq!(rig.db.rows("SELECT count(*), (SELECT count(*) FROM hookonce.hints) FROM effects").await, ["10|0"]);
    let fetches: Vec<_> = fake.api.seen().into_iter().filter(|it| it.target.contains("subscriptions")).collect();
    assert_eq!(fetches.len(), 2);
    assert_eq!((fetches[0].header("stripe-account"), fetches[0].header("stripe-version")), ("acct_1", "2024-06-20"));
    rig.cli("trace one").await.expect(0, &["customer.subscription.snapshot", "fetch"]);
}

#[tokio::test]
async fn a_thin_event_has_its_object_fetched_from_the_configured_host_alone() {
    let (fake, elsewhere) = (Fake::start().await, Receiver::accepting().await);
    let thin = |id: &str, url: &str| {
        let related = json!({ "id": id, "type": "subscription", "url": url });
        json!({ "id": format!("evt_{id}"), "type": "v1.customer.subscription.updated", "created": "2026-01-01T00:00:00.5Z", "related_object": related })
    };
    for id in ["sent", "polled"] {
        fake.set(&format!("/v1/subscriptions/{id}"), json!({ "id": id, "status": "active" }));
    }
    let list = "/v2/core/events?limit=100&created%5Bgte%5D=";
    let since = hookonce_schemas::time::format(hookonce_schemas::time::now())[..10].to_owned();
    fake.set(
        &format!("{list}{since}T00%3A00%3A00Z"),
        json!({ "data": [], "next_page_url": format!("{}/v2/core/events?page=2", elsewhere.url) }),
    );
    fake.set(
        "/v2/core/events?page=2",
        json!({ "data": [thin("polled", "/v1/subscriptions/polled")], "next_page_url": null }),
    );
    let (rig, _run, url) = stripe(&fake, &format!(", thin = true, since = {since}")).await;
    let host = elsewhere.url.trim_start_matches("http:");
    let astray =
        [elsewhere.url.clone(), format!("{host}/v1/x"), format!("@{}/v1/x", &host[2..]), "/v1/../oauth".to_owned()];
    let events = astray.iter().enumerate().map(|(n, url)| thin(&n.to_string(), url));
    send(&rig, &url, &Vec::from_iter(events.chain([thin("sent", "/v1/subscriptions/sent")]))).await;
    rig.db.until("SELECT * FROM payments ORDER BY 1", &["polled|active", "sent|active"]).await;
    assert_eq!((elsewhere.count(), fake.api.count() - fake.fetches("events")), (0, 2));
}

also_on_the_built_in_log!(
    identical_notifications_around_a_refund_give_paid_and_then_refunded,
    a_flood_of_made_up_ids_starves_no_real_fetch,
    an_stk_push_that_is_asked_about_has_the_identity_of_its_callback,
    a_mollie_refund_is_not_a_second_payment,
    two_updates_in_one_second_end_as_the_api_says_with_one_fetch,
    a_thin_event_has_its_object_fetched_from_the_configured_host_alone,
);
