//! The pages claim that all is well only where they could look.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::StatusCode;
use futures_util::StreamExt;
use sqlx::Connection;

use super::stage::*;
use crate::rig::*;

const PAGES: [&str; 8] = [
    "/",
    "/events",
    "/search?id=e-1",
    "/event?source=shop&id=e-1",
    "/held",
    "/held/list",
    "/held/show?id=e-1",
    "/history",
];

async fn send_with_a_wrong_secret(ingest: &str, count: usize) {
    let send = async |_| {
        let request = http().post(format!("{ingest}/in/shop")).header("X-Signature", hmac_hex("wrong", "hunter2"));
        assert_eq!(request.body("hunter2").send().await.unwrap().status(), 401);
    };
    futures_util::stream::iter(0..count).for_each_concurrent(16, send).await;
}

#[tokio::test]
async fn refused_requests_are_a_trouble_and_an_alert_by_cause() {
    let chat = Receiver::accepting().await;
    let config = format!("{}{SHOP}{}", alerts_to(&chat), lab::handler_sections("team", APPEND));
    let stage = Stage::of(Rig::new(EFFECTS, "").await, &config).await;
    let browser = stage.browser().await;
    // Neither is a provider.
    for path in ["shop", "absent"] {
        http().get(format!("{}/in/{path}", stage.ingest)).send().await.unwrap();
    }
    browser.awaits(&stage.console, &["Nothing is stuck"]).await;

    send_with_a_wrong_secret(&stage.ingest, 50).await;
    http().post(format!("{}/in/hunter2", stage.ingest)).send().await.unwrap();
    let texts = [
        "refused 50 requests to shop",
        "the signature fits none of the source's secrets. Likely fix: check the source's secrets",
        "there is no such source",
    ];
    let page = browser.awaits(&stage.console, &texts).await;
    assert!(!page.contains("Nothing is stuck") && !page.contains("hunter2"), "{page}");
    told(&chat, texts[1]).await;
    told(&chat, " to shop").await;
    stage.rig.cli("status").await.expect(0, &texts);
    let counted = async || {
        let all = stage.rig.cli("status --json").await.json()["refusals"].take();
        Vec::from_iter(all.as_array().unwrap().iter().map(|it| format!("{} {}", it["count"], it["has_received_since"])))
    };
    assert_eq!(counted().await, ["50 false", "1 false"]);
    stage.receive(&numbered([1])).await;
    assert_eq!(counted().await, ["50 true", "1 false"]);
}

#[tokio::test]
async fn a_flood_of_refusals_costs_a_record_a_second_and_each_process_counts() {
    let rig = Rig::new(EFFECTS, APPEND).await;
    let (began, mut processes) = (std::time::Instant::now(), Vec::new());
    for _ in 0..2 {
        let (ingest, url) = rig.serve("ingest").await;
        send_with_a_wrong_secret(&url, 1500).await;
        processes.push(ingest);
    }
    let count = async || rig.cli("status --json").await.json()["refusals"][0]["count"].take();
    eventually(async || Some(count().await).filter(|it| *it == 3000).ok_or("not 3,000".to_owned())).await;
    let mut kcat = std::process::Command::new("kcat");
    kcat.args(["-b", &rig.brokers, "-t", &format!("{}.ingest.refusals", rig.prefix), "-C", "-e", "-q"]);
    let reports = Output::of(kcat).await.expect(0, &[]).out;
    assert!(
        reports.lines().count() as u64 <= 2 * (began.elapsed().as_secs() + 1) && !reports.contains("hunter2"),
        "{reports}"
    );
    drop(processes);
    assert_eq!(count().await, 3000, "they outlast the processes");

    let config = hookonce_schemas::config::load(&rig.dir.path().join("hookonce.toml"), &Default::default()).unwrap();
    let of_another = hookonce_schemas::refusals::report("another", &[], hookonce_schemas::time::now());
    hookonce_broker::Log::open(&config).unwrap().publisher().unwrap().publish(&vec![of_another; 5000]).await.unwrap();
    assert_eq!(count().await, 3000, "and any number of later reports");
}

#[tokio::test]
async fn where_refusals_cannot_be_counted_the_overview_does_not_say_that_all_is_well() {
    let rig = Rig::new(EFFECTS, "").await;
    rig.configure(&format!("{CONSOLE}{SHOP}"));
    let console = rig.start("console").await;
    let page = signed_in(&console.url("console").await)
        .await
        .shows(&["being refused is not known", "has not made the topic"])
        .await;
    assert!(!page.contains("Nothing is stuck"), "{page}");
    rig.cli("status").await.expect(0, &["refused requests could not be counted"]);
}

#[tokio::test]
async fn a_destination_that_keeps_failing_is_a_trouble_and_an_alert() {
    let (chat, is_down) = (Receiver::accepting().await, Arc::new(AtomicBool::new(true)));
    let flag = is_down.clone();
    let status = move |_| {
        std::future::ready(if flag.load(Ordering::SeqCst) { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK })
    };
    let courier = Receiver::start(status).await;
    let handlers =
        lab::handler_sections("team", &format!("[notify]\ncall.to = 'courier'\n{}", courier.destination("courier")));
    let stage = Stage::of(Rig::new("", "").await, &format!("{}{SHOP}{handlers}", alerts_to(&chat))).await;
    stage.receive(&numbered([1, 2])).await;
    let (browser, texts) =
        (stage.browser().await, ["The calls of team to courier have failed since", "the receiver answered 503"]);
    browser.awaits(&stage.console, &texts).await;
    told(&chat, texts[0]).await;
    stage.rig.cli("status").await.expect(0, &["calls to courier have failed since", texts[1]]);

    // One success shows that it is not the destination, whatever still waits.
    stage.rig.db.run("UPDATE hookonce.outbox SET due_at = now() + interval '1h'").await;
    is_down.store(false, Ordering::SeqCst);
    stage.receive(&numbered([3])).await;
    told(&chat, "Resolved: The calls of team to courier are not failing any more").await;
    browser.awaits(&stage.console, &["Nothing is stuck"]).await;

    // The same calls, which first failed before that success.
    is_down.store(true, Ordering::SeqCst);
    stage.rig.db.run("UPDATE hookonce.outbox SET due_at = now(), attempts = 0").await;
    let is_failing =
        async || stage.rig.cli("status").await.out.contains(texts[1]).then_some(()).ok_or("not failing".into());
    eventually(is_failing).await;
}

/// `team` and `other` each hold e-1. Gives the database of `other`.
async fn two_teams(url_of: impl Fn(&Database) -> String) -> (Stage, Database) {
    let other = Database::new(EFFECTS).await;
    let [ours, theirs] = ["team", "other"].map(|name| lab::handler_sections(name, APPEND));
    let config = |url: &str| format!("{SHOP}[consumers.other]\ndatabase = '{url}'\n{theirs}{ours}");
    let stage = Stage::of(Rig::new(EFFECTS, "").await, &config(&other.url)).await;
    stage.receive(&numbered([-1])).await;
    stage.run.stop().await;
    stage.rig.configure(&format!("{CONSOLE}{}", config(&url_of(&other))));
    let run = stage.rig.spawn("run");
    (Stage { ingest: run.url("ingest").await, console: run.url("console").await, run, rig: stage.rig }, other)
}

async fn every_page_names_other_and_shows_team(stage: &Stage, why: &str) {
    let browser = stage.browser().await;
    for path in PAGES {
        let of_team = match path {
            "/" => "team has 1 dead letter",
            "/events" => "unknown other dead team",
            "/held/list" => "dead e-1",
            "/history" => "History",
            _ => "dead in team",
        };
        let page =
            browser.awaits(&stage.at(path), &[&format!("The database of other cannot be asked: {why}"), of_team]).await;
        let claim =
            ["Nothing", "Nobody", "No event", "Not found", "whole log", "error returned", "asked: the database"];
        assert_eq!(claim.into_iter().find(|it| page.contains(it)), None, "{path}: {page}");
    }
    browser.enter("id", "absent").await;
    assert!(!browser.shows(&["The part that could be searched has no match"]).await.contains("was found"));
}

#[tokio::test]
async fn a_database_that_accepts_connections_and_never_answers_is_named_on_every_page() {
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (stage, _) = two_teams(|_| format!("postgres://nobody@{}/none", silent.local_addr().unwrap())).await;
    every_page_names_other_and_shows_team(&stage, "no answer in time").await;
}

#[tokio::test]
async fn a_database_that_is_gone_is_named_on_every_page_in_its_servers_words() {
    let (stage, other) = two_teams(|other| format!("{}_gone", other.url)).await;
    every_page_names_other_and_shows_team(&stage, &format!("database \"{}_gone\" does not exist.", other.name)).await;
}

#[tokio::test]
async fn a_database_whose_queries_hang_is_named_on_every_page_and_can_be_waited_for() {
    let (stage, other) = two_teams(|other| other.url.clone()).await;
    let mut locker = sqlx::PgConnection::connect(&other.url).await.unwrap();
    database::rows(&mut locker, "BEGIN; LOCK hookonce.held, hookonce.actions").await.unwrap();
    every_page_names_other_and_shows_team(&stage, "no answer in time").await;

    let browser = stage.browser().await;
    browser.open(&stage.at("/held")).await;
    // The server gives up on the pages' queries too, or each reload would add one.
    let waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'WITH chosen%' AND state = 'active'";
    other.until(waiting, &["0"]).await;
    let unlock = async {
        other.until(&format!("{waiting} AND query_start < now() - interval '4s'"), &["1"]).await;
        drop(locker);
    };
    tokio::join!(browser.click("Wait up to a minute"), unlock);
    browser.shows(&["1 dead in other", "1 dead in team"]).await;
}

also_on_the_built_in_log!(
    refused_requests_are_a_trouble_and_an_alert_by_cause,
    a_database_that_accepts_connections_and_never_answers_is_named_on_every_page,
);
