//! How fast the console's pages answer on a large log, and what its index costs.

use std::time::Instant;

use hookonce_broker::Log;
use hookonce_schemas::config::{self, Needs};
use hookonce_schemas::envelope::{Envelope, Event};
use hookonce_schemas::time::{self, Time};
use tokio::sync::{Mutex, OnceCell};

use crate::load::Load;
use crate::rig::{CONSOLE, Rig, http};
use crate::work::{self, FAILING, SCHEMA, UPSERT};
use crate::{Figures, figures, scaled};

const EVENTS: u64 = 5_000_000;
const ENTITIES: u64 = 1_000_000;
const REQUESTS: usize = 20;

/// A log that has been applied and indexed. Filling it takes minutes, so the runs share one.
struct Large {
    rig: Rig,
    /// When its first events had been received, and half of them.
    early: Time,
    middle: Time,
    /// Deliveries, from the start of the console to the last row of the index.
    indexed_per_second: f64,
}

fn configure(rig: &mut Rig, console: &str) {
    work::configure(rig, &format!("search_by = '$.data.object.customer'\n{UPSERT}{FAILING}{console}"));
}

/// One in fifty is dead, the first is the only one of its type, and the rest are of twenty types.
fn small_event(number: u64) -> Event {
    let event_type = match number {
        0 => "customer.subscription.rare".to_owned(),
        _ if number % 50 == 1 => "broken".to_owned(),
        _ => format!("customer.subscription.kind{}", number % 20),
    };
    let entity = number * 7919 % ENTITIES;
    let body =
        format!(r#"{{"data":{{"object":{{"customer":"cus_{entity}","status":"active","quantity":{number}}}}}}}"#);
    let envelope = Envelope::new("stripe", work::event_id(number), event_type, time::now());
    let at = Time::from_timestamp(1_700_000_000 + number as i64, 0).unwrap();
    Event::new(Envelope { entity: Some(format!("sub_{entity:024}")), time: at, ..envelope }, [], body.into())
}

async fn fill() -> Mutex<Large> {
    let (mut rig, events) = (Rig::new(SCHEMA, "").await, scaled(EVENTS));
    configure(&mut rig, CONSOLE);
    let log = Log::open(&config::load(&rig.dir.path().join("hookonce.toml"), &Needs::everything()).unwrap()).unwrap();
    log.ensure_topics(&["stripe".to_owned()]).await.unwrap();
    log.extents(&["stripe".to_owned()]).await.unwrap();
    let (publisher, mut times) = (log.publisher().unwrap(), Vec::new());
    for first in (0..events).step_by(5000) {
        publisher.publish(&Vec::from_iter((first..first + 5000).map(small_event))).await.unwrap();
        times.push(time::now());
    }
    work::drain(&rig, 0..events).await.consumer.stop().await;
    let (began, console) = (Instant::now(), rig.start("console").await);
    until_indexed(&rig, events).await;
    let indexed_per_second = events as f64 / began.elapsed().as_secs_f64();
    console.stop().await;
    Mutex::new(Large { rig, early: times[0], middle: times[times.len() / 2], indexed_per_second })
}

async fn until_indexed(rig: &Rig, records: u64) {
    work::until(rig, &format!("SELECT sum(next_offset) >= {records} FROM hookonce.event_positions")).await;
}

/// In milliseconds, sorted.
async fn times(url: &str, expected: &str, count: usize) -> Vec<f64> {
    let mut times = Vec::new();
    for _ in 0..count {
        let began = Instant::now();
        let page = http().get(url).bearer_auth("admin token").send().await.unwrap().text().await.unwrap();
        times.push(began.elapsed().as_secs_f64() * 1000.0);
        assert!(page.contains(expected) && !page.contains("of the log's"), "{url}: {page}");
    }
    times.sort_by(f64::total_cmp);
    times
}

pub async fn on_a_large_log() -> Figures {
    static LARGE: OnceCell<Mutex<Large>> = OnceCell::const_new();
    let Large { rig, early, middle, indexed_per_second } = &mut *LARGE.get_or_init(fill).await.lock().await;
    let oldest = work::event_id(0);
    let pages = [
        ("overview", "/".to_owned(), "dead letters"),
        ("causes", "/held".to_owned(), "dead"),
        ("oldest_by_entity", format!("/search?id=sub_{:024}", 0), &oldest),
        ("oldest_by_search_by", "/search?id=cus_0".to_owned(), &oldest),
        ("oldest_with_payload", format!("/event?source=stripe&id={oldest}"), "cus_0"),
        ("events_newest", "/events".to_owned(), "Next page"),
        ("events_middle", format!("/events?after={}:0:0", middle.timestamp_micros()), "Next page"),
        ("events_oldest", format!("/events?after={}:0:0", early.timestamp_micros()), "Next page"),
        ("events_of_a_rare_type", "/events?type=*.rare".to_owned(), &oldest),
    ];
    configure(rig, CONSOLE);
    let (run, mut all) = (rig.start("run").await, Figures::new());
    let (url, records) = (run.url("console").await, received(rig).await);
    until_indexed(rig, records).await;
    for (name, path, expected) in &pages {
        let times = times(&format!("{url}{path}"), expected, REQUESTS).await;
        all.extend(figures(
            &format!("console.{name}"),
            [("ms", times[REQUESTS / 2]), ("slowest_ms", times[REQUESTS - 1])],
        ));
    }
    // The index is then always behind, and each page reads the rest from the log.
    let (ingest, live) = (run.url("ingest").await, Load { rate: Some(200.0), connections: 8, ..load(records, 6.0) });
    let (_, times_live) = tokio::join!(live.send(&ingest), async {
        [
            times(&format!("{url}/events"), "Next page", REQUESTS).await,
            times(&format!("{url}{}", pages[2].1), &oldest, REQUESTS).await,
        ]
    });
    all.extend(figures(
        "console.while_receiving",
        ["events_newest_ms", "oldest_by_entity_ms"].into_iter().zip(times_live.map(|it| it[REQUESTS / 2])),
    ));
    run.stop().await;

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let team = format!("[consumers.slow]\ndatabase = 'postgres://nobody@{}/none'\n", silent.local_addr().unwrap());
    configure(rig, &format!("{team}{}{CONSOLE}", UPSERT.replace("consumers.team", "consumers.slow")));
    let (console, mut slowest) = (rig.start("console").await, 0.0_f64);
    for path in pages.iter().map(|it| it.1.as_str()).chain(["/held/list", "/history"]) {
        slowest = slowest
            .max(times(&format!("{}{path}", console.url("console").await), "of slow cannot be asked", 1).await[0]);
    }
    console.stop().await;

    let size =
        "SELECT pg_total_relation_size('hookonce.event_deliveries') / sum(next_offset) FROM hookonce.event_positions";
    let bytes = rig.db.rows(size).await[0].parse().unwrap();
    let mut built_in = Rig::new(SCHEMA, "").await;
    built_in.has_kafka = false;
    let named = [
        ("slowest_page_with_a_silent_team_ms", slowest),
        ("index_bytes_per_record", bytes),
        ("indexed_per_second", *indexed_per_second),
        ("top_rate_with_index_ratio", with_index_beside_without(rig).await),
        ("built_in_top_rate_with_index_ratio", with_index_beside_without(&mut built_in).await),
    ];
    [all, figures("console", named)].concat()
}

async fn received(rig: &Rig) -> u64 {
    rig.cli("status --wait --json").await.json()["sources"][0]["received"].as_u64().unwrap()
}

/// Of new events, after so many records.
fn load(records: u64, seconds: f64) -> Load {
    Load { first: records * 2, ..Load::flat_out(seconds, ENTITIES) }
}

/// `run` takes turns with a console and without. The clock stops once both the consumer and the index have it all.
async fn with_index_beside_without(rig: &mut Rig) -> f64 {
    let mut rates = [0.0; 2];
    // The first turn finds the tables cold, so it does not count.
    for (has_index, counts) in [(true, false), (true, true), (false, true), (false, true), (true, true)] {
        configure(rig, if has_index { CONSOLE } else { "" });
        let ((run, url), before) = (rig.serve("run").await, received(rig).await);
        let until_done = async |records| {
            work::until_read(rig, records).await;
            if has_index {
                until_indexed(rig, records).await;
            }
        };
        until_done(before).await;
        rig.db.run("CHECKPOINT").await;
        let began = Instant::now();
        let answers = load(before, 15.0).send(&url).await;
        assert!(answers.iter().all(|it| it.status == 200));
        until_done(before + answers.len() as u64).await;
        if counts {
            rates[usize::from(has_index)] += answers.len() as f64 / began.elapsed().as_secs_f64();
        }
        run.stop().await;
    }
    rates[1] / rates[0]
}
