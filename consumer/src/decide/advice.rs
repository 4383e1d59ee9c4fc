//! What is allowed in a handler, but probably not meant. Pure.

use hookonce_schemas::config::{Consumer, Handler};
use hookonce_schemas::path::Step;
use hookonce_schemas::selector::{Part, Selector};

use super::transition;
use crate::model::sql;

/// Each as a sentence.
pub fn advice(name: &str, consumer: &Consumer) -> Vec<String> {
    let handler = &consumer.handlers[name];
    let mut advice = transition::advice(handler);
    for (other, theirs) in consumer.handlers.iter().take_while(|(other, _)| *other != name) {
        advice.extend(shared_column(handler, theirs).map(|column| {
            format!("\"{other}\" upserts \"{column}\" too. Each orders only its own events, so in a row that both write the last to arrive wins; merge the two")
        }));
    }
    for glob in handler.types.iter().flat_map(|types| types.iter()).filter(|glob| glob.contains(',')) {
        advice.push(format!("\"{glob}\" is one type; write several as a list, [\"a\", \"b\"]"));
    }
    let path = handler.call.as_ref().map(|call| call.path.outline()).unwrap_or_default();
    for field in handler.fields.keys() {
        if handler.sql.as_ref().is_some_and(|sql| sql.contains(&format!("':{field}'"))) {
            advice.push(format!("':{field}' is that very text; for the field's value, leave out the quotes"));
        }
        if path.contains(&format!("/:{field}")) {
            advice.push(format!(":{field} in the path is that very text; for the field's value, write {{{field}}}"));
        }
    }
    advice.extend(silent_inserts(handler));
    advice.extend(never_matching(handler));
    advice
}

fn silent_inserts(handler: &Handler) -> Vec<String> {
    let text = handler.sql.as_deref().filter(|_| handler.on_no_rows.is_none()).unwrap_or_default();
    let may_find_none = |statement: &sql::Statement| {
        let mut words = statement.words.iter().map(String::as_str).take_while(|word| *word != "conflict");
        statement.verb() == Some("insert")
            && words.any(|word| word == "select")
            && words.any(|word| word == "from" || word == "where")
    };
    let spent = if handler.once_per.is_some() { ", and its once key is spent" } else { "" };
    let sentence = |statement: sql::Statement| {
        format!(
            "if the SELECT in \"{}\" finds no row, the event counts as applied{spent}; set on_no_rows = \"wait\" to wait for the row, or \"ok\" if that is meant",
            statement.opening()
        )
    };
    sql::split(text, true).unwrap_or_default().into_iter().filter(may_find_none).map(sentence).collect()
}

fn never_matching(handler: &Handler) -> Vec<String> {
    let mut advice = Vec::new();
    for glob in handler.wanted_types().into_iter().flatten().filter(|glob| handler.leaves_out(glob)) {
        advice.push(format!("the type \"{glob}\" can never match, because a ! in `types` leaves it out"));
    }
    for choice in handler.when.choices_of(Selector::Envelope(Part::Type)) {
        if choice.contains('*') {
            advice.push(format!("@type can never match \"{choice}\": `when` has no *, so put it in `types`"));
        } else if !handler.may_take(choice) {
            advice.push(format!("@type can never match \"{choice}\", because `types` leaves it out"));
        }
    }
    let is_blind = |step: &Step| matches!(step, Step::Find { equals, .. } if equals == "null");
    let paths = handler.selectors().flat_map(|it| it.body_paths().chain(it.item_paths()));
    let blind = paths.filter(|path| path.steps.iter().any(is_blind)).map(ToString::to_string);
    let ending = handler.for_each.iter().filter(|each| each.filter.as_ref().is_some_and(is_blind));
    for path in blind.chain(ending.map(ToString::to_string)) {
        advice.push(format!("the filter in {path} can never match a null; it compares text"));
    }
    advice
}

fn shared_column<'h>(own: &'h Handler, theirs: &Handler) -> Option<&'h String> {
    let (upsert, other) = (own.upsert.as_ref()?, theirs.upsert.as_ref()?);
    let is_shared = |column: &&String| theirs.fields.contains_key(*column) && !upsert.key.contains(column);
    own.fields.keys().find(is_shared).filter(|_| upsert.table.eq_ignore_ascii_case(&other.table))
}
