//! The fixture's files, and a rig on a copy of them.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::rig::receiver::Seen;
use crate::rig::*;

pub fn path(name: &str) -> PathBuf {
    [ROOT, "tests/data/release-1", name].iter().collect()
}

pub fn text(name: &str) -> String {
    std::fs::read_to_string(path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
}

pub fn json(name: &str) -> Value {
    serde_json::from_str(&text(name)).unwrap()
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The calls that the release made `before` the dump or `after` it, by their path.
pub fn released_calls(when: &str) -> Vec<Value> {
    by_path(json_lines(&text(&format!("recorded/calls-{when}.jsonl"))))
}

pub fn by_path(mut calls: Vec<Value>) -> Vec<Value> {
    calls.sort_by_key(|call| call["path"].to_string());
    calls
}

/// Signed as its source does it.
pub async fn send(ingest: &str, source: &str, body: &str) {
    let now = chrono::Utc::now().timestamp();
    let (name, signature) = match source {
        "shop" => ("X-Signature", hmac_hex("shop secret", body)),
        _ => ("Stripe-Signature", format!("t={now},v1={}", hmac_hex("stripe secret", format!("{now}.{body}")))),
    };
    let request = http().post(format!("{ingest}/in/{source}")).header(name, signature).header("X-Region", "east");
    assert_eq!(request.body(body.to_owned()).send().await.unwrap().status(), 200, "{body}");
}

/// Every delivery that the release's log holds, in its order.
pub async fn send_all(ingest: &str) {
    for line in ["read", "unfinished", "unread"].map(|name| text(&format!("events/{name}.txt"))).concat().lines() {
        let (source, body) = line.split_once(' ').unwrap();
        send(ingest, source, body).await;
    }
}

pub struct Fixture {
    pub rig: Rig,
    /// Stripe's API, and a receiver that takes every call.
    pub remote: Receiver,
}

impl Fixture {
    pub async fn restored() -> Self {
        Self::on(&text("recorded/dump.sql")).await
    }

    /// The released config on a database that holds this.
    pub async fn on(sql: &str) -> Self {
        let remote = Receiver::start(async |seen: Seen| match &*seen.method {
            "GET" => text(&format!("api{}.json", seen.target.split('?').next().unwrap())),
            _ => "{}".to_owned(),
        });
        let (remote, mut rig) = (remote.await, Rig::new(sql, "").await);
        services::run(Command::new("cp").arg("-R").arg(path(".")).arg(rig.dir.path()));
        let variables = [
            ("DATABASE_URL", &*rig.db.url),
            ("KAFKA_BROKERS", &rig.brokers),
            ("TOPIC_PREFIX", &rig.prefix),
            ("REMOTE_URL", &remote.url),
            ("LISTEN", "127.0.0.1:0"),
        ];
        rig.env = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        Self { rig, remote }
    }

    pub fn with_kafka(mut self) -> Self {
        self.rig.set("HOOKONCE_CONFIG", "kafka.toml");
        self
    }

    /// Starts `run`, and waits until it has done all that the release left undone.
    pub async fn resume(&self) -> (Process, String) {
        let served = self.rig.serve("run").await;
        self.rig.db.until(&text("resumed.sql"), &["t"]).await;
        self.rig.settle().await;
        served
    }

    /// As `released_calls` gives them.
    pub fn calls(&self) -> Vec<Value> {
        let calls = self.remote.seen().into_iter().filter(|it| it.method != "GET");
        by_path(
            calls
                .map(|it| json!({ "method": it.method, "path": it.target, "key": it.key(), "body": it.body }))
                .collect(),
        )
    }

    /// A line for each table that handlers write.
    pub async fn effects(&self) -> Vec<String> {
        let tables = [
            ("customers", "id, city, region"),
            ("orders", "id, status"),
            ("points", "charge, amount"),
            ("prices", "event, price"),
            ("refused", "parcel"),
            ("sent", "what"),
            ("stock", "sku, on_hand"),
            ("subscriptions", "id, plan"),
        ];
        let mut lines = Vec::new();
        for (table, columns) in tables {
            let mut rows = self.rig.db.rows(&format!("SELECT {columns} FROM {table}")).await;
            rows.sort();
            lines.push(format!("{table}: {}", rows.join(" ")));
        }
        lines
    }
}

/// The effects once each of the fixture's events has had its own, except in the tables that `changes` gives anew.
pub fn effects_with(changes: &[&'static str]) -> [&'static str; 8] {
    let resumed = [
        "customers: ",
        "orders: ord_1|paid ord_2|paid ord_3|paid ord_imported|paid ord_unread|paid",
        "points: ch_1|100 ch_connected|20 ch_unread|3",
        "prices: price_2|12.5",
        "refused: discarded refused",
        "sent: busy ch_1 ch_connected ch_unread first monday queued sent slow unread",
        "stock: mug|93",
        "subscriptions: sub_1|gold sub_polled|silver sub_settled|fetched sub_tied|fetched",
    ];
    resumed.map(|line| *changes.iter().find(|it| it.split(':').next() == line.split(':').next()).unwrap_or(&line))
}
