//! Requests that were signed by others, most by the providers' own libraries.

use std::collections::BTreeSet;
use std::time::Duration;

use hookonce_ingest::{Received, Rejection, Request};
use serde_json::{Value, json};

use crate::parsers::targets::vectors::{self, Vector};

pub fn named(name: &str) -> Vector {
    vectors::all().into_iter().find(|it| it.text("name") == name).unwrap()
}

fn receive(vector: &Vector, request: Request, later: u64) -> Result<Received, Rejection> {
    vectors::receive(&vector.source(), request, vector.download().as_bytes(), vector.now() + Duration::from_secs(later))
}

#[test]
fn every_vector_passes_and_every_preset_has_one() {
    let mut providers = BTreeSet::new();
    for vector in &vectors::all() {
        let (name, received) = (vector.text("name"), receive(vector, vector.request(), 0));
        assert_eq!(received.is_ok(), vector.0["valid"], "{name}: {:?}", received.err());
        let received = received.unwrap_or_default();
        if let Some(reply) = vector.0["reply"].as_str() {
            assert_eq!(received.reply.body, reply, "{name}");
        }
        assert_eq!(received.reply.is_204, vector.0["reply_status"] == 204, "{name}");
        let expected = vector.0["expect"].as_array().cloned().unwrap_or_default();
        let has_ids = expected.iter().all(|it| !it["event_id_hint"].is_null());
        // GitHub's ping is stored like any event, where the vector leaves that open.
        let found = received.events.into_iter().map(|it| it.envelope).filter(|it| it.event_type != "ping");
        let found = found.map(
            |it| json!({ "event_id_hint": has_ids.then_some(it.id), "type": it.event_type, "entity_id": it.entity }),
        );
        assert_eq!(Vec::from_iter(found), expected, "{name}");
        providers.insert(vector.text("provider").to_owned());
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
        ("google_play_valid", "2026-01-01T00:49:59Z"),
        ("mailgun_valid", "2025-12-31T23:59:59.873676Z"),
        ("mercado_pago_valid", "2026-01-01T00:00:00Z"),
        ("discord_valid", "2026-01-01T00:00:00.123456Z"),
    ] {
        let vector = &named(name);
        let event = &receive(vector, vector.request(), 37).unwrap().events[0];
        assert_eq!(hookonce_schemas::time::format(event.envelope.time), time, "{name}");
    }
}

/// Changes the letter or digit that follows the mark, or else the last one.
fn spoil(text: &[u8], mark: &str) -> Vec<u8> {
    let (mut text, after) = (text.to_vec(), String::from_utf8_lossy(text).find(mark).unwrap() + mark.len());
    let at = match mark {
        "" => text.iter().rposition(u8::is_ascii_alphanumeric).unwrap(),
        _ => after + text[after..].iter().position(u8::is_ascii_alphanumeric).unwrap(),
    };
    text[at] = if text[at] == b'1' { b'2' } else { b'1' };
    text
}

#[test]
fn a_valid_vector_fails_with_one_signed_byte_changed() {
    let is_event = |it: &&Vector| it.0["expect"].as_array().is_some_and(|it| !it.is_empty());
    for vector in vectors::all().iter().filter(is_event) {
        let mut request = vector.request();
        let in_body = |mark| spoil(vector.text("body").as_bytes(), mark).into();
        let mut in_header = |name: &str, mark| {
            let value = String::from_utf8(spoil(request.headers.text(name).unwrap().as_bytes(), mark)).unwrap();
            request.headers.replace(name, &value);
        };
        match vector.text("provider") {
            "gopay" | "mollie_classic" | "mpesa" => continue,
            "chargebee" | "postmark" | "revenuecat_token" => in_header("authorization", ""),
            "google_play" => in_header("authorization", "."),
            "flutterwave_v3" => in_header("verif-hash", ""),
            "gitlab_token" => in_header("x-gitlab-token", ""),
            "mercado_pago" => in_header("x-request-id", ""),
            "adyen" => request.body = in_body("\"pspReference\""),
            "apple" => request.body = in_body("."),
            "aws_sns" => request.body = in_body("\"Message\""),
            "braintree" => request.body = in_body("bt_payload="),
            "mailgun" => request.body = in_body("\"token\""),
            _ => request.body = in_body(""),
        }
        assert!(receive(vector, request, 0).is_err(), "{}", vector.text("name"));
    }
}

#[test]
fn each_check_beside_the_signature_refuses_by_itself() {
    const DAY: u64 = 86_400;
    let other_root = named("apple_valid").0["root_pem"].clone();
    for (name, key, value, later, expected) in [
        ("paypal_chain_valid", "secret", json!("OTHERWEBHOOK"), 0, Rejection::Wrong),
        ("paypal_chain_valid", "root_pem", other_root, 0, Rejection::Untrusted),
        ("paypal_chain_valid", "note", Value::Null, 20 * 365 * DAY, Rejection::Untrusted),
        ("apple_valid", "root_pem", Value::Null, 0, Rejection::Untrusted),
        ("apple_valid", "app_apple_id", json!(1), 0, Rejection::Misdirected),
        ("apple_leaf_without_marker", "note", Value::Null, 0, Rejection::Untrusted),
        ("aws_sns_notification_v2", "secret", json!("arn:aws:sns:eu-west-1:1:ours"), 0, Rejection::Misdirected),
        ("aws_sns_notification_v2", "note", Value::Null, 20 * 365 * DAY, Rejection::Untrusted),
        ("aws_sns_other_cert_host", "note", Value::Null, 0, Rejection::ForeignCertificate),
        ("google_play_valid", "note", Value::Null, 901, Rejection::OutOfTime),
        ("plaid_valid", "note", Value::Null, 299, Rejection::OutOfTime),
        ("mailgun_valid", "note", Value::Null, DAY, Rejection::OutOfTime),
    ] {
        let mut vector = named(name);
        vector.0[key] = value;
        assert_eq!(receive(&vector, vector.request(), later).err(), Some(expected), "{name} {key}");
    }
    let mut expired = named("plaid_valid");
    expired.0["jwk"]["expired_at"] = 1_767_225_000.into();
    assert_eq!(receive(&expired, expired.request(), 0).err(), Some(Rejection::Wrong));
    let mut about_another = named("mercado_pago_valid");
    about_another.0["body"] = about_another.text("body").replace("1000000001\"", "1000000002\"").into();
    assert_eq!(receive(&about_another, about_another.request(), 0).err(), Some(Rejection::Wrong));
}

#[test]
fn what_a_request_wraps_is_stored_as_json_and_without_a_signature_that_could_be_reused() {
    for (name, pointer, expected) in [
        ("apple_valid", "/data/transactionInfo/productId", json!("pro_monthly")),
        ("google_play_valid", "/message/data/packageName", json!("com.example.app")),
        ("aws_sns_notification_v2", "/Message/name", json!("Zoë")),
        ("braintree_valid", "/subject/subscription/add_ons", json!([])),
        ("mailgun_valid", "/signature/signature", json!("")),
    ] {
        let vector = &named(name);
        let event = &receive(vector, vector.request(), 0).unwrap().events[0];
        assert_eq!(serde_json::from_slice::<Value>(&event.body).unwrap().pointer(pointer), Some(&expected), "{name}");
    }
    for (name, header) in [("paypal_chain_valid", "paypal-transmission-sig"), ("plaid_valid", "plaid-verification")] {
        let vector = &named(name);
        assert_eq!(receive(vector, vector.request(), 0).unwrap().events[0].headers.text(header), None);
    }
}

#[test]
fn a_secret_may_be_pasted_with_its_version() {
    let mut vector = named("standard_webhooks_valid");
    vector.0["secret"] = format!("v1,{}", vector.text("secret")).into();
    assert!(receive(&vector, vector.request(), 0).is_ok());
}

#[test]
fn a_challenge_is_answered_and_stores_nothing() {
    let vector = &named("standard_webhooks_valid");
    let asking =
        Request { headers: [("webhook-challenge", "madeupchallenge")].into_iter().collect(), ..vector.request() };
    let received = receive(vector, asking, 0).unwrap();
    assert_eq!(received.reply.headers[0].1, "v1,anSIk5EToSb4jY+GEzvnLL42xdsxXKeRrWOTdr9MfDk=");
    assert!(received.events.is_empty());
}

#[test]
fn the_answer_to_braintrees_challenge_signs_no_payload() {
    let vector = &named("braintree_handshake");
    let forged = format!("bt_signature={}&bt_payload=0123456789abcdef01234567", vector.text("reply"));
    assert_eq!(receive(vector, Request::of(forged), 0).err(), Some(Rejection::Unsigned));
}

#[test]
fn a_captured_signature_vouches_for_no_other_event() {
    let braintree = named("braintree_valid");
    let mut quoting = braintree.request();
    quoting.body = json!({ "kind": "made_up", "x": format!("&{}&", braintree.text("body")) }).to_string().into();
    assert_eq!(receive(&braintree, quoting, 0).err(), Some(Rejection::Unsigned));

    let sns = named("aws_sns_notification_v2");
    let mut body: Value = serde_json::from_str(sns.text("body")).unwrap();
    let mut take = |name: &str| Some(format!("\n{name}\n{}", body.as_object_mut()?.remove(name)?.as_str()?));
    let swallowed = take("Subject").unwrap_or_default() + &take("Timestamp").unwrap();
    body["MessageId"] = format!("{}{swallowed}", body["MessageId"].as_str().unwrap()).into();
    let renamed = Request { body: body.to_string().into(), ..sns.request() };
    assert_eq!(receive(&sns, renamed, 0).err(), Some(Rejection::Wrong));

    let meta = super::presets::source("meta");
    let now = hookonce_schemas::time::now();
    let sample = meta.sample(now).unwrap();
    let timed = Request { headers: [("meta-time", "1900000000")].into_iter().collect(), ..sample.clone() };
    let [plain, timed] = [sample, timed].map(|it| meta.trusted(&it, now, now).unwrap().remove(0));
    assert_eq!((timed.envelope, timed.headers.text("meta-time")), (plain.envelope, None));
}
