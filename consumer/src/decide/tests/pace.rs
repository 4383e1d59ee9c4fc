//! How long a batch may go on, and how large the next one is.

use std::time::Duration;

use super::rig::settings;
use crate::decide::pace::{Budget, Pace, budget};

const SQL: &str = "[h]\nsql = 'SELECT 1'";

#[test]
fn a_budget_is_spent_after_4_s_or_60_subtransactions_and_overdrawn_after_twice_that() {
    for (millis, subtransactions, expected) in [
        (3999, 59, Budget::Left),
        (4000, 0, Budget::Spent),
        (0, 60, Budget::Spent),
        (7999, 119, Budget::Spent),
        (8000, 0, Budget::Overdrawn),
        (0, 120, Budget::Overdrawn),
    ] {
        assert_eq!(budget(Duration::from_millis(millis), subtransactions), expected, "{millis} {subtransactions}");
    }
}

#[test]
fn rust_handlers_keep_a_batch_within_60_savepoints() {
    let upsert = "fields = { id = '@id' }\nupsert = { table = 't', key = 'id' }\napply = 'every'";
    for (config, size) in [
        (SQL, 2000),
        ("batch_size = 10\n[h]\nrust = 'r'", 10),
        ("[h]\nrust = 'r'", 60),
        ("[h]\nrust = 'r'\nsql = 'SELECT 1'", 30),
        ("[h]\nrust = 'r'\ncall = { to = 'api' }", 30),
        (&format!("[h]\nrust = 'r'\n{upsert}"), 30),
        (&format!("{SQL}\nrust = 'r'\n[second]\nrust = 'r'"), 20),
    ] {
        assert_eq!(Pace::new(&settings(config)).size, size, "{config}");
    }
}

#[test]
fn a_batch_shrinks_to_what_was_done_is_halved_if_slow_and_else_grows_by_an_eighth() {
    let settings = settings(SQL);
    for (size, given, done, millis, next) in [
        (100, 100, 100, 0, 113),
        (100, 7, 7, 2000, 113),
        (1, 1, 1, 0, 2),
        (1990, 1990, 1990, 0, 2000),
        (100, 99, 99, 2001, 50),
        (100, 100, 30, 0, 30),
        (100, 100, 70, 9000, 70),
        (100, 0, 0, 9000, 1),
    ] {
        let mut pace = Pace::new(&settings);
        pace.size = size;
        pace.committed(given, done, Duration::from_millis(millis));
        assert_eq!(pace.size, next, "{done} of {given} in {millis} ms");
    }
}

#[test]
fn a_conflict_halves_the_batch_and_five_in_a_row_of_one_event_are_its_own() {
    let mut pace = Pace::new(&settings(SQL));
    for (given, size, keeps_conflicting) in
        [(5, 3, false), (2, 1, false), (1, 1, false), (1, 1, false), (1, 1, false), (1, 1, false), (1, 1, true)]
    {
        pace.conflicted(given);
        assert_eq!((pace.size, pace.keeps_conflicting()), (size, keeps_conflicting));
    }
    pace.committed(1, 1, Duration::ZERO);
    assert!(!pace.keeps_conflicting());
}
