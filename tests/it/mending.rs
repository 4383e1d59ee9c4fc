//! A wrong handler is deployed, and its data is put right with the documented commands.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::rig::*;

const SCHEMA: &str = "CREATE TABLE users (id text PRIMARY KEY); INSERT INTO users VALUES ('ann');
    CREATE TABLE credits (owner text, invoice text, amount int CHECK (amount >= 0))";
const GRANT: &str = "
    [grant]
    fields = { invoice = '@entity', user = '$.user', amount = '$.amount' }
    once_per = 'invoice'
    sql = 'INSERT INTO credits SELECT id, :invoice, :amount FROM users WHERE id = :user'
";
const CREDITS: &str = "SELECT * FROM credits ORDER BY invoice, amount";
const FORCE: &str = "replay --consumer team --redo grant --force";

fn paid(id: &str, invoice: &str, user: &str, amount: i64) -> Value {
    event(id, "paid", invoice, 1, json!({ "user": user, "amount": amount, "tax": 1 }))
}

async fn receive(rig: &Rig, bodies: &[Value]) -> Process {
    let (run, url) = rig.serve("run").await;
    deliver(&url, bodies, 1).await;
    rig.settle().await;
    run
}

async fn deploy(rig: &Rig, run: Process, handlers: &str) -> Process {
    run.stop().await;
    rig.handlers(handlers);
    rig.start("run").await
}

async fn force(rig: &Rig, arguments: &str) -> Output {
    rig.cli(&format!("{FORCE} {arguments}")).await
}

async fn counts<const N: usize>(rig: &Rig, names: [&str; N]) -> [Value; N] {
    let handler = rig.settle().await["handlers"][0].take();
    names.map(|name| handler[name].clone())
}

/// Gives what the terminal showed.
async fn on_a_terminal(rig: &Rig, line: &str, answer: &'static str) -> String {
    let mut script = Command::new("script");
    script.args(["-qc", &format!("'{}' {line}", rig.program.display()), "/dev/null"]).current_dir(&rig.dir);
    let mut child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut typed = child.stdin.take().unwrap();
    writeln!(typed, "{answer}").unwrap();
    let shown = tokio::task::spawn_blocking(|| child.wait_with_output()).await.unwrap().unwrap();
    String::from_utf8(shown.stdout).unwrap()
}

#[tokio::test]
async fn a_wrong_sql_handler_is_mended_and_run_again_once_for_each_once_key() {
    let rig = Rig::new(SCHEMA, &GRANT.replace("$.amount", "$.tax")).await;
    let events = [paid("e1", "in1", "ann", 10), paid("e2", "in1", "ann", 10), paid("e3", "in2", "ann", 20)];
    let run = receive(&rig, &[&events[..], &events[..]].concat()).await;
    let _run = deploy(&rig, run, GRANT).await;
    rig.cli("replay --consumer team --redo grant --since 1h").await.expect(2, &["--force"]);
    force(&rig, "--since 1h --dry-run").await.expect(0, &["for 2 events, of which 2 had an effect before"]);
    assert_eq!(rig.db.rows(CREDITS).await, ["ann|in1|1", "ann|in2|1"]);

    let mut undo = rig.command("sql");
    undo.arg("DELETE FROM credits");
    Output::of(undo).await.expect(0, &[]);
    force(&rig, "--since 1h").await.expect(0, &["Nothing is undone", "ran again for 2 events"]);
    assert_eq!(rig.db.rows(CREDITS).await, ["ann|in1|10", "ann|in2|20"]);
    assert_eq!(counts(&rig, ["applied", "skipped"]).await, [2, 1]);
    rig.cli("dlq history").await.expect(0, &["redo --force", "--handler grant"]);
    // The effect of its invoice was another event's.
    force(&rig, "--event e2").await.expect(0, &["ran again for 0 events"]);
    force(&rig, "--event e3 nothing --dry-run").await.expect(1, &["for 1 event,", "the log has no event nothing"]);
}

#[tokio::test]
async fn credits_for_a_user_who_was_not_linked_are_granted_afterwards_and_no_others() {
    let rig = Rig::new(SCHEMA, GRANT).await;
    let events =
        [("e1", "in1", "ann"), ("e2", "in2", "bob"), ("e3", "in2", "bob"), ("e4", "in3", "bob"), ("e5", "in3", "bob")];
    let _run = receive(&rig, &events.map(|(id, invoice, user)| paid(id, invoice, user, 5))).await;
    force(&rig, "--since start --no-rows")
        .await
        .expect(0, &["2 events, of which 0 had", "changed no row for 2 events"]);
    rig.db.run("INSERT INTO users VALUES ('bob')").await;
    // The other event of that invoice has the effect, so the first is no longer due.
    force(&rig, "--event e5").await.expect(0, &["1 event, of which 0 had"]);
    for events in ["1 event", "0 events"] {
        force(&rig, "--since start --no-rows").await.expect(0, &[&format!("ran again for {events}")]);
        assert_eq!(rig.db.rows(CREDITS).await, ["ann|in1|5", "bob|in2|5", "bob|in3|5"]);
    }
    assert!(!rig.cli("trace e2").await.out.contains("no row"));
}

#[tokio::test]
async fn it_takes_held_and_discarded_events_and_none_without_a_ledger_row() {
    let rig = Rig::new(SCHEMA, GRANT).await;
    let run =
        receive(&rig, &[paid("e1", "in1", "ann", -1), paid("e2", "in2", "ann", -2), paid("e3", "in3", "ann", 3)]).await;
    rig.cli("dlq discard e1").await.expect(0, &[]);
    run.stop().await;
    let (_ingest, url) = rig.serve("ingest").await;
    deliver(&url, &[paid("e4", "in4", "ann", 4)], 1).await;
    force(&rig, "--since start").await.expect(1, &["e1 was not redone", "tries the failed events again"]);
    assert_eq!(rig.held().await, ["e2|grant|dead"]);

    // No other redo ends it, or takes its place unasked.
    force(&rig, "--since start --no-rows").await.expect(0, &["ran again for 0 events"]);
    force(&rig, "--since 1h").await.expect(1, &["with --since start has not ended", "--restart"]);
    force(&rig, "--since 1h --restart --dry-run").await.expect(0, &["for 3 events, of which 1 had"]);
    rig.handlers(&GRANT.replace(":amount", "abs(:amount::int)"));
    force(&rig, "--since start").await.expect(0, &["This goes on with", "ran again for 2 events"]);
    assert_eq!(rig.db.rows(CREDITS).await, ["ann|in1|1", "ann|in2|2", "ann|in3|3", "ann|in3|3"]);
    let _consumer = rig.start("consume").await;
    deliver(&url, &[paid("e5", "in1", "ann", 1)], 1).await;
    assert_eq!(counts(&rig, ["applied", "skipped", "dead", "discarded"]).await, [4, 1, 0, 0]);
}

#[tokio::test]
async fn a_redo_that_stays_open_can_be_given_up_and_a_discarded_event_spends_no_key_twice() {
    let rig = Rig::new(SCHEMA, GRANT).await;
    let _run =
        receive(&rig, &[paid("e1", "in1", "ann", -1), paid("e2", "in1", "ann", 1), paid("e3", "in2", "ann", -2)]).await;
    rig.cli("dlq discard e1").await.expect(0, &[]);
    force(&rig, "--event e1").await.expect(0, &["ran again for 0 events"]);
    for (more, count) in [("", "2"), ("", "2"), (" --restart", "3")] {
        force(&rig, &format!("--since start{more}")).await.expect(1, &["e3 was not redone"]);
        assert_eq!(rig.db.rows("SELECT count(*) FROM credits").await, [count]);
    }
}

#[tokio::test]
async fn only_the_latest_runs_again_and_a_shared_scope_is_refused() {
    let latest = GRANT.replace("once_per = 'invoice'", "apply = 'latest'");
    let rig = Rig::new(SCHEMA, &latest).await;
    let _run = receive(
        &rig,
        &[1, 3, 2].map(|at| event(&format!("e{at}"), "t", "in", at, json!({ "user": "ann", "amount": at }))),
    )
    .await;
    force(&rig, "--since start").await.expect(0, &["ran again for 1 event"]);
    assert_eq!(rig.db.rows("SELECT amount FROM credits").await, ["1", "3", "3"]);
    rig.handlers(&format!("{GRANT}{}once_scope = 'grant'", GRANT.replace("[grant]", "[other]")));
    force(&rig, "--since start").await.expect(2, &["shares its once_scope with \"other\""]);
}

#[tokio::test]
async fn a_scope_that_only_a_former_name_shares_is_refused_too() {
    let other = format!("{}once_scope = 'first'\n", GRANT.replace("[grant]", "[other]"));
    let rig = Rig::new(SCHEMA, &format!("{other}{GRANT}renamed_from = 'first'")).await;
    let _run = receive(&rig, &[paid("e1", "in1", "ann", 1)]).await;
    rig.handlers(&format!("{other}{GRANT}"));
    force(&rig, "--since start").await.expect(2, &["shares its once_scope with \"other\""]);
}

#[tokio::test]
async fn a_redo_that_is_killed_goes_on_and_repeats_nothing() {
    let gated = APPEND
        .replace("[append]", "[grant]")
        .replace("INSERT", "SELECT pg_advisory_xact_lock_shared(:n::bigint); INSERT");
    let rig = Rig::new(EFFECTS, "").await;
    rig.configure(&format!("{SHOP}[consumers.team]\nbatch_size = 10\n{}", lab::handler_sections("team", &gated)));
    let run = receive(&rig, &[numbered(1..=40), numbered(1..=40)].concat()).await;
    let mut gate = <sqlx::PgConnection as sqlx::Connection>::connect(&rig.db.url).await.unwrap();
    database::rows(&mut gate, "SELECT pg_advisory_lock(25)").await.unwrap();
    let redo = rig.spawn(&format!("{FORCE} --since 1h"));
    rig.db.until("SELECT count(*) FROM effects", &["60"]).await;
    redo.signal("KILL");
    drop((redo, gate));
    deliver(&run.url("ingest").await, &numbered([41]), 1).await;
    rig.settle().await;
    force(&rig, "--since 1h").await.expect(0, &["This goes on with", "ran again for 20 events"]);
    let times =
        "SELECT times, count(*) FROM (SELECT count(*) AS times FROM effects GROUP BY event) it GROUP BY 1 ORDER BY 1";
    assert_eq!(rig.db.rows(times).await, ["1|1", "2|40"]);
    assert_eq!(rig.db.rows("SELECT count(*) FROM hookonce.redone").await, ["0"]);
}

#[tokio::test]
async fn a_forced_redo_and_a_bulk_discard_ask_on_a_terminal() {
    let rig = Rig::new(SCHEMA, GRANT).await;
    let _run =
        receive(&rig, &[paid("e1", "in1", "ann", 1), paid("e2", "in2", "ann", -1), paid("e3", "in3", "ann", -1)]).await;
    for (answer, credits, held) in [("", "1", 2), ("n", "1", 2), ("y", "2", 0)] {
        let shown = on_a_terminal(&rig, &format!("{FORCE} --event e1"), answer).await;
        assert!(shown.contains("1 had an effect before") && shown.contains("Run it? [y/N]"), "{shown}");
        assert_eq!(rig.db.rows("SELECT count(*) FROM credits").await, [credits]);
        assert!(on_a_terminal(&rig, "dlq discard --all", answer).await.contains("Discard 2 held events?"));
        assert_eq!(rig.held().await.len(), held);
    }
    assert!(on_a_terminal(&rig, &format!("{FORCE} --event e1 --yes"), "n").await.contains("ran again for 1 event"));
}

#[tokio::test]
async fn commands_say_when_the_running_handlers_differ_from_the_file() {
    let rig = Rig::new(SCHEMA, GRANT).await;
    let run = receive(&rig, &[paid("e1", "in1", "ann", -1)]).await;
    let commands = ["status", "dlq replay --all --dry-run", "replay --consumer team --since start"];
    let mended = GRANT.replace(":amount", "abs(:amount::int)");
    rig.handlers(&mended);
    for command in commands {
        rig.cli(command).await.expect(0, &["running handlers", "differ from the config"]);
    }
    let _run = deploy(&rig, run, &mended).await;
    for command in commands {
        let output = rig.cli(command).await;
        assert!(!(output.out + &output.err).contains("differ"), "{command}");
    }
    rig.cli("status --wait").await.expect(0, &["team has 1 dead and 0 waiting"]);
}

/// It answers with this status.
async fn receiver(status: u16) -> (Receiver, Arc<AtomicU16>) {
    let status = Arc::new(AtomicU16::new(status));
    let answer = status.clone();
    let answer =
        move |_| std::future::ready((StatusCode::from_u16(answer.load(Ordering::SeqCst)).unwrap(), String::new()));
    (Receiver::start(answer).await, status)
}

fn calling(api: &Receiver, fields: &str) -> String {
    format!(
        "{}[grant]\nfields = {{ invoice = '@entity', {fields} }}\ncall = {{ to = 'api', key = '{{invoice}}' }}",
        api.destination("api")
    )
}

#[tokio::test]
async fn a_wrong_call_that_was_sent_goes_again_only_with_a_new_key() {
    let (api, _) = receiver(200).await;
    let rig = Rig::new("", &calling(&api, "amount = '$.tax'")).await;
    let run = receive(&rig, &[paid("e1", "in1", "ann", 10)]).await;
    rig.db.until("SELECT count(status) FROM hookonce.calls", &["1"]).await;
    let run = deploy(&rig, run, &calling(&api, "amount = '$.amount'").replace("'{invoice}'", "'v2-{invoice}'")).await;
    force(&rig, "--event e1").await.expect(0, &["1 of them had a call that was sent", "only with --new-key"]);
    let run = deploy(&rig, run, &calling(&api, "amount = '$.amount'")).await;
    force(&rig, "--event e1").await.expect(0, &["only with --new-key"]);
    assert_eq!(rig.db.rows("SELECT count(*) FROM hookonce.calls").await, ["1"]);

    force(&rig, "--event e1 --new-key").await.expect(0, &["Each goes again"]);
    let seen = api.wait_for(2).await;
    assert_eq!(Vec::from_iter(seen.iter().map(|it| it.json()["amount"].clone())), [1, 10]);
    assert_ne!(seen[0].headers["idempotency-key"], seen[1].headers["idempotency-key"]);
    // The key still makes one call, whichever events ask for it.
    deliver(&run.url("ingest").await, &[paid("e2", "in1", "ann", 10)], 1).await;
    assert_eq!(counts(&rig, ["applied", "dead"]).await, [2, 0]);
    assert_eq!(rig.db.rows("SELECT count(*) FROM hookonce.calls").await, ["2"]);
}

#[tokio::test]
async fn a_wrong_call_that_was_refused_is_written_anew_under_its_key() {
    let (api, status) = receiver(422).await;
    let rig = Rig::new("", &calling(&api, "amount = '$.tax'")).await;
    let run = receive(&rig, &[1, 2, 3, 4].map(|n| paid(&format!("e{n}"), &format!("in{n}"), "ann", n * 10))).await;
    let dead = "SELECT count(*) FROM hookonce.outbox WHERE dead";
    rig.db.until(dead, &["4"]).await;
    status.store(200, Ordering::SeqCst);
    let run = deploy(&rig, run, &calling(&api, "amount = '$.amount', user = '$.nobody'")).await;
    rig.cli("dlq replay e1").await.expect(0, &[]);
    rig.settle().await;
    rig.cli("dlq show e1").await.expect(0, &["cannot be written with today's config", "$.nobody"]);

    let _run = deploy(&rig, run, &calling(&api, "amount = '$.amount', user = '$.user'")).await;
    // As version 1 stored it.
    rig.db.run("UPDATE hookonce.outbox SET event = NULL WHERE entity = 'in2'").await;
    rig.cli("dlq replay e1 e2").await.expect(0, &[]);
    rig.settle().await;
    rig.cli("dlq show e2").await.expect(0, &["--redo grant --force"]);
    rig.cli("dlq discard e3").await.expect(0, &[]);
    force(&rig, "--event e2 e3").await.expect(0, &[]);
    force(&rig, "--event e4 --new-key").await.expect(0, &[]);
    let mut sent =
        Vec::from_iter(api.wait_for(8).await[4..].iter().map(|it| (it.json(), it.headers["idempotency-key"].clone())));
    sent.sort_by_key(|(body, _)| body["amount"].as_i64());
    for (n, (body, key)) in (1..).zip(sent) {
        assert_eq!(body, json!({ "invoice": format!("in{n}"), "amount": n * 10, "user": "ann" }));
        assert_eq!(key == format!("in{n}"), n < 4);
    }
    rig.db
        .until("SELECT sent, discarded, (SELECT count(*) FROM hookonce.outbox) FROM hookonce.destinations", &["4|1|0"])
        .await;
}

#[tokio::test]
async fn a_revoked_key_holds_the_destination_as_an_outage_does() {
    let (api, status) = receiver(401).await;
    let rig = Rig::new("", &calling(&api, "amount = '$.amount'")).await;
    let _run = receive(&rig, &[paid("e1", "in1", "ann", 1), paid("e2", "in2", "ann", 2)]).await;
    rig.db
        .until(
            "SELECT count(*) FROM hookonce.outbox WHERE status = 401 AND NOT dead AND key_expires_at IS NULL",
            &["2"],
        )
        .await;
    rig.cli("status").await.expect(0, &["calls to api are held up", "401; check the destination's credentials"]);
    status.store(200, Ordering::SeqCst);
    rig.db.until("SELECT sent FROM hookonce.destinations", &["2"]).await;
    assert_eq!(rig.settle().await["destinations"][0]["trouble"], Value::Null);
}
