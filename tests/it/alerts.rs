//! What the console posts, and when.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::StatusCode;

use crate::rig::*;

async fn alerting(chat: &Receiver, source: &str) -> Rig {
    let rig = Rig::new(EFFECTS, "").await;
    let alerts = format!("public_url = \"https://ops.example\"\n[alerts]\nurl = \"{}\"\nafter = \"1s\"\n", chat.url);
    rig.configure(&format!("{CONSOLE}{alerts}{SHOP}{source}\n{}", lab::handler_sections("team", APPEND)));
    rig
}

fn lines(chat: &Receiver) -> Vec<String> {
    let texts: Vec<_> = chat.seen().iter().map(|seen| seen.json()["text"].as_str().unwrap().to_owned()).collect();
    texts.iter().flat_map(|text| text.lines()).map(str::to_owned).collect()
}

async fn told(chat: &Receiver, line: &str) {
    eventually(async || lines(chat).iter().any(|it| it == line).then_some(()).ok_or(format!("{:?}", lines(chat))))
        .await;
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

also_on_the_built_in_log!(
    ten_thousand_dead_letters_make_one_alert_and_one_message_when_they_are_gone,
    a_source_that_falls_silent_makes_an_alert,
);
