//! What is allowed in a handler, but probably not meant. Pure.

use hookonce_schemas::config::{Consumer, Handler};

use super::transition;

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
    advice
}

fn shared_column<'h>(own: &'h Handler, theirs: &Handler) -> Option<&'h String> {
    let (upsert, other) = (own.upsert.as_ref()?, theirs.upsert.as_ref()?);
    let is_shared = |column: &&String| theirs.fields.contains_key(*column) && !upsert.key.contains(column);
    own.fields.keys().find(is_shared).filter(|_| upsert.table.eq_ignore_ascii_case(&other.table))
}
