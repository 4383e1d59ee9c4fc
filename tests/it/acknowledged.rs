//! What is taken as done by Kafka was seen to be done, and not inferred from the lack of an error.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::rig::kafka_proxy::{DESCRIBE_CONFIGS, KafkaProxy, OFFSET_COMMIT, Plan};
use crate::rig::*;

async fn behind_a_proxy() -> (KafkaProxy, Rig) {
    let proxy = KafkaProxy::start().await;
    let rig = Rig::on(&proxy.brokers, Database::new(EFFECTS).await, APPEND);
    (proxy, rig)
}

async fn ids_in_the_log(rig: &Rig) -> Vec<String> {
    let id = |body: &String| serde_json::from_str::<Value>(body).unwrap()["id"].as_str().unwrap().to_owned();
    rig.bodies().await.iter().map(id).collect()
}

#[tokio::test]
async fn acknowledged_means_stored_when_the_broker_refuses_a_first_request_and_takes_the_second() {
    let (proxy, rig) = behind_a_proxy().await;
    let (_ingest, url) = rig.serve("ingest").await;
    rig.bodies().await;
    proxy.follow(Plan::RefuseFirstWrite(rig.topic()));
    let bodies = numbered([1, 2]);
    let second = async {
        proxy.until_holding().await;
        deliver(&url, &bodies[1..], 1).await;
    };
    tokio::join!(deliver(&url, &bodies[..1], 1), second);
    assert!(proxy.has_interfered());
    assert_eq!(BTreeSet::from_iter(ids_in_the_log(&rig).await), ["e1".to_owned(), "e2".to_owned()].into());
}

#[tokio::test]
async fn the_move_to_kafka_keeps_every_record_and_their_order_when_its_first_request_is_refused() {
    let (proxy, mut rig) = behind_a_proxy().await;
    // Large, so that they take several requests.
    let body = |n| event(&format!("e{n}"), "t", "one", 1, json!({ "n": n, "pad": "x".repeat(300_000) }));
    let bodies = Vec::from_iter((0..12).map(body));
    rig.has_kafka = false;
    rig.configure(SHOP);
    let (run, url) = rig.serve("run").await;
    deliver(&url, &bodies, 1).await;
    run.stop().await;

    rig.has_kafka = true;
    rig.configure(SHOP);
    proxy.follow(Plan::RefuseFirstWrite(rig.topic()));
    let _run = rig.start("run").await;
    assert!(proxy.has_interfered());
    assert_eq!(rig.db.rows("SELECT count(*) FROM hookonce.log").await, ["0"]);
    let (mut moved, mut seen) = (ids_in_the_log(&rig).await, BTreeSet::new());
    moved.retain(|id| seen.insert(id.clone()));
    assert_eq!(moved, Vec::from_iter((0..12).map(|n| format!("e{n}"))));
}

/// `STARTS=100` is the long run. Each 200 is held against the log itself, since a repeat would hide a loss.
#[tokio::test(flavor = "multi_thread")]
async fn acknowledged_means_stored_from_the_start_of_a_new_topic() {
    let (db, bodies) = (Database::new("").await, numbered(0..600));
    for start in 0..std::env::var("STARTS").map_or(2, |count| count.parse().unwrap()) {
        let mut rig = Rig::on(&services::SHARED.0, db.clone(), "");
        rig.partitions = 48;
        rig.configure(SHOP);
        let ingest = rig.spawn("ingest");
        deliver(&ingest.url("ingest").await, &bodies, 300).await;
        if ingest.log().contains("no offset") {
            println!("start {start}: records were sent again");
        }
        drop(ingest);
        assert_eq!(BTreeSet::from_iter(ids_in_the_log(&rig).await).len(), bodies.len(), "start {start}");
        rig.delete_topic().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_offset_that_kafka_did_not_take_is_shown_again() {
    let (proxy, rig) = behind_a_proxy().await;
    proxy.follow(Plan::Misname(OFFSET_COMMIT, format!("{}.team", rig.prefix)));
    let (_run, url) = rig.serve("run").await;
    deliver(&url, &numbered(1..=3), 1).await;
    rig.settle().await;
    eventually(async || proxy.has_interfered().then_some(()).ok_or("no commit yet".to_owned())).await;
    assert_eq!(rig.committed_offset(), None);
    proxy.follow(Plan::Pass);
    eventually(async || (rig.committed_offset() == Some(3)).then_some(()).ok_or("not shown".to_owned())).await;
}

#[tokio::test]
async fn check_says_that_it_could_not_read_a_topics_settings() {
    let (proxy, rig) = behind_a_proxy().await;
    rig.start("ingest").await.stop().await;
    assert!(!rig.cli("check").await.expect(0, &[]).out.contains("not checked"));
    proxy.follow(Plan::Misname(DESCRIBE_CONFIGS, rig.topic()));
    rig.cli("check").await.expect(0, &["its settings, so they were not checked"]);
}

#[tokio::test]
async fn a_consumer_that_its_group_refuses_is_not_ready() {
    let rig = Rig::new(EFFECTS, "").await;
    // Under the broker's minimum.
    let properties = "properties.'session.timeout.ms' = 2000";
    rig.configure(&format!("{properties}\n{SHOP}{}", lab::handler_sections("team", APPEND)));
    rig.spawn("consume").readiness(503, "cannot join the consumer group").await;
}
