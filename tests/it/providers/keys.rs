//! Keys and certificates come from the hosts that a preset pins, and from no other.

use std::collections::BTreeSet;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::vectors::named;
use crate::parsers::targets::vectors::Vector;
use crate::rig::outside::Outside;
use crate::rig::receiver::Seen;
use crate::rig::*;

const HOSTS: [&str; 4] =
    ["api.paypal.com", "production.plaid.com", "sns.eu-west-1.amazonaws.com", "www.googleapis.com"];
const VECTORS: [&str; 4] = ["paypal_chain_valid", "plaid_valid", "aws_sns_notification_v2", "google_play_valid"];
const CERTIFICATES: &str = "https://api.paypal.com/v1/notifications/certs/";

/// The name of a certificate says how it is answered.
async fn host(seen: Seen) -> Response {
    let at = HOSTS.iter().position(|it| *it == seen.header("host")).unwrap();
    match seen.target.rsplit('/').next().unwrap() {
        "failing" => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        "moved" => (StatusCode::FOUND, [("location", format!("{CERTIFICATES}elsewhere"))]).into_response(),
        "page" => "<html>".into_response(),
        "huge" => (named(VECTORS[0]).download() + &"\n".repeat(1 << 16)).into_response(),
        "silent" => std::future::pending().await,
        "other-name" => named(VECTORS[2]).download().into_response(),
        name if name.starts_with("unknown") => StatusCode::NOT_FOUND.into_response(),
        _ => named(VECTORS[at]).download().into_response(),
    }
}

struct Stage {
    rig: Rig,
    ingest: Process,
    url: String,
    hosts: Receiver,
    outside: Outside,
}

impl Stage {
    async fn new() -> Self {
        let (mut rig, hosts) = (Rig::new("", "").await, Receiver::start(host).await);
        let outside = Outside::start(&mut rig, &HOSTS, &hosts).await;
        let section = |vector: Vector| {
            let mut settings = vector.settings();
            // The tokens are from January 2026. Without roots, only its host vouches for a certificate.
            settings["tolerance"] = "100y".into();
            settings.as_object_mut().unwrap().retain(|name, value| !value.is_null() && name != "roots");
            format!("[sources.{}]\n{}", vector.text("provider"), toml::to_string(&settings).unwrap())
        };
        rig.configure(&String::from_iter(VECTORS.map(named).map(section)));
        let (ingest, url) = rig.serve("ingest").await;
        Self { rig, ingest, url, hosts, outside }
    }

    async fn post(&self, vector: &Vector) -> u16 {
        let request =
            http().post(format!("{}/in/{}", self.url, vector.text("provider"))).body(vector.text("body").to_owned());
        let request = vector.request().headers.iter().fold(request, |it, (name, value)| it.header(name, value));
        request.send().await.unwrap().status().as_u16()
    }

    /// That header is not signed.
    async fn post_naming(&self, certificate: &str) -> u16 {
        let mut vector = named(VECTORS[0]);
        vector.0["headers"]["PAYPAL-CERT-URL"] = certificate.into();
        self.post(&vector).await
    }
}

#[tokio::test]
async fn each_providers_keys_are_fetched_once_from_its_own_host() {
    let stage = Stage::new().await;
    for vector in VECTORS.map(named) {
        assert_eq!(
            futures_util::future::join_all([(); 5].map(|()| stage.post(&vector))).await,
            [200; 5],
            "{}",
            stage.ingest.log()
        );
    }
    assert_eq!(stage.post(&named("aws_sns_confirmation_v1")).await, 200);
    for name in
        ["paypal_chain_tampered_body", "plaid_tampered_body", "aws_sns_tampered_message", "google_play_other_account"]
    {
        assert_eq!(stage.post(&named(name)).await, 401, "{name}");
    }
    let expected = [
        "GET /v1/notifications/certs/CERT-madeup00-madeup00-madeup00",
        "POST /webhook_verification_key/get",
        "GET /SimpleNotificationService-madeup.pem",
        "GET /oauth2/v3/certs",
        "GET /?Action=ConfirmSubscription&TopicArn=arn%3Aaws%3Asns%3Aeu-west-1%3A123456789012%3Amade-up&Token=madeuptoken01",
    ];
    let seen = stage.hosts.seen();
    assert_eq!(Vec::from_iter(seen.iter().map(|it| format!("{} {}", it.method, it.target))), expected);
    let asked =
        json!({ "client_id": "plaid client", "secret": "plaid secret", "key_id": named(VECTORS[1]).0["jwk"]["kid"] });
    assert_eq!(seen[1].json(), asked);
    assert_eq!(BTreeSet::from_iter(stage.outside.asked()), BTreeSet::from(HOSTS.map(|it| format!("CONNECT {it}:443"))));
    let stored = stage.rig.cli("export --since start").await.out;
    assert_eq!(stored.lines().count(), 20);
    assert!(
        ["plaid secret", "madeuptoken01", "eyJhbGciOi"]
            .iter()
            .all(|it| !(stored.clone() + &stage.ingest.log()).contains(it))
    );
}

#[tokio::test]
async fn a_sender_cannot_choose_what_is_fetched() {
    let stage = Stage::new().await;
    let elsewhere = [
        "https://certs.example.test/v1/notifications/certs/a",
        "http://api.paypal.com/v1/notifications/certs/a",
        "https://api.paypal.com.example.test/v1/notifications/certs/a",
        "https://api.paypal.com@example.test/v1/notifications/certs/a",
        "https://api.paypal.com:8443/v1/notifications/certs/a",
        "https://api.paypal.com/v1/other/a",
    ];
    let escapes =
        ["", "..", "../../a", "%2e%2e/a", "a/b", "a?to=b", "a#b", "a\\b"].map(|name| format!("{CERTIFICATES}{name}"));
    for url in elsewhere.into_iter().chain(escapes.iter().map(String::as_str)) {
        assert_eq!(stage.post_naming(url).await, 401, "{url}");
    }
    assert_eq!(stage.post(&named("aws_sns_other_cert_host")).await, 401);
    for (from, to) in [("sns.eu-west-1.amazonaws", "sns.s3-us-west-2.amazonaws"), ("123456789012", "999999999999")] {
        let mut vector = named("aws_sns_confirmation_v1");
        vector.0["body"] = vector.text("body").replace(from, to).into();
        assert_eq!(stage.post(&vector).await, 401, "{to}");
    }
    assert_eq!(stage.outside.asked(), [""; 0]);
    assert_eq!(stage.post_naming(&format!("{CERTIFICATES}other-name")).await, 401);
    stage.ingest.logs("is not one that the provider signs with").await;
}

#[tokio::test]
async fn keys_that_cannot_be_had_give_503_and_a_flood_of_unknown_ones_stops_no_known_one() {
    let stage = Stage::new().await;
    for name in ["failing", "moved", "page", "huge", "silent"] {
        assert_eq!(stage.post_naming(&format!("{CERTIFICATES}{name}")).await, 503, "{name}");
    }
    // The stand-in's own certificate is not for this host.
    assert_eq!(stage.post_naming("https://api-m.paypal.com/v1/notifications/certs/a").await, 503);
    assert_eq!((stage.hosts.count(), stage.post(&named(VECTORS[0])).await), (5, 200));
    let began = std::time::Instant::now();
    for number in 0..200 {
        assert_eq!(stage.post_naming(&format!("{CERTIFICATES}unknown{number}")).await, 503);
    }
    assert!(stage.hosts.count() as u64 <= 35 + began.elapsed().as_secs() / 2 + 10, "{}", stage.hosts.count());
    assert_eq!(stage.post(&named(VECTORS[0])).await, 200);
    eventually(async || {
        let status = stage.rig.cli("status").await.out;
        status.contains("keys could not be fetched").then_some(()).ok_or(status)
    })
    .await;
}
