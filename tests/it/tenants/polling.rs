//! Stripe's API, asked for each tenant: with the tenant's own key, or with the platform's.

use axum::http::StatusCode;
use axum::response::IntoResponse;

use super::*;
use crate::mirror::fake::Stripe;
use crate::rig::receiver::Seen;

const OWN_KEYS: &str = "[sources.stripe]\nprovider = 'stripe'\ntenants = 'SELECT * FROM integrations'\n";
const NOTE: &str = "[consumers.team.handlers.note]\nsource = 'stripe'\nfields = { tenant = '@tenant', event = '@id' }\n\
    sql = 'INSERT INTO effects VALUES (:tenant, :event)'\n";
const MIRROR: &str = "[consumers.team.mirrors.stripe]\nsource = 'stripe'\nobjects = 'charges'\n";

async fn post_to_stripe(url: &str, secret: &str, event: &Value) {
    let signature = format!("t={0},v1={1}", now(), hmac_hex(secret, format!("{}.{event}", now())));
    let request = http().post(url).header("Stripe-Signature", signature).body(event.to_string());
    assert_eq!(request.send().await.unwrap().status(), 200);
}

/// Every account has the one event `evt_1`. A key's last word says how it is treated.
async fn stripe() -> Receiver {
    Receiver::start(async |seen: Seen| match seen.header("authorization").rsplit('_').next().unwrap() {
        "revoked" => StatusCode::UNAUTHORIZED.into_response(),
        "limited" => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "3600")]).into_response(),
        "hanging" => std::future::pending().await,
        _ => json!({ "object": "list", "has_more": false, "data": [charge_event("evt_1", 1)] })
            .to_string()
            .into_response(),
    })
    .await
}

#[tokio::test]
async fn each_tenant_is_polled_with_its_key_whatever_befalls_the_others() {
    let (rig, api) = (platform(EFFECTS, "").await, stripe().await);
    rig.db.run("INSERT INTO integrations VALUES ('a1', 's', 'sk_revoked'), ('a2', 's', 'sk_limited'), ('a3', 's', 'sk_hanging'), ('a4', 's', NULL)").await;
    rig.configure(&format!("{OWN_KEYS}api = {{ url = '{}', poll_every = '1s', rate = 100 }}\n{NOTE}", api.url));
    let (_run, url) = rig.serve("run").await;
    post_to_stripe(&format!("{url}/in/stripe/ann"), "ann_secret", &charge_event("evt_1", 1)).await;
    let effects = "SELECT tenant, event FROM effects ORDER BY 1";
    rig.db.until(effects, &["ann|evt_1", "bob|evt_1"]).await;

    rig.db.run("INSERT INTO integrations VALUES ('cat', 's', 'sk_cat')").await;
    rig.db.until(effects, &["ann|evt_1", "bob|evt_1", "cat|evt_1"]).await;
    rig.cli("status").await.expect(0, &["polling the tenant a1 fails", "answered 401"]);
    until_status_says(&rig, "status", "a2 fails: the provider's API: its rate limit is reached").await;
    let asked = |key: &str| api.seen().iter().filter(|it| it.header("authorization").ends_with(key)).count();
    eventually(async || (asked("cat") > 3).then_some(()).ok_or("few polls".to_owned())).await;
    assert_eq!(asked("limited"), 1);
    assert_eq!(rig.cli("events --tenant cat --json").await.json().as_array().unwrap().len(), 1);
    let records = rig.cli("status --json").await.json()["sources"][0]["records"].take();
    assert!(records.as_u64().unwrap() <= 4, "what the log holds is not published again: {records}");

    rig.db.run("UPDATE integrations SET token = 'sk_mended' WHERE id = 'a1'").await;
    rig.db.until("SELECT event FROM effects WHERE tenant = 'a1'", &["evt_1"]).await;
    rig.db.run("UPDATE integrations SET token = 'sk_revoked' WHERE id = 'cat'").await;
    until_status_says(&rig, "status --tenant cat", "the last poll failed").await;
    rig.db.run("DELETE FROM integrations WHERE id IN ('cat', 'a2')").await;
    until_status_says(&rig, "status", "of which 0 failing").await;
}

#[tokio::test]
async fn a_platform_polls_itself_and_each_connected_account_and_takes_an_unknown_ones_webhook() {
    let (rig, api) = (platform(EFFECTS, "").await, stripe().await);
    let source = "[sources.stripe]\nprovider = 'stripe'\nsecrets = 'app'\ntenants = 'SELECT id FROM integrations'";
    rig.configure(&format!("{source}\napi = {{ url = '{}', token = 'sk_platform' }}\n{NOTE}", api.url));
    let ((_ingest, url), _consume) = (rig.serve("ingest").await, rig.start("consume").await);
    for account in ["ann", "new"] {
        let mut event = charge_event("evt_1", 1);
        event["account"] = account.into();
        post_to_stripe(&format!("{url}/in/stripe"), "app", &event).await;
    }
    rig.cli("reconcile --once").await.expect(0, &["polled 2 events"]);
    rig.db.until("SELECT coalesce(tenant, '-') FROM effects ORDER BY 1", &["-", "ann", "bob", "new"]).await;
    let mut accounts = Vec::from_iter(api.seen().iter().map(|it| it.header("stripe-account").to_owned()));
    accounts.sort();
    assert_eq!(accounts, ["", "ann", "bob"]);
}

#[tokio::test]
async fn a_hint_is_fetched_with_its_tenants_key_while_anothers_fetch_hangs() {
    let api = Receiver::start(async |seen: Seen| {
        if seen.header("authorization").ends_with("hanging") {
            std::future::pending::<()>().await;
        }
        let status = if seen.header("authorization").ends_with("ann") { "open" } else { "expired" };
        json!({ "id": "tr_1", "status": status }).to_string()
    })
    .await;
    let rig = platform(EFFECTS, "").await;
    let source = OWN_KEYS.replace("'stripe'", "'mollie_classic'");
    let ask = "[consumers.team.ask.stripe]\nsql = \"SELECT 'tr_1', 'bob' AS tenant\"";
    rig.db.run("INSERT INTO integrations VALUES ('cat', 'cat_secret', 'hanging')").await;
    rig.configure(&format!("{source}api = {{ url = '{}' }}\n{NOTE}{ask}", api.url));
    let (_run, url) = rig.serve("run").await;
    for (tenant, requests) in [("cat", 2), ("cat", 2), ("ann", 3)] {
        let notified = http().post(format!("{url}/in/stripe/{tenant}/{tenant}_secret")).body("id=tr_1").send().await;
        assert_eq!(notified.unwrap().status(), 200);
        api.wait_for(requests).await;
    }
    rig.db.until("SELECT tenant, event FROM effects ORDER BY 1", &["ann|tr_1:open", "bob|tr_1:expired"]).await;
    assert!(!rig.cli("status").await.out.contains("fetching fails"), "the others waited until it had failed");
}

#[tokio::test]
async fn every_tenant_is_polled_from_its_listing_however_late_its_turn_comes() {
    let (rig, api) = (platform(EFFECTS, "").await, stripe().await);
    rig.db.run("INSERT INTO integrations SELECT 'a' || n, 's', 'sk_hanging' FROM generate_series(1, 200) n").await;
    rig.configure(&format!("{OWN_KEYS}api = {{ url = '{}', rate = 1 }}", api.url));
    let _reconcile = rig.start("reconcile").await;
    assert_eq!(rig.db.rows("SELECT count(*), count(DISTINCT since) FROM hookonce.cursors").await, ["202|1"]);
}

#[tokio::test]
async fn the_mirror_keeps_backfills_and_verifies_each_tenant_apart() {
    let charge = |id: &str| json!({ "id": id, "object": "charge", "amount": 5, "created": 1_700_000_000 });
    let stripe = Stripe::with([charge("ch_1"), charge("ch_2")]).await;
    stripe.world().meddler = Some(Box::new(|_, seen| {
        seen.header("authorization").ends_with("revoked").then(|| StatusCode::UNAUTHORIZED.into_response())
    }));
    let rig = platform("", "").await;
    rig.configure(&format!("{OWN_KEYS}api = {{ {}, rate = 500 }}\n{MIRROR}", stripe.api()));
    let (_run, url) = rig.serve("run").await;
    for (tenant, amount) in [("ann", 1), ("bob", 2)] {
        let mut event = charge_event("evt_1", amount);
        event["created"] = (now() - 60).into();
        post_to_stripe(&format!("{url}/in/stripe/{tenant}"), &format!("{tenant}_secret"), &event).await;
    }
    let rows = "SELECT tenant, id, amount FROM stripe.charges ORDER BY 1, 2";
    rig.db.until(rows, &["ann|ch_1|1", "bob|ch_1|2"]).await;

    rig.cli("backfill").await.expect(1, &["name one with --tenant"]);
    rig.cli("backfill --tenant ann").await.expect(0, &[]);
    rig.db.until(rows, &["ann|ch_1|5", "ann|ch_2|5", "bob|ch_1|2"]).await;
    assert!(
        stripe
            .api
            .seen()
            .iter()
            .filter(|it| it.target.contains("charges"))
            .all(|it| it.header("authorization").ends_with("ann"))
    );
    rig.cli("verify --tenant ann").await.expect(0, &["tenant ann: compared 2 objects"]);

    rig.db.run("INSERT INTO integrations VALUES ('a1', 's', 'sk_revoked')").await;
    rig.cli("verify --repair")
        .await
        .expect(1, &["error: tenant a1:", "tenant bob: compared 2 objects", "repaired all 2"]);
    assert_eq!(rig.db.rows(rows).await, ["ann|ch_1|5", "ann|ch_2|5", "bob|ch_1|5", "bob|ch_2|5"]);
}

#[tokio::test]
async fn a_mirror_from_before_its_tenants_stops_the_start() {
    let rig = platform("", "").await;
    rig.configure(&format!("[sources.stripe]\nprovider = 'stripe'\nsecrets = 's'\n{MIRROR}"));
    rig.start("consume").await.stop().await;
    rig.configure(&format!("{OWN_KEYS}{MIRROR}"));
    rig.cli("consume").await.expect(2, &["was made before its source had tenants"]);
}
