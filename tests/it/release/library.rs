//! Code that was written for the released library compiles and does the same.

// Frozen code answers to no later lint or format.
#![allow(clippy::duplicate_mod)]

#[allow(warnings, clippy::all)]
#[rustfmt::skip]
#[path = "../../data/release-1/library.rs"]
mod frozen;
#[allow(warnings, clippy::all)]
#[rustfmt::skip]
#[path = "../../data/release-1/refunds/main.rs"]
mod program;
// Again, as the program keeps its handler to itself.
#[allow(warnings, clippy::all)]
#[rustfmt::skip]
#[path = "../../data/release-1/refunds/refund.rs"]
mod refund;

use hookonce::App;
use serde_json::json;

use super::fixture::{path, text};
use crate::rig::*;

#[tokio::test]
async fn the_released_example_refunds_once() {
    let (db, app) = (Database::new("").await, App::new().handler("refund", refund::Refund));
    let mut trial = app.trial(path("refunds/hookonce.toml"), "refunds", &db.url).await.unwrap();
    let events = text("refunds/events.jsonl");
    let (returned, paid) = events.trim().split_once('\n').unwrap();
    for (body, outcome) in [(paid, "applied"), (returned, "applied"), (returned, "duplicate")] {
        assert_eq!(frozen::deliver(&mut trial, body).await.unwrap(), [outcome]);
    }
    assert_eq!(db.rows("SELECT * FROM payments").await, ["ord_1|4000|2300"]);
    let call = ["payments", "6ea52cb3-53b6-82b6-8971-b41ad574dfc7", "/orders/ord_1/refunds", r#"{"cents":2300}"#];
    assert_eq!(frozen::calls(&mut trial).await.unwrap(), [call]);
}

#[tokio::test]
async fn the_rest_of_the_library_does_what_it_did() {
    let db = Database::new("").await;
    let mut trial = frozen::start(&path("refunds/hookonce.toml"), &db.url).await.unwrap();
    for (id, kind, at, fail, outcome) in [
        ("a", "order.paid", 2, None, "applied"),
        ("b", "order.paid", 1, None, "stale"),
        ("c", "order.returned", 3, None, "applied"),
        ("d", "order.returned", 3, Some("wait"), "waiting: not yet"),
        ("e", "order.returned", 3, Some("dead"), "dead: never"),
        ("f", "order.returned", 3, Some("x"), "dead: invalid digit found in string"),
    ] {
        let body = json!({ "id": id, "type": kind, "order": "o", "at": at, "cents": 1, "fail": fail });
        assert_eq!(frozen::deliver(&mut trial, &body.to_string()).await.unwrap(), [outcome]);
    }
    let calls = [
        ["payments", "c", "/echo/c", r#"["shop","order.returned","o","east",3,75]"#],
        ["payments", "a263ccae-e11e-8b29-8787-d1cc8a5c792a", "", "a+b=c%26d"],
    ];
    assert_eq!(frozen::calls(&mut trial).await.unwrap(), calls);
}
