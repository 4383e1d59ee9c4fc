//! The Stripe mirror: its rate beside the sync engine's, and a backfill's speed and memory.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use tokio::sync::OnceCell;

use crate::peers::{Running, System};
use crate::rig::{Process, Receiver, Rig};
use crate::work::{self, ENTITIES, MIRROR};
use crate::{Figures, figures, scaled};

const FIRST_CREATED: u64 = 1_600_000_000;
const SECONDS_APART: u64 = 30;
/// What Stripe allows for one endpoint, and a guess at how long it takes for a page.
const LIMIT: f64 = 25.0;
const PAGE_TAKES: Duration = Duration::from_millis(300);

/// A Stripe that has only so many subscriptions, of 3 KB each.
async fn stripe(count: u64, page_takes: Duration) -> Receiver {
    let subscription = |number: u64| {
        let event = work::event(work::UPDATED, number, number, 0, "active");
        work::object_of(&event).replacen(
            r#""created":1700000000"#,
            &format!(r#""created":{}"#, FIRST_CREATED + number * SECONDS_APART),
            1,
        )
    };
    Receiver::start(move |seen| async move {
        let url = reqwest::Url::parse(&format!("http://stripe{}", seen.target)).unwrap();
        let query: HashMap<_, _> = url.query_pairs().into_owned().collect();
        let given = |name: &str| query.get(name).map(|it| it.trim_start_matches("sub_").parse::<u64>().unwrap());
        let first_from = |name| given(name).map(|at| at.saturating_sub(FIRST_CREATED).div_ceil(SECONDS_APART));
        let end = [first_from("created[lt]"), given("starting_after")].into_iter().flatten().fold(count, u64::min);
        let all = first_from("created[gte]").unwrap_or(0)..if url.path() == "/v1/subscriptions" { end } else { 0 };
        let page = Vec::from_iter(all.clone().rev().take(100).map(subscription)).join(",");
        tokio::time::sleep(page_takes).await;
        format!(r#"{{"object":"list","has_more":{},"data":[{page}]}}"#, all.end.saturating_sub(all.start) > 100)
    })
    .await
}

/// In MiB, once it has ended well.
async fn peak_of(mut process: Process) -> f64 {
    let mut peak = 0.0;
    while !process.has_ended() {
        peak = process.peak_mebibytes().max(peak);
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    process.ended().await;
    peak
}

async fn backfill(name: &str, count: u64, rate: f64, page_takes: Duration) -> Figures {
    let api = stripe(count, page_takes).await;
    let rig = work::rig(
        "",
        &format!(
            "api = {{ url = '{}', token = 'sk_bench', rate = {rate} }}\n{MIRROR}objects = 'subscriptions'",
            api.url
        ),
    )
    .await;
    let consumer = rig.start("consume").await;
    let began = Instant::now();
    let backfill_mib = peak_of(rig.spawn("backfill")).await;
    let (listed, reads) = (began.elapsed().as_secs_f64(), api.count() as f64);
    let times = Vec::from_iter(api.seen().into_iter().map(|it| it.at));
    let middle = &times[times.len() / 10..times.len() * 9 / 10];
    let steady_rate = (middle.len() - 1) as f64 / (middle[middle.len() - 1] - middle[0]).as_secs_f64();
    work::until_read(&rig, count).await;
    let applied = began.elapsed().as_secs_f64();
    work::check(&rig, "stripe.subscription_items", count, count).await;
    let began = Instant::now();
    let verify_mib = peak_of(rig.spawn("verify")).await;
    let named = [
        ("share_of_the_rate_limit", reads / listed / rate),
        ("share_of_the_rate_limit_in_the_middle", steady_rate / rate),
        ("reads_to_the_fewest_ratio", reads / (count as f64 / 100.0)),
        ("rows_per_second", count as f64 / applied),
        ("verified_per_second", count as f64 / began.elapsed().as_secs_f64()),
        ("backfill_mib", backfill_mib),
        ("verify_mib", verify_mib),
        ("consumer_mib", consumer.peak_mebibytes()),
    ];
    figures(name, named)
}

async fn rate(system: System, more_consumers: usize) -> f64 {
    let mut running = Running::start(system, Rig::new("", "").await).await;
    for _ in 0..more_consumers {
        running.processes.push(running.rig.start("consume").await);
    }
    running.top_rate(running.warm_up(ENTITIES).await).await.0
}

pub async fn beside_the_sync_engine() -> Figures {
    let (ours, of_two) = (rate(System::Mirror, 0).await, rate(System::Mirror, 1).await);
    let (theirs, indexed) = (rate(System::SyncEngine, 0).await, rate(System::SyncEngineIndexed, 0).await);
    let named = [
        ("per_second", ours),
        ("sync_engine_per_second", theirs),
        ("ratio_to_sync_engine", ours / theirs),
        ("two_consumers_ratio_to_sync_engine", of_two / theirs),
        ("ratio_to_sync_engine_indexed", ours / indexed),
    ];
    let limited = backfill("mirror.100k", scaled(100_000), LIMIT, PAGE_TAKES).await;
    // It takes many minutes, so the runs share one.
    static MILLION: OnceCell<Figures> = OnceCell::const_new();
    let million = MILLION.get_or_init(|| backfill("mirror.1m", scaled(1_000_000), 1000.0, Duration::ZERO)).await;
    [figures("mirror", named), limited, million.clone()].concat()
}
