//! Sending calls: retries, order, limits, and what an operator can do about a dead one.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use crate::rig::receiver::{Seen, hang_up};
use crate::rig::*;

const RESULTS: &str = "CREATE TABLE results (id text, how text, status int, response jsonb);";
const UNFINISHED: &str = "SELECT count(*) FROM hookonce.outbox WHERE NOT dead";
/// Each event's call has the event's ID as its key.
const KEYED: &str = r#"
    [h]
    fields = { id = "@id" }
    call.to = "api"
    call.key = "{id}"
    call.on_success = "INSERT INTO results VALUES (:id, 'success', :status, :response)"
    call.on_failure = "INSERT INTO results VALUES (:id, 'failure', :status, :response)"
"#;

fn answer(status: u16, headers: &[(&'static str, &str)]) -> Response {
    let mut response = (StatusCode::from_u16(status).unwrap(), r#"{"ok":1}"#).into_response();
    for (name, value) in headers {
        response.headers_mut().insert(*name, value.parse().unwrap());
    }
    response
}

fn of_entities(pairs: &[(&str, &str)]) -> Vec<Value> {
    pairs.iter().map(|(id, entity)| event(id, "t", entity, 1, json!({}))).collect()
}

fn keys(seen: &[Seen]) -> Vec<&str> {
    seen.iter().map(Seen::key).collect()
}

#[tokio::test]
async fn a_call_keeps_its_key_through_lost_replies_and_kills() {
    const ORDERS: usize = 2000;
    let captures = Arc::new(Mutex::new((HashMap::<String, String>::new(), fastrand::Rng::with_seed(7))));
    let by_key = captures.clone();
    let api = Receiver::start(move |seen: Seen| {
        let (captures, rng) = &mut *by_key.lock().unwrap();
        let order = captures.entry(seen.key().to_owned()).or_insert(seen.target.clone()).clone();
        // A long run of losses would only test the backoff.
        let is_lost = rng.f64() < 0.3 && seen.attempt < 5;
        async move { if is_lost { hang_up() } else { json!({ "captured": order }).to_string().into_response() } }
    })
    .await;
    let handler = r#"
        [capture]
        fields = { order = "@entity" }
        once_per = "order"
        call = { to = "api", path = "/{order}", on_success = "INSERT INTO results (id, response) VALUES (:order, :response)" }"#;
    let mut rig = Rig::new(RESULTS, "").await;
    rig.partitions = 4;
    rig.handlers(&format!("{}{handler}", api.destination("api")));
    let (_ingest, url) = rig.serve("ingest").await;
    let announce = |kind: &'static str| {
        (0..ORDERS).map(move |n| event(&format!("{kind}{n}"), kind, &format!("o{n}"), 1, json!({})))
    };
    deliver(&url, &announce("authorized").chain(announce("confirmed")).collect::<Vec<_>>(), 32).await;

    let mut dispatchers = vec![rig.spawn("consume"), rig.spawn("consume")];
    for requests in [200, 800, 1600] {
        api.wait_for(requests).await;
        drop(dispatchers.remove(0));
        dispatchers.push(rig.spawn("consume"));
    }
    rig.settle().await;
    rig.db.until("SELECT count(*) FROM hookonce.outbox", &["0"]).await;

    let captured = captures.lock().unwrap().0.clone();
    assert_eq!((captured.len(), captured.values().collect::<HashSet<_>>().len()), (ORDERS, ORDERS));
    assert!(api.count() > ORDERS * 13 / 10);
    let recorded = "SELECT count(*), count(DISTINCT id) FROM results WHERE response->>'captured' = '/' || id";
    assert_eq!(rig.db.rows(recorded).await, ["2000|2000"]);
    assert_eq!(rig.settle().await["destinations"][0]["sent"], ORDERS);
}

#[tokio::test]
async fn a_call_keeps_its_key_after_a_restore_or_is_held_as_possibly_sent() {
    let (api, forgetful) = (Receiver::accepting().await, Receiver::accepting().await);
    let destinations = format!("{}{}key_lifetime = '1s'\n", api.destination("api"), forgetful.destination("forgetful"));
    let rig = Rig::new("", &format!("{destinations}[a]\ncall.to = 'api'\n[b]\ncall.to = 'forgetful'")).await;
    let (_run, url) = rig.serve("run").await;
    let backup = rig.db.backup().await;
    deliver(&url, &numbered([1]), 1).await;
    let sent_long_ago = "SELECT count(*) FROM hookonce.calls WHERE finished_at < now() - interval '1s'";
    rig.db.until(sent_long_ago, &["2"]).await;

    rig.db.restore(&backup).await;
    let seen = api.wait_for(2).await;
    assert_eq!(seen[0].key(), seen[1].key());
    rig.db.until("SELECT left(error, 13) FROM hookonce.outbox", &["possibly sent"]).await;
    rig.cli("dlq replay --all").await.expect(1, &["--force"]);
    assert_eq!(forgetful.count(), 1);
    rig.cli("dlq replay --all --force").await.expect(0, &[]);
    deliver(&url, &numbered([2]), 1).await;
    let seen = forgetful.wait_for(3).await;
    assert_eq!(seen.iter().filter(|it| it.key() == seen[0].key()).count(), 2);
}

#[tokio::test]
async fn each_kind_of_reply() {
    let api = Receiver::start(|seen: Seen| async move {
        let chunks = || stream::repeat(Ok::<_, std::convert::Infallible>("x".repeat(4096)));
        match (seen.key(), seen.attempt) {
            ("endless", _) => Body::from_stream(chunks()).into_response(),
            ("redirect", _) => answer(307, &[("location", "/elsewhere")]),
            ("refused", _) => answer(400, &[]),
            ("final", _) => answer(500, &[("stripe-should-retry", "false")]),
            ("never", _) => answer(429, &[("retry-after", "90000")]),
            (_, 2..) => answer(201, &[]),
            ("running", _) => answer(409, &[]),
            ("seconds", _) => answer(429, &[("retry-after", "3")]),
            ("fraction", _) => answer(429, &[("retry-after", "2.5")]),
            ("date", _) => {
                answer(429, &[("retry-after", &httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(4)))])
            }
            ("unwell", _) => answer(503, &[]),
            ("stalled", _) => Body::from_stream(chunks().take(1).chain(stream::pending())).into_response(),
            _ => std::future::pending().await,
        }
    })
    .await;
    let rig = Rig::new(RESULTS, &format!("{}timeout = '2s'\n{KEYED}", api.destination("api"))).await;
    let (_run, url) = rig.serve("run").await;
    let expected = [
        ("date", "success|201", 2, 3.0),
        ("endless", "success|200", 1, 0.0),
        ("final", "", 1, 0.0),
        ("fraction", "success|201", 2, 2.5),
        ("never", "failure|429", 1, 0.0),
        ("redirect", "failure|307", 1, 0.0),
        ("refused", "failure|400", 1, 0.0),
        ("running", "success|201", 2, 0.7),
        ("seconds", "success|201", 2, 3.0),
        ("silent", "success|201", 2, 2.0),
        ("stalled", "success|201", 2, 2.0),
        ("unwell", "success|201", 2, 0.7),
    ];
    deliver(&url, &of_entities(&expected.map(|(id, ..)| (id, id))), 4).await;
    let rows =
        Vec::from_iter(expected.iter().filter(|it| !it.1.is_empty()).map(|(id, result, ..)| format!("{id}|{result}")));
    rig.db
        .until("SELECT id, how, status FROM results ORDER BY id", &Vec::from_iter(rows.iter().map(String::as_str)))
        .await;
    rig.cli("dlq show final").await.expect(0, &["possibly sent"]);
    for (id, _, attempts, pause) in expected {
        let own: Vec<_> = api.seen().into_iter().filter(|it| it.key() == id && it.target == "/").collect();
        assert_eq!(own.len(), attempts, "{id}");
        assert!((own[attempts - 1].at - own[0].at).as_secs_f64() >= pause, "{id} was tried again too soon");
    }
    assert!(api.seen().iter().all(|it| it.target == "/"), "a redirect was followed");
    assert_eq!(rig.db.rows("SELECT length(response #>> '{}') FROM results WHERE id = 'endless'").await, ["1048576"]);
    let status = rig.settle().await;
    assert_eq!((&status["destinations"][0]["sent"], &status["destinations"][0]["dead"]), (&json!(8), &json!(4)));
    rig.cli("dlq show redirect")
        .await
        .expect(0, &["the call redirect to api", "never followed", r#"{"id":"redirect"}"#]);
    rig.cli("trace never").await.expect(0, &["dead", "may forget the key"]);
}

#[tokio::test]
async fn a_destination_that_hangs_delays_no_other_and_no_event() {
    let (slow, quick) = (Receiver::start(|_| std::future::pending::<()>()).await, Receiver::accepting().await);
    let destinations =
        format!("{}timeout = '1h'\nconcurrency = 5\n{}", slow.destination("slow"), quick.destination("quick"));
    let rig = Rig::new(EFFECTS, &format!("{destinations}{APPEND}call.to = 'slow'\n[other]\ncall.to = 'quick'")).await;
    let ((run, url), _second) = (rig.serve("run").await, rig.start("consume").await);
    deliver(&url, &numbered(0..10), 4).await;
    slow.wait_for(5).await;
    deliver(&url, &numbered(10..300), 8).await;
    quick.wait_for(300).await;
    assert_eq!(rig.db.rows("SELECT count(*) FROM effects").await, ["300"]);
    // Past the end of the first leases, which must have been renewed.
    rig.db.until("SELECT now() - min(created_at) > interval '8s' FROM hookonce.calls", &["t"]).await;
    assert_eq!(slow.count(), 5);
    run.stop().await;
}

#[tokio::test]
async fn calls_of_one_entity_go_in_order_within_the_limits_of_all_processes() {
    let (open, most) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let counted = most.clone();
    let api = Receiver::start(move |seen: Seen| {
        let (open, most) = (open.clone(), counted.clone());
        async move {
            most.fetch_max(open.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
            tokio::time::sleep(Duration::from_millis(20)).await;
            open.fetch_sub(1, Ordering::SeqCst);
            answer(if seen.attempt == 1 && seen.json()["n"].as_i64().unwrap() % 47 == 0 { 503 } else { 200 }, &[])
        }
    })
    .await;
    let paced = Receiver::accepting().await;
    let destinations = format!("{}concurrency = 3\n{}rate = 50\n", api.destination("api"), paced.destination("paced"));
    let rig = Rig::new("", &format!("{destinations}[a]\ncall.to = 'api'\n[b]\ncall.to = 'paced'")).await;
    let ((_run, url), _second) = (rig.serve("run").await, rig.start("consume").await);
    let events: Vec<_> =
        (0..200).map(|n| event(&format!("e{n}"), "t", &format!("x{}", n % 5), 1, json!({ "n": n }))).collect();
    deliver(&url, &events, 1).await;
    rig.settle().await;
    rig.db.until(UNFINISHED, &["0"]).await;

    for entity in 0..5 {
        let numbers = api.seen().into_iter().map(|it| it.json()["n"].as_i64().unwrap());
        let mut own: Vec<_> = numbers.filter(|n| n % 5 == entity).collect();
        own.dedup();
        assert_eq!(own, (entity..200).step_by(5).collect::<Vec<_>>());
    }
    assert!(most.load(Ordering::SeqCst) <= 3);
    let seen = paced.seen();
    assert_eq!(seen.len(), 200);
    assert!(seen[199].at - seen[0].at > Duration::from_secs(3), "200 calls at 50 a second take four seconds");
}

#[tokio::test]
async fn a_dead_call_blocks_nothing_and_replays_with_its_key_and_todays_config() {
    let api = Receiver::start(|seen: Seen| async move {
        answer(if seen.target == "/right" || seen.key() == "later" { 200 } else { 404 }, &[])
    })
    .await;
    let handlers = |path: &str| format!("{}{KEYED}call.path = '{path}'", api.destination("api"));
    let rig = Rig::new(RESULTS, &handlers("/wrong")).await;
    let (run, url) = rig.serve("run").await;
    let events = of_entities(&[("overtaken", "a"), ("later", "a"), ("alone", "b"), ("unwanted", "c")]);
    deliver(&url, &events, 1).await;
    rig.db.until("SELECT count(*) FROM results", &["4"]).await;
    assert_eq!(rig.held().await, ["overtaken|h|dead", "alone|h|dead", "unwanted|h|dead"]);
    rig.cli("dlq replay alone").await.expect(0, &[]);
    rig.settle().await;
    run.stop().await;

    rig.handlers(&handlers("/right"));
    let (_run, url) = rig.serve("run").await;
    rig.cli("dlq discard unwanted").await.expect(0, &["discarded 1"]);
    rig.cli("dlq replay --all").await.expect(1, &["marked 1", "1 call left alone", "--force"]);
    rig.settle().await;
    assert_eq!(rig.held().await, ["overtaken|h|dead"]);
    rig.cli("dlq replay overtaken --force").await.expect(0, &[]);
    deliver(&url, &events, 1).await;
    let status = rig.settle().await;
    assert_eq!(keys(&api.seen()[4..]), ["alone", "alone", "overtaken"]);
    assert_eq!((&status["destinations"][0]["sent"], &status["destinations"][0]["discarded"]), (&json!(3), &json!(1)));
    assert_eq!(rig.db.rows("SELECT how FROM results WHERE id = 'alone' ORDER BY 1").await, ["failure", "success"]);
    assert_eq!(
        rig.db.rows("SELECT count(*), (SELECT count(*) FROM hookonce.outbox) FROM hookonce.calls").await,
        ["4|0"]
    );
}

#[tokio::test]
async fn retries_stop_within_the_keys_lifetime_which_a_refused_connection_does_not_start() {
    let is_mended = Arc::new(AtomicBool::new(false));
    let mended = is_mended.clone();
    let api = Receiver::start(move |_| {
        std::future::ready(answer(if mended.load(Ordering::SeqCst) { 200 } else { 500 }, &[]))
    })
    .await;
    // Bound and not listening, so that connections are refused.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let away = format!("[destinations.away]\nurl = 'http://{}'\nkey_lifetime = '1s'\n", closed.local_addr().unwrap());
    let handlers = format!("{away}{}key_lifetime = '3s'\n{KEYED}[other]\ncall.to = 'away'", api.destination("api"));
    let rig = Rig::new(RESULTS, &handlers).await;
    let (_run, url) = rig.serve("run").await;
    deliver(&url, &of_entities(&[("first", "a")]), 1).await;
    rig.db.until("SELECT status FROM hookonce.outbox WHERE dead AND cause LIKE 'possibly sent%'", &["500"]).await;
    assert_eq!(rig.db.rows("SELECT how FROM results").await, [""; 0]);
    assert!(api.count() >= 2);
    rig.db.until("SELECT dead FROM hookonce.outbox WHERE attempts >= 3 AND status IS NULL", &["f"]).await;
    assert_eq!(rig.held().await, ["first|h|dead", "first|other|waiting"]);

    is_mended.store(true, Ordering::SeqCst);
    rig.cli("dlq replay --handler h").await.expect(1, &["--force"]);
    rig.cli("dlq replay --handler h --force").await.expect(0, &[]);
    deliver(&url, &of_entities(&[("second", "a")]), 1).await;
    rig.db.until("SELECT id FROM results WHERE how = 'success' ORDER BY 1", &["first", "second"]).await;
    // Discarding the call that is first in line lets the next one go.
    rig.db.until("SELECT count(*) FROM hookonce.outbox WHERE due_at IS NULL", &["1"]).await;
    rig.cli("dlq discard first").await.expect(0, &[]);
    rig.db.until("SELECT event_id FROM hookonce.entries", &["second"]).await;
}

#[tokio::test]
async fn on_success_that_fails_or_must_wait_never_repeats_the_call() {
    let api = Receiver::accepting().await;
    let schema = format!("{RESULTS} ALTER TABLE results ADD CONSTRAINT picky CHECK (id <> 'bad')");
    let rig = Rig::new(&schema, &format!("{}{KEYED}", api.destination("api"))).await;
    let (_run, url) = rig.serve("run").await;
    let mut locker = <sqlx::PgConnection as sqlx::Connection>::connect(&rig.db.url).await.unwrap();
    database::rows(&mut locker, "BEGIN; LOCK results IN SHARE MODE").await.unwrap();
    deliver(&url, &of_entities(&[("good", "a"), ("bad", "b"), ("fine", "c")]), 1).await;
    api.wait_for(3).await;
    rig.db.until("SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'results'::regclass AND database = (SELECT oid FROM pg_database WHERE datname = current_database())", &["1"]).await;
    rig.db.until("SELECT now() - max(created_at) > interval '1s' FROM hookonce.calls", &["t"]).await;
    database::rows(&mut locker, "COMMIT").await.unwrap();
    rig.db.until(UNFINISHED, &["0"]).await;
    rig.cli("dlq list").await.expect(0, &["call to api: the call succeeded, but on_success failed", "picky"]);

    rig.db.run("ALTER TABLE results DROP CONSTRAINT picky").await;
    rig.cli("dlq replay bad").await.expect(0, &[]);
    rig.db
        .until(
            "SELECT id, how, response FROM results ORDER BY 1",
            &["bad|success|{}", "fine|success|{}", "good|success|{}"],
        )
        .await;
    assert_eq!(api.count(), 3);
}

also_on_the_built_in_log!(
    each_kind_of_reply,
    a_dead_call_blocks_nothing_and_replays_with_its_key_and_todays_config,
    retries_stop_within_the_keys_lifetime_which_a_refused_connection_does_not_start,
    on_success_that_fails_or_must_wait_never_repeats_the_call,
);
