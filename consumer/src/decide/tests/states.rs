//! State machines, and the turns of their waiting events.

use super::batch::Batch;
use super::rig::program;
use crate::model::redo::Mode;

const ORDERS: &str = "[h]
    fields = { id = '@entity' }
    upsert = { table = 't', key = 'id' }
    states.column = 'state'
    states.transitions = [
      { on = 'placed', from = 'none', to = 'pending' },
      { on = 'paid', from = 'pending', to = 'paid' },
      { on = 'cancelled', from = 'pending', to = 'cancelled' },
      { on = 'shipped', from = 'paid', to = 'shipped' },
      { on = 'refunded', from = ['paid', 'shipped'], to = 'refunded', when = { '$.full' = true } },
      { on = ['paused', 'stopped'], from = 'paid', to = 'paused' },
      { on = 'resumed', from = 'paused', to = 'paid' },
      { on = 'stopped', from = 'cancelled', to = 'closed' },
    ]";

#[test]
fn the_state_of_the_users_row_decides() {
    let program = program(ORDERS);
    for (row, log, turns) in [
        (None, "a .placed", "a inserts pending"),
        (Some("none"), "a .placed", "a updates pending"),
        (Some("pending"), "a .paid, b .shipped", "a updates paid, b updates shipped"),
        (Some("pending"), "x done .placed @9, a .paid @1", "a updates paid"),
        (None, "a .paid", "a waits"),
        (Some("pending"), "a .placed", "a is stale"),
        (Some("shipped"), "a .placed", "a is stale"),
        (Some("cancelled"), "a .paid", "a is dead"),
        (Some("paid"), r#"a .refunded {"full":false}"#, "a is skipped"),
        (Some("paid"), r#"a .refunded {"full":true}"#, "a updates refunded"),
    ] {
        Batch::of(&program).on_row(row).takes(&[(log, turns)]);
    }
}

#[test]
fn an_event_that_moves_no_state_has_its_reason() {
    let program = program(ORDERS);
    for (row, log, reasons) in [
        ("shipped", "a .placed", "a state:shipped"),
        ("paid", "x done .resumed @5, a .paused @4", "a newer:x"),
        ("paid", r#"a .refunded {"full":false}"#, "a transition"),
        ("cancelled", "a .paid", ""),
    ] {
        assert_eq!(Batch::of(&program).on_row(Some(row)).run(log).reasons, reasons, "{log}");
    }
}

#[test]
fn on_a_cycle_an_event_that_is_older_than_the_last_applied_is_stale() {
    let program = program(ORDERS);
    Batch::of(&program).on_row(Some("paid")).takes(&[
        ("x done .resumed @5, a .paused @4", "a is stale"),
        ("x done .resumed @5, a .paused @5", "a updates paused"),
        ("x done .resumed @5, a .paused @6", "a updates paused"),
    ]);
    // Its other transition could never follow, but the event may have meant the one on the cycle.
    Batch::of(&program).on_row(Some("paused")).takes(&[("x done .paused @5, a .stopped @4", "a is stale")]);
    Batch::of(&program).on_row(Some("archived")).takes(&[
        ("x done .paused @5, a .stopped @4", "a is stale"),
        ("x done .paused @5, a .stopped @6", "a is dead"),
    ]);
}

#[test]
fn a_held_event_says_what_it_needs() {
    let program = program(ORDERS);
    for (row, why) in [
        ("pending", r#"waiting: the event is early: the state is "pending", and NEEDS"#),
        ("closed", r#"dead: the state is "closed", and NEEDS, which cannot follow it"#),
        ("odd", r#"dead: the state is "odd", which no transition names, and NEEDS"#),
    ] {
        let why = why.replace("NEEDS", r#"moving to "refunded" needs "paid" or "shipped""#);
        let ran = Batch::of(&program).on_row(Some(row)).run(r#"a .refunded {"full":true}"#);
        assert_eq!(ran.outcomes, format!("a {why}"));
    }
}

#[test]
fn with_jump_an_early_event_is_applied_at_once() {
    Batch::of(&program(&format!("{ORDERS}\nstates.jump = true")))
        .takes(&[("a .shipped, b .paid", "a inserts shipped, b is stale")]);
}

#[test]
fn a_row_that_the_application_has_moved_is_decided_again() {
    let program = program(ORDERS);
    Batch { peeked: Some("pending"), ..Batch::of(&program).on_row(Some("cancelled")) }
        .takes(&[("a .paid", "a finds another row, a is dead")]);
    Batch { peeked: None, ..Batch::of(&program).on_row(Some("pending")) }
        .takes(&[("a .paid", "a finds another row, a updates paid")]);
}

#[test]
fn sql_for_the_latest_runs_once_for_each_transition_whatever_announces_it() {
    let config = ORDERS.replace("on = 'paid'", "on = ['paid', 'snapshot']");
    let with = |apply| program(&format!("{config}\napply = '{apply}'\nsql = 'SELECT 1'"));
    Batch::of(&with("latest"))
        .on_row(Some("pending"))
        .takes(&[("a .snapshot, b .paid", "a updates paid runs, b is stale")]);
    Batch::of(&with("every")).on_row(Some("pending")).takes(&[("a .snapshot, b .paid", "a updates paid, b runs")]);
}

#[test]
fn after_a_move_the_waiting_events_that_are_no_longer_early_are_tried_oldest_first() {
    Batch::of(&program(ORDERS)).takes(&[
        (
            "a .shipped, b .paid, c .placed, x .placed /other",
            "a waits, b waits, c inserts pending, b updates paid, a updates shipped, x inserts pending",
        ),
        ("a waiting .paid @2, b waiting .cancelled @1, c .placed", "c inserts pending, b updates cancelled, a is dead"),
        ("a waiting .shipped, b waiting .shipped, c .placed", "c inserts pending"),
        ("a waiting .paid, x .placed /other", "x inserts pending"),
        ("a waiting .paid, b .placed dies", "b is dead"),
    ]);
}

#[test]
fn a_new_event_that_moves_nothing_wakes_nothing() {
    Batch::of(&program(ORDERS))
        .on_row(Some("pending"))
        .takes(&[("a waiting .paid @1, b .placed @2, c .shipped @3", "b is stale, c waits")]);
}

#[test]
fn on_a_timer_older_events_that_are_ready_go_first_and_each_is_tried_once() {
    Batch::of(&program(ORDERS)).on_row(Some("pending")).takes(&[
        ("a due .cancelled @2, b waiting .paid @1", "b updates paid, a is dead"),
        ("a due .cancelled @2, b due .paid @1", "b updates paid, a is dead"),
        ("a due .paid @2, b waiting .shipped @1", "a updates paid, b updates shipped"),
        ("a due .shipped @2, b waiting .paid @1 waits", "b waits, a waits"),
        ("a replayed .cancelled @2, b waiting .paid @1", "a updates cancelled, b is dead"),
    ]);
}

#[test]
fn an_event_whose_own_statement_waits_is_tried_once_after_each_move_and_four_times_at_most() {
    let program = program(&format!("{ORDERS}\napply = 'every'\nsql = 'SELECT 1'"));
    let batch = Batch::of(&program).on_row(Some("paid"));
    let ran = batch.run("w waiting .placed waits, a .paused, b .resumed, c .paused, d .resumed, e .paused");
    let (paused, paid) = ("updates paused runs", "updates paid runs");
    assert_eq!(
        ran.turns,
        format!("a {paused}, w waits, b {paid}, w waits, c {paused}, w waits, d {paid}, w waits, e {paused}")
    );
    batch.takes(&[(
        "v waiting .placed waits, w waiting .placed, a .shipped",
        "a updates shipped runs, v waits, w runs",
    )]);
}

#[test]
fn a_line_that_a_batch_could_not_finish_is_woken() {
    let program = program(ORDERS);
    for (log, turns, woken) in [
        ("a waiting .paid, b .placed", "b inserts pending, a updates paid", ""),
        ("a waiting .paid, b .placed stalls", "b inserts pending", "k in h"),
        ("a waiting .paid, u unloaded, b .placed", "b inserts pending, a updates paid", "k in h"),
        ("a waiting .shipped, u unloaded, b .placed", "b inserts pending", ""),
    ] {
        let ran = Batch::of(&program).run(log);
        assert_eq!((&*ran.turns, &*ran.woken), (turns, woken), "{log}");
    }
}

#[test]
fn a_slow_event_that_waits_again_is_left_to_its_timer() {
    let ran = Batch::of(&program(ORDERS)).run("a due .placed waits stalls");
    assert_eq!((&*ran.turns, &*ran.woken), ("a waits", ""));
}

#[test]
fn no_event_of_a_state_machine_counts_as_overtaken() {
    let ran = Batch::of(&program(ORDERS)).run("a waiting .paid @1, u unloaded, b .placed @2");
    assert_eq!((&*ran.outcomes, &*ran.overtaken, &*ran.passers), ("b applied, a applied", "", ""));
}

#[test]
fn a_redo_writes_the_columns_of_the_last_move_and_leaves_the_state() {
    let program = program(ORDERS);
    Batch { mode: Mode::Redo, ..Batch::of(&program) }.takes(&[
        ("b done .paid @2, a .placed @1, c .shipped @3", "a is stale, c is stale"),
        ("a .placed", "a is stale"),
        ("b done .paid @2, b .paid @2", "b updates"),
    ]);
}
