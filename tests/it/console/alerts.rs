//! What the console posts, and when.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::StatusCode;

use super::stage::*;
use crate::rig::*;

async fn alerting(chat: &Receiver, source: &str) -> Rig {
    let rig = Rig::new(EFFECTS, "").await;
    let alerts = alerts_to(chat);
    rig.configure(&format!("{CONSOLE}{alerts}{SHOP}{source}\n{}", lab::handler_sections("team", APPEND)));
    rig
}

#[tokio::test]
async fn ten_thousand_dead_letters_make_one_alert_and_one_message_when_they_are_gone() {
    let chat = Receiver::accepting().await;
    let rig = alerting(&chat, "").await;
    let (_run, url) = rig.serve("run").await;
    deliver(&url, &numbered(-10_000..0), 32).await;
    assert_eq!(rig.settle().await["handlers"][0]["dead"], 10_000);
    let about_dead = || Vec::from_iter(lines(&chat).into_iter().filter(|line| line.contains("dead letter")));
    let alert = eventually(async || about_dead().pop().ok_or("no alert".to_owned())).await;
    assert!(
        alert.starts_with("team has ") && alert.ends_with("<https://ops.example/held?consumer=team|Open>"),
        "{alert}"
    );

    rig.cli("dlq discard --all").await.expect(0, &["10,000"]);
    told(&chat, "Resolved: team has no dead letters any more.").await;
    assert_eq!(about_dead().len(), 2, "{:?}", about_dead());
}

#[tokio::test]
async fn a_killed_consumer_makes_one_alert_which_outlasts_a_receiver_that_is_away() {
    let (chat, is_away) = (Receiver::accepting().await, Arc::new(AtomicBool::new(true)));
    let (flag, target) = (is_away.clone(), chat.url.clone());
    let flaky = Receiver::start(move |seen| {
        let (is_away, target) = (flag.load(Ordering::SeqCst), target.clone());
        async move {
            if is_away {
                StatusCode::BAD_GATEWAY
            } else {
                http().post(target).body(seen.body).send().await.unwrap().status()
            }
        }
    })
    .await;
    let rig = alerting(&flaky, "").await;
    let consumer = rig.start("consume").await;
    let _console = rig.start("console").await;
    drop(consumer);
    flaky.wait_for(2).await;
    is_away.store(false, Ordering::SeqCst);
    told(&chat, "team is not running. <https://ops.example/|Open>").await;
    let _consumer = rig.start("consume").await;
    told(&chat, "Resolved: team is running again.").await;
    assert_eq!(lines(&chat).len(), 2, "{:?}", lines(&chat));
}

#[tokio::test]
async fn a_source_that_falls_silent_makes_an_alert() {
    let chat = Receiver::accepting().await;
    let rig = alerting(&chat, "expect_every = \"5s\"").await;
    let (_run, url) = rig.serve("run").await;
    deliver(&url, &numbered([1]), 1).await;
    told(&chat, "shop has received nothing for 5s. <https://ops.example/|Open>").await;
    eventually(async || {
        deliver(&url, &numbered([1]), 1).await;
        let is_over = lines(&chat).contains(&"Resolved: shop is receiving again.".to_owned());
        is_over.then_some(()).ok_or(format!("{:?}", lines(&chat)))
    })
    .await;
}

/// Whatever a console would repeat, it has posted by the time that it tells of something newer.
async fn assert_told_once(rig: &Rig, url: &str, chat: &Receiver, line: &str) {
    http().post(format!("{url}/in/shop")).send().await.unwrap();
    told(chat, "header is missing").await;
    let once =
        |text: &str| assert_eq!(lines(chat).iter().filter(|it| it.contains(text)).count(), 1, "{:?}", lines(chat));
    rig.cli("dlq discard --all").await.expect(0, &[]);
    told(chat, "Resolved: team has no dead letters").await;
    [line, "header is missing", "Resolved: team has no dead letters"].into_iter().for_each(once);
}

#[tokio::test]
async fn a_restart_with_another_source_repeats_no_alert_and_tells_of_its_end() {
    let chat = Receiver::accepting().await;
    let rig = alerting(&chat, "").await;
    let (run, url) = rig.serve("run").await;
    deliver(&url, &numbered([-1]), 1).await;
    told(&chat, "team has 1 dead letter").await;
    run.stop().await;
    let added = SHOP.replace("sources.shop", "sources.added");
    rig.configure(&format!("{CONSOLE}{}{added}{SHOP}{}", alerts_to(&chat), lab::handler_sections("team", APPEND)));
    let (_run, url) = rig.serve("run").await;
    assert_told_once(&rig, &url, &chat, "team has 1 dead letter").await;
}

#[tokio::test]
async fn two_consoles_post_once_and_one_goes_on_when_the_other_is_killed() {
    let chat = Receiver::accepting().await;
    let rig = alerting(&chat, "").await;
    let ((_ingest, url), _consumer) = (rig.serve("ingest").await, rig.start("consume").await);
    let first = rig.start("console").await;
    rig.db.until("SELECT count(*) FROM hookonce.console_leases WHERE name LIKE 'alerts%'", &["1"]).await;
    let _second = rig.start("console").await;
    deliver(&url, &numbered([-1]), 1).await;
    told(&chat, "team has 1 dead letter").await;
    let is_noted = r#"SELECT count(*) FROM hookonce.console_leases WHERE state LIKE '%dead letter%"told":[%'"#;
    rig.db.until(is_noted, &["1"]).await;
    drop(first);
    assert_told_once(&rig, &url, &chat, "team has 1 dead letter").await;
}

#[tokio::test]
async fn the_outage_of_the_consoles_own_database_is_told_once_and_so_is_its_end() {
    let (chat, own) = (Receiver::accepting().await, services::Own::new("postgres"));
    let rig = Rig::on(&services::SHARED.0, Database::on(&own.up(), EFFECTS).await, "");
    rig.configure(&format!("{CONSOLE}{}{SHOP}{}", alerts_to(&chat), lab::handler_sections("team", APPEND)));
    let (_run, url) = rig.serve("run").await;
    let second = rig.start("console").await;
    // Each has looked by now, and knows whose turn it is.
    deliver(&url, &numbered([-1]), 1).await;
    told(&chat, "team has 1 dead letter").await;
    own.down();
    told(&chat, "The database of team cannot be asked").await;
    own.up();
    told(&chat, "Resolved: The database of team answers again").await;
    assert_told_once(&rig, &url, &chat, "The database of team cannot be asked").await;
    second.stop().await;
}

also_on_the_built_in_log!(
    a_restart_with_another_source_repeats_no_alert_and_tells_of_its_end,
    ten_thousand_dead_letters_make_one_alert_and_one_message_when_they_are_gone,
    a_source_that_falls_silent_makes_an_alert,
);
