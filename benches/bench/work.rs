//! The work: Stripe subscription events of 3 KB over 5,000 entities, a tenth of them delivered twice.

use std::ops::Range;
use std::time::{Duration, Instant};

use hookonce_broker::Log;
use hookonce_ingest::{Request, Source};
use hookonce_schemas::config::{self, Needs};
use hookonce_schemas::time;
use serde_json::json;
use sqlx::{Connection, PgConnection};

use crate::rig::{Process, Rig, database};

const ENTITIES: u64 = 5000;
const BODY_BYTES: usize = 3000;

pub const SCHEMA: &str = "CREATE TABLE subscriptions (id text PRIMARY KEY, customer text, status text, quantity bigint, changed_at timestamptz);";
pub const UPSERT: &str = r#"
[consumers.team.handlers.subscriptions]
source = "stripe"
types = "customer.subscription.*"
upsert = { table = "subscriptions", key = "id" }
fields = { id = "@entity", customer = "$.data.object.customer", status = "$.data.object.status", quantity = "$.data.object.quantity", changed_at = "@time" }
"#;

/// Events of the type "broken" are dead, for a field that they lack.
pub const FAILING: &str = r#"
[consumers.team.handlers.dead]
source = "stripe"
types = "broken"
fields = { id = "$.absent" }
upsert = { table = "subscriptions", key = "id" }
"#;

pub async fn rig(schema: &str, consumer: &str) -> Rig {
    let mut rig = Rig::new(schema, "").await;
    rig.partitions = 12;
    rig.configure(&format!("[sources.stripe]\nprovider = \"stripe\"\nsecrets = \"whsec_bench\"\n{consumer}"));
    rig
}

/// Later numbers are newer, so every event that is not a repeat writes.
pub fn body(event_type: &str, number: u64, entities: u64) -> String {
    let mut rng = fastrand::Rng::with_seed(number);
    let mut id =
        |prefix: &str| prefix.chars().chain(std::iter::repeat_with(|| rng.alphanumeric()).take(24)).collect::<String>();
    let (event, entity) = (id("evt_"), number % entities);
    let mut text = json!({
        "id": event, "object": "event", "type": event_type, "created": 1_700_000_000 + number, "livemode": false,
        "data": { "object": { "id": format!("sub_{entity:024}"), "customer": format!("cus_{entity}"), "status": "active", "quantity": number, "items": [] } },
    })
    .to_string();
    let closing = text.split_off(text.len() - "]}}}".len());
    while text.len() < BODY_BYTES - 100 {
        let (item, price) = (id("si_"), id("price_"));
        text += &format!(
            r#"{{"id":"{item}","tax_rates":[],"metadata":{{}},"price":{{"id":"{price}","active":true,"currency":"eur","nickname":null,"recurring":{{"interval":"month","interval_count":1}},"unit_amount":900}}}},"#
        );
    }
    text.pop();
    text + &closing
}

/// The events that `UPSERT` takes.
pub fn updates(numbers: impl Iterator<Item = u64>) -> impl Iterator<Item = String> {
    numbers.map(|number| body("customer.subscription.updated", number, ENTITIES))
}

/// Every tenth comes twice.
pub fn with_repeats(numbers: Range<u64>) -> impl Iterator<Item = u64> {
    numbers.flat_map(|number| std::iter::repeat_n(number, if number % 10 == 0 { 2 } else { 1 }))
}

/// Puts bodies in the log as ingest would, without HTTP. Gives their number.
pub async fn publish(rig: &Rig, mut bodies: impl Iterator<Item = String>) -> u64 {
    let config = config::load(&rig.dir.path().join("hookonce.toml"), &Needs::everything()).unwrap();
    let (log, source) = (Log::open(&config).unwrap(), Source::new("stripe", &config.sources["stripe"]).unwrap());
    log.ensure_topics(&["stripe".to_owned()]).await.unwrap();
    log.extents(&["stripe".to_owned()]).await.unwrap();
    let (publisher, mut count) = (log.publisher().unwrap(), 0);
    let receive = |body: String| {
        let request = source.sign(Request::of(body), time::now()).unwrap();
        source.receive(&request, time::now()).unwrap().events
    };
    loop {
        let events: Vec<_> = bodies.by_ref().take(1000).flat_map(receive).collect();
        if events.is_empty() {
            return count;
        }
        publisher.publish(&events).await.unwrap();
        count += events.len() as u64;
    }
}

/// Seconds from the start of a consumer process until it has committed up to this many records.
pub async fn drain(rig: &Rig, records: u64) -> (f64, Process) {
    rig.db.run("CHECKPOINT").await;
    let began = Instant::now();
    let consumer = rig.spawn("consume");
    until_read(rig, records).await;
    (began.elapsed().as_secs_f64(), consumer)
}

pub async fn until_read(rig: &Rig, records: u64) {
    until(rig, &format!("SELECT sum(next_offset) >= {records} FROM hookonce.positions")).await;
}

/// On one connection, which costs the measured processes next to nothing.
pub async fn until(rig: &Rig, condition: &str) {
    let (mut db, began) = (PgConnection::connect(&rig.db.url).await.unwrap(), Instant::now());
    while !database::rows(&mut db, condition).await.is_ok_and(|rows| rows == ["t"]) {
        assert!(began.elapsed() < Duration::from_secs(600), "gave up waiting for: {condition}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Each subscription must show its newest event.
pub async fn check_rows(rig: &Rig, count: u64) {
    let rows = rig.db.rows("SELECT count(*), min(quantity), max(quantity) FROM subscriptions").await;
    assert_eq!(rows, [format!("{ENTITIES}|{}|{}", count - ENTITIES, count - 1)]);
}
