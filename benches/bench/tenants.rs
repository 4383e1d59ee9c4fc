//! Ten thousand tenants beside one: the rate from request to row, each role's memory, and how late a poll can be.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::json;

use crate::load::Load;
use crate::rig::receiver::Seen;
use crate::rig::{CONSOLE, Receiver, Rig, eventually};
use crate::work::{self, SECRET, UPSERT};
use crate::{Figures, figures, scaled};

const TENANTS: u64 = 10_000;
const PERIOD: Duration = Duration::from_secs(20);
/// Twice what the polls need.
const REQUESTS_A_SECOND: u64 = 1000;
const REVOKED: u64 = 100;

async fn rig(tenants: u64, api: &str) -> Rig {
    let mut rig =
        Rig::new(&work::SCHEMA.replace("id text PRIMARY KEY", "tenant text, id text, PRIMARY KEY (tenant, id)"), "")
            .await;
    rig.db.run("CREATE TABLE integrations (id text PRIMARY KEY, secret text, key text)").await;
    rig.db.run(&format!("INSERT INTO integrations SELECT 't' || n, '{SECRET}_' || n, 'sk_test_' || n FROM generate_series(0, {tenants} - 1) n")).await;
    let upsert = UPSERT
        .replace("key = \"id\"", "key = ['tenant', 'id']")
        .replace("fields = {", "fields = { tenant = '@tenant',");
    rig.partitions = 12;
    let query = format!("SELECT id, secret{} FROM integrations", if api.is_empty() { "" } else { ", key AS token" });
    rig.configure(&format!("[sources.stripe]\nprovider = 'stripe'\ntenants = '{query}'\n{api}\n{upsert}{CONSOLE}"));
    rig
}

/// The same entities in both cases. Also gives the peak memory of ingest, the consumer and the console.
async fn rate(tenants: u64) -> (f64, [f64; 3]) {
    let rig = rig(tenants, "").await;
    let ((ingest, url), consume) = (rig.serve("ingest").await, rig.start("consume").await);
    let warming = Load { tenants, ..Load::flat_out(3.0, TENANTS) };
    let load = Load { seconds: scaled(12) as f64, ..warming.after(&warming.send(&url).await) };
    work::until_read(&rig, load.first).await;
    rig.db.run("CHECKPOINT").await;
    let (began, answers) = (Instant::now(), load.send(&url).await);
    let end = load.after(&answers).first;
    work::until_read(&rig, end).await;
    let rate = answers.len() as f64 / began.elapsed().as_secs_f64();
    assert!(answers.iter().all(|it| it.status == 200));
    work::check(&rig, "subscriptions", work::event_of_delivery(end - 1) + 1, TENANTS).await;
    assert_eq!(rig.db.rows("SELECT count(DISTINCT tenant) FROM subscriptions").await, [tenants.to_string()]);
    let console = rig.start("console").await;
    work::until(&rig, &format!("(SELECT sum(next_offset) FROM hookonce.event_positions) >= {end}")).await;
    (rate, [ingest, consume, console].map(|it| it.peak_mebibytes()))
}

/// The first tenant's lists never end, and the next hundred have revoked their keys. The others have no news.
async fn stripe() -> Receiver {
    Receiver::start(async |seen: Seen| match tenant_of(&seen) {
        0 => {
            let (kind, now) = (if seen.target.contains("events") { "event" } else { "subscription" }, std::time::UNIX_EPOCH.elapsed().unwrap());
            let item = |_| json!({ "id": format!("x_{}", fastrand::u64(..)), "object": kind, "type": "other", "created": now.as_secs() });
            tokio::time::sleep(Duration::from_millis(300)).await;
            json!({ "object": "list", "has_more": true, "data": Vec::from_iter((0..100).map(item)) }).to_string().into_response()
        }
        1..=REVOKED => StatusCode::UNAUTHORIZED.into_response(),
        _ => r#"{"object":"list","has_more":false,"data":[]}"#.into_response(),
    })
    .await
}

fn tenant_of(seen: &Seen) -> u64 {
    seen.header("authorization").rsplit('_').next().unwrap().parse().unwrap()
}

/// The longest wait between two polls of a sound tenant, less the period, in periods; and the reconciler's peak memory.
/// Meanwhile the first tenant is polled and backfilled without end.
async fn lateness() -> (f64, f64) {
    let api = stripe().await;
    let settings =
        format!("api = {{ url = '{}', poll_every = '{}s', rate = {REQUESTS_A_SECOND} }}", api.url, PERIOD.as_secs());
    let rig = rig(TENANTS, &settings).await;
    let (reconciler, mut backfill) =
        (rig.start("reconcile").await, rig.spawn("backfill --tenant t0 --objects subscriptions"));
    let enough = TENANTS as usize * 7 / 2;
    eventually(async || (api.count() > enough).then_some(()).ok_or(format!("{} requests", api.count()))).await;
    assert!(!backfill.has_ended(), "{}", backfill.log());
    let (mut polls, seen, ended) = (HashMap::<_, Vec<_>>::new(), api.seen(), Instant::now());
    seen.iter().filter(|it| tenant_of(it) > REVOKED).for_each(|it| polls.entry(tenant_of(it)).or_default().push(it.at));
    assert_eq!(polls.len() as u64, TENANTS - REVOKED - 1);
    polls.values_mut().for_each(|times| times.push(ended));
    let longest = polls.values().flat_map(|times| times.windows(2).map(|pair| pair[1] - pair[0])).max().unwrap();
    (longest.div_duration_f64(PERIOD) - 1.0, reconciler.peak_mebibytes())
}

pub async fn many_beside_one() -> Figures {
    let ((one, _), (many, [ingest, consumer, console])) = (rate(1).await, rate(TENANTS).await);
    let (late, reconciler) = lateness().await;
    figures(
        "tenants",
        [
            ("one.rate", one),
            ("many.rate", many),
            ("many.of_one", many / one),
            ("many.periods_late", late),
            ("mebibytes.ingest", ingest),
            ("mebibytes.consumer", consumer),
            ("mebibytes.console", console),
            ("mebibytes.reconciler", reconciler),
        ],
    )
}
