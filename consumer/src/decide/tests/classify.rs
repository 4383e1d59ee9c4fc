//! Whose fault a failure is, and what its dead letter says.

use super::rig::{event, intent, program, told};
use crate::decide::classify::{Circumstances, Finding, fault, find, hold};
use crate::error::{Failure, Fault};
use crate::model::outcome::Outcome;

fn failure(sqlstate: &str, message: &str) -> Failure {
    Failure::new(sqlstate, message.to_owned())
}

#[test]
fn a_failure_is_held_against_an_event_only_once_nothing_else_can_explain_it() {
    let usual = Circumstances::default();
    for (sqlstate, message, at, finding) in [
        ("22P02", "", usual, Finding::Dead),
        ("23503", "", usual, Finding::Waits),
        ("57P01", "", usual, Finding::Nobody),
        ("XX000", "", usual, Finding::DeadIfFit),
        ("55000", "", usual, Finding::DeadIfFit),
        ("40P01", "", usual, Finding::Nobody),
        ("40P01", "", Circumstances { keeps_conflicting: true, ..usual }, Finding::WaitsApart),
        ("23505", "", usual, Finding::Unclear),
        ("23505", "", Circumstances { was_doubted: true, ..usual }, Finding::Dead),
        ("57014", "", usual, Finding::Unclear),
        ("57014", "", Circumstances { was_first: true, ..usual }, Finding::WaitsApart),
        ("42601", "permission denied", usual, Finding::DeadIfFit),
        ("42501", "new row violates row-level security policy", usual, Finding::DeadIfFit),
        ("42501", "permission denied for this tenant", usual, Finding::DeadIfFit),
        ("42501", "permission denied for sequence s", usual, Finding::Nobody),
        ("2D000", "", usual, Finding::Nobody),
        ("42P10", "", usual, Finding::Nobody),
    ] {
        assert_eq!(find(&failure(sqlstate, message), at), finding, "{sqlstate} {message} {at:?}");
    }
    assert_eq!(find(&Failure { is_unprepared: true, ..failure("42601", "") }, usual), Finding::Nobody);
    assert!(matches!(fault(&failure("40P01", "")), Fault::Crowded(_)));
    assert!(matches!(fault(&failure("57P01", "")), Fault::Outage(_)));
}

#[test]
fn the_finding_says_how_the_event_is_held() {
    for (finding, waits, is_apart) in
        [(Finding::Dead, false, false), (Finding::Waits, true, false), (Finding::WaitsApart, true, true)]
    {
        let Outcome::Held(it) = hold(&failure("P0001", "order 17 is locked"), finding, &[]) else { panic!() };
        assert_eq!((it.waits, it.is_apart), (waits, is_apart));
        assert_eq!((&*it.cause, &*it.error), ("order … is locked", "order 17 is locked"));
    }
}

#[test]
fn an_error_names_the_item_each_value_once_and_the_detail() {
    let program =
        program("[h]\nfor_each = '$.items[*]'\nfields = { v = '$.v', n = 'item:$' }\nsql = 'SELECT :v, :n, :n'");
    let event = event(r#"a {"v":null,"items":[5,6]}"#);
    let steps = intent(&program, &event).unwrap().effects;
    let failure = Failure { detail: "It is sold out.".to_owned(), ..failure("P0001", "no") };
    assert_eq!(
        told(&hold(&failure, Finding::Dead, &[&steps[0], &steps[2]])),
        "dead: no, for item 2 (v = NULL, n = 6). It is sold out."
    );
}
