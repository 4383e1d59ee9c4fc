//! Events of one second: those that a preset can order, and those that nothing can.

use serde_json::{Value, json};

use crate::rig::*;

const STRIPE: &str = "[sources.shop]\nprovider = 'stripe'\nsecrets = 's'\n";
const SCHEMA: &str = "CREATE TABLE objects (id text PRIMARY KEY, status text)";
const HANDLER: &str = "
    [objects]
    fields = { id = '$.data.object.id', status = '$.data.object.status' }
    upsert = { table = 'objects', key = 'id' }";
const ROWS: &str = "SELECT * FROM objects ORDER BY id";

/// All in one second. The earlier an event is in its object's life, the higher is its ID.
fn life(object: &str, steps: &[(&str, &str)]) -> Vec<Value> {
    let step = |(number, (kind, status)): (usize, &(&str, &str))| {
        let data = json!({ "object": { "id": object, "status": status, "customer": "cus" } });
        json!({ "id": format!("evt_{object}_{}", 9 - number), "type": kind, "created": 1_790_000_000, "data": data })
    };
    steps.iter().enumerate().map(step).collect()
}

async fn receive(source: &str, handler: &str, bodies: &[Value]) -> (Rig, Process) {
    let rig = Rig::new(SCHEMA, "").await;
    rig.configure(&format!("{source}{}", lab::handler_sections("team", handler)));
    let (run, url) = rig.serve("run").await;
    rig.write("events.jsonl", String::from_iter(bodies.iter().map(|body| format!("{body}\n"))));
    rig.cli(&format!("send shop events.jsonl --url {url}")).await.expect(0, &[]);
    rig.settle().await;
    (rig, run)
}

const INVOICE: [(&str, &str); 3] =
    [("invoice.created", "draft"), ("invoice.finalized", "open"), ("invoice.paid", "paid")];
const UPDATED: &str = "customer.subscription.updated";

#[tokio::test]
async fn a_life_that_runs_one_way_needs_no_tie_break() {
    let lives = [
        life("in_1", &INVOICE),
        life("in_2", &[("invoice.marked_uncollectible", "uncollectible"), ("invoice.voided", "void")]),
        life("sub", &[(UPDATED, "incomplete"), (UPDATED, "active"), (UPDATED, "canceled")]),
        life("pi", &[("payment_intent.processing", "processing"), ("payment_intent.succeeded", "succeeded")]),
        life("ch", &[("charge.pending", "pending"), ("charge.succeeded", "succeeded")]),
    ];
    let (rig, _run) = receive(STRIPE, HANDLER, &lives.concat()).await;
    assert_eq!(rig.db.rows(ROWS).await, ["ch|succeeded", "in_1|paid", "in_2|void", "pi|succeeded", "sub|canceled"]);
    assert_eq!(rig.settle().await["handlers"][0]["ties"], 0);
    rig.write("all.jsonl", rig.cli("export --since start").await.expect(0, &[r#""stage":3"#]).out);
    rig.cli("drill --file all.jsonl --against-live").await.expect(0, &["passed"]);
}

#[tokio::test]
async fn razorpay_orders_a_payments_events_too() {
    let step = |id: &str, status: &str| {
        let payload = json!({ "payment": { "entity": { "id": "pay", "status": status } } });
        json!({ "id": id, "event": format!("payment.{status}"), "created_at": 1_790_000_000, "payload": payload })
    };
    let source = format!("{}id = '$.id'\n", STRIPE.replace("stripe", "razorpay"));
    let handler = HANDLER.replace("data.object", "payload.payment.entity");
    let (rig, _run) =
        receive(&source, &handler, &[step("1", "captured"), step("2", "authorized"), step("3", "failed")]).await;
    assert_eq!(rig.db.rows(ROWS).await, ["pay|captured"]);
}

#[tokio::test]
async fn a_stage_ranks_below_a_tie_break_and_orders_only_its_own_object() {
    let by_customer = HANDLER.replace("[objects]", "[customers]").replace("object.id", "object.customer");
    let handlers = format!("{HANDLER}\ntie_break = {{ field = 'status', order = ['paid', 'open'] }}{by_customer}");
    let (rig, _run) = receive(STRIPE, &handlers, &life("in", &INVOICE)).await;
    assert_eq!(rig.db.rows(ROWS).await, ["cus|open", "in|open"]);
}

#[tokio::test]
async fn a_version_without_a_stage_compares_as_it_did() {
    let (rig, run) = receive(STRIPE, HANDLER, &life("in", &INVOICE)[..2]).await;
    rig.db.run("UPDATE hookonce.guards SET stage = NULL").await;
    rig.write("paid.json", life("in", &INVOICE)[2].to_string());
    rig.cli(&format!("send shop paid.json --url {}", run.url("ingest").await)).await.expect(0, &[]);
    assert_eq!(rig.settle().await["handlers"][0]["ties"], 1);
    assert_eq!(rig.db.rows(ROWS).await, ["in|open"]);
}

#[tokio::test]
async fn a_tie_that_nothing_settles_shows_in_trace_and_the_log() {
    let (rig, run) = receive(STRIPE, HANDLER, &life("sub", &[(UPDATED, "active"), (UPDATED, "past_due")])).await;
    run.logs("a tie that nothing settles").await;
    rig.cli("trace evt_sub_8").await.expect(0, &["a tie with evt_sub_9"]);
    assert_eq!(rig.cli("trace evt_sub_9 --json").await.json()["outcomes"][0]["tied_with"], "evt_sub_8");
}
