//! Mistakes in a handler's `upsert`, and in the state machine on it.

use super::section::{Section, whole_event_field};
use crate::config::{Handler, Missing, NO_STATE, Upsert};

pub fn upsert(upsert: &Upsert, handler: &Handler, at: &mut Section) {
    let message = "beside an upsert, say when the rest runs: apply = \"every\" or \"latest\", or once_per";
    at.require(!handler.acts() || handler.apply.is_some() || handler.once_per.is_some(), "", message);
    for glob in upsert.delete_on.iter().filter(|glob| !handler.may_take(glob)) {
        at.complain(
            "upsert.delete_on",
            format!("\"{glob}\" would never delete, because `types` leaves it out; add it there"),
        );
    }
    key(upsert, handler, at);
    let Some(states) = &handler.states else { return };
    let message = "the state machine writes this column; take it out of set and on_insert";
    at.require(!upsert.computes(&states.column), "states.column", message);
    at.require(
        upsert.delete_on.is_empty(),
        "upsert.delete_on",
        "a state machine cannot delete its row; give it a final state",
    );
    at.require(
        upsert.adopt_version.is_none(),
        "upsert.adopt_version",
        "a state machine adopts a row by its state; remove adopt_version",
    );
    at.require(
        !handler.fields.contains_key(&states.column),
        "states.column",
        "the state machine writes this column; take it out of fields",
    );
    at.require(!states.transitions.is_empty(), "states.transitions", "the state machine has no transitions");
    at.require(
        states.transitions.iter().all(|it| it.to != NO_STATE),
        "states.transitions",
        "no transition can lead to \"none\"",
    );
}

fn key(upsert: &Upsert, handler: &Handler, at: &mut Section) {
    let reads_item = |name: &String| handler.fields.get(name).is_some_and(|field| field.reads_item());
    for name in upsert.key.iter() {
        if upsert.computes(name) {
            let why = "a deletion or a stale event evaluates nothing; keep the provider's ID in a column, and make that the key";
            at.complain("upsert.key", format!("\"{name}\" is part of the key, so it cannot be computed: {why}"));
        } else if upsert.parent.is_none() && reads_item(name) {
            let fix = "for a row for each item, add upsert.parent";
            at.complain(
                "upsert.key",
                format!("upsert.key is about the whole event, but \"{name}\" reads an item; {fix}"),
            );
        } else if !reads_item(name) {
            whole_event_field("upsert.key", name, handler, at);
        }
    }
    let Some(parent) = &upsert.parent else { return };
    for name in parent.iter() {
        whole_event_field("upsert.parent", name, handler, at);
        at.require(upsert.key.contains(name), "upsert.parent", &format!("\"{name}\" must be part of upsert.key too"));
    }
    for (holds, why) in [
        (!parent.is_empty(), "is empty"),
        (handler.for_each.is_some(), "needs for_each"),
        (upsert.key.iter().any(reads_item), "needs an item: field in upsert.key, to tell the items' rows apart"),
        (handler.states.is_none(), "cannot stand beside states"),
        (upsert.adopt_version.is_none(), "cannot stand beside adopt_version"),
        (upsert.missing == Missing::Insert, "inserts its rows; remove missing"),
    ] {
        at.require(holds, "upsert.parent", &format!("upsert.parent {why}"));
    }
}
