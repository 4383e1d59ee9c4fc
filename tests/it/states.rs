//! State machines on the team's own column.

use serde_json::{Value, json};

use crate::rig::*;

const ORDERS: &str =
    "CREATE TABLE orders (id text PRIMARY KEY, status text); CREATE TABLE steps (turn serial, id text, step text);";
const MACHINE: &str = r#"
    [orders]
    fields = { id = "@entity" }
    upsert = { table = "orders", key = "id" }
    apply = "latest"
    sql = "INSERT INTO steps (id, step) SELECT id, status FROM orders WHERE id = :id"
    states.column = "status"
    states.transitions = [
      { on = "created", from = "none", to = "pending" },
      { on = "paid", from = "pending", to = "paid" },
      { on = "cancelled", from = "pending", to = "cancelled" },
      { on = "shipped", from = "paid", to = "shipped" },
      { on = "refunded", from = "shipped", to = "refunded", when = { "$.full" = true } },
    ]
"#;
const LIFE: [&str; 4] = ["created", "paid", "shipped", "refunded"];
const STEPS: &str = "SELECT string_agg(step, ' ' ORDER BY turn) FROM steps GROUP BY id ORDER BY id";

fn step(order: &str, kind: &str) -> Value {
    event(
        &format!("{order}-{kind}"),
        kind,
        order,
        LIFE.iter().position(|it| *it == kind).unwrap_or(1) as i64,
        json!({ "full": true }),
    )
}

fn permutations() -> Vec<[&'static str; 4]> {
    let all = (0..256).map(|number: usize| [0, 2, 4, 6].map(|shift| LIFE[number >> shift & 3]));
    all.filter(|order| LIFE.iter().all(|kind| order.contains(kind))).collect()
}

#[tokio::test]
async fn every_permutation_sent_twice_ends_refunded_with_each_effect_once() {
    let rig = Rig::new(ORDERS, MACHINE).await;
    let ((_run, url), mut lab) = (rig.serve("run").await, Lab::new(ORDERS, MACHINE).await);
    for (number, order) in permutations().into_iter().enumerate() {
        let twice = |name: &str| {
            order.repeat(2).into_iter().map(|kind| step(&format!("{name}{number}"), kind)).collect::<Vec<_>>()
        };
        deliver(&url, &twice("live"), 1).await;
        lab.apply(&twice("together")).await;
        for body in twice("apart") {
            lab.apply(&[body]).await;
        }
    }
    rig.settle().await;
    for (db, count) in [(&rig.db, 24), (&lab.db, 48)] {
        assert_eq!(db.rows(STEPS).await, vec!["pending paid shipped refunded"; count]);
        assert_eq!(db.rows("SELECT status, count(*) FROM orders GROUP BY 1").await, [format!("refunded|{count}")]);
        assert_eq!(db.rows("SELECT count(*) FROM hookonce.held").await, ["0"]);
    }
}

#[tokio::test]
async fn paid_after_cancelled_is_a_dead_letter_that_says_why() {
    let mut lab = Lab::new(ORDERS, MACHINE).await;
    lab.apply(&["created", "cancelled", "paid"].map(|kind| step("o", kind))).await;
    assert_eq!(lab.outcomes().await[2], "o-paid|orders|dead");
    assert_eq!(
        lab.errors().await,
        r#"the state is "cancelled", and moving to "paid" needs "pending", which cannot follow it"#
    );
}

#[tokio::test]
async fn jump_applies_an_early_event_and_the_rest_are_stale() {
    let mut lab = Lab::new(ORDERS, &format!("{MACHINE}states.jump = true")).await;
    let mut partial = step("o", "refunded");
    partial["full"] = json!(false);
    lab.apply(&[step("o", "shipped"), step("o", "created"), partial]).await;
    assert_eq!(
        lab.outcomes().await,
        ["o-created|orders|stale", "o-refunded|orders|skipped", "o-shipped|orders|applied"]
    );
    assert_eq!(lab.db.rows(STEPS).await, ["shipped"]);
}

#[tokio::test]
async fn a_timer_sees_that_the_application_moved_the_row() {
    let rig = Rig::new(ORDERS, MACHINE).await;
    let (_run, url) = rig.serve("run").await;
    deliver(&url, &[step("o", "shipped"), step("o", "paid")], 1).await;
    rig.settle().await;
    assert_eq!(rig.held().await, ["o-shipped|orders|waiting", "o-paid|orders|waiting"]);
    rig.db.run("INSERT INTO orders VALUES ('o', 'pending')").await;
    rig.db.until(STEPS, &["paid shipped"]).await;
}

#[tokio::test]
async fn an_event_that_waited_too_long_is_dead_and_still_wakes() {
    let rig = Rig::new(ORDERS, &format!("{MACHINE}wait_for = \"1s\"")).await;
    let (_run, url) = rig.serve("run").await;
    deliver(&url, &[step("o", "paid")], 1).await;
    rig.db.until("SELECT state, error LIKE 'waited longer than 1s: %' FROM hookonce.held", &["dead|t"]).await;
    deliver(&url, &[step("o", "created")], 1).await;
    rig.settle().await;
    assert_eq!(rig.db.rows(STEPS).await, ["pending paid"]);
    assert!(rig.held().await.is_empty());
}

#[tokio::test]
async fn check_names_unreachable_states_and_types_with_no_transition() {
    let machine = MACHINE.replace(r#"from = "paid""#, r#"from = "payed""#);
    let rig = Rig::new(
        ORDERS,
        &format!("{machine}types = [\"created\", \"paid\", \"cancelled\", \"shipped\", \"refunded\", \"returned\"]"),
    )
    .await;
    rig.cli("check")
        .await
        .expect(0, &["the state \"payed\" is unreachable", "the type \"returned\" has no transition"]);
}

also_on_the_built_in_log!(
    every_permutation_sent_twice_ends_refunded_with_each_effect_once,
    a_timer_sees_that_the_application_moved_the_row,
    an_event_that_waited_too_long_is_dead_and_still_wakes,
);
