//! `examples/store`: Shopify, on tables that Django made.

use base64::prelude::*;
use futures_util::future::join_all;

use super::*;

async fn assert_ends_right(example: &Example, run: &str) {
    assert_eq!(example.settle().await, 0, "ties, {run}");
    let holds = async |sql: &str, rows: &[&str]| assert_eq!(example.rig.db.rows(sql).await, rows, "{run}");
    holds(
        "SELECT shopify_id, name, email, financial_status, total, cancelled_at AT TIME ZONE 'UTC', packing_note
         FROM store_order ORDER BY 1",
        &[
            "5001|#1001|ada@example.com|partially_refunded|45.00||",
            "5002|#1002||refunded|0.00|2026-01-02 15:00:00|",
            "5003|#1003|grace@example.com|partially_refunded|64.00||",
        ],
    )
    .await;
    holds(
        "SELECT order_id, shopify_id, product_id, title, quantity, requires_shipping, price FROM store_line ORDER BY 2",
        &[
            "5001|11|mug|Mug|2|t|12.50",
            "5001|12|tea|Green tea|0|t|6.00",
            "5001|13||Gift card|1|f|20.00",
            "5001|14|pot|Teapot|0|t|30.00",
            "5002|21|mug|Mug|0|t|12.50",
            "5002|22|pot|Teapot|0|t|30.00",
            "5003|31|tea|Green tea|4|t|6.00",
            "5003|32||Gift card|1|f|20.00",
            "5003|33||Gift card|1|f|20.00",
        ],
    )
    .await;
    holds(
        "SELECT r.shopify_id, name, amount FROM store_refund r JOIN store_order o ON o.id = order_id ORDER BY 1",
        &["9001|#1001|0.00", "9002|#1002|72.50", "9003|#1003|5.00", "9004|#1001|42.50"],
    )
    .await;
    holds("SELECT sku, on_hand FROM store_product ORDER BY 1", &["mug|98", "pot|99", "tea|96"]).await;
}

/// `send` would give every event of a file the same X-Shopify-Triggered-At.
async fn deliver_with_its_time(example: &Example, event: &Value) {
    let (body, text) = (event["payload"].to_string(), |key: &str| event[key].as_str().unwrap());
    let signature = BASE64_STANDARD.encode(hex::decode(hmac_hex("only for trying out", &body)).unwrap());
    let request = http()
        .post(format!("{}/in/shopify", example.ingest))
        .header("X-Shopify-Hmac-Sha256", signature)
        .header("X-Shopify-Shop-Domain", "example.myshopify.com")
        .header("X-Shopify-Topic", text("event"))
        .header("X-Shopify-Webhook-Id", text("id"))
        .header("X-Shopify-Triggered-At", text("triggered_at"));
    assert_eq!(request.body(body).send().await.unwrap().status(), 200);
}

#[tokio::test]
async fn it_runs_as_it_stands_and_reports_its_tie() {
    let example = Example::as_it_stands("store").await;
    example.send("shopify", "events/story.jsonl").await;
    assert_ends_right(&example, "in order").await;
    example.passes_check_and_the_drill().await;

    example.rig.db.run("UPDATE store_order SET packing_note = 'Fragile' WHERE name = '#1003'").await;
    example.send("shopify", "events/tie.jsonl -H X-Shopify-Triggered-At:2026-01-09T14:00:00Z").await;
    assert_eq!(example.settle().await, 1);
    assert_eq!(example.traced_ties("5003").await, ["orders|tie-1|tie-2", "orders|tie-2|tie-1"]);
    assert_eq!(example.rig.db.rows("SELECT packing_note FROM store_order WHERE name = '#1003'").await, ["Fragile"]);
    example.process.stop().await;
}

#[tokio::test]
async fn it_ends_the_same_doubled_shuffled_and_in_one_second() {
    let run = async |(seed, is_in_one_second)| {
        let example = Example::for_seed("store", seed).await;
        let mut events = with_falling_ids(example.events("events/story.jsonl"));
        for (number, event) in events.iter_mut().enumerate() {
            event["triggered_at"] = format!("2026-01-08T14:00:00.{number:03}Z").into();
            if let Some(time) = event["payload"].get_mut("updated_at").filter(|_| is_in_one_second) {
                *time = "2026-01-08T09:00:00-05:00".into();
            }
        }
        for event in doubled_and_shuffled(&events, seed) {
            deliver_with_its_time(&example, &event).await;
        }
        assert_ends_right(&example, &format!("seed {seed}")).await;
        example
    };
    join_all(DISORDERS.map(run)).await.last().unwrap().passes_the_drill().await;
}
