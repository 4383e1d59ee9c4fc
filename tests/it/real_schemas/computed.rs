//! Columns that an expression gives, and tables under the names that they are written with.

use serde_json::{Value, json};

use crate::rig::*;

pub const SCHEMA: &str = r#"
    CREATE TYPE "Status" AS ENUM ('ACTIVE', 'CANCELED');
    CREATE TABLE "User" (id text PRIMARY KEY, "stripeCustomerId" text UNIQUE);
    CREATE TABLE "Subscription" (
        id text PRIMARY KEY, "stripeId" text NOT NULL UNIQUE, "userId" text NOT NULL REFERENCES "User", status "Status" NOT NULL);
    INSERT INTO "User" VALUES ('ann', 'cus_a');"#;
pub const HANDLER: &str = r#"
    [subscriptions]
    fields = { stripeId = "@entity", customer = "$.customer", status = "$.status" }
    upsert.table = "Subscription"
    upsert.key = ["stripeId"]
    upsert.delete_on = "deleted"
    upsert.set = { userId = 'SELECT id FROM "User" WHERE "stripeCustomerId" = :customer', status = "upper(:status)" }
    upsert.on_insert = { id = "gen_random_uuid()" }
"#;
const ROWS: &str = r#"SELECT "stripeId", "userId", status FROM "Subscription" ORDER BY 1"#;

pub fn subscription(id: &str, at: i64, customer: &str, status: &str) -> Value {
    event(&format!("{id}{at}"), "updated", id, at, json!({ "customer": customer, "status": status }))
}

#[tokio::test]
async fn an_upsert_looks_up_a_key_maps_an_enum_and_makes_an_id_once() {
    let mut lab = Lab::new(SCHEMA, HANDLER).await;
    lab.apply(&[subscription("a", 1, "cus_a", "active"), subscription("b", 1, "cus_b", "active")]).await;
    assert_eq!(lab.db.rows(ROWS).await, ["a|ann|ACTIVE"]);
    assert_eq!(lab.outcomes().await, ["a1|subscriptions|applied", "b1|subscriptions|waiting"]);
    assert!(lab.errors().await.contains(r#"NOT NULL column "userId" gives NULL"#));
    let id = lab.db.rows(r#"SELECT id FROM "Subscription""#).await;

    lab.db.run(r#"INSERT INTO "User" VALUES ('bob', 'cus_b')"#).await;
    lab.retry().await;
    lab.apply(&[subscription("a", 2, "cus_a", "canceled"), subscription("c", 1, "cus_a", "paused")]).await;
    assert_eq!(lab.db.rows(ROWS).await, ["a|ann|CANCELED", "b|bob|ACTIVE"]);
    assert_eq!(lab.db.rows(r#"SELECT id FROM "Subscription" WHERE "stripeId" = 'a'"#).await, id);
    assert_eq!(
        lab.db.rows("SELECT state, cause FROM hookonce.held").await,
        [r#"dead|invalid input value for enum "Status": …"#]
    );
}

#[tokio::test]
async fn deletions_and_stale_events_evaluate_nothing() {
    let mut lab = Lab::new(SCHEMA, HANDLER).await;
    let deleted = event("a6", "deleted", "a", 6, json!({}));
    lab.apply(&[subscription("a", 5, "cus_a", "active"), subscription("a", 4, "nobody", "nonsense"), deleted]).await;
    assert_eq!(
        lab.outcomes().await,
        ["a4|subscriptions|stale", "a5|subscriptions|applied", "a6|subscriptions|applied"]
    );
    assert_eq!(lab.db.rows(ROWS).await, [""; 0]);
}

#[tokio::test]
async fn an_expression_sees_the_rows_before_it_and_a_column_may_have_both_kinds() {
    let handler = r#"
        [h]
        fields = { id = "@entity", amount = "$.amount" }
        upsert = { table = "t", key = "id", on_insert = { place = "SELECT count(found) FROM t, (SELECT 1 AS found) it", writes = "1" }, set = { writes = "SELECT writes + 1 FROM t WHERE id = :id", price = ":amount", note = "nullif(:amount, '1')" } }"#;
    let schema = "CREATE TABLE t (id text PRIMARY KEY, place int, writes int NOT NULL, price numeric(5, 2), note text)";
    let mut lab = Lab::new(schema, handler).await;
    let priced =
        |id: &str, at: i64, amount: &str| event(&format!("{id}{at}"), "t", id, at, json!({ "amount": amount }));
    lab.apply(&[priced("a", 1, "1"), priced("b", 1, "1"), priced("a", 2, "2.5"), priced("c", 1, "1.005")]).await;
    assert_eq!(lab.db.rows("SELECT * FROM t ORDER BY id").await, ["a|0|2|2.50|2.5", "b|1|1|1.00|"]);
    assert!(lab.errors().await.contains("does not fit numeric(5,2)"));
}

#[tokio::test]
async fn a_table_is_found_as_sql_names_it_and_then_as_it_is_written() {
    let schema = r#"CREATE SCHEMA "App"; CREATE TABLE "App"."Plan" (id text PRIMARY KEY); CREATE TABLE "Order Line" (id text PRIMARY KEY);
        CREATE TABLE "Twin" (id text PRIMARY KEY); CREATE TABLE twin (id text PRIMARY KEY)"#;
    for (written, meant) in [
        ("App.Plan", r#""App"."Plan""#),
        ("Order Line", r#""Order Line""#),
        ("Twin", "twin"),
        (r#""Twin""#, r#""Twin""#),
    ] {
        let mut lab =
            Lab::new(schema, &format!("[h]\nfields.id = '@id'\nupsert = {{ table = '{written}', key = 'id' }}")).await;
        lab.apply(&numbered([1])).await;
        assert_eq!(lab.db.rows(&format!("SELECT id FROM {meant}")).await, ["e1"], "{written}");
    }
}

#[tokio::test]
async fn a_mistake_in_a_name_or_an_expression_says_how_to_mend_it() {
    let rig = Rig::new(SCHEMA, "").await;
    for (from, to, advice) in [
        (r#"table = "Subscription""#, r#"table = "subscription""#, r#"the table is "Subscription""#),
        (r#"table = "Subscription""#, r#"table = "Subscriptions""#, r#"did you mean "Subscription"?"#),
        (r#"FROM "User""#, "FROM Subscription", r#"the table is "Subscription""#),
        ("upper(:status)", "upper(:state)", r#"set.status: there is no field "state"; did you mean "status"?"#),
        ("{ userId", "{ userid", r#"has no column "userid"; did you mean "userId"?"#),
        ("gen_random_uuid()", "1; 2", "on_insert.id: it must be one expression"),
        ("{ id = ", "{ stripeId = ", "is part of the key, so it cannot be computed"),
    ] {
        rig.handlers(&HANDLER.replace(from, to));
        rig.cli("check").await.expect(2, &[advice]);
    }
}
