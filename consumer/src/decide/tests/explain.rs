//! What a person who tries an event is told of each handler.

use hookonce_schemas::envelope::OTHER_MODE_TYPE;

use super::rig::{event, settings};
use crate::decide::explain::{fields, why_not};

#[test]
fn a_handler_that_leaves_an_event_gives_the_first_reason() {
    let team = settings(
        "[typed]\ntypes = ['a', 'b.*']\nwhen = { '$.n' = 1 }\nsql = 'SELECT 1'
        [rows]\nfields = { id = '@entity' }\nupsert = { table = 't', key = 'id' }",
    );
    let other_mode = format!("e .{OTHER_MODE_TYPE}");
    for (handler, event, expected) in [
        ("typed", event(r#"e .a {"n":1}"#), None),
        ("typed", event(r#"e .a {"n":2}"#), Some("its `when` does not hold: $.n is 2, and must be 1")),
        ("typed", event("e .c"), Some("its `types` are a, b.*")),
        ("typed", event("e .c").amended(|it| it.source = "bank".to_owned()), Some("it reads shop")),
        ("typed", event("e .b.snapshot"), Some("a snapshot reaches only handlers with an upsert or a once_per")),
        ("rows", event("e .b.snapshot"), None),
        ("rows", event(&other_mode), Some("the event is not of the source's mode")),
    ] {
        assert_eq!(why_not(&team.handlers[handler], &event).as_deref(), expected, "{:?}", event.envelope);
    }
}

#[test]
fn fields_are_shown_as_json_and_an_items_are_left_out() {
    let team = settings(
        "[lines]\nfor_each = '$.lines'\nfields = { a = '$.a', b = '$.b', c = 'item:$.c' }\nsql = 'SELECT :a, :b, :c'",
    );
    let shown = fields(&team.handlers["lines"], &event(r#"e {"a":"x","lines":[{"c":1}]}"#));
    assert_eq!(shown, [("a".to_owned(), Some("\"x\"".to_owned())), ("b".to_owned(), None)]);
}
