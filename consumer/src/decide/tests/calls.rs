//! The request that a handler's `call` makes of an event.

use hookonce_schemas::envelope::Event;

use super::rig::{event, intent, program};
use crate::decide::request::{Fields, in_header, in_url, token};

const KEY: usize = 7;
const PATH: usize = 10;
const HEADERS: usize = 11;
const BODY: usize = 12;

/// The values of its row in the outbox.
fn row(config: &str, event: &Event) -> Result<Vec<String>, String> {
    let program = program(&format!("[h]\n{config}"));
    let arguments = intent(&program, event)?.effects.pop().unwrap().arguments;
    Ok(arguments.into_iter().map(Option::unwrap_or_default).collect())
}

/// For a handler with the fields `v`, which has this JSON, and `w`.
fn row_with(call: &str, json: &str) -> Result<Vec<String>, String> {
    let event = Event { body: format!(r#"{{"v":{json},"w":1.50}}"#).into(), ..event("a") };
    row(&format!("fields = {{ v = '$.v', w = '$.w' }}\ncall = {{ to = 'api', {call} }}"), &event)
}

#[test]
fn a_call_is_stored_with_its_event_its_request_and_its_fields() {
    let mut row = row_with("method = 'PUT', path = '/p/{v}', key = 'k-{v}', body = ['w']", r#""a b/é""#).unwrap();
    assert!(row.remove(8).parse::<i64>().is_ok());
    assert_eq!(row[..7], ["7", "1", "shop", "a", "changed", "k", "1970-01-01T00:16:40Z"]);
    assert_eq!(row[7..11], ["k-a%20b/%C3%A9", "PUT", "/p/a%20b%2F%C3%A9", r#"[["content-type","application/json"]]"#]);
    assert!(row.pop().unwrap().ends_with(r#""data":{"v":"a b/é","w":1.50}}"#));
    assert_eq!(row[11..], [r#"{"w":1.50}"#, r#"{"v":"a b/é","w":1.50}"#]);
}

#[test]
fn a_derived_key_rests_on_the_once_per_values_or_else_on_the_event_and_never_changes() {
    let (plain, once) = ("call = { to = 'api' }", "fields = { v = '@entity' }\nonce_per = 'v'\ncall = { to = 'api' }");
    for (config, event, key) in [
        (plain, event("a"), "efc1bf97-846f-8c32-8f5d-221687319613"),
        (plain, event("a").amended(|it| it.account = Some("acct".to_owned())), "4db6af30-2eda-8564-8e58-48689847f2cc"),
        (once, event("a"), "78144534-ea2b-877e-8ced-5723048b04c8"),
        (once, event("b"), "78144534-ea2b-877e-8ced-5723048b04c8"),
    ] {
        assert_eq!(row(config, &event).unwrap()[KEY], key);
    }
}

#[test]
fn a_form_leaves_nulls_out_and_sends_a_list_as_its_json() {
    for (json, body) in [("null", "w=1.50"), (r#""a&b c""#, "v=a%26b+c&w=1.50"), ("[1]", "v=%5B1%5D&w=1.50")] {
        let row = row_with("format = 'form'", json).unwrap();
        assert_eq!((&*row[HEADERS], &*row[BODY]), (r#"[["content-type","application/x-www-form-urlencoded"]]"#, body));
    }
}

#[test]
fn a_handler_without_fields_sends_the_event_itself_with_its_envelope_and_a_sampled_trace() {
    let plain = event(r#"a% {"v":1.50}"#).amended(|it| it.account = Some("my shop".to_owned()));
    let envelope = concat!(
        r#"[["content-type","application/json"],["ce-specversion","1.0"],["ce-id","a%25"],["ce-source","shop"],"#,
        r#"["ce-type","changed"],["ce-time","1970-01-01T00:00:00Z"],["ce-subject","k"],["ce-account","my%20shop"]"#
    );
    for (traceparent, end) in [("00-a-b-00", "]"), ("00-a-b-01", r#",["traceparent","00-a-b-01"]]"#)] {
        let mut event = plain.clone();
        event.headers.push("traceparent", traceparent);
        let row = row("call = { to = 'api' }", &event).unwrap();
        assert_eq!((&row[HEADERS], &*row[BODY]), (&format!("{envelope}{end}"), r#"{"v":1.50}"#));
    }
}

#[test]
fn a_value_that_no_escaping_can_carry_makes_a_dead_letter() {
    let long = |bytes| format!("\"{}\"", "x".repeat(bytes));
    let (path, key, header) = ("path = '/{v}'", "key = '{v}'", "headers = { x = '{v}' }");
    let elsewhere = r#"a part of the call's path is "." or "..", which would lead elsewhere"#;
    for (call, json, why) in [
        (path, "null", Some(r#"the call's path needs the field "v", which is null or empty"#)),
        (key, r#""""#, Some(r#"the call's key needs the field "v", which is null or empty"#)),
        (path, r#"".""#, Some(elsewhere)),
        (path, r#""..""#, Some(elsewhere)),
        (path, r#""...""#, None),
        ("path = '/p?q=/{v}'", r#""..""#, None),
        (path, &long(7999), None),
        (path, &long(8000), Some("the call's path is over 8000 bytes")),
        (header, &long(8000), None),
        (header, &long(8001), Some("the call's header x is over 8000 bytes")),
        (key, &long(255), None),
        (key, &long(256), Some("the call's key is empty or over 255 bytes")),
    ] {
        assert_eq!(row_with(call, json).err(), why.map(|why| format!("dead: {why}")), "{call}, {} bytes", json.len());
    }
    assert_eq!(row_with("path = '/p?q={v}'", r#""a&b=c""#).unwrap()[PATH], "/p?q=a%26b%3Dc");
}

#[test]
fn headers_are_written_from_the_stored_fields_less_those_that_are_null_or_empty() {
    let program =
        program("[h]\nfields = { v = '$.v' }\ncall = { to = 'api', headers = { x = 'is {v}', y = 'fixed' } }");
    let call = program.handlers[0].spec.call.as_ref().unwrap();
    for (stored, expected) in [
        (r#"{"v":"a b\r\n"}"#, Ok("x: is a b%0D%0A, y: fixed")),
        (r#"{"v":1.50}"#, Ok("x: is 1.50, y: fixed")),
        (r#"{"v":null}"#, Ok("y: fixed")),
        (r#"{"v":""}"#, Ok("y: fixed")),
        ("{}", Err(r#"the call was made before its handler had the field "v""#)),
    ] {
        let headers = Fields::from_json(stored).headers(call);
        let lines = headers.map(|all| Vec::from_iter(all.iter().map(|(name, it)| format!("{name}: {it}"))).join(", "));
        assert_eq!(lines.as_deref().map_err(String::as_str), expected);
    }
}

#[test]
fn each_place_has_its_own_escaping() {
    let text = "a-b/ \"%\n";
    assert_eq!(
        [in_url(text), in_header(text), token(text)],
        ["a-b%2F%20%22%25%0A", "a-b/ %22%25%0A", "a-b/%20%22%25%0A"]
    );
}

#[test]
fn a_task_is_stored_with_its_event_its_once_key_and_the_key_of_its_first_call() {
    let once = "fields = { v = '@entity' }\nonce_per = 'v'";
    let task = row(&format!("{once}\ntask = 't'"), &event("a")).unwrap();
    assert_eq!(task[..11], ["1", "team", "t", "k", "shop", "a", "changed", "1970-01-01T00:16:40Z", "86400", "k", "h"]);
    assert_eq!(task[11], row(&format!("{once}\ncall = {{ to = 'api' }}"), &event("a")).unwrap()[KEY]);
    assert_eq!(task[13..], [r#"{"v":"k"}"#, &hookonce_schemas::export::to_line(&event("a")), "false"]);
}
