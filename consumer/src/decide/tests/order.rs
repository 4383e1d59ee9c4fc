//! The order of an entity's events.

use hookonce_schemas::config::TieBreak;
use hookonce_schemas::envelope::Rank;
use hookonce_schemas::value::Value;

use super::rig::at;
use crate::decide::order::{compare, is_tie, number};
use crate::model::version::Version;

fn version(number: i128, rank: Rank, tie: &str, sequence: Option<i128>, id: &str) -> Version {
    Version { number, rank, tie: Some(tie.to_owned()), sequence, stage: None, event_id: id.to_owned(), digest: 0 }
}

#[test]
fn numbers_and_times_are_versions_in_billionths() {
    for (value, expected) in [
        (Value::Json("2.5"), Some(2_500_000_000)),
        (Value::Json(r#""-3""#), Some(-3_000_000_000)),
        (Value::Text("1970-01-01T01:00:07+01:00"), Some(7_000_000_000)),
        (Value::Time(at(7)), Some(7_000_000_000)),
        (Value::Json("1e-10"), None),
        (Value::Text("soon"), None),
        (Value::Null, None),
    ] {
        assert_eq!(number(value), expected, "{value:?}");
    }
}

#[test]
fn events_are_ordered_by_version_rank_tie_break_sequence_and_id() {
    let tie_break = TieBreak { field: "status".to_owned(), order: vec!["open".to_owned(), "closed".to_owned()] };
    let rising = [
        version(1, Rank::Deleted, "closed", Some(9), "z"),
        version(2, Rank::Created, "closed", Some(9), "y"),
        version(2, Rank::Other, "unlisted", Some(9), "x"),
        version(2, Rank::Other, "open", Some(9), "w"),
        version(2, Rank::Other, "closed", None, "v"),
        version(2, Rank::Other, "closed", Some(1), "u"),
        version(2, Rank::Other, "closed", Some(2), "s"),
        version(2, Rank::Other, "closed", Some(2), "t"),
        // Of two snapshots the later fetch wins, whatever they say.
        version(2, Rank::Snapshot, "closed", Some(1), "r"),
        version(2, Rank::Snapshot, "open", Some(2), "q"),
        version(2, Rank::Deleted, "open", None, "p"),
    ];
    for (place, own) in rising.iter().enumerate() {
        for (other_place, other) in rising.iter().enumerate() {
            assert_eq!(compare(own, other, Some(&tie_break)), place.cmp(&other_place), "{own:?} {other:?}");
        }
    }
}

#[test]
fn a_tie_needs_one_place_different_values_and_no_snapshot() {
    for (rank, number, digest, expected) in [
        (Rank::Other, 1, 5, true),
        (Rank::Other, 1, 0, false),
        (Rank::Other, 2, 5, false),
        (Rank::Snapshot, 1, 5, false),
    ] {
        let other = Version { digest, ..version(number, rank, "", None, "b") };
        assert_eq!(is_tie(&version(1, rank, "", None, "a"), &other, None), expected, "{other:?}");
    }
}
