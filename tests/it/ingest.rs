//! What ingest answers, and what it puts in the log.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::rig::*;

const STRIPE: &str = r#"
[sources.stripe]
provider = "stripe"
secrets = ["${NEWER:-whsec_new}", "${OLDER:-whsec_old}"]
tolerance = "${TOLERANCE:-5m}"

[consumers.team.handlers.all]
source = "stripe"
fields = { event = "@id" }
sql = "INSERT INTO effects VALUES (:event)"

[consumers.team.handlers.objects]
source = "stripe"
fields = { id = "$.data.object.id" }
upsert = { table = "objects", key = "id" }
"#;

async fn stripe_rig() -> Rig {
    let rig = Rig::new(&format!("{EFFECTS} CREATE TABLE objects (id text PRIMARY KEY)"), APPEND).await;
    rig.configure(STRIPE);
    rig
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

async fn post_as_stripe(url: &str, id: &str, object: serde_json::Value, at: u64, secrets: &[&str]) -> u16 {
    let body = json!({ "id": id, "type": "thing.updated", "created": 1, "data": { "object": object } }).to_string();
    let signatures: String =
        secrets.iter().map(|secret| format!(",v1={}", hmac_hex(secret, format!("{at}.{body}")))).collect();
    let request = http().post(format!("{url}/in/stripe")).header("Stripe-Signature", format!("t={at}{signatures}"));
    request.body(body).send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn any_good_signature_by_any_secret_passes() {
    let rig = stripe_rig().await;
    let (_ingest, url) = rig.serve("ingest").await;
    for (secrets, status) in
        [(["bad", "whsec_new"], 200), (["whsec_new", "bad"], 200), (["bad", "whsec_old"], 200), (["bad", "worse"], 401)]
    {
        assert_eq!(post_as_stripe(&url, "evt", json!({}), now(), &secrets).await, status, "{secrets:?}");
    }
    assert_eq!(post_as_stripe(&url, "evt", json!({}), now() - 400, &["whsec_new"]).await, 401);
}

#[tokio::test]
async fn an_accepted_event_outlives_its_tolerance_and_its_secret() {
    let mut rig = stripe_rig().await;
    let (ingest, url) = rig.serve("ingest").await;
    let signed_at = now() - 100;
    assert_eq!(post_as_stripe(&url, "evt", json!({ "id": "ch" }), signed_at, &["whsec_old"]).await, 200);
    ingest.stop().await;

    rig.set("OLDER", "whsec_rotated");
    rig.set("TOLERANCE", "10s");
    rig.db.run("ALTER TABLE objects ADD CONSTRAINT not_yet CHECK (false)").await;
    let (_run, url) = rig.serve("run").await;
    assert_eq!(post_as_stripe(&url, "evt", json!({ "id": "ch" }), signed_at, &["whsec_new"]).await, 401);
    rig.settle().await;
    rig.db.run("ALTER TABLE objects DROP CONSTRAINT not_yet").await;
    rig.cli("dlq replay evt").await.expect(0, &[]);
    rig.settle().await;
    assert_eq!(rig.db.rows("SELECT event, id FROM effects, objects").await, ["evt|ch"]);
}

#[tokio::test]
async fn an_object_without_an_id_is_dead_only_where_the_id_is_needed() {
    let rig = stripe_rig().await;
    let (_run, url) = rig.serve("run").await;
    assert_eq!(post_as_stripe(&url, "evt_balance", json!({ "object": "balance" }), now(), &["whsec_new"]).await, 200);
    assert_eq!(post_as_stripe(&url, "evt_charge", json!({ "id": "ch" }), now(), &["whsec_new"]).await, 200);
    rig.settle().await;
    assert_eq!(
        rig.db.rows("SELECT event, id FROM effects, objects ORDER BY 1").await,
        ["evt_balance|ch", "evt_charge|ch"]
    );
    assert_eq!(rig.held().await, ["evt_balance|objects|dead"]);
    rig.cli("dlq show evt_balance").await.expect(0, &["the event has no $.data.object.id", r#""object":"balance""#]);
}

#[tokio::test]
async fn githubs_form_gives_the_same_row_as_its_json() {
    let rig = Rig::new("CREATE TABLE issues (id bigint, title text, body jsonb)", APPEND).await;
    rig.configure(
        r#"[sources.github]
        provider = "github"
        secrets = "s"
        [consumers.team.handlers.issues]
        source = "github"
        types = "issues.opened"
        fields = { id = "@entity", title = "$.issue.title", body = "@body" }
        sql = "INSERT INTO issues VALUES (:id, :title, :body)""#,
    );
    let (_run, url) = rig.serve("run").await;
    let json = r#"{"action":"opened","issue":{"id":7,"title":"a+b é&"}}"#;
    let form = "payload=%7B%22action%22%3A%22opened%22%2C%22issue%22%3A%7B%22id%22%3A7%2C%22title%22%3A%22a%2Bb+%C3%A9%26%22%7D%7D";
    for (delivery, body) in [("json", json), ("form", form)] {
        let request = http()
            .post(format!("{url}/in/github"))
            .header("X-GitHub-Event", "issues")
            .header("X-GitHub-Delivery", delivery);
        let request = request.header("X-Hub-Signature-256", format!("sha256={}", hmac_hex("s", body)));
        assert_eq!(request.body(body).send().await.unwrap().status(), 200);
    }
    rig.settle().await;
    assert_eq!(rig.db.rows("SELECT id, title, count(*) FROM issues GROUP BY id, title, body").await, ["7|a+b é&|2"]);
}

#[tokio::test]
async fn an_identity_of_three_fields_is_all_that_counts() {
    let rig = Rig::new(EFFECTS, APPEND).await;
    let source = SHOP.replace(r#"id = "$.id""#, r#"id = ["$.type", "$.entity", "$.revision"]"#);
    rig.configure(&(source + &lab::handler_sections("team", APPEND)));
    let (_ingest, url) = rig.serve("ingest").await;
    let bodies = [("a", 1, 10), ("b", 1, 20), ("c", 2, 30)]
        .map(|(id, revision, n)| event(id, "paid", "7", 1, json!({ "revision": revision, "n": n })));
    // With the consumer stopped, so that the repeat is in the same batch.
    deliver(&url, &bodies, 1).await;
    let _consumer = rig.spawn("consume");
    rig.settle().await;
    assert_eq!(rig.db.rows("SELECT * FROM effects ORDER BY n").await, ["paid:7:1|10", "paid:7:2|30"]);
}

#[tokio::test]
async fn kcat_shows_the_key_the_headers_and_the_untouched_body() {
    let mut rig = Rig::new(EFFECTS, APPEND).await;
    rig.partitions = 12;
    rig.handlers(APPEND);
    let (_ingest, url) = rig.serve("ingest").await;
    let body = "{ \"id\":\"e1\", \"type\":\"order.created\",\r\n \"entity\":\"21\", \"at\":100, \"total\":10.10, \"é\":\"\\u00e9\" }";
    let request = http().post(format!("{url}/in/shop")).header("X-Signature", hmac_hex("shop secret", body));
    let request = request.header("X-Shop", "north").header("Authorization", "Basic c2VjcmV0").header("ce_id", "forged");
    assert_eq!(request.body(body).send().await.unwrap().status(), 200);

    let record = rig.kcat(&["-C", "-e", "-f", "%p\n%k\n%h\n%s"]).await;
    let [partition, key, headers, value] = record.splitn(4, '\n').collect::<Vec<_>>()[..] else { panic!("{record}") };
    // Java's murmur2 of "21" is -973932308.
    assert_eq!((partition, key, value), (&*((-973_932_308_i32 & i32::MAX) % 12).to_string(), "21", body));
    for header in [
        "ce_specversion=1.0",
        "ce_id=e1",
        "ce_source=shop",
        "ce_type=order.created",
        "ce_subject=21",
        "ce_time=1970-01-01T00:01:40Z",
        "ce_rank=created",
        "x-shop=north",
    ] {
        assert!(headers.split(',').any(|it| it == header), "no {header} in {headers}");
    }
    assert!(headers.contains("traceparent=00-") && headers.contains("ce_receivedat="));
    assert!(!["signature", "authorization", "forged"].iter().any(|it| headers.contains(it)), "{headers}");
}

#[tokio::test]
async fn a_verified_body_that_cannot_be_read_is_accepted_and_dead() {
    let rig = Rig::new(EFFECTS, APPEND).await;
    let (_run, url) = rig.serve("run").await;
    for body in [&b"not json"[..], b"not json", br#"{"type":"no id"}"#, b"\xff\xfe", b""] {
        assert_eq!(post(&url, body).await.unwrap().status(), 200);
    }
    rig.settle().await;
    let held = rig.held().await;
    assert_eq!(held.len(), 4);
    let id = hex::encode(<sha2::Sha256 as sha2::Digest>::digest("not json"));
    assert_eq!(held[0], format!("{id}|(unreadable)|dead"));
    assert_eq!(rig.cli(&format!("dlq show {id} --body")).await.out, "not json");
    rig.cli("dlq causes").await.expect(0, &["the event has no ID at $.id", "not UTF-8"]);
}

#[tokio::test]
async fn a_body_at_the_limit_takes_effect_and_one_over_it_is_refused() {
    let rig = Rig::new(EFFECTS, APPEND).await;
    let (_run, url) = rig.serve("run").await;
    let padded = |size: usize| {
        let (start, mut noise) = (r#"{"id":"big","n":1,"pad":""#, fastrand::Rng::with_seed(1));
        format!("{start}{}\"}}", (start.len() + 2..size).map(|_| noise.alphanumeric()).collect::<String>())
    };
    assert_eq!(post(&url, padded((5 << 20) + 1)).await.unwrap().status(), 413);
    assert_eq!(post(&url, padded(5 << 20)).await.unwrap().status(), 200);
    assert_eq!(http().post(format!("{url}/in/other")).send().await.unwrap().status(), 404);
    assert_eq!(http().get(format!("{url}/healthz")).send().await.unwrap().status(), 200);
    rig.db.until("SELECT event FROM effects", &["big"]).await;
}

#[tokio::test]
async fn slow_senders_are_cut_off_and_bytes_in_flight_are_capped() {
    let rig = Rig::new(EFFECTS, APPEND).await;
    rig.configure(&format!("{SHOP}max_body = 1000"));
    let config = std::fs::read_to_string(rig.dir.path().join("hookonce.toml")).unwrap();
    rig.write(
        "hookonce.toml",
        format!("ingest.header_timeout = \"1s\"\ningest.body_timeout = \"5s\"\ningest.max_in_flight = 1000\n{config}"),
    );
    let (_ingest, url) = rig.serve("ingest").await;
    let open = async |start: String| {
        let mut stream = TcpStream::connect(url.trim_start_matches("http://")).await.unwrap();
        stream.write_all(start.as_bytes()).await.unwrap();
        stream
    };
    let mut slow_head = open("POST /in/shop HTTP/1.1\r\n".to_owned()).await;
    let slow_upload = format!("POST /in/shop HTTP/1.1\r\nHost: x\r\nContent-Length: 1000\r\n\r\n{}", " ".repeat(990));
    let mut answer = String::new();
    open(slow_upload.clone()).await.read_to_string(&mut answer).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 408"), "{answer}");
    slow_head.read_to_string(&mut answer).await.unwrap();

    // There is no room for both, so the one that stalls is closed, with no answer.
    eventually(async || {
        let (mut stalled, mut answer) = (open(slow_upload.clone()).await, String::new());
        http().get(format!("{url}/healthz")).send().await.unwrap();
        assert_eq!(post(&url, numbered([1])[0].to_string()).await.unwrap().status(), 200);
        let _ = stalled.read_to_string(&mut answer).await;
        answer.is_empty().then_some(()).ok_or(answer)
    })
    .await;
}

also_on_the_built_in_log!(
    any_good_signature_by_any_secret_passes,
    an_object_without_an_id_is_dead_only_where_the_id_is_needed,
    githubs_form_gives_the_same_row_as_its_json,
    a_verified_body_that_cannot_be_read_is_accepted_and_dead,
    a_body_at_the_limit_takes_effect_and_one_over_it_is_refused,
    slow_senders_are_cut_off_and_bytes_in_flight_are_capped,
);
