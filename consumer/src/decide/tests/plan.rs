//! What each event does in an upsert or in plain SQL, given those before it.

use super::batch::Batch;
use super::rig::{event, jobs, program};
use crate::decide::plan::Plan;
use crate::decide::slots::Slots;
use crate::model::job::Job;
use crate::model::program::Program;
use crate::model::redo::Mode;

fn upsert(keys: &str, more: &str) -> Program {
    program(&format!("[h]\nfields = {{ id = '@entity' }}\nupsert = {{ table = 't', key = 'id', {keys} }}\n{more}"))
}

#[test]
fn an_upsert_writes_only_what_is_above_the_last_applied() {
    let program = upsert("delete_on = 'gone'", "");
    for (log, turns, latest) in [
        ("a @1, b @3, c @2", "a writes, b writes, c is stale", "b"),
        ("x done @2, a @1", "a is stale", "x"),
        ("b @1, a @1, c @1", "b writes, a is stale, c writes", "c"),
        ("a @2, b @1 /other", "a writes, b writes", "a, b"),
        ("a @2 .gone, b @2, c @1", "a deletes, b is stale, c is stale", "a"),
        ("a @2 .gone, b @3", "a deletes, b writes", "b"),
        ("a @2 dies, b @1", "a is dead, b writes", "b"),
    ] {
        let ran = Batch::of(&program).run(log);
        assert_eq!((&*ran.turns, &*ran.latest), (turns, latest), "{log}");
    }
}

#[test]
fn with_missing_wait_an_event_waits_for_the_applications_row() {
    let program = upsert("missing = 'wait', delete_on = 'gone'", "");
    assert_eq!(Batch::of(&program).run("a").outcomes, "a waiting: t has no row with this key yet");
    Batch::of(&program).takes(&[("x done @2, a @1, b @3", "a is stale, b waits")]);
    Batch::of(&program)
        .on_row(Some(""))
        .takes(&[("a @1, b @2", "a updates, b updates"), ("a @1 .gone, b @2", "a deletes, b waits")]);
}

#[test]
fn an_adopted_row_has_its_columns_version_until_an_event_is_applied() {
    let program = upsert("adopt_version = 'at'", "");
    Batch::of(&program).takes(&[("a @1, b @2", "a inserts, b writes")]);
    Batch::of(&program).on_row(Some("")).takes(&[("a @1", "a updates")]);
    Batch::of(&program).on_row(Some("5")).takes(&[
        ("a @4, b @5, c @6, d @7", "a is stale, b is stale, c updates, d writes"),
        ("x done @1, a @2", "a writes"),
    ]);
    Batch::of(&upsert("adopt_version = 'at', missing = 'wait'", ""))
        .on_row(Some("5"))
        .takes(&[("a @2", "a is stale"), ("x done @1, a @2", "a updates")]);
}

#[test]
fn sql_runs_for_every_event_or_for_the_latest_and_never_for_a_snapshot() {
    let log = "a @2, b @1, c @3 .snapshot";
    Batch::of(&upsert("", "sql = 'SELECT 1'\napply = 'every'")).takes(&[(log, "a writes runs, b runs, c writes")]);
    Batch::of(&upsert("", "sql = 'SELECT 1'\napply = 'latest'")).takes(&[(log, "a writes runs, b is stale, c writes")]);
    Batch::of(&program("[h]\nsql = 'SELECT 1'\napply = 'latest'")).takes(&[(log, "a runs, b is stale")]);
}

#[test]
fn once_per_counts_only_a_success_whatever_announces_it() {
    let once = "fields = { id = '@entity' }\nonce_per = 'id'\nsql = 'SELECT 1'";
    Batch::of(&program(&format!("[h]\n{once}"))).takes(&[
        ("a, b, c /other", "a runs, b is skipped, c runs"),
        ("x done, a", "a is skipped"),
        ("a dies, b, c", "a is dead, b runs, c is skipped"),
        ("a .snapshot, b", "a runs, b is skipped"),
    ]);
    Batch::of(&program(&format!("[h]\n{once}\n[second]\n{once}"))).takes(&[("a", "a runs, a runs")]);
    Batch::of(&program(&format!("[h]\n{once}\nonce_scope = 's'\n[second]\n{once}\nonce_scope = 's'")))
        .takes(&[("a", "a runs, a is skipped")]);
    Batch::of(&upsert("", "sql = 'SELECT 1'\nonce_per = 'id'"))
        .takes(&[("a @2, b @3, c @1", "a writes runs, b writes, c is stale")]);
}

#[test]
fn an_event_without_effect_has_its_reason() {
    for (program, row, log, reasons) in [
        (upsert("", ""), None, "x done @2, a @1, b @3, c @2", "a newer:x, c newer:b"),
        (upsert("", "sql = 'SELECT 1'\napply = 'every'"), None, "a @2, b @1", ""),
        (upsert("adopt_version = 'at'", ""), Some("5"), "a @4", "a row"),
        (upsert("", "sql = 'SELECT 1'\nonce_per = 'id'"), None, "a @2, b @1", "b newer:a"),
        (program("[h]\nfields = { id = '@entity' }\nonce_per = 'id'\nsql = 'SELECT 1'"), None, "a, b", "b once:k"),
        (program("[h]\ntypes = 'paid'\nsql = 'SELECT 1'"), None, "a replayed", "a untaken"),
    ] {
        assert_eq!(Batch::of(&program).on_row(row).run(log).reasons, reasons, "{log}");
    }
}

#[test]
fn a_redo_runs_only_the_upsert_of_events_that_are_not_below_their_entitys_version() {
    for (keys, log, turns, latest) in [
        ("", "b done @2, a @1, b @2", "a is stale, b writes", "b"),
        ("", "b done @2, c @3, a @2", "c writes, a is stale", "c"),
        ("", "a @1", "a writes", "a"),
        // A mended `version` may give the last applied event a lower one.
        ("", "b done @2, b @1", "b writes", "b"),
        ("delete_on = 'gone'", "a @1 .gone", "a deletes", "a"),
        ("missing = 'wait'", "a @1", "a updates", "a"),
        ("adopt_version = 'at'", "a @1", "a is stale", ""),
        ("adopt_version = 'at'", "a done @1, a @1", "a writes", "a"),
    ] {
        let program = upsert(keys, "sql = 'SELECT 1'\napply = 'every'");
        let ran = Batch { mode: Mode::Redo, ..Batch::of(&program) }.run(log);
        assert_eq!((&*ran.turns, &*ran.latest), (turns, latest), "{log}");
    }
}

#[test]
fn a_forced_redo_runs_all_again_but_once_for_a_once_key_and_only_for_the_latest() {
    let sql = |more: &str| program(&format!("[h]\nfields = {{ id = '@entity' }}\nsql = 'SELECT 1'\n{more}"));
    let states = "states = { column = 's', transitions = [{ on = 'changed', from = 'none', to = 'x' }] }";
    for (program, log, turns) in [
        (sql(""), "a, b", "a runs, b runs"),
        (sql("once_per = 'id'"), "x done, a, b, c /other redone", "a runs, b is skipped, c is skipped"),
        (sql("once_per = 'id'"), "a second, b", "a is skipped, b runs"),
        (sql("apply = 'latest'"), "b done @2, a @1 applied, b @2", "a is stale, b runs"),
        (
            upsert("", &format!("sql = 'SELECT 1'\napply = 'latest'\n{states}")),
            "c done @3, a @1 applied, b @2, c @3",
            "a runs, b is stale, c updates runs",
        ),
        (sql("apply = 'latest'\nonce_per = 'id'"), "b done @2 redone, b @2", "b is skipped"),
        (upsert("", ""), "b done @2, a @1, b @2", "a is stale, b writes"),
        (upsert("", "sql = 'SELECT 1'\napply = 'every'"), "b done @2, a @1, b @2", "a runs, b writes runs"),
        (upsert("missing = 'wait'", ""), "a @1, b @2 /other discarded", "a updates, b waits"),
    ] {
        Batch { mode: Mode::Forced(1), ..Batch::of(&program) }.takes(&[(log, turns)]);
    }
}

#[test]
fn a_forecast_decides_every_job() {
    let (program, events) = (upsert("", ""), ["a @2", "b @1"].map(event));
    let jobs = jobs(&program, &events);
    let plan = Plan::new(&jobs, 2, &Default::default(), Mode::Forecast);
    let decided = plan.foresee(&plan.begin(vec![None], Vec::new(), Vec::new()));
    assert_eq!(Vec::from_iter(decided.iter().flatten().map(|(_, it)| it.outcome.name())), ["applied", "stale"]);
}

#[test]
fn a_stage_orders_its_own_objects_events_of_one_version() {
    Batch::of(&upsert("", "")).takes(&[
        ("a #2, b #1", "a writes, b is stale"),
        ("a #2, b #1 @1", "a writes, b writes"),
        ("a #2, b", "a writes, b writes"),
        ("a #2 .snapshot, b #1 .snapshot", "a writes, b writes"),
    ]);
    for (entity, turns) in [
        ("", "a runs, b is stale"),
        ("entity = '@entity'", "a runs, b is stale"),
        ("entity = '@type'", "a runs, b runs"),
    ] {
        Batch::of(&program(&format!("[h]\nsql = 'SELECT 1'\napply = 'latest'\n{entity}")))
            .takes(&[("a #2, b #1", turns)]);
    }
}

#[test]
fn an_overdue_event_is_tried_and_stands_in_nobodys_way_and_an_idle_one_is_counted() {
    let program = program("[h]\nsql = 'SELECT 1'");
    Batch::of(&program).takes(&[("a waiting waits age=86400, b waiting, c", "a waits, b runs, c runs")]);
    assert_eq!(Batch::of(&program).run("a idle, b, c idle").tally.no_rows, 2);
}

#[test]
fn entities_are_locked_in_order_each_with_the_version_of_its_last_event() {
    let (program, events) = (upsert("", ""), ["a /z", "b /k", "c /z"].map(event));
    let jobs = jobs(&program, &events);
    let last = Slots::new(jobs.iter().map(Job::versioned_entity)).last_versions(&jobs);
    let last = Vec::from_iter(last.iter().map(|(key, version)| (*key, &*version.unwrap().event_id)));
    assert_eq!(last, [(("k", 1), "b"), (("z", 1), "c")]);
}
