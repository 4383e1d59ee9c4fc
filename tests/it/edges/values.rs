//! One value stops nothing, whatever error it causes.

use hookonce::{Error, Handler, Transaction};
use serde_json::{Value, json};

use super::application;
use crate::rig::*;

const EVENTS: &str = "SELECT event FROM effects ORDER BY 1";

fn good_bad_good(good: &str, bad: &str) -> Vec<Value> {
    (1..)
        .zip([good, bad, good])
        .map(|(n, v)| event(&format!("e{n}"), "t", &format!("x{n}"), n, json!({ "v": v })))
        .collect()
}

/// `check_value` raises the error whose code it is given.
const RAISING: &str = "
    CREATE TABLE effects (event text, v text);
    CREATE FUNCTION check_value(code text) RETURNS text LANGUAGE plpgsql
        AS 'BEGIN IF code <> ''ok'' THEN RAISE USING ERRCODE = code, MESSAGE = ''permission denied for this tenant''; END IF; RETURN code; END';";

fn inserting(expression: &str) -> String {
    format!("fields = {{ id = '@id', v = '$.v' }}\nsql = \"INSERT INTO effects VALUES (:id, {expression})\"\n")
}

#[tokio::test]
async fn a_value_that_looks_like_a_broken_deployment_is_a_dead_letter() {
    for (expression, good, bad) in [
        ("to_tsquery(:v)", "a", "a b"),
        (":v::text::regclass", "effects", "absent"),
        ("check_value(:v)", "ok", "0A000"),
        ("check_value(:v)", "ok", "XX000"),
        ("check_value(:v)", "ok", "42501"),
    ] {
        let rig = Rig::new(RAISING, &format!("[h]\n{}", inserting(expression))).await;
        let (_run, url) = rig.serve("run").await;
        deliver(&url, &good_bad_good(good, bad), 1).await;
        rig.db.until(EVENTS, &["e1", "e3"]).await;
        assert_eq!(rig.held().await, ["e2|h|dead"], "{bad}");
    }
}

#[tokio::test]
async fn a_row_level_policy_is_the_events_fault_and_a_missing_right_is_not() {
    let (db, role) = (Database::new("CREATE TABLE effects (event text, v text, turn serial)").await, unique("role"));
    db.run(&format!(
        "CREATE ROLE {role} LOGIN PASSWORD 'p'; GRANT CREATE ON DATABASE {} TO {role}; GRANT ALL ON effects TO {role};
        ALTER TABLE effects ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON effects USING (v = 'ours')",
        db.name
    ))
    .await;
    let url = format!("postgres://{role}:p@{}", db.url.split_once('@').unwrap().1);
    let rig = Rig::on(&services::SHARED.0, Database { url, ..db.clone() }, &format!("[h]\n{}", inserting(":v")));
    let (run, url) = rig.serve("run").await;
    deliver(&url, &good_bad_good("ours", "theirs"), 1).await;
    run.readiness(503, "permission denied for sequence").await;
    assert_eq!(rig.held().await, [""; 0]);
    db.run(&format!("GRANT USAGE ON effects_turn_seq TO {role}")).await;
    db.until(EVENTS, &["e1", "e3"]).await;
    assert_eq!(rig.held().await, ["e2|h|dead"]);
}

#[tokio::test]
async fn a_table_that_changes_under_a_running_consumer_is_no_events_fault() {
    let mut lab = Lab::new(RAISING, &format!("[h]\n{}", inserting(":v"))).await;
    for (turn, change) in ["ALTER TABLE effects ALTER v TYPE int USING 0", "DROP TABLE effects"].iter().enumerate() {
        let record = |id: &str| lab::record(&event(&format!("{id}{turn}"), "t", "x", 1, json!({ "v": "1" })));
        lab.engine.apply_all(&[record("before")], None, false).await.unwrap();
        lab.db.run(change).await;
        lab.engine.apply_all(&[record("after")], None, false).await.unwrap_err();
        assert_eq!(lab.errors().await, "", "{change}");
    }
}

#[tokio::test]
async fn an_event_that_conflicts_every_time_is_held() {
    let handlers = format!("[first]\n{}[h]\n{}", inserting("'first'"), inserting("check_value(:v)"));
    for code in ["40001", "40P01"] {
        let rig = Rig::new(RAISING, &handlers).await;
        let (_run, url) = rig.serve("run").await;
        deliver(&url, &good_bad_good("ok", code), 1).await;
        rig.db.until(EVENTS, &["e1", "e1", "e2", "e3", "e3"]).await;
        assert_eq!(rig.held().await, ["e2|h|waiting"]);
        rig.db.run("CREATE OR REPLACE FUNCTION check_value(code text) RETURNS text RETURN code").await;
        rig.db.until(EVENTS, &["e1", "e1", "e2", "e2", "e3", "e3"]).await;
    }
}

async fn calling(api: &Receiver, schema: &str, on_success: &str) -> Rig {
    let call =
        format!("[h]\nfields = {{ id = '@id', v = '$.v' }}\ncall = {{ to = 'api', on_success = \"{on_success}\" }}");
    Rig::new(schema, &(api.destination("api") + &call)).await
}

#[tokio::test]
async fn a_value_in_on_success_stops_no_destination() {
    for code in ["42601", "40001"] {
        let api = Receiver::accepting().await;
        let rig = calling(&api, RAISING, "INSERT INTO effects VALUES (:id, check_value(:v))").await;
        let (_run, url) = rig.serve("run").await;
        deliver(&url, &good_bad_good("ok", code), 1).await;
        rig.db.until(EVENTS, &["e1", "e3"]).await;
        rig.db.until("SELECT event_id, state FROM hookonce.entries", &["e2|dead"]).await;
        assert_eq!(api.count(), 3);
    }
}

#[tokio::test]
async fn a_destination_that_gets_nowhere_says_so_and_one_locked_row_holds_up_no_other_call() {
    let api = Receiver::accepting().await;
    let schema = "CREATE TABLE effects (event text, v text); INSERT INTO effects VALUES ('e1'), ('e2'), ('e3')";
    let rig = calling(&api, schema, "UPDATE effects SET v = :v WHERE event = :id").await;
    let (run, url) = rig.serve("run").await;
    let locker = application(&rig.db, "BEGIN; SELECT FROM effects WHERE event = 'e1' FOR UPDATE").await;
    deliver(&url, &good_bad_good("done", "done"), 1).await;
    rig.db.until("SELECT event FROM effects WHERE v = 'done' ORDER BY 1", &["e2", "e3"]).await;
    run.readiness(503, "destination team.api: how a call ended cannot be recorded").await;
    rig.cli("status").await.expect(0, &["calls to api are held up"]);
    drop(locker);
    run.readiness(200, "ready").await;
    assert!(!rig.cli("status").await.out.contains("held up"));
}

struct Checking;

impl Handler for Checking {
    async fn handle(&self, event: &hookonce::Event<'_>, transaction: &mut Transaction<'_>) -> Result<(), Error> {
        let query = sqlx::query("INSERT INTO effects VALUES ($1, check_value($2))").bind(event.id());
        query.bind(event.json::<Value>()?["v"].as_str()).execute(&mut *transaction).await?;
        Ok(())
    }
}

#[tokio::test]
async fn a_value_stops_no_rust_handler() {
    for (code, outcome) in [("42601", "dead"), ("40001", "waiting")] {
        let mut lab = Lab::with_code(RAISING, "[code]\nrust = 'code'", Checking).await;
        lab.apply(&good_bad_good("ok", code)).await;
        assert_eq!(lab.outcomes().await, ["e1|code|applied", &format!("e2|code|{outcome}"), "e3|code|applied"]);
    }
}

const HALF_A_PAIR: &str = r#"{"id":"e1","type":"t","entity":"x","at":1,"n":1,"note":"cut \ud83d","huge":1e999}"#;

fn noting(condition: &str) -> String {
    format!("{APPEND}[notes]\n{condition}\nfields.id = '@id'\nsql = \"INSERT INTO effects VALUES (:id, 2)\"\n")
}

#[tokio::test]
async fn a_value_that_one_handler_cannot_read_is_held_for_that_one_alone() {
    for wrong in ["when = { '$.note.text' = 'hi' }", "fields.x = '$.huge.x'"] {
        let rig = Rig::new(EFFECTS, &noting(wrong)).await;
        let (run, url) = rig.serve("run").await;
        assert_eq!(post(&url, HALF_A_PAIR).await.unwrap().status(), 200);
        rig.settle().await;
        assert_eq!(rig.held().await, ["e1|notes|dead"]);
        run.stop().await;
        rig.handlers(&noting("when = { '$.note' = { present = true } }"));
        let _run = rig.start("run").await;
        rig.cli("dlq replay --all").await.expect(0, &[]);
        rig.settle().await;
        assert_eq!(rig.db.rows("SELECT * FROM effects").await, ["e1|1", "e1|2"]);
    }
}

/// The first release held such a body as unreadable, and holds a record of a later envelope so.
#[tokio::test]
async fn an_unreadable_event_that_can_be_read_now_goes_to_its_handlers_when_replayed() {
    let rig = Rig::new(EFFECTS, &noting("")).await;
    let (_run, url) = rig.serve("run").await;
    deliver(&url, &[json!({ "no": "identity" })], 1).await;
    rig.settle().await;
    let record = lab::record(&numbered([7])[0]);
    let array = |parts: Vec<&[u8]>| {
        Vec::from_iter(parts.iter().map(|it| format!("'\\x{}'::bytea", hex::encode(it)))).join(", ")
    };
    let (names, values) = record.headers.iter().unzip();
    let (names, values, body) = (array(names), array(values), array(vec![&record.body]));
    rig.db
        .run(&format!(
            "UPDATE hookonce.held SET header_names = ARRAY[{names}], header_values = ARRAY[{values}], body = {body}"
        ))
        .await;
    rig.cli("dlq replay --all").await.expect(0, &["1 held event"]);
    deliver(&url, &numbered([8]), 1).await;
    rig.settle().await;
    assert_eq!(rig.db.rows("SELECT * FROM effects WHERE event = 'e7'").await, ["e7|7", "e7|2"]);
    assert_eq!(rig.held().await, [""; 0]);
    assert_eq!(rig.db.rows("SELECT count(*) FROM hookonce.ledger WHERE outcome = 'dead'").await, ["0"]);
}

also_on_the_built_in_log!(
    a_value_that_looks_like_a_broken_deployment_is_a_dead_letter,
    an_event_that_conflicts_every_time_is_held,
    a_value_that_one_handler_cannot_read_is_held_for_that_one_alone,
);
