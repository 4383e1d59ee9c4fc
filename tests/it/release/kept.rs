//! Whether today's JSON has all that the release's had. It may have more fields.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use serde_json::Value;

use super::fixture::text;

/// Of these only the shape counts: they rest on the drill's shuffles, or on the age of the fixture.
const UNSTEADY: [&str; 2] = ["databases", "losses"];
/// Today's binary writes these anew each time that it tries a waiting event.
const UNSTEADY_WHILE_WAITING: [&str; 4] = ["attempts", "error", "cause", "cause_id"];

#[track_caller]
pub fn assert_kept(what: &str, old: &Value, new: &Value) {
    let mut comparison = Comparison { dumped_at: text("recorded/dumped-at.txt").trim().parse().unwrap(), lost: vec![] };
    comparison.values("", old, new);
    assert!(comparison.lost.is_empty(), "{what}:\n{}\nin {new}", comparison.lost.join("\n"));
}

struct Comparison {
    dumped_at: DateTime<Utc>,
    lost: Vec<String>,
}

impl Comparison {
    fn values(&mut self, at: &str, old: &Value, new: &Value) {
        let time = |value: &Value| value.as_str()?.parse::<DateTime<Utc>>().ok();
        match (old, new) {
            (Value::Object(fields), Value::Object(_)) => {
                let waits = old["state"] == "waiting";
                for (name, old) in fields {
                    let at = format!("{at}.{name}");
                    let is_unsteady = UNSTEADY.contains(&&**name) || waits && UNSTEADY_WHILE_WAITING.contains(&&**name);
                    match new.get(name) {
                        None => self.lost.push(format!("{at} is gone")),
                        // The stored one stands until the first try.
                        Some(new) if waits && name == "retry_at" && time(new).is_some() => {}
                        // A refusal may be reworded.
                        Some(new) if is_unsteady || at == ".error" && old.is_string() => self.shapes(&at, old, new),
                        Some(new) => self.values(&at, old, new),
                    }
                }
            }
            (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
                (0..old.len()).for_each(|index| self.values(&format!("{at}[{index}]"), &old[index], &new[index]));
            }
            // jq recorded 1.0 as 1.
            (Value::Number(old), Value::Number(new)) if old.as_f64() == new.as_f64() => {}
            // A later time is no stored fact, but that of the run which answered.
            _ if old == new || time(old).is_some_and(|it| it > self.dumped_at) && time(new).is_some() => {}
            _ => self.lost.push(format!("{at} was {old}, and is {new}")),
        }
    }

    fn shapes(&mut self, at: &str, old: &Value, new: &Value) {
        self.lost.extend(shape(at, old).difference(&shape(at, new)).map(|it| format!("{it} is gone")));
    }
}

/// Each path with its type. The items of a list count as one.
fn shape(at: &str, value: &Value) -> BTreeSet<String> {
    let (kind, mut all) = match value {
        Value::Null => return BTreeSet::new(),
        Value::Bool(_) => ("boolean", BTreeSet::new()),
        Value::Number(_) => ("number", BTreeSet::new()),
        Value::String(_) => ("string", BTreeSet::new()),
        Value::Array(items) => ("array", items.iter().flat_map(|it| shape(&format!("{at}[]"), it)).collect()),
        Value::Object(fields) => {
            ("object", fields.iter().flat_map(|(name, it)| shape(&format!("{at}.{name}"), it)).collect())
        }
    };
    all.insert(format!("the {kind} {at}"));
    all
}
