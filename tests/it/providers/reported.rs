//! Requests that other projects' users reported, each with the result that it should have.

use std::time::Duration;

use hookonce_schemas::time;
use serde_json::{Value, json};

use super::over_http::{answer, send, serve};
use crate::rig::*;

async fn upserting(source: &str, table: &str, handler: &str) -> (Rig, Process, String) {
    let rig = Rig::new(&format!("CREATE TABLE t (id text PRIMARY KEY, {table})"), "").await;
    configure(&rig, source, handler);
    let (run, url) = rig.serve("run").await;
    (rig, run, url)
}

fn configure(rig: &Rig, source: &str, handler: &str) {
    rig.configure(&format!(
        "[sources.s]\nsecrets = 'c0ffee00'\n{source}\n[consumers.team.handlers.h]\nsource = 's'\n{handler}"
    ));
}

const UPSERT: &str = "upsert = { table = 't', key = 'id' }";

#[tokio::test]
async fn an_order_follows_its_way_in_and_out_of_the_bin_however_late_the_shops_queue_is() {
    let handler =
        "fields = { id = '$.id', v = '$.status' }\nupsert = { table = 't', key = 'id', delete_on = 'order.deleted' }";
    let (rig, _run, url) = upserting("provider = 'woocommerce'", "v text", handler).await;
    let restored = json!({ "id": 7, "status": "pending", "date_modified_gmt": time::shown(time::now() - Duration::from_secs(20))[..19] });
    for delivery in 0..4 {
        let (topic, body, rows) =
            if delivery % 2 == 0 { ("deleted", json!({ "id": 7 }), 0) } else { ("restored", restored.clone(), 1) };
        send(
            &rig,
            &url,
            &format!("s --wait -H X-WC-Webhook-Topic:order.{topic} -H X-WC-Webhook-Delivery-ID:{delivery}"),
            &[body],
        )
        .await;
        assert_eq!(rig.db.rows("TABLE t").await.len(), rows, "{delivery}");
    }
}

#[tokio::test]
async fn a_job_is_ordered_by_its_own_times_and_an_event_without_one_is_told_of() {
    let handler = format!("fields = {{ id = '$.build_id', v = '$.build_status' }}\n{UPSERT}");
    let (rig, run, url) = upserting("provider = 'gitlab_token'", "v text", &handler).await;
    let job = |id: i64, status: &str, started: Option<&str>| json!({ "object_kind": "build", "build_id": id, "build_status": status, "build_created_at": "2026-03-03 10:00:00 UTC", "build_started_at": started });
    let jobs = [
        job(5, "running", Some("2026-03-03 10:00:05 UTC")),
        job(5, "pending", None),
        job(6, "pending", None),
        job(6, "created", None),
    ];
    send(&rig, &url, "s --wait", &jobs).await;
    assert_eq!(rig.db.rows("TABLE t ORDER BY id").await, ["5|running", "6|pending"]);
    assert!(!(rig.cli("status").await.out + &run.log()).contains("time of receipt"));

    send(&rig, &url, "s --wait", &[json!({ "object_kind": "other", "build_id": 7, "build_status": "new" })]).await;
    rig.cli("status").await.expect(0, &["h ordered 1 event by the time of receipt", "`version`"]);
    run.logs("ordered by the time of receipt").await;
}

#[tokio::test]
async fn gitlab_takes_a_large_push_unless_ingest_may_not_hold_so_much() {
    let (rig, _run, url) = serve("sources.lab = { provider = 'gitlab_token', secrets = 's' }", "$.object_kind").await;
    send(&rig, &url, "lab --wait", &[json!({ "object_kind": "push", "commits": "x".repeat(6 << 20) })]).await;
    assert_eq!(rig.db.rows("SELECT value FROM seen").await, ["push"]);
    let config = std::fs::read_to_string(rig.dir.path().join("hookonce.toml")).unwrap();
    rig.write("hookonce.toml", format!("ingest.max_in_flight = '8MiB'\n{config}"));
    rig.cli("check --offline").await.expect(0, &[]);
}

#[tokio::test]
async fn all_that_a_form_holds_reaches_the_handler_or_is_a_dead_letter() {
    let handler = format!("fields = {{ id = '$.id', v = {{ first = ['$.name', 'header:form-name'] }} }}\n{UPSERT}");
    let (rig, _run, url) = upserting("provider = 'custom'\nform = true\nid = '$.id'", "v text", &handler).await;
    for form in
        ["id=1&name=Ren%E9e", "id=2&name=Ren%C3%A9e", "id=3&name=a&name=b", "payload=%7B%22id%22%3A4%7D&Name=beside"]
    {
        assert_eq!(answer(http().post(format!("{url}/in/s/c0ffee00")).body(form)).await.0, 200);
    }
    rig.settle().await;
    assert_eq!(rig.db.rows("TABLE t ORDER BY id").await, ["2|Renée", r#"3|["a","b"]"#, "4|beside"]);
    let held = "SELECT convert_from(body, 'UTF8'), cause FROM hookonce.held";
    assert_eq!(rig.db.rows(held).await, ["id=1&name=Ren%E9e|the form is not UTF-8; have its sender use that"]);
}

#[tokio::test]
async fn a_time_that_can_be_read_only_one_way_fills_a_column() {
    for (provider, header, field, body, expected) in [
        (
            "svix",
            "",
            "$.data.at",
            json!({ "timestamp": 1_772_532_000_123_i64, "data": { "at": 1_772_532_000_100_i64 } }),
            Some("2026-03-03 10:00:00.1+00"),
        ),
        (
            "woocommerce",
            " -H X-WC-Webhook-Topic:a",
            "$.date_paid_gmt",
            json!({ "date_paid_gmt": "2026-03-03T10:00:00" }),
            Some("2026-03-03 10:00:00+00"),
        ),
        ("woocommerce", " -H X-WC-Webhook-Topic:a", "$.date_paid", json!({ "date_paid": "2026-03-03T11:00:00" }), None),
        (
            "mpesa",
            "",
            "$.TransTime",
            json!({ "TransID": "T", "TransTime": "20260303130000" }),
            Some("2026-03-03 10:00:00+00"),
        ),
    ] {
        let handler = format!("fields = {{ id = '@id', at = '{field}' }}\n{UPSERT}");
        let (rig, _run, url) = upserting(&format!("provider = '{provider}'"), "at timestamptz", &handler).await;
        send(&rig, &url, &format!("s --wait{header}"), &[body]).await;
        assert_eq!(rig.db.rows("SELECT at::text FROM t").await, Vec::from_iter(expected), "{field}");
        assert_eq!(rig.held().await.len(), usize::from(expected.is_none()), "{field}");
    }
}

#[tokio::test]
async fn a_replay_identifies_an_unreadable_event_by_todays_source_and_applies_it_once() {
    let (source, handler) =
        ("provider = 'svix'", "fields = { id = '@id', at = '@time' }\nsql = 'INSERT INTO t VALUES (:id, :at)'");
    let (rig, run, url) = upserting(source, "at timestamptz", handler).await;
    let event = |id: &str| json!({ "type": "user.created", "timestamp": "2026-03-03T11:00:00", "data": { "id": id } });
    for id in ["held", "resent"] {
        send(&rig, &url, &format!("s --wait -H svix-id:{id}"), &[event(id)]).await;
    }
    rig.cli("dlq causes").await.expect(0, &["time_unit and time_zone"]);
    run.stop().await;
    configure(&rig, &format!("{source}\ntime_zone = '+01:00'"), handler);
    let (_run, url) = rig.serve("run").await;
    send(&rig, &url, "s --wait -H svix-id:resent", &[event("resent")]).await;
    rig.cli("dlq replay --all").await.expect(0, &["marked 2"]);
    rig.settle().await;
    send(&rig, &url, "s --wait -H svix-id:held", &[event("held")]).await;
    assert_eq!(
        rig.db.rows("SELECT id, at::text FROM t ORDER BY id").await,
        ["held|2026-03-03 10:00:00+00", "resent|2026-03-03 10:00:00+00"]
    );
    assert_eq!(rig.held().await, [""; 0]);
}

#[tokio::test]
async fn a_compressed_body_is_refused_by_name_and_a_mislabelled_one_is_taken() {
    let rig = Rig::new("", "").await;
    let (_ingest, url) = rig.serve("ingest").await;
    let (plain, packed) = (&br#"{"id":"1"}"#[..], &b"\x1f\x8b\x08\0\0\0\0\0\0\x03"[..]);
    for (body, signed, status) in [(packed, plain, 415), (packed, packed, 415), (plain, plain, 200)] {
        let request = http().post(format!("{url}/in/shop")).header("Content-Encoding", "GZIP").body(body);
        let (got, text) = answer(request.header("X-Signature", hmac_hex("shop secret", signed))).await;
        assert!(got == status && text.contains("gzip") == (status == 415), "{got} {text}");
    }
}

#[tokio::test]
async fn trace_says_where_a_duplicate_differs_in_more_than_a_retry_may() {
    let (rig, _run, url) = serve("sources.stripe = { provider = 'stripe', secrets = 's' }", "$.none").await;
    let event = |id: &str, pending: i64, amounts: Value| json!({ "id": id, "type": "charge.refunded", "pending_webhooks": pending, "data": { "object": { "id": "ch", "refunds": amounts } } });
    let (retried, merged) = (
        [1, 2].map(|n| event("retried", n, json!([5]))),
        [json!([5]), json!([5]), json!([5, 5])].map(|it| event("merged", 1, it)),
    );
    send(&rig, &url, "stripe --wait", &[&retried[..], &merged].concat()).await;
    assert!(!rig.cli("trace retried").await.expect(0, &[]).out.contains("warning"));
    rig.cli("trace merged")
        .await
        .expect(0, &["delivery 3 counts as a duplicate of merged", "at $.data.object.refunds[1];"]);
    let differing = json!([{ "event_id": "merged", "delivery": 5, "paths": ["$.data.object.refunds[1]"] }]);
    assert_eq!(rig.cli("trace ch --json").await.json()["repeats"], json!({ "differing": differing, "uncompared": 0 }));
    send(&rig, &url, "stripe --wait --times 11", &retried[..1]).await;
    rig.cli("trace retried").await.expect(0, &["no comparison with the first delivery was made for 2 duplicates"]);
}

also_on_the_built_in_log!(
    a_replay_identifies_an_unreadable_event_by_todays_source_and_applies_it_once,
    trace_says_where_a_duplicate_differs_in_more_than_a_retry_may,
);
