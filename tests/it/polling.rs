//! Polling, against fakes that are written from the providers' docs and that misbehave as those say they may.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use hookonce_schemas::time::{self, Time};
use serde_json::{Value, json};

use crate::rig::receiver::Seen;
use crate::rig::*;

const EVENTS: usize = 1000;
const ENTITIES: usize = 400;
const SCHEMA: &str = "CREATE TABLE things (id text PRIMARY KEY, n int); CREATE TABLE effects (id text)";

/// The requests to a list at which each thing goes wrong.
const HANGS: usize = 2;
const IS_LIMITED: usize = 4;
const FAILS: usize = 5;
const IS_EMPTY: usize = 6;
const EXPIRES: usize = 7;

/// Event `n` is about entity `n % ENTITIES`, a second after the one before.
#[derive(Clone)]
struct World {
    began: Time,
    requests: Arc<AtomicUsize>,
    /// Where paging links point. It must never be asked.
    elsewhere: String,
}

impl World {
    fn time(&self, n: usize) -> Time {
        self.began + Duration::from_secs(n as u64)
    }

    /// Those from `since` on, newest first.
    fn since(&self, since: &str) -> Vec<usize> {
        (0..EVENTS).rev().filter(|n| self.time(*n) >= time::parse(since).unwrap()).collect()
    }

    /// Counts a request to a list. Gives the fault that is due, or else whether the page is to be empty.
    async fn fault(&self, limited: impl IntoResponse) -> Result<bool, Response> {
        match self.requests.fetch_add(1, Ordering::SeqCst) + 1 {
            HANGS => std::future::pending().await,
            IS_LIMITED => Err(limited.into_response()),
            FAILS => Err(StatusCode::INTERNAL_SERVER_ERROR.into_response()),
            number => Ok(number == IS_EMPTY),
        }
    }
}

fn query(seen: &Seen) -> HashMap<String, String> {
    reqwest::Url::parse(&format!("http://fake{}", seen.target)).unwrap().query_pairs().into_owned().collect()
}

/// The items from an offset on, and the offset of the next page.
fn page(all: &[usize], from: Option<&String>, size: usize, is_empty: bool) -> (Vec<usize>, Option<usize>) {
    let from = from.map_or(0, |it| it.parse().unwrap());
    let items: Vec<_> = all.iter().copied().skip(from).take(if is_empty { 0 } else { size }).collect();
    let next = from + items.len();
    (items, (next < all.len()).then_some(next))
}

fn linked(body: Value, link: Option<String>) -> Response {
    let link = link.map(|link| ("link", format!("<{link}&back=1>; rel=\"previous\", <{link}>; rel=\"next\"")));
    (axum::response::AppendHeaders(link), body.to_string()).into_response()
}

struct Provider {
    source: &'static str,
    /// Of the entity's ID and the event's number.
    fields: &'static str,
    /// What tells effects apart, and how many there must be.
    effects: (&'static str, usize),
    webhook: fn(&World, usize) -> Value,
    entities: usize,
}

/// 30% of the events never arrive and 30% arrive twice. The first reconciler is killed in mid-poll.
async fn catches_up<F>(provider: Provider, fake: fn(World, Seen) -> F) -> (Rig, Receiver)
where
    F: Future<Output = Result<Response, Response>> + Send + 'static,
{
    let elsewhere = Receiver::accepting().await;
    let began = Time::from_timestamp(time::now().timestamp() - 3600, 0).unwrap();
    let world = World { began, requests: Arc::default(), elsewhere: elsewhere.url.clone() };
    let shared = world.clone();
    let api = Receiver::start(move |seen| fake(shared.clone(), seen)).await;
    let rig = Rig::new(SCHEMA, "").await;
    let Provider { source, fields, effects: (effect, effect_count), .. } = provider;
    rig.configure(&format!(
        "[sources.it]\nsecrets = 'abc123'\n{source}\napi.url = '{}'\napi.rate = 1000\napi.since = {}\n\
        [consumers.team.handlers.things]\nsource = 'it'\nfields = {fields}\nupsert = {{ table = 'things', key = 'id' }}\n\
        [consumers.team.handlers.effects]\nsource = 'it'\n{effect}\nsql = 'INSERT INTO effects VALUES (:id)'",
        api.url,
        time::format(began),
    ));
    let ((_ingest, url), _consumer) = (rig.serve("ingest").await, rig.start("consume").await);
    let mut rng = fastrand::Rng::with_seed(5);
    let mut times = [vec![0; 300], vec![2; 300], vec![1; 400]].concat();
    rng.shuffle(&mut times);
    let mut arriving: Vec<_> = (0..EVENTS).flat_map(|n| vec![(provider.webhook)(&world, n); times[n]]).collect();
    rng.shuffle(&mut arriving);
    rig.write("events.jsonl", arriving.iter().map(|event| format!("{event}\n")).collect::<String>());
    rig.cli(&format!("send --url {url} it events.jsonl")).await.expect(0, &[]);

    let reconciler = rig.spawn("reconcile");
    eventually(async || (world.requests.load(Ordering::SeqCst) == HANGS).then_some(()).ok_or(reconciler.log())).await;
    drop(reconciler);
    rig.cli("reconcile --once").await.expect(0, &["polled"]);
    let status = rig.settle().await;

    let newest = (EVENTS - provider.entities..EVENTS).map(|n| n.to_string());
    assert_eq!(rig.db.rows("SELECT n FROM things ORDER BY n").await, Vec::from_iter(newest));
    assert_eq!(
        rig.db.rows("SELECT count(*), count(DISTINCT id) FROM effects").await,
        [format!("{effect_count}|{effect_count}")]
    );
    if effect_count == EVENTS {
        assert_eq!(status["handlers"][1]["reconciled"], 300);
    }
    assert!(world.requests.load(Ordering::SeqCst) > IS_EMPTY, "not every fault was met");
    assert_eq!(rig.cli("reconcile --once --since 2h --json").await.json()[0]["polled"], 0);
    assert_eq!(elsewhere.count(), 0);
    (rig, api)
}

const EACH_EVENT: (&str, usize) = ("fields.id = '@id'", EVENTS);

/// Every fifth is of a connected account.
fn stripe_event(world: &World, n: usize, names_account: bool) -> Value {
    let object = json!({ "id": format!("sub_{}", n % ENTITIES), "object": "subscription", "n": n });
    let mut event = json!({ "id": format!("evt_{n}"), "type": "customer.subscription.updated", "created": world.time(n).timestamp(), "data": { "object": object } });
    if n.is_multiple_of(5) && names_account {
        event["account"] = "acct_1".into();
    }
    event
}

#[tokio::test]
async fn stripe() {
    let provider = Provider {
        source: "provider = 'stripe'\napi.token = 'sk_key'\napi.accounts = 'acct_1'",
        fields: "{ id = '@entity', n = '$.data.object.n' }",
        effects: EACH_EVENT,
        webhook: |world, n| stripe_event(world, n, true),
        entities: ENTITIES,
    };
    let (rig, _api) = catches_up(provider, |world, seen| async move {
        assert!(seen.target.starts_with("/v1/events?") && seen.header("authorization") == "Bearer sk_key");
        let (is_empty, query) = (world.fault(StatusCode::TOO_MANY_REQUESTS).await?, query(&seen));
        let after = query.get("starting_after").map_or(usize::MAX, |id| id[4..].parse().unwrap());
        let mut all = world.since(&query["created[gte]"]);
        all.retain(|n| *n < after && n.is_multiple_of(5) == (seen.header("stripe-account") == "acct_1"));
        let (items, next) = page(&all, None, query["limit"].parse::<usize>().unwrap().min(100), is_empty);
        let data: Vec<_> = items.into_iter().map(|n| stripe_event(&world, n, false)).collect();
        Ok(linked(json!({ "object": "list", "data": data, "has_more": next.is_some() }), None))
    })
    .await;
    rig.cli("status").await.expect(0, &["it: events acct_1 are reconciled up to", "RECONCILED"]);
}

fn github_payload(world: &World, n: usize) -> Value {
    json!({ "action": "edited", "issue": { "id": n % ENTITIES, "updated_at": time::format(world.time(n)), "n": n } })
}

#[tokio::test]
async fn github() {
    let provider = Provider {
        source: "provider = 'github'\napi.token = 'ghp'\napi.hook = 'repos/o/r/hooks/7'",
        fields: "{ id = '@entity', n = '$.issue.n' }",
        effects: EACH_EVENT,
        webhook: |world, n| json!({ "event": "issues", "id": format!("guid-{n}"), "payload": github_payload(world, n) }),
        entities: ENTITIES,
    };
    let (_rig, api) = catches_up(provider, |world, seen| async move {
        assert!(seen.header("authorization") == "Bearer ghp" && !seen.header("user-agent").is_empty());
        let rest = seen.target.strip_prefix("/repos/o/r/hooks/7/deliveries").unwrap();
        if let Some(id) = rest.strip_prefix('/') {
            let n = (id.parse::<u64>().unwrap() - (1 << 60)) as usize;
            return Ok(linked(json!({ "request": { "headers": {}, "payload": github_payload(&world, n) } }), None));
        }
        let reset = (time::now().timestamp() + 1).to_string();
        let limited = (StatusCode::FORBIDDEN, [("x-ratelimit-remaining", "0".to_owned()), ("x-ratelimit-reset", reset)]);
        let (items, next) = page(&world.since("0"), query(&seen).get("cursor"), 100, world.fault(limited).await?);
        let attempt = |n: usize| json!({ "id": (1_u64 << 60) + n as u64, "guid": format!("guid-{n}"), "event": "issues", "status": "OK", "delivered_at": time::format(world.time(n)) });
        let link = next.map(|next| format!("{}/x?per_page=100&cursor={next}&nonce={}", world.elsewhere, fastrand::u64(..)));
        Ok(linked(items.into_iter().map(attempt).collect(), link))
    })
    .await;
    assert_eq!(api.seen().iter().filter(|it| it.target.contains("deliveries/")).count(), 300);
}

fn shopify_order(world: &World, n: usize) -> Value {
    json!({ "id": 820000000000000000 + (n % ENTITIES) as u64, "updated_at": time::format(world.time(n)), "n": n })
}

#[tokio::test]
async fn shopify() {
    let provider = Provider {
        source: "provider = 'shopify'\napi.token = 'shpat'\napi.shop = 'example.myshopify.com'",
        fields: "{ id = '$.id', n = '$.n' }",
        // The API tells nothing of the states in between.
        effects: ("fields.id = '$.id'\nonce_per = 'id'", ENTITIES),
        webhook: |world, n| json!({ "event": "orders/updated", "payload": shopify_order(world, n) }),
        entities: ENTITIES,
    };
    let (rig, _api) = catches_up(provider, |world, seen| async move {
        assert!(seen.target.contains("/orders.json?") && seen.header("x-shopify-access-token") == "shpat");
        let (is_empty, query) =
            (world.fault((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "0.5")])).await?, query(&seen));
        assert!(if query.contains_key("page_info") { !query.contains_key("status") } else { query["status"] == "any" });
        let (items, next) = page(&world.since("0")[..ENTITIES], query.get("page_info"), 90, is_empty);
        let link =
            next.map(|next| format!("{}/x?limit=250&page_info={next}&nonce={}", world.elsewhere, fastrand::u64(..)));
        Ok(linked(json!({ "orders": Vec::from_iter(items.into_iter().map(|n| shopify_order(&world, n))) }), link))
    })
    .await;

    // A handler that acts for each event is never given a snapshot, and `check` says so.
    let config = std::fs::read_to_string(rig.dir.path().join("hookonce.toml")).unwrap();
    let each =
        "[consumers.team.handlers.each]\nsource = 'it'\nfields.id = '@type'\nsql = 'INSERT INTO effects VALUES (:id)'";
    rig.write("hookonce.toml", format!("{config}\ntypes = 'orders/paid'\n{each}"));
    rig.cli("check").await.expect(0, &["only an upsert or once_per sees", "add \"orders/snapshot\" to its types"]);
    rig.cli("replay --consumer team --handler each --since start").await.expect(0, &[]);
    assert_eq!(
        rig.db.rows("SELECT id, count(*) FROM effects WHERE id LIKE 'orders/%' GROUP BY 1").await,
        ["orders/updated|700"]
    );
}

/// Invoices have no ID of any kind, and the API writes their keys in another order.
fn paystack_event(world: &World, n: usize, is_polled: bool) -> Value {
    let mut data = json!({ "paid_at": time::format(world.time(n)), "n": n, "key": n % ENTITIES });
    data[if n.is_multiple_of(2) { "id" } else { "invoice_code" }] = (5_000_000_000 + n).into();
    if is_polled {
        data.sort_all_objects();
    }
    json!({ "event": if n.is_multiple_of(2) { "charge.success" } else { "invoice.update" }, "data": data })
}

#[tokio::test]
async fn paystack() {
    let provider = Provider {
        source: "provider = 'paystack'\napi.token = 'sk_live_key'",
        fields: "{ id = '$.data.key', n = '$.data.n' }",
        effects: EACH_EVENT,
        webhook: |world, n| paystack_event(world, n, false),
        entities: ENTITIES,
    };
    catches_up(provider, |world, seen| async move {
        let rest = seen.target.strip_prefix("/integration/webhooks/events").unwrap();
        if let Some(n) = rest.strip_prefix("/row") {
            return Ok(linked(json!({ "data": { "event_payload": paystack_event(&world, n.parse().unwrap(), true) } }), None));
        }
        let (is_empty, query) = (world.fault((StatusCode::TOO_MANY_REQUESTS, [("x-ratelimit-reset", "1")])).await?, query(&seen));
        let from = query.get("next").map(|it| it.split(' ').next().unwrap().to_owned());
        let (items, next) = page(&world.since(&query["from"]), from.as_ref(), 50, is_empty);
        let row = |n: usize| json!({ "_id": format!("row{n}"), "event_name": paystack_event(&world, n, true)["event"], "category_row_id": 5_000_000_000 + n, "createdAt": time::format(world.time(n)) });
        let next = next.map_or("null".to_owned(), |next| format!("{next} {}", fastrand::u64(..)));
        Ok(linked(json!({ "status": true, "data": Vec::from_iter(items.into_iter().map(row)), "meta": { "next": next } }), None))
    })
    .await;
}

fn in_nairobi(at: Time) -> String {
    time::format(at + Duration::from_secs(3 * 3600))
}

#[tokio::test]
async fn mpesa() {
    let provider = Provider {
        source: "provider = 'mpesa'\napi.client_id = 'key'\napi.client_secret = 'secret'\napi.shortcode = 600000",
        fields: "{ id = '$.BillRefNumber', n = '$.TransAmount' }",
        effects: EACH_EVENT,
        webhook: |world, n| {
            let time = in_nairobi(world.time(n)).replace(['-', 'T', ':', 'Z'], "");
            json!({ "TransID": format!("T{n}"), "TransTime": time, "TransAmount": format!("{n}.00"), "BillRefNumber": format!("B{}", n % ENTITIES) })
        },
        entities: ENTITIES,
    };
    catches_up(provider, |world, seen| async move {
        let token = format!("token{}", world.requests.load(Ordering::SeqCst) >= EXPIRES);
        let error = |status: u16, code: &str| (StatusCode::from_u16(status).unwrap(), json!({ "errorCode": code }).to_string());
        if seen.target == "/oauth/v1/generate?grant_type=client_credentials" {
            assert_eq!(seen.header("authorization"), "Basic a2V5OnNlY3JldA==");
            return Ok(linked(json!({ "access_token": token, "expires_in": "3599" }), None));
        }
        if seen.header("authorization") != format!("Bearer {token}") {
            return Err(error(404, "404.001.03").into_response());
        }
        world.fault(error(500, "500.003.02")).await?;
        let (asked, text) = (seen.json(), |value: &Value| value.as_str().unwrap().to_owned());
        assert_eq!((&*seen.target, &asked["ShortCode"]), ("/pulltransactions/v1/query", &json!("600000")));
        let mut all = world.since(&format!("{} +0300", text(&asked["StartDate"])));
        all.reverse();
        let (items, _) = page(&all, Some(&text(&asked["OffSetValue"])), 100, false);
        let row = |n: &usize| json!({ "transactionId": format!("T{n}"), "trxDate": in_nairobi(world.time(*n)), "amount": n, "billreference": format!("B{}", n % ENTITIES) });
        let code = if items.is_empty() { "1001" } else { "1000" };
        Ok(linked(json!({ "ResponseCode": code, "Response": [Vec::from_iter(items.iter().map(row))] }), None))
    })
    .await;
}

#[tokio::test]
async fn a_poll_that_fails_moves_no_cursor_and_one_reconciler_works_at_a_time() {
    let answers = Arc::new(std::sync::Mutex::new((401, "{}")));
    let shared = answers.clone();
    let api = Receiver::start(move |_| {
        let (status, body) = *shared.lock().unwrap();
        async move { (StatusCode::from_u16(status).unwrap(), [("location", "/v1/events")], body) }
    })
    .await;
    let rig = Rig::new("", "").await;
    rig.configure(&format!(
        "[sources.it]\nprovider = 'stripe'\nsecrets = '${{UNSET}}'\napi = {{ url = '{}', token = 'sk_secret' }}",
        api.url
    ));
    let circle = r#"{"data":[{"id":"evt_1"}],"has_more":true}"#;
    for (answer, told) in [
        ((401, "{}"), "check the key"),
        ((302, ""), "answered 302"),
        ((200, "<html>"), "no list"),
        ((200, circle), "never end"),
    ] {
        *answers.lock().unwrap() = answer;
        assert!(!rig.cli("reconcile --once").await.expect(1, &[told]).err.contains("sk_secret"));
        assert_eq!(rig.db.rows("SELECT until = since FROM hookonce.cursors").await, ["t"]);
    }
    rig.cli("status").await.expect(0, &["the last poll failed"]);

    *answers.lock().unwrap() = (200, r#"{"data":[],"has_more":false}"#);
    rig.cli("reconcile --once --since 40d").await.expect(0, &["keeps nothing from before"]);
    rig.db.run("UPDATE hookonce.cursors SET tried_at = NULL").await;
    let before = api.count();
    let (first, _second) = (rig.start("reconcile").await, rig.start("reconcile").await);
    api.wait_for(before + 1).await;
    rig.db.until("SELECT tried_at IS NOT NULL FROM hookonce.cursors", &["t"]).await;
    let holder = rig.db.rows("SELECT holder FROM hookonce.reconcilers").await;
    first.stop().await;
    rig.db.until(&format!("SELECT holder <> {} FROM hookonce.reconcilers", holder[0]), &["t"]).await;
    rig.cli("reconcile --once").await.expect(0, &[]);
    assert_eq!(api.count(), before + 2, "a takeover must not poll before its time");
}
