//! Where a provider's API and its webhooks say the same thing in different ways.

use hookonce_schemas::time;
use serde_json::{Value, json};

use super::over_http::send;
use crate::fetching::Fake;
use crate::rig::receiver::Seen;
use crate::rig::*;

async fn serve(provider: &str, api: &Receiver, settings: &str, rest: &str) -> (Rig, Process, String) {
    let rig = Rig::new("CREATE TABLE effects (n serial, type text, account text)", "").await;
    rig.configure(&format!(
        "[sources.s]\nprovider = '{provider}'\nsecrets = 's'\napi = {{ url = '{}', {settings} }}\n[consumers.team.handlers.h]\nsource = 's'\n\
        fields = {{ id = '@id', type = '@type', account = '@account' }}\nsql = 'INSERT INTO effects (type, account) VALUES (:type, :account)'\n{rest}",
        api.url
    ));
    let (run, url) = rig.serve("run").await;
    (rig, run, url)
}

#[tokio::test]
async fn a_mollie_refund_that_fails_and_the_one_after_it_are_each_an_event() {
    let fake = Fake::start().await;
    let (rig, _run, url) = serve("mollie_classic", &fake.api, "token = 'k'", "").await;
    let mut expected = Vec::new();
    for (refunded, refunds, news) in [
        ("0.00", &[][..], Some("payment.paid")),
        ("10.00", &["pending"], Some("payment.refunded")),
        ("0.00", &["failed"], Some("payment.refund_failed")),
        ("10.00", &["failed", "processing"], Some("payment.refunded")),
        ("10.00", &["failed", "refunded"], None),
        ("10.00", &["failed", "refunded", "canceled"], Some("payment.refund_failed")),
    ] {
        let refunds = Vec::from_iter(
            refunds.iter().enumerate().rev().map(|(n, status)| json!({ "id": format!("re_{n}"), "status": status })),
        );
        fake.set("/v2/payments/tr_1/refunds?limit=250", json!({ "_embedded": { "refunds": refunds } }));
        fake.set(
            "/v2/payments/tr_1",
            json!({ "id": "tr_1", "status": "paid", "amountRefunded": { "value": refunded } }),
        );
        send(&rig, &url, "s", &[json!({ "id": "tr_1" })]).await;
        rig.cli("reconcile --once").await.expect(0, &[]);
        rig.settle().await;
        expected.extend(news);
        assert_eq!(rig.db.rows("SELECT type FROM effects ORDER BY n").await, expected, "{refunds:?}");
    }
}

#[tokio::test]
async fn each_notification_of_mercado_pagos_has_its_object_fetched_though_it_is_a_duplicate() {
    let fake = Fake::start().await;
    let (rig, _run, url) = serve("mercado_pago", &fake.api, "token = 'k'", "once_per = 'id'").await;
    let mut expected = vec!["payment.updated"];
    for status in ["approved", "refunded"] {
        fake.set("/v1/payments/7", json!({ "id": 7, "status": status }));
        send(&rig, &url, "s", &[json!({ "type": "payment", "action": "payment.updated", "data": { "id": "7" } })])
            .await;
        expected.push("payment.snapshot");
        rig.db.until("SELECT type FROM effects ORDER BY n", &expected).await;
    }
}

fn charge(id: &str, rest: Value) -> Value {
    let mut event = json!({ "id": id, "type": "charge.updated", "created": time::now().timestamp(), "data": { "object": { "id": "ch", "object": "charge" } } });
    event.as_object_mut().unwrap().extend(rest.as_object().unwrap().clone());
    event
}

/// Lists these events, and has an object at every other path.
async fn stripe_listing(events: Vec<Value>) -> Receiver {
    let answer = move |seen: Seen| match seen.target.starts_with("/v1/events") {
        true => json!({ "data": events, "has_more": false }).to_string(),
        false => json!({ "id": "it" }).to_string(),
    };
    Receiver::start(move |seen| std::future::ready(answer(seen))).await
}

#[tokio::test]
async fn a_poll_names_an_api_version_that_is_not_the_webhooks() {
    let api = stripe_listing(vec![charge("polled", json!({ "api_version": "2025-03-31.basil" }))]).await;
    let told = "lists its events in API version 2025-03-31.basil, and the webhooks have 2024-06-20";
    let (rig, _run, url) = serve("stripe", &api, "token = 'k'", "").await;
    for (version, is_told) in [("2025-03-31.basil", false), ("2024-06-20", true)] {
        send(&rig, &url, "s", &[charge(version, json!({ "api_version": version }))]).await;
        assert_eq!(rig.cli("reconcile --once").await.expect(0, &[]).err.contains(told), is_told);
    }
    let (_rig, run, _) = serve("stripe", &api, "token = 'k', version = '2024-06-20'", "").await;
    run.logs(told).await;
}

#[tokio::test]
async fn a_thin_events_object_is_fetched_with_its_query_and_its_context() {
    let api = stripe_listing(Vec::new()).await;
    let (rig, run, url) = serve("stripe", &api, "token = 'k'", "").await;
    let targets = ["/v2/core/accounts/acct_2?include=requirements", "/v1/charges/ch_1", "/v3/a"];
    let thin = |url: &str| json!({ "id": url, "type": "v2.a.updated", "context": "acct_1/acct_2", "related_object": { "id": url, "type": "a", "url": url } });
    send(&rig, &url, "s", &targets.map(thin)).await;
    run.logs("names no plain path").await;
    rig.cli("reconcile --once").await.expect(0, &[]);
    for target in &targets[..2] {
        let seen = api.seen().into_iter().find(|it| it.target == *target).expect(target);
        assert_eq!((seen.header("stripe-context"), seen.header("stripe-account")), ("acct_1/acct_2", ""));
    }
}

#[tokio::test]
async fn an_organizations_webhook_and_its_polled_copy_are_one_event() {
    for (settings, account) in [("token = 'sk_org_1', accounts = 'acct_1'", "acct_1"), ("token = 'sk_live_1'", "")] {
        let list = move |seen: Seen| async move {
            let events = (seen.header("stripe-context") == account).then(|| charge("polled_first", json!({})));
            json!({ "data": Vec::from_iter(events) }).to_string()
        };
        let (rig, _run, url) = serve("stripe", &Receiver::start(list).await, settings, "").await;
        rig.db.until("SELECT account FROM effects", &[account]).await;
        send(&rig, &url, "s --wait", &["polled_first", "sent"].map(|id| charge(id, json!({ "context": "acct_1" }))))
            .await;
        assert_eq!(rig.db.rows("SELECT account FROM effects ORDER BY n").await, [account, "acct_1"]);
    }
    let api = stripe_listing(vec![charge("sent_first", json!({}))]).await;
    let rig = Rig::new("", "").await;
    let source = "[sources.s]\nprovider = 'stripe'\nsecrets = 's'\n";
    rig.configure(source);
    let (_ingest, url) = rig.serve("ingest").await;
    send(&rig, &url, "s", &[charge("sent_first", json!({ "context": "acct_1" }))]).await;
    rig.configure(&format!("{source}api = {{ url = '{}', token = 'sk_live_1' }}", api.url));
    assert_eq!(rig.cli("reconcile --once --since 1h --json").await.json()[0]["polled"], 0);
}

#[tokio::test]
async fn check_warns_of_a_field_that_only_a_polled_shopify_customer_has() {
    let rig = Rig::new("", "").await;
    for (types, version, is_told) in
        [("customers/*", "2026-10", true), ("customers/*", "2024-10", false), ("customers/snapshot", "2026-10", false)]
    {
        rig.configure(&format!(
            "[sources.s]\nprovider = 'shopify'\nsecrets = 's'\napi = {{ shop = 'a.myshopify.com', token = 'k', objects = 'customers', version = '{version}' }}\n\
            [consumers.team.handlers.h]\nsource = 's'\ntypes = '{types}'\nfields = {{ id = '$.id', tags = {{ path = '$.tags', optional = true }} }}\n\
            upsert = {{ table = 't', key = 'id' }}"
        ));
        assert_eq!(
            rig.cli("check --offline").await.expect(0, &[]).out.contains("a polled customer has $.tags"),
            is_told,
            "{types} {version}"
        );
    }
}
