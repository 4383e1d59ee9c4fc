//! Handlers in Rust, through the public API alone.

#[path = "../../examples/refunds/refund.rs"]
mod refund;

use std::path::Path;
use std::time::Duration;

use hookonce::{App, Call, Error, Event, Handler, Outcome, Transaction, Trial};
use hookonce_consumer::rust::Code;
use hookonce_consumer::{Engine, Fault, Role};
use serde_json::{Value, json};

use crate::rig::*;

/// Writes its row and enqueues its call, and then misbehaves as the event's type says.
struct Unruly;

impl Handler for Unruly {
    async fn handle(&self, event: &Event<'_>, transaction: &mut Transaction<'_>) -> Result<(), Error> {
        sqlx::query("INSERT INTO effects VALUES ($1, 1)").bind(event.id()).execute(&mut *transaction).await?;
        transaction.call(Call::to("api").path(["of", event.id()]).form(&json!({ "a b": "c&d" })));
        let swallowed = match event.event_type() {
            "swallow" => "INSERT INTO effects VALUES ('x', -1)",
            "commit" => "COMMIT",
            "smuggle" => "SELECT ';'; /* */ END",
            "release" => "RELEASE handler",
            "procedure" => "CALL committing()",
            "orphan" => "INSERT INTO children VALUES (1)",
            "typo" => "SELECT * FROM absent",
            "panic" => panic!("no order 4711"),
            "error" => return Err("x".parse::<i32>().unwrap_err().into()),
            "wait" => return Err(Error::wait("not yet")),
            "hang" => std::future::pending().await,
            "abandon" => {
                let failing = sqlx::query("SELECT 1 / (count(*) - 1) FROM pg_sleep(0.3)").execute(&mut *transaction);
                let _ = tokio::time::timeout(Duration::from_millis(100), failing).await;
                return Ok(());
            }
            "astray" => {
                transaction.call(Call::to("api").path([".."]));
                return Ok(());
            }
            _ => return Ok(()),
        };
        let _ = sqlx::raw_sql(swallowed).execute(&mut *transaction).await;
        Ok(())
    }
}

const SCHEMA: &str = "
    CREATE TABLE effects (event text, n int CHECK (n >= 0));
    CREATE TABLE things (id text PRIMARY KEY);
    CREATE TABLE parents (id int PRIMARY KEY);
    CREATE TABLE children (parent int REFERENCES parents DEFERRABLE INITIALLY DEFERRED);
    CREATE PROCEDURE committing() LANGUAGE plpgsql AS 'BEGIN COMMIT; END'";
const UNRULY: &str = "[destinations.api]
    [unruly]
    fields.id = '@id'
    upsert = { table = 'things', key = 'id' }
    apply = 'every'
    rust = 'unruly'
    [plain]
    fields.id = '@id'
    sql = 'INSERT INTO effects VALUES (:id, 2)'";

async fn lab() -> Lab {
    let db = Database::new(SCHEMA).await;
    let mut settings = lab::settings(&db, UNRULY);
    Code::new(Unruly).attach(&mut settings.handlers["unruly"]);
    Lab { engine: Engine::new("team", &settings, Role::Live).unwrap(), db }
}

fn of_types(types: &[&str]) -> Vec<Value> {
    types.iter().map(|kind| event(kind, kind, kind, 1, json!({}))).collect()
}

#[tokio::test]
async fn a_handler_cannot_commit_and_one_that_fails_in_any_way_loses_nothing() {
    let mut lab = lab().await;
    let held = [
        ("swallow", "dead|new row for relation \"effects\" violates check"),
        ("commit", "dead|a handler can run"),
        ("smuggle", "dead|a handler can run"),
        ("release", "dead|a handler can run"),
        ("orphan", "waiting|insert or update on table \"children\""),
        ("panic", "dead|the handler panicked: no order 4711"),
        ("error", "dead|invalid digit"),
        ("wait", "waiting|not yet"),
        ("abandon", "dead|division by zero"),
        ("astray", "dead|a part of the call's path"),
        ("hang", "waiting|the handler took over 8 s"),
    ];
    let types = [&["first"][..], &held.map(|it| it.0)[..5], &["middle"], &held.map(|it| it.0)[5..], &["last"]].concat();
    lab.apply(&of_types(&types)).await;

    for (id, expected) in held {
        let found = lab.db.rows(&format!("SELECT state, error FROM hookonce.held WHERE event_id = '{id}'")).await;
        assert!(found.len() == 1 && found[0].starts_with(expected), "{id}: {found:?}");
    }
    for query in ["event FROM effects WHERE n = 1", "id FROM things", "event_id FROM hookonce.calls"] {
        assert_eq!(lab.db.rows(&format!("SELECT {query} ORDER BY 1")).await, ["first", "last", "middle"], "{query}");
    }
    assert_eq!(lab.db.rows("SELECT event FROM effects WHERE n = 2").await, types);
    assert_eq!(
        lab.db.rows("SELECT path, body FROM hookonce.outbox ORDER BY id LIMIT 1").await,
        ["/of/first|a+b=c%26d"]
    );
    assert_eq!(lab.db.rows("SELECT count(*) FROM hookonce.held WHERE cause LIKE '%4711%'").await, ["0"]);
}

#[tokio::test]
async fn sql_that_fits_no_event_holds_the_position() {
    let mut lab = lab().await;
    for kind in ["typo", "procedure"] {
        let events: Vec<_> = of_types(&["fine", kind]).iter().map(lab::record).collect();
        assert!(matches!(lab.engine.apply_all(&events, None, false).await, Err(Fault::Outage(_))), "{kind}");
        assert_eq!(lab.db.rows("SELECT count(*) FROM effects").await, ["0"]);
    }
    assert_eq!(lab.apply(&numbered(0..300)).await["unruly"].applied, 300);
}

#[tokio::test]
async fn a_trial_needs_only_a_database() {
    let (db, config) = (Database::new("").await, Path::new(ROOT).join("examples/refunds/hookonce.toml"));
    let mut trial = App::new().handler("refund", refund::Refund).trial(&config, "refunds", &db.url).await.unwrap();
    let deliver = async |trial: &mut Trial, id: &str, kind: &str, order: &str| {
        let lines = json!([{ "cents": 1000, "opened": true }]);
        let body = json!({ "id": id, "type": kind, "order": order, "at": 1, "cents": 1000, "lines": lines });
        trial.deliver("shop", &[], body.to_string()).await.unwrap().into_values().collect::<Vec<_>>()
    };
    assert_eq!(deliver(&mut trial, "a", "order.paid", "o/1").await, [Outcome::Applied]);
    assert_eq!(deliver(&mut trial, "b", "order.returned", "o/1").await, [Outcome::Applied]);
    assert_eq!(deliver(&mut trial, "b", "order.returned", "o/1").await, [Outcome::Duplicate]);
    let too_much = Outcome::Dead("the refund is more than is left of the payment".to_owned());
    assert_eq!(deliver(&mut trial, "c", "order.returned", "o/1").await, [too_much]);
    assert!(matches!(deliver(&mut trial, "d", "order.returned", "o2").await[..], [Outcome::Waiting(_)]));
    assert_eq!(deliver(&mut trial, "e", "order.shipped", "o2").await, []);
    let calls = trial.calls().await.unwrap();
    assert_eq!(
        Vec::from_iter(calls.iter().map(|it| (&*it.path, &*it.body))),
        [("/orders/o%2F1/refunds", r#"{"cents":900}"#)]
    );

    let lacking = App::new().trial(&config, "refunds", &db.url).await.err().unwrap().to_string();
    assert!(lacking.contains("no Rust handler \"refund\""), "{lacking}");
}

#[tokio::test]
async fn the_example_program_has_every_command() {
    let (api, mut rig) = (Receiver::accepting().await, Rig::new("", "").await);
    rig.program = rig.program.with_file_name("examples/refunds");
    assert!(rig.program.exists(), "run `cargo build --examples` first");
    let folder = format!("{ROOT}/examples/refunds");
    let (config, url, brokers, prefix) =
        (format!("{folder}/hookonce.toml"), rig.db.url.clone(), rig.brokers.clone(), rig.prefix.clone());
    for (name, value) in [
        ("HOOKONCE_CONFIG", &*config),
        ("DATABASE_URL", &url),
        ("KAFKA_BROKERS", &brokers),
        ("TOPIC_PREFIX", &prefix),
        ("PAYMENTS_URL", &api.url),
        ("INGEST_LISTEN", "127.0.0.1:0"),
    ] {
        rig.set(name, value);
    }
    let (_run, url) = rig.serve("run").await;
    rig.set("INGEST_LISTEN", url.trim_start_matches("http://"));
    rig.write("events.jsonl", std::fs::read(format!("{folder}/events.jsonl")).unwrap());
    rig.cli("send shop events.jsonl --times 3").await.expect(0, &[]);
    rig.settle().await;
    assert_eq!(api.wait_for(1).await[0].body, r#"{"cents":2300}"#);
    assert_eq!(rig.db.rows("SELECT refunded, (SELECT count(*) FROM hookonce.calls) FROM payments").await, ["2300|1"]);
    rig.cli("drill --since 1h --against-live").await.expect(0, &[]);
}
