//! What `check` foresees, what the drill names as a cause, and events that change no row.

use serde_json::{Value, json};

use super::computed::{HANDLER, SCHEMA, subscription};
use crate::rig::*;

const CREDITS: &str = "CREATE TABLE users (id text PRIMARY KEY); CREATE TABLE credits (id uuid, owner text, invoice text CHECK (invoice <> 'bad'))";
const GRANT: &str = "
    [link]
    types = 'linked'
    fields.id = '$.user'
    upsert = { table = 'users', key = 'id' }
    [grant]
    types = 'paid'
    fields = { invoice = '@entity', user = '$.user' }
    once_per = 'invoice'
    sql = 'INSERT INTO credits SELECT NULL, id, :invoice FROM users WHERE id = :user'";

fn of_user(kind: &str, entity: &str, user: &str) -> Value {
    event(entity, kind, entity, 1, json!({ "user": user }))
}

async fn warnings(rig: &Rig) -> String {
    let checked = rig.cli("check").await.expect(0, &[]).out;
    Vec::from_iter(checked.lines().filter(|line| line.starts_with("warning  hookonce.toml"))).join("\n")
}

fn export(rig: &Rig, bodies: &[Value]) {
    rig.write("events.jsonl", String::from_iter(bodies.iter().map(lab::exported)));
}

#[tokio::test]
async fn check_warns_of_rows_that_an_old_event_would_overwrite_until_the_handler_is_in_use() {
    let rig = Rig::new("CREATE TABLE things (id text PRIMARY KEY, at timestamptz)", "").await;
    let handler = "[things]\nfields = { id = '@entity', at = '@time' }\nupsert.table = 'things'\nupsert.key = 'id'\n";
    rig.handlers(handler);
    assert_eq!(warnings(&rig).await, "");
    rig.db.run("INSERT INTO things VALUES ('old', now())").await;
    assert!(warnings(&rig).await.contains("things already has rows, and the first event for each overwrites it"));
    for guard in ["upsert.adopt_version = 'at'", "upsert.missing = 'wait'"] {
        rig.handlers(&format!("{handler}{guard}"));
        assert_eq!(warnings(&rig).await, "", "{guard}");
    }
    rig.handlers(handler);
    let (_run, url) = rig.serve("run").await;
    deliver(&url, &numbered([1]), 1).await;
    rig.settle().await;
    assert_eq!(warnings(&rig).await, "");
}

#[tokio::test]
async fn check_foresees_what_will_fail_or_be_lost() {
    let rig = Rig::new(&format!(r#"{SCHEMA}; {CREDITS}; ALTER TABLE "Subscription" ADD "planId" text"#), "").await;
    let without_id = HANDLER.replace("upsert.on_insert", "# ");
    let selecting = |keys: &str| format!("[h]\nsql = 'SELECT 1'\n{keys}");
    for (handlers, warning) in [
        (HANDLER.to_owned(), ""),
        (
            without_id.clone(),
            r#"can never insert a row: in "Subscription", nothing gives a value to the NOT NULL column "id""#,
        ),
        (format!("{without_id}upsert.missing = 'wait'"), ""),
        (
            HANDLER.replace("{ userId", "{ planId = 'SELECT id FROM users', userId"),
            r#"the look-up for "planId" finds no row"#,
        ),
        (GRANT.to_owned(), "finds no row, the event counts as applied, and its once key is spent; set on_no_rows"),
        (format!("{GRANT}\non_no_rows = 'ok'"), ""),
        (selecting("types = ['a.*', 'b.x', '!b.*']"), r#"the type "b.x" can never match"#),
        (selecting("types = 'a.*'\nwhen = { '@type' = 'b' }"), r#"@type can never match "b""#),
        (selecting("for_each = '$.a[?@.b==null]'"), "can never match a null"),
    ] {
        rig.handlers(&handlers);
        let warnings = warnings(&rig).await;
        assert!(warnings.contains(warning) && warnings.is_empty() == warning.is_empty(), "{handlers}\n{warnings}");
    }
    let fields =
        "fields = { a = '$.data.id', b = '$.data.object.id', c = '$.request.id', d = { first = ['$.x', '$.id'] } }";
    let handler = lab::handler_sections("team", &selecting(fields));
    rig.configure(&format!("[sources.shop]\nprovider = 'stripe'\nsecrets = 's'\n{handler}"));
    let found = warnings(&rig).await;
    assert!(
        found.lines().count() == 1
            && found.contains(
                "$.data.id can never match an event of shop; what an event is about lies under $.data.object"
            ),
        "{found}"
    );
    rig.configure(&format!(
        "{}{}",
        SHOP.replace("entity =", "# "),
        lab::handler_sections("team", &selecting("fields.a = '@entity'"))
    ));
    assert!(warnings(&rig).await.contains("@entity can never match"));
}

#[tokio::test]
async fn check_names_prismas_migrations_and_only_snapshots_that_can_come() {
    let rig = Rig::new("", "").await;
    rig.write("prisma/20260101_init/migration.sql", "CREATE TABLE t ()");
    let source =
        "[sources.shop]\nprovider = 'shopify'\nsecrets = 's'\napi = { shop = 'a.myshopify.com', token = 't' }\n";
    let handler =
        "[h]\nfields.id = '$.id'\nonce_per = 'id'\nsql = 'SELECT 1'\ntypes = ['orders/edited', 'refunds/create', ";
    for (more, count) in [("]", 1), ("'orders/paid']", 2)] {
        let handler = lab::handler_sections("team", &format!("{handler}{more}"));
        rig.configure(&format!("{source}[consumers.team]\nmigrations = 'prisma'\n{handler}"));
        let found = warnings(&rig).await;
        assert!(found.lines().count() == count && found.contains("migration.sql never runs"), "{found}");
    }
}

#[tokio::test]
async fn status_waits_for_an_event_whose_row_a_later_one_has_made() {
    let rig = Rig::new(CREDITS, &format!("{GRANT}\non_no_rows = 'wait'")).await;
    let (_run, url) = rig.serve("run").await;
    deliver(&url, &[of_user("paid", "in1", "ann"), of_user("linked", "cs", "ann")], 1).await;
    rig.settle().await;
    assert_eq!(rig.db.rows("SELECT owner FROM credits").await, ["ann"]);
}

#[tokio::test]
async fn an_event_that_changed_no_row_is_counted_and_shown_as_that() {
    let rig = Rig::new(&format!("{CREDITS}; INSERT INTO users VALUES ('ann')"), GRANT).await;
    let (_ingest, url) = rig.serve("ingest").await;
    // The failure between them has the first repeated.
    let paid = [("in1", "bob"), ("bad", "ann"), ("in2", "ann"), ("in3", "bob")];
    deliver(&url, &paid.map(|(invoice, user)| of_user("paid", invoice, user)), 1).await;
    let _consumer = rig.start("consume").await;
    let counts = rig.settle().await["handlers"][1].take();
    assert_eq!([&counts["applied"], &counts["no_rows"], &counts["dead"]], [3, 2, 1]);
    assert_eq!(rig.db.rows("SELECT event_id FROM hookonce.ledger WHERE no_rows ORDER BY 1").await, ["in1", "in3"]);
    rig.cli("status").await.expect(0, &["NO-ROWS"]);
    rig.cli("trace in1").await.expect(0, &["applied", "it changed no row"]);
}

#[tokio::test]
async fn the_drill_takes_names_as_they_are_written_and_refuses_unknown_ones() {
    let rig = Rig::new(SCHEMA, HANDLER).await;
    rig.write("setup.sql", r#"INSERT INTO "User" VALUES ('ann', 'cus_a')"#);
    export(&rig, &[subscription("a", 1, "cus_a", "active"), subscription("a", 2, "cus_a", "canceled")]);
    let drill = async |more: &str| rig.cli(format!("drill --file events.jsonl --setup setup.sql {more}").trim()).await;
    drill("").await.expect(0, &[r#"left out "Subscription".id (random"#]);
    drill("--ignore Subscription.id --ignore user")
        .await
        .expect(0, &[r#""Subscription".id (--ignore)"#, r#""User".id (--ignore)"#]);
    drill("--ignore Subscription.idd")
        .await
        .expect(2, &[r#"no such table or column; did you mean "Subscription.id"?"#]);
    drill("--ignore nonsense.col").await.expect(2, &["no such table or column"]);
}

#[tokio::test]
async fn the_drill_names_the_real_cause() {
    let rig = Rig::new(CREDITS, &GRANT.replace("NULL", "gen_random_uuid()")).await;
    export(&rig, &[of_user("linked", "cs", "ann"), of_user("paid", "in1", "ann")]);
    let cause = "team.grant changed no row for 0 events in order, and 1 when";
    let failed =
        rig.cli("drill --file events.jsonl").await.expect(1, &[cause, "on_no_rows = \"wait\"", "credits.id (random"]);
    assert!(!failed.out.contains("overwrites"));
    rig.handlers(&format!("{}\non_no_rows = 'wait'", GRANT.replace("NULL", "gen_random_uuid()")));
    rig.cli("drill --file events.jsonl").await.expect(0, &["credits.id (random"]);
}
