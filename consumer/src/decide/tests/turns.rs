//! Order while waiting, for handlers that keep the log's order.

use super::batch::Batch;
use super::rig::program;
use crate::decide::turns::to_load;
use crate::model::job::Waiter;

const SQL: &str = "[h]\nsql = 'SELECT 1'";

#[test]
fn a_batchs_own_events_run_once_each_in_the_logs_order() {
    Batch::of(&program(SQL)).takes(&[
        ("", ""),
        ("b @2, a @1, c /other", "b runs, a runs, c runs"),
        ("a dies, b", "a is dead, b runs"),
        ("a times-out, b", "a waits, b runs"),
        ("a waits, b /other", "a waits, b runs"),
    ]);
}

#[test]
fn waiting_events_are_tried_right_before_a_later_one_of_their_entity() {
    Batch::of(&program(SQL)).takes(&[
        ("a waiting @2, b waiting @1, c", "a runs, b runs, c runs"),
        ("a waiting, x /other, b", "x runs, a runs, b runs"),
        ("a waiting, x waiting /other, y /other, b", "x runs, y runs, a runs, b runs"),
        ("a waiting dies, b waiting, c", "a is dead, b runs, c runs"),
        ("a waiting times-out, b waiting, c, d", "a waits, b runs, c runs, d runs"),
        ("a needs=x, x /other, b", "a waits, x runs, a runs, b runs"),
    ]);
}

#[test]
fn the_first_that_still_waits_ends_the_tries_and_holds_up_nothing() {
    Batch::of(&program(SQL)).takes(&[
        ("a waiting waits, b waiting, c", "a waits, c rehearses, a waits, c runs"),
        ("a waiting, b waiting waits, c", "a runs, b waits, c rehearses, b waits, c runs"),
        ("a waits, b, c", "a waits, b rehearses, a waits, b runs, a waits, c rehearses, a waits, c runs"),
        ("a needs=b, b, c", "a waits, b rehearses, a waits, b runs, a runs, c runs"),
        ("a waits, b waits, c dies", "a waits, b waits, c is dead"),
    ]);
}

#[test]
fn a_row_that_appears_between_two_tries_does_not_let_the_later_event_pass() {
    Batch::of(&program(SQL)).takes(&[
        ("a waiting waits=1, b", "a waits, b rehearses, a runs, b runs"),
        ("a waits=1, b waits=1, c", "a waits, b waits, c rehearses, a runs, b runs, c runs"),
    ]);
}

#[test]
fn a_rehearsal_takes_no_once_key_and_an_event_without_effect_needs_none() {
    let once = program("[h]\nfields = { v = '$.v' }\nonce_per = 'v'\nsql = 'SELECT :v'");
    Batch::of(&once).takes(&[
        (r#"a waits {"v":1}, b {"v":2}"#, "a waits, b rehearses, a waits, b runs"),
        (r#"a waits=1 {"v":1}, b {"v":1}"#, "a waits, b rehearses, a runs, b is skipped"),
        (r#"x done {"v":2}, a waits {"v":1}, b {"v":2}"#, "a waits, b is skipped"),
    ]);
}

#[test]
fn timers_and_replays_keep_the_logs_order_within_an_entity() {
    Batch::of(&program(SQL)).takes(&[
        ("a waiting, b due, c waiting", "a runs, b runs"),
        ("a due, b waiting, c due", "a runs, b runs, c runs"),
        ("a waiting, b replayed, c waiting", "a runs, b runs"),
        ("a replayed, b due", "a runs, b runs"),
        ("a due waits, b due", "a waits, b rehearses, a waits, b runs"),
        ("a due waits, b due waits", "a waits, b waits"),
    ]);
}

#[test]
fn an_upsert_has_no_line_and_sql_for_the_latest_keeps_the_logs_order() {
    let upsert = program("[h]\nfields = { id = '@entity' }\nupsert = { table = 't', key = 'id' }");
    Batch::of(&upsert).takes(&[("a waits @1, b @2", "a waits, b writes")]);
    Batch::of(&program("[h]\napply = 'latest'\nsql = 'SELECT 1'"))
        .takes(&[("a waiting @2, b waiting @1, c @3", "a runs, b is stale, c runs")]);
}

#[test]
fn no_event_passes_waiting_ones_that_were_not_loaded_unless_one_before_them_still_waits() {
    Batch::of(&program(SQL)).takes(&[
        ("a waiting, b unloaded, c, d, x /other", "a runs, c is deferred, d is deferred, x runs"),
        ("a unloaded, b waiting, c", "c is deferred"),
        ("a due, b unloaded, c due", "a runs, c is deferred"),
        ("a waiting waits, b unloaded, c", "a waits, c rehearses, a waits, c runs"),
    ]);
}

#[test]
fn a_batch_whose_budget_is_spent_ends_with_the_event_that_it_has_begun() {
    let (one, two) = (program(SQL), program(&format!("{SQL}\n[second]\nsql = 'SELECT 2'")));
    for (program, log, turns, left) in [
        (&one, "a, b slow, c, d", "a runs, b runs", "c, d"),
        (&one, "a, b slow", "a runs, b runs", ""),
        (&two, "a slow, b", "a runs, a runs", "b, b"),
        (&one, "a waiting slow, b waiting, c, d", "a runs, b runs, c runs", "d"),
        (&one, "a waiting slow, x /other, b", "x runs, a runs", "b"),
    ] {
        let ran = Batch::of(program).run(log);
        assert_eq!((&*ran.turns, &*ran.left), (turns, left), "{log}");
    }
}

#[test]
fn an_overdrawn_batch_begins_no_more_waiting_events_and_lets_none_be_passed() {
    Batch::of(&program(SQL)).takes(&[
        ("a waiting stalls, b waiting, c", "a runs, c is deferred"),
        ("a waiting stalls, b", "a runs, b runs"),
        ("a waiting stalls waits, b", "a waits, b rehearses, a waits, b runs"),
    ]);
}

#[test]
fn the_first_of_every_line_is_loaded_before_any_second_up_to_2000_events_and_32_mib() {
    let load = |waiters: &[(i64, usize, usize)], each_max| {
        to_load(
            &Vec::from_iter(waiters.iter().map(|&(id, line, bytes)| Waiter { id, line, bytes, is_overdue: false })),
            each_max,
        )
    };
    let two_lines = [(4, 0, 1), (5, 0, 1), (6, 0, 1), (2, 1, 1), (9, 1, 1)];
    assert_eq!(load(&two_lines, 3), [2, 4, 5, 9, 6]);
    assert_eq!(load(&two_lines, 1), [2, 4]);
    assert!(load(&[], 1).is_empty());
    assert_eq!(load(&[(1, 0, 16 << 20), (2, 0, 16 << 20), (3, 0, 1)], 9), [1, 2]);
    assert_eq!(load(&[(1, 0, (32 << 20) - 1), (2, 0, 9), (3, 0, 1)], 9), [1, 2]);
    assert_eq!(load(&[(1, 0, 99 << 20), (2, 0, 1)], 9), [1]);
    assert_eq!(load(&Vec::from_iter((0..2001).map(|id| (id, 0, 1))), 9999).len(), 2000);
}
