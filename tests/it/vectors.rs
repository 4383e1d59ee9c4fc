//! Requests that were signed by others, most by the providers' own libraries.

use std::collections::BTreeSet;

use hookonce_ingest::{Request, Source};
use hookonce_schemas::envelope::Via;
use hookonce_schemas::time::Time;
use serde_json::{Value, json};

fn source(vector: &Value) -> Source {
    let url = vector["url"].as_str().unwrap().split('?').next();
    let mut settings =
        json!({ "provider": vector["provider"], "endpoint_id": vector["endpoint_id"], "public_url": url });
    let is_basic = vector["headers"]["Authorization"].as_str().is_some_and(|it| it.starts_with("Basic "));
    if let Some((user, password)) = vector["secret"].as_str().unwrap().split_once(':').filter(|_| is_basic) {
        settings["basic_auth"] = json!({ "user": user, "password": password });
    } else if vector["secret"] != "" {
        settings["secrets"] = vector["secret"].clone();
    }
    Source::new("test", &serde_json::from_value(settings).unwrap()).unwrap()
}

fn request(vector: &Value) -> Request {
    let url = reqwest::Url::parse(vector["url"].as_str().unwrap()).unwrap();
    let headers = vector["headers"].as_object().unwrap().iter();
    Request {
        is_get: vector["method"] == "GET",
        segments: url.path_segments().unwrap().skip(2).map(str::to_owned).collect(),
        query: url.query().unwrap_or_default().to_owned(),
        headers: headers.map(|(name, value)| (name.to_lowercase(), value.as_str().unwrap())).collect(),
        ..Request::of(vector["body"].as_str().unwrap().to_owned())
    }
}

fn vectors() -> Vec<Value> {
    let all: Vec<Value> = serde_json::from_str(include_str!("../data/vectors.json")).unwrap();
    all.into_iter().filter(|vector| vector["provider"] != "paypal").collect()
}

fn now(vector: &Value) -> Time {
    Time::from_timestamp(vector["now"].as_i64().unwrap(), 0).unwrap()
}

#[test]
fn every_vector_passes_and_every_preset_has_one() {
    let mut providers = BTreeSet::new();
    for vector in &vectors() {
        let (name, received) = (&vector["name"], source(vector).receive(&request(vector), now(vector)));
        assert_eq!(received.is_ok(), vector["valid"], "{name}: {received:?}");
        let received = received.unwrap_or_default();
        if let Some(reply) = vector["reply"].as_str() {
            assert_eq!(received.reply.body, reply, "{name}");
        }
        // GitHub's ping is stored like any event, where the vector leaves that open.
        let found = received.events.into_iter().map(|it| it.envelope).filter(|it| it.event_type != "ping");
        let found = found.map(|it| {
            json!({ "event_id_hint": (it.via == Via::Webhook).then_some(it.id), "type": it.event_type, "entity_id": it.entity })
        });
        assert_eq!(Vec::from_iter(found), vector["expect"].as_array().cloned().unwrap_or_default(), "{name}");
        providers.insert(vector["provider"].as_str().unwrap().to_owned());
    }
    assert_eq!(providers, hookonce_ingest::providers().map(str::to_owned).collect());
}

#[test]
fn times_are_read_as_each_provider_writes_them() {
    for (name, time) in [
        ("shopify_valid_64bit_id", "2026-01-01T00:00:00Z"),
        ("adyen_valid", "2026-01-01T00:00:00Z"),
        ("mpesa_stk_success", "2026-01-01T00:00:00Z"),
        ("mpesa_c2b_confirmation", "2026-01-01T00:00:00Z"),
        ("mpesa_b2c_success", "2026-01-01T00:00:00Z"),
        ("paystack_transfer_reversed", "2026-01-01T00:00:00Z"),
        ("woocommerce_valid", "2026-01-01T00:00:00Z"),
        ("meta_valid", "2026-01-01T00:00:00Z"),
        ("zoom_valid", "2026-01-01T00:00:00.123Z"),
        ("clerk_valid", "2025-12-31T23:59:59.123Z"),
        ("resend_valid", "2026-01-01T00:00:00Z"),
        ("openai_valid", "2025-12-31T23:59:59Z"),
        ("revenuecat_valid", "2025-12-31T23:59:59.500Z"),
        ("flutterwave_valid", "2026-01-01T00:00:00Z"),
        ("hubspot_valid", "2025-12-31T23:59:59.100Z"),
        ("jira_valid", "2026-01-01T00:00:00Z"),
        ("xero_valid", "2026-01-01T00:00:00.123Z"),
        ("linear_valid", "2026-01-01T00:00:00Z"),
    ] {
        let vector = &vectors().into_iter().find(|it| it["name"] == name).unwrap();
        let later = now(vector) + std::time::Duration::from_secs(37);
        let event = &source(vector).receive(&request(vector), later).unwrap().events[0];
        assert_eq!(hookonce_schemas::time::format(event.envelope.time), time, "{name}");
    }
}

#[test]
fn a_valid_vector_fails_with_one_byte_of_its_body_changed() {
    // Their secret is all that they show, or they sign only some fields.
    let unsigned = [
        "adyen",
        "chargebee",
        "flutterwave_v3",
        "gitlab_token",
        "gopay",
        "mollie_classic",
        "mpesa",
        "postmark",
        "revenuecat_token",
    ];
    let has_events = |it: &Value| it["expect"].as_array().is_some_and(|it| !it.is_empty());
    for vector in vectors().iter().filter(|it| has_events(it) && unsigned.iter().all(|name| it["provider"] != *name)) {
        let mut body = request(vector).body.to_vec();
        let last = body.iter().rposition(u8::is_ascii_alphanumeric).unwrap();
        body[last] = if body[last] == b'1' { b'2' } else { b'1' };
        let changed = Request { body: body.into(), ..request(vector) };
        assert!(source(vector).receive(&changed, now(vector)).is_err(), "{}", vector["name"]);
    }
}

#[test]
fn a_secret_may_be_pasted_with_its_version() {
    let mut vector = vectors().into_iter().find(|it| it["name"] == "standard_webhooks_valid").unwrap();
    vector["secret"] = format!("v1,{}", vector["secret"].as_str().unwrap()).into();
    assert!(source(&vector).receive(&request(&vector), now(&vector)).is_ok());
}

#[test]
fn a_challenge_is_answered_and_stores_nothing() {
    let vector = &vectors().into_iter().find(|it| it["name"] == "standard_webhooks_valid").unwrap();
    let asking =
        Request { headers: [("webhook-challenge", "madeupchallenge")].into_iter().collect(), ..request(vector) };
    let received = source(vector).receive(&asking, now(vector)).unwrap();
    assert_eq!(received.reply.headers[0].1, "v1,anSIk5EToSb4jY+GEzvnLL42xdsxXKeRrWOTdr9MfDk=");
    assert!(received.events.is_empty());
}
