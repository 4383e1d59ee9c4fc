//! What follows from a batch: timers, counts, who was overtaken, who is woken, and what is fetched.

use std::time::Duration;

use hookonce_schemas::envelope::{Event, Via};

use super::batch::Batch;
use super::rig::{UNREADABLE_ID, at, event, held, program};
use crate::decide::{route, settle};
use crate::model::job::Settled;
use crate::model::outcome::{Outcome, Tally};

const SQL: &str = "[h]\nsql = 'SELECT 1'";
const UPSERT: &str = "[h]
    fields = { id = '@entity', event = '@id', v = { path = '$.v', optional = true } }
    upsert = { table = 't', key = 'id' }";

#[test]
fn a_waiting_event_is_tried_after_a_quarter_of_its_age_between_1_s_and_5_min_and_at_wait_for() {
    let program = program(SQL);
    for (log, seconds) in [
        ("a waits", Some(1)),
        ("a due waits age=2", Some(1)),
        ("a due waits age=40", Some(10)),
        ("a due times-out age=40", Some(10)),
        ("a due waits age=7200", Some(300)),
        ("a due waits age=86393", Some(7)),
        ("a due waits age=86400", None),
        ("a due dies age=40", None),
        ("a due age=40", None),
    ] {
        assert_eq!(Batch::of(&program).run(log).retry_in, [seconds.map(Duration::from_secs)], "{log}");
    }
}

#[test]
fn after_wait_for_a_waiting_event_is_dead_but_still_wakes_with_its_entity() {
    let program = program(&format!("{SQL}\nwait_for = '1m'"));
    for (log, outcomes) in [
        ("a due waits age=59", "a waiting: no row"),
        ("a due waits age=60", "a dead: waited longer than 1m: no row"),
        ("a due waits age=61", "a dead: waited longer than 1m: no row"),
        ("a due dies age=61", "a dead: refused"),
        ("a due age=61", "a applied"),
    ] {
        assert_eq!(Batch::of(&program).run(log).outcomes, outcomes, "{log}");
    }
    assert_eq!(Batch::of(&program).run("a due waits age=60, b due dies age=60, c due waits").overdue, "a");
}

#[test]
fn each_event_is_counted_once_by_its_last_outcome() {
    let tally = Batch::of(&program(SQL)).run("a needs=b, b, c, d dies, e waits /other").tally;
    assert_eq!(tally, Tally { applied: 3, dead: 1, waiting: 1, ..Tally::default() });
}

#[test]
fn a_deferred_event_waits_if_it_is_new_and_else_stays_as_it_was() {
    let program = program(SQL);
    let new = Batch::of(&program).run("a unloaded, b, x /other");
    assert_eq!(new.outcomes, "b waiting: earlier events of its entity are being tried first, x applied");
    let due = Batch::of(&program).run("a unloaded, b due");
    assert_eq!((&*new.woken, &*due.woken, &*due.outcomes), ("k in h", "k in h", ""));
}

#[test]
fn an_event_counts_as_reconciled_if_it_is_news_that_no_webhook_brought() {
    let (plain, once) = (program(UPSERT), program(&format!("{UPSERT}\nonce_per = 'id'\nsql = 'SELECT 1'")));
    for (program, log, reconciled) in [
        (&plain, "a", 0),
        (&plain, "a polled, b polled /other", 2),
        (&plain, "x done @2, a polled @1", 1),
        (&plain, "a due polled", 0),
        (&plain, "a .snapshot", 1),
        (&plain, "x done @2, a .snapshot @3", 1),
        (&plain, "x done @2, a .snapshot @2", 0),
        (&plain, "x done @2, a .snapshot @1", 0),
        (&once, "x done @2, a .snapshot @2", 0),
        (&once, "x @2 dies, a .snapshot @2", 1),
    ] {
        assert_eq!(Batch::of(program).run(log).tally.reconciled, reconciled, "{log}");
    }
    let adopting = |more| program(&format!("{}\n{more}", UPSERT.replace("'id' }", "'id', adopt_version = 'at' }")));
    for (more, reconciled) in [("", 0), ("once_per = 'id'\nsql = 'SELECT 1'", 1)] {
        let ran = Batch::of(&adopting(more)).on_row(Some("5")).run("a .snapshot @4");
        assert_eq!(ran.tally.reconciled, reconciled, "{more}");
    }
}

#[test]
fn a_tie_is_counted_when_only_their_ids_separate_events_with_different_values() {
    let program = program(UPSERT);
    for (log, ties) in [
        (r#"a {"v":1}, b {"v":2}"#, 1),
        (r#"c {"v":1}, b {"v":2}, a {"v":3}"#, 2),
        (r#"a {"v":1}, b {"v":1}"#, 0),
        (r#"a {"v":1}, b {"v":2} @1"#, 0),
    ] {
        assert_eq!(Batch::of(&program).run(log).tally.ties, ties, "{log}");
    }
}

#[test]
fn a_tie_is_fetched_only_if_its_source_has_an_api_and_its_handler_would_see_the_snapshot() {
    let latest = "[h]\nfields = { v = '$.v' }\napply = 'latest'\nsql = 'SELECT :v'";
    for (config, has_api, is_fetched) in [
        (UPSERT, true, true),
        (UPSERT, false, false),
        (&format!("{UPSERT}\ntypes = 'order.*'"), true, true),
        (&format!("{UPSERT}\ntypes = 'order.paid'"), true, false),
        (latest, true, false),
    ] {
        let mut program = program(config);
        program.settings.fetchable.extend(has_api.then(|| "shop".to_owned()));
        let ran = Batch::of(&program).run(r#"a .order.paid {"v":1}, b .order.paid {"v":2}"#);
        let hints = Vec::from_iter(ran.hints.iter().map(hint));
        assert_eq!(hints, Vec::from_iter(is_fetched.then_some(("shop.hints", "b", Via::Tie))), "{config}");
        assert_eq!(ran.tally.ties, 1);
    }
}

fn hint(event: &Event) -> (&str, &str, Via) {
    (&event.envelope.source, &event.envelope.id, event.envelope.via)
}

#[test]
fn a_fetch_that_was_given_up_is_asked_for_again_once_its_dead_letter_is_gone() {
    let (program, given_up) = (program(SQL), |id| event(id).to_unfetched("shop", "503", at(5)));
    let held = [given_up("a"), given_up("b"), event("c")].map(|event| held(1, UNREADABLE_ID, event));
    let jobs = route::retries(&program, &held).0;
    let ends =
        jobs.iter().filter(|job| job.held.is_some()).zip([Outcome::Skipped, Outcome::dead(""), Outcome::Skipped]);
    let settled = Vec::from_iter(ends.map(|(job, outcome)| Settled {
        reason: None,
        job,
        outcome,
        overtaken_by: None,
        tied_with: None,
        no_rows: false,
        has_acted: false,
        retry_in: None,
    }));
    let hints = settle::fetches_again(&settled, at(9));
    assert_eq!(Vec::from_iter(hints.iter().map(hint)), [("shop.hints", "a", Via::Webhook)]);
    assert_eq!(hints[0].envelope.received_at, at(9));
}

#[test]
fn an_event_that_waited_records_the_first_later_one_that_was_applied_before_it() {
    let program = program(SQL);
    for (log, overtaken) in [
        ("a waiting, b, c", ""),
        ("a waits, b dies, x /other", ""),
        ("a waits, b, c", "a by b"),
        ("a needs=b, b, c", "a by b"),
        ("a waiting needs=c, b waiting, c, d", "a by c, b by c"),
        ("a needs=c, b, c, d", "a by b"),
        ("a due behind=z", "a by z"),
        ("a waiting waits behind=z, b", "a by z"),
    ] {
        assert_eq!(Batch::of(&program).run(log).overtaken, overtaken, "{log}");
    }
}

#[test]
fn waiting_events_that_were_not_tried_are_told_of_the_last_that_passed_them() {
    let program = program(SQL);
    for (log, passers) in [
        ("a waiting waits, b waiting, c, d, e dies", "d in k"),
        ("a waiting waits, b unloaded, c", "c in k"),
        ("a waiting waits, b waiting, c dies", ""),
        ("a waiting waits, b", ""),
    ] {
        assert_eq!(Batch::of(&program).run(log).passers, passers, "{log}");
    }
}

#[test]
fn an_applied_event_wakes_its_entity_in_the_handlers_that_wait_for_rows() {
    let upsert = |more| format!("fields = {{ id = '@entity' }}\nupsert = {{ table = 't', key = 'id', {more} }}");
    for (other, woken) in [
        ("sql = 'SELECT 1'\non_no_rows = 'wait'", "k in other, z in other"),
        ("rust = 'code'", "k in other, z in other"),
        (&upsert("missing = 'wait'"), "k in other, z in other"),
        ("sql = 'SELECT 1'\non_no_rows = 'dead'", ""),
        (&upsert(""), ""),
    ] {
        let program = program(&format!("{SQL}\n[other]\ntypes = 'rare'\n{other}"));
        assert_eq!(Batch::of(&program).run("a /z, b, c /z, d /x dies, e /y waits").woken, woken, "{other}");
    }
}

#[test]
fn a_task_counts_as_queued_and_leaves_its_once_key_to_the_worker() {
    let program = program("[h]\nfields = { v = '@entity' }\nonce_per = 'v'\napply = 'latest'\ntask = 't'");
    let ran = Batch::of(&program).run("a @2, b @3, c @1");
    assert_eq!(ran.tally, Tally { queued: 2, stale: 1, ..Tally::default() });
}
