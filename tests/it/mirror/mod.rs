//! The Stripe mirror, its backfill and its proof.

mod backfill;
pub mod fake;
mod mock;
mod seeds;
mod tables;
mod verify;

use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::rig::*;
use fake::{Stripe, now};

const MIRROR: &str = "[consumers.team.mirrors.stripe]\nsource = 'stripe'\n";

struct Stage {
    rig: Rig,
    ingest: String,
    _run: Process,
}

fn configure(rig: &Rig, api: &str, rest: &str) {
    let api =
        if api.is_empty() { String::new() } else { format!("api = {{ token = 'sk_test_123', rate = 500, {api} }}") };
    rig.configure(&format!("[sources.stripe]\nprovider = 'stripe'\nsecrets = 'whsec_test'\n{api}\n{rest}"));
}

impl Stage {
    async fn of(stripe: &Stripe, rest: &str) -> Self {
        Self::on(Rig::new("", "").await, &stripe.api(), rest).await
    }

    async fn on(rig: Rig, api: &str, rest: &str) -> Self {
        configure(&rig, api, rest);
        let (_run, ingest) = rig.serve("run").await;
        Self { rig, ingest, _run }
    }

    async fn post(&self, events: &[Value]) {
        let post = async |event: &Value| {
            let (body, at) = (event.to_string(), now());
            let signature = format!("t={at},v1={}", hmac_hex("whsec_test", format!("{at}.{body}")));
            let request = http().post(format!("{}/in/stripe", self.ingest)).header("Stripe-Signature", signature);
            assert_eq!(request.body(body).send().await.unwrap().status(), 200);
        };
        futures_util::stream::iter(events).for_each_concurrent(4, post).await;
    }

    async fn apply(&self, events: &[Value]) {
        self.post(events).await;
        self.rig.settle().await;
    }

    async fn backfill(&self) -> Value {
        let progress = self.rig.cli("backfill --json").await.json();
        self.rig.settle().await;
        progress
    }

    async fn rows(&self, sql: &str) -> Vec<String> {
        self.rig.db.rows(sql).await
    }
}

fn webhook(event_type: &str, created: i64, object: &Value) -> Value {
    json!({
        "id": unique("evt"), "object": "event", "type": event_type, "created": created, "livemode": false,
        "api_version": fake::VERSION, "data": { "object": object },
    })
}

/// `rest` replaces or adds members.
fn object(kind: &str, id: &str, rest: Value) -> Value {
    let mut object = json!({ "id": id, "object": kind, "created": 1_700_000_000 });
    object.as_object_mut().unwrap().extend(rest.as_object().unwrap().clone());
    object
}

fn list(items: impl IntoIterator<Item = Value>) -> Value {
    json!({ "object": "list", "has_more": false, "data": Vec::from_iter(items) })
}

fn lines(ids: impl IntoIterator<Item = u32>) -> Value {
    list(ids.into_iter().map(|n| object("line_item", &format!("il_{n}"), json!({ "amount": n }))))
}

/// One each minute.
fn many(kind: &str, count: i64) -> impl Iterator<Item = Value> {
    (0..count).map(move |n| {
        object(kind, &format!("{kind}_{n:05}"), json!({ "created": 1_700_000_000 + n * 60, "amount": n }))
    })
}
