//! What the presets are made of, in custom sources.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hookonce_ingest::{Rejection, Request, Source};
use hookonce_schemas::time;
use openssl::pkey::PKey;
use openssl::sign::Signer;
use serde_json::{Value, json};

use super::over_http::{answer, send, serve};
use crate::parsers::targets::vectors::receive;
use crate::rig::*;

#[test]
fn a_token_counts_only_by_a_key_of_the_set_and_with_the_claims_that_are_asked_for() {
    let settings = "provider = 'custom'\nid = '$.id'\npublic_url = 'https://us.example.test/'\n\
        jwt = { header = 'X-Token', key_set = 'https://keys.example.test/', claims = { aud = '{url}' } }";
    let source = Source::guarded("own", &toml::from_str(settings).unwrap()).unwrap();
    let (key, now, encode) =
        (PKey::generate_ed25519().unwrap(), time::now(), |it: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(it));
    let set = json!({ "keys": [{ "kty": "oct", "kid": "shared" }, { "kty": "OKP", "crv": "Ed25519", "kid": "k", "x": encode(&key.raw_public_key().unwrap()) }] });
    let verdict = |alg: &str, kid: &str, claims: &Value| {
        let signed =
            [json!({ "alg": alg, "kid": kid }), claims.clone()].map(|it| encode(it.to_string().as_bytes())).join(".");
        let signature = Signer::new_without_digest(&key).unwrap().sign_oneshot_to_vec(signed.as_bytes()).unwrap();
        let headers = [("x-token", format!("{signed}.{}", encode(&signature)))].into_iter().collect();
        receive(&source, Request { headers, ..Request::of(r#"{"id":1}"#) }, set.to_string().as_bytes(), now).err()
    };
    let (at, ours) = (now.timestamp(), "https://us.example.test/");
    let good = json!({ "aud": ["other", ours], "iat": at - 4000, "exp": at + 1 });
    assert_eq!(verdict("EdDSA", "k", &good), None);
    for (alg, kid) in [("none", "k"), ("HS256", "k"), ("RS256", "k"), ("EdDSA", "shared"), ("EdDSA", "other")] {
        assert_eq!(verdict(alg, kid, &good), Some(Rejection::Wrong), "{alg} {kid}");
    }
    for (claims, expected) in [
        (json!({ "iat": at }), Rejection::Misdirected),
        (json!({ "aud": ours }), Rejection::OutOfTime),
        (json!({ "aud": ours, "exp": at - 302 }), Rejection::OutOfTime),
        (json!({ "aud": ours, "exp": at + 900, "nbf": at + 302 }), Rejection::OutOfTime),
    ] {
        assert_eq!(verdict("EdDSA", "k", &claims), Some(expected), "{claims}");
    }
}

#[tokio::test]
async fn a_signature_in_the_body_and_both_kinds_of_handshake() {
    let sources = "sources.own = { provider = 'custom', secrets = 'key', id = '$.id', \
        signature = { member = 'auth.mac', signed = '{member:id}' }, handshake = { when = { '$.type' = 'hello' }, echo = '$.say', parameter = 'challenge' } }";
    let (rig, _run, url) = serve(sources, "$.auth.mac").await;
    let post = async |id: &str, kind: &str, key: &str| {
        let body = json!({ "id": id, "type": kind, "say": "<b>", "auth": { "mac": hmac_hex(key, id) } });
        answer(http().post(format!("{url}/in/own")).body(body.to_string())).await
    };
    assert_eq!(post("a", "hello", "key").await, (200, "<b>".to_owned()));
    assert_eq!((post("b", "hello", "wrong").await.0, post("c", "paid", "key").await.0), (401, 200));
    let echoed = http().get(format!("{url}/in/own?challenge=%3Cb%3E")).send().await.unwrap();
    assert_eq!(
        (&echoed.headers()["content-type"], &echoed.headers()["x-content-type-options"]),
        (&"text/plain".parse().unwrap(), &"nosniff".parse().unwrap())
    );
    assert_eq!(echoed.text().await.unwrap(), "<b>");
    send(&rig, &url, "own --wait", &[json!({ "id": "d", "auth": { "mac": 0 } })]).await;
    assert_eq!(rig.db.rows("SELECT id, value FROM seen ORDER BY id").await, ["c|", "d|"]);
}

#[tokio::test]
async fn only_the_send_key_that_the_config_names_is_trusted() {
    let key = super::vectors::named("discord_valid");
    let sources = format!(
        "sources.with = {{ provider = 'discord', secrets = '{0}', send_key = 'ours' }}\nsources.without = {{ provider = 'discord', secrets = '{0}' }}
        sources.apple = {{ provider = 'apple', send_key = 'ours' }}",
        key.text("secret")
    );
    let (rig, _run, url) = serve(&sources, "$.none").await;
    let (now, body) = (time::now().timestamp(), r#"{"type":0}"#);
    for (source, key, status) in
        [("with", "ours", 204), ("with", "other", 401), ("without", "ours", 401), ("without", "", 401)]
    {
        let signature = format!("t={now},v1={}", hmac_hex(key, format!("{now}.{body}")));
        let request = http().post(format!("{url}/in/{source}")).header("Hookonce-Signature", signature).body(body);
        assert_eq!(answer(request).await.0, status, "{source} {key}");
    }
    for source in ["with", "without"] {
        let request = http().post(format!("{url}/in/{source}")).body(key.text("body").to_owned());
        let request = key.request().headers.iter().fold(request, |it, (name, value)| it.header(name, value));
        assert_eq!(answer(request).await, (204, String::new()));
    }
    rig.cli(&format!("send without --url {url}")).await.expect(2, &["give the source a send_key"]);
    let free =
        json!({ "notificationUUID": "1", "notificationType": "SUBSCRIBED", "data": { "environment": "Sandbox" } });
    send(&rig, &url, "apple --wait", &[free]).await;
    assert_eq!(rig.db.rows("SELECT source FROM seen ORDER BY 1").await, ["with", "without"]);
}

#[test]
fn a_way_of_verifying_that_would_not_verify_is_a_mistake() {
    let rsa = "signature = { header = 'S', algorithm = 'rsa-sha256'";
    for (settings, told) in [
        (format!("{rsa} }}\nsecrets = 'text'"), "public key"),
        (format!("{rsa}, certificate = {{ header = 'C', under = 'https://example.test' }} }}"), "ends with a slash"),
        (format!("{rsa}, certificate = {{ header = 'C', under = 'http://example.test/' }} }}"), "starts with https://"),
        (format!("{rsa}, certificate = {{ header = 'C', under = 'https://example.test/' }} }}\nroots = 'x'"), "in PEM"),
        (
            format!(
                "{rsa}, certificate = {{ header = 'C', under = 'https://example.test/' }}, signed = '{{secret}}{{body}}' }}"
            ),
            "secrets is missing",
        ),
        (
            "signature = { header = 'S', certificate = { header = 'C', under = 'https://example.test/' } }".to_owned(),
            "such as rsa-sha256",
        ),
        ("signature = { member = 'mac' }\nsecrets = 's'".to_owned(), "cannot cover the whole body"),
        ("signature = { prefix = 'v1=' }\nsecrets = 's'".to_owned(), "one of signature.header and signature.member"),
        ("jwt = { header = 'T', key_set = 'https://example.test/' }".to_owned(), "any token"),
        ("jwt = { header = 'T', key_set = 'http://example.test/', body_hash = 'h' }".to_owned(), "https://"),
        (
            "jwt = { header = 'T', key_set = 'https://example.test/', claims = { aud = '{url}' } }".to_owned(),
            "set public_url",
        ),
        ("secrets = 's'\nsend_key = 'k'".to_owned(), "needs no send_key"),
        ("secrets = 's'\nhandshake = { echo = '$.a' }".to_owned(), "what marks a handshake"),
        ("secrets = 's'\nhandshake = { when = {} }".to_owned(), "what marks a handshake"),
    ] {
        let settings = toml::from_str(&format!("provider = 'custom'\nid = '$.id'\n{settings}")).unwrap();
        let why = Source::guarded("own", &settings).err().map(|it| it.to_string()).unwrap_or_default();
        assert!(why.contains(told), "{told}: {why}");
    }
}
