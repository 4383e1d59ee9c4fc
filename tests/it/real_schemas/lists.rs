//! Lists in a body: an upsert with a `parent`, filters, and types that are left out.

use serde_json::{Value, json};

use crate::rig::*;

const SCHEMA: &str =
    "CREATE TABLE lines (order_id text, id bigint, quantity int CHECK (quantity > 0), PRIMARY KEY (order_id, id))";
const HANDLER: &str = r#"
    [lines]
    types = ["orders/*", "!orders/edited"]
    for_each = "$.lines[*]"
    fields = { order_id = "@entity", id = "item:$.id", quantity = "item:$.quantity" }
    upsert = { table = "lines", key = ["order_id", "id"], parent = ["order_id"], delete_on = ["orders/delete"] }
"#;
const ROWS: &str = "SELECT * FROM lines ORDER BY 1, 2";

fn order(name: &str, at: i64, lines: &[(i64, i64)]) -> Value {
    let lines = Vec::from_iter(
        lines.iter().map(|(id, quantity)| json!({ "id": id, "quantity": quantity, "ships": id % 2 == 1 })),
    );
    event(&format!("{name}@{at}"), "orders/updated", name, at, json!({ "lines": lines }))
}

fn orders_of(count: usize) -> Vec<Vec<usize>> {
    let extended =
        |shorter: Vec<usize>| (0..count).map(move |at| [&shorter[..at], &[count - 1], &shorter[at..]].concat());
    if count == 0 { vec![Vec::new()] } else { orders_of(count - 1).into_iter().flat_map(extended).collect() }
}

#[tokio::test]
async fn lines_end_the_same_in_every_order_of_their_parents_events() {
    let mut lab = Lab::new(SCHEMA, HANDLER).await;
    let history = |name: &str| {
        let deleted = event(&format!("{name}@5"), "orders/delete", name, 5, json!({}));
        let changes = [&[(1, 1), (2, 1)][..], &[(1, 5), (2, 1), (3, 1)], &[], &[(1, 7), (4, 2)]];
        Vec::from_iter((1..).zip(changes).map(|(at, lines)| order(name, at, lines)).chain([deleted]))
    };
    for (number, turns) in orders_of(4).into_iter().chain(orders_of(5)).enumerate() {
        let events = history(&format!("o{number}"));
        lab.apply(&Vec::from_iter(turns.iter().map(|turn| events[*turn].clone()))).await;
    }
    let ends = "SELECT id, quantity, count(*), max(substr(order_id, 2)::int) FROM lines GROUP BY 1, 2 ORDER BY 1";
    assert_eq!(lab.db.rows(ends).await, ["1|7|24|23", "4|2|24|23"]);
    assert_eq!(lab.errors().await, "");
}

#[tokio::test]
async fn a_list_is_all_or_nothing_and_a_bad_one_is_a_dead_letter() {
    let mut lab = Lab::new(SCHEMA, HANDLER).await;
    lab.apply(&[order("a", 1, &[(1, 1), (2, 1)]), order("b", 1, &[(1, 9)])]).await;
    let without_list = |kind: &str, at: i64| event(&format!("a@{at}"), kind, "a", at, json!({}));
    let bad = [order("a", 2, &[(1, 2), (3, 0)]), order("a", 3, &[(1, 2), (1, 3)]), without_list("orders/paid", 4)];
    lab.apply(&[&bad[..], &[without_list("orders/edited", 5)]].concat()).await;
    assert_eq!(lab.db.rows(ROWS).await, ["a|1|1", "a|2|1", "b|1|9"]);
    let errors = lab.errors().await;
    assert_eq!(errors.lines().count(), 3, "{errors}");
    for why in [
        "for item 2 (order_id = a, id = 3, quantity = 0)",
        "two items have the same key, in item 2",
        "no list at $.lines",
    ] {
        assert!(errors.contains(why), "{why} in {errors}");
    }
}

#[tokio::test]
async fn items_count_in_a_tie() {
    let mut lab = Lab::new(SCHEMA, HANDLER).await;
    let twin = |id: &str, quantity| {
        event(id, "orders/updated", "a", 1, json!({ "lines": [{ "id": 1, "quantity": quantity }] }))
    };
    assert_eq!(lab.apply(&[twin("e1", 1), twin("e2", 1)]).await["lines"].ties, 0);
    assert_eq!(lab.apply(&[twin("e3", 2)]).await["lines"].ties, 1);
}

#[tokio::test]
async fn a_filter_takes_every_item_that_fits() {
    let filtered = "$.lines[?@.ships==true]";
    let statement = format!(
        "[log]\ntypes = '!orders/edited'\nfor_each = '{filtered}'\nfields.id = 'item:$.id'\nsql = \"INSERT INTO lines VALUES ('log', :id)\""
    );
    let mut lab = Lab::new(SCHEMA, &format!("{}{statement}", HANDLER.replace("$.lines[*]", filtered))).await;
    let edited = event("x", "orders/edited", "a", 2, json!({}));
    lab.apply(&[order("a", 1, &[(1, 1), (2, 1), (3, 1)]), order("b", 1, &[(2, 1)]), edited]).await;
    assert_eq!(lab.db.rows(ROWS).await, ["a|1|1", "a|3|1", "log|1|", "log|3|"]);
    assert_eq!(lab.errors().await, "");
}

#[tokio::test]
async fn items_have_computed_columns_and_may_be_unique_by_themselves() {
    let schema =
        "CREATE TABLE products (id serial PRIMARY KEY, number int); INSERT INTO products (number) VALUES (20), (10);
        CREATE TABLE lines (pk serial, order_id text, id bigint UNIQUE, product int NOT NULL REFERENCES products)";
    let set = "set.product = 'SELECT id FROM products WHERE number = :quantity', parent";
    let mut lab = Lab::new(schema, &HANDLER.replace("parent", set)).await;
    lab.apply(&[order("a", 1, &[(1, 10), (2, 20)])]).await;
    lab.apply(&[order("a", 2, &[(2, 10), (3, 30)])]).await;
    assert_eq!(lab.db.rows(ROWS).await, ["1|a|1|2", "2|a|2|1"]);
    lab.db.run("INSERT INTO products (number) VALUES (30)").await;
    lab.retry().await;
    assert_eq!(lab.db.rows(ROWS).await, ["2|a|2|2", "3|a|3|3"]);
}

#[tokio::test]
async fn a_list_of_twenty_thousand_replaces_another() {
    let mut lab = Lab::new(SCHEMA, HANDLER).await;
    let from = |first: i64| Vec::from_iter((first..first + 20_000).map(|id| (id, 1)));
    lab.apply(&[order("a", 1, &from(0)), order("a", 2, &from(10_000))]).await;
    assert_eq!(lab.db.rows("SELECT count(*), min(id) FROM lines").await, ["20000|10000"]);
}

#[tokio::test]
async fn a_parent_that_cannot_work_is_a_mistake() {
    let rig = Rig::new(SCHEMA, "").await;
    for (from, to, advice) in [
        (r#", parent = ["order_id"]"#, "", "for a row for each item, add upsert.parent"),
        (r#"key = ["order_id", "id"]"#, r#"key = ["id"]"#, r#""order_id" must be part of upsert.key too"#),
        (r#"key = ["order_id", "id"]"#, r#"key = ["order_id"]"#, "needs an item: field in upsert.key"),
        (r#"parent = ["order_id"]"#, r#"parent = ["id"]"#, r#"but "id" reads an item"#),
        ("!orders/edited", "!orders/del*", r#""orders/delete" would never delete"#),
    ] {
        rig.handlers(&HANDLER.replace(from, to));
        rig.cli("check --offline").await.expect(2, &[advice]);
    }
}
