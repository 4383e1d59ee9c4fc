//! The release's Kafka records and its export: today's binary reads them, and writes all that they have.

use std::process::Command;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord};
use serde_json::{Value, json};

use super::fixture::{Fixture, by_path, effects_with, json, json_lines, released_calls, send_all, text};
use super::kept::assert_kept;
use crate::rig::*;

fn headers(record: &Value) -> Vec<(&str, &str)> {
    let pairs = record["headers"].as_array().unwrap().chunks(2);
    pairs.map(|pair| (pair[0].as_str().unwrap(), pair[1].as_str().unwrap())).collect()
}

#[tokio::test]
async fn released_records_are_read_from_kafka_and_applied() {
    let new = Fixture::on("").await.with_kafka();
    let _run = new.rig.start("run").await;
    let producer: FutureProducer = ClientConfig::new().set("bootstrap.servers", &new.rig.brokers).create().unwrap();
    for record in json_lines(&text("recorded/kafka.jsonl")) {
        let field = |name: &str| record[name].as_str().unwrap();
        let topic = format!("{}.{}", new.rig.prefix, field("source"));
        let add = |all: OwnedHeaders, (key, value)| all.insert(Header { key, value: Some(value) });
        let message = FutureRecord::to(&topic).key(field("key")).payload(field("payload"));
        let message = message.partition(record["partition"].as_i64().unwrap() as i32);
        let message = message.headers(headers(&record).into_iter().fold(OwnedHeaders::new(), add));
        producer.send(message, Duration::from_secs(30)).await.unwrap();
    }

    // Nobody refuses a call here.
    let sent =
        "sent: busy ch_1 ch_connected ch_unread discarded first monday postponed queued refused sent slow unread";
    let expected = effects_with(&["refused: ", sent]);
    eventually(async || {
        let effects = new.effects().await;
        (effects == expected).then_some(()).ok_or(format!("{effects:#?}"))
    })
    .await;
    new.rig.settle().await;
    assert_eq!(new.effects().await, expected);
    assert_eq!(new.rig.held().await.iter().filter(|it| it.contains("(unreadable)")).count(), 1);
    // After a restore, a receiver knows a call only by the key that the release gave it.
    let mut calls = by_path([released_calls("before"), released_calls("after")].concat());
    calls.dedup();
    assert_eq!(new.calls(), calls);
}

#[tokio::test]
async fn ingest_writes_the_same_records() {
    let new = Fixture::on("").await.with_kafka();
    let (_ingest, url) = new.rig.serve("ingest").await;
    send_all(&url).await;
    let mut written = Vec::new();
    for source in ["shop", "stripe"] {
        let mut kcat = Command::new("kcat");
        kcat.args(["-b", &new.rig.brokers, "-t", &format!("{}.{source}", new.rig.prefix), "-C", "-e", "-q", "-J"]);
        let mut records = json_lines(&Output::of(kcat).await.expect(0, &[]).out);
        records.sort_by_key(|it| (it["partition"].as_i64(), it["offset"].as_i64()));
        written.extend(records);
    }
    let comparable = |record: &Value| {
        let headers = headers(record).into_iter().map(|(name, value)| match name {
            "traceparent" => (name, json!(value.len())),
            "ce_unreadable" => (name, json!(!value.is_empty())),
            _ => (name, json!(value)),
        });
        let [partition, key, body] = ["partition", "key", "payload"].map(|name| &record[name]);
        json!({ "partition": partition, "key": key, "body": body, "headers": Value::from_iter(headers) })
    };
    let released = json_lines(&text("recorded/kafka.jsonl"));
    assert_kept("the records", &released.iter().map(comparable).collect(), &written.iter().map(comparable).collect());
}

#[tokio::test]
async fn the_released_export_opens() {
    let new = Fixture::on("").await;
    let line = "drill --file recorded/export.jsonl --seed 1 --setup setup.sql --ignore prices --json";
    let drilled = new.rig.cli(line).await.json();
    let answers = json("recorded/answers.json");
    let released = answers.as_array().unwrap().iter().find(|it| it["answer"]["passed"] == true).unwrap();
    let in_order = "/databases/0/runs/0";
    assert_kept(line, released["answer"].pointer(in_order).unwrap(), drilled.pointer(in_order).unwrap());
}

#[tokio::test]
async fn an_export_has_all_that_it_had() {
    let old = Fixture::restored().await;
    let _run = old.resume().await;
    let line = format!("export --since start --until {}", text("recorded/dumped-at.txt").trim());
    let exported = json_lines(&old.rig.cli(&line).await.expect(0, &[]).out);
    assert_kept(&line, &json_lines(&text("recorded/export.jsonl")).into(), &exported.into());
}
