//! The values that a handler takes from an event, and the dead letters of events that lack them.

use hookonce_schemas::envelope::Rank;

use super::rig::{event, intent, program};
use crate::model::column::Argument;
use crate::model::job::Intent;

const UPSERT: &str = "[h]
    fields = { code = '$.code', n = '$.n' }
    upsert = { table = 't', key = 'code', delete_on = 'gone' }";
const EACH: &str = "[h]
    for_each = '$.items[*]'
    fields = { v = '$.v', n = 'item:$' }
    sql = 'SELECT :v, :n; SELECT :n'";

fn texts(arguments: &[Argument]) -> String {
    Vec::from_iter(arguments.iter().map(|it| it.as_deref().unwrap_or("NULL"))).join(" ")
}

fn steps(intent: &Intent) -> Vec<(Option<usize>, String)> {
    intent.effects.iter().map(|step| (step.item, texts(&step.arguments))).collect()
}

#[test]
fn an_upserts_row_is_named_by_its_key_as_postgres_compares_it() {
    let program = program(UPSERT);
    for (text, rest, rank, weight) in [
        (r#"a {"code":"AbC","n":"07"}"#, Some("7"), Rank::Other, 68),
        (r#"a {"code":"AbC","n":null}"#, Some("NULL"), Rank::Other, 67),
        (r#"a .gone {"code":"AbC"}"#, None, Rank::Deleted, 35),
    ] {
        let event = event(text);
        let intent = intent(&program, &event).unwrap();
        let row = intent.row.unwrap();
        assert_eq!((&*row.id, &*texts(&row.key), row.rest.as_deref().map(texts).as_deref()), ("abc", "AbC", rest));
        assert_eq!(
            (intent.entity.as_deref(), intent.version.unwrap().rank, intent.weight),
            (Some("abc"), rank, weight)
        );
    }
}

#[test]
fn the_entity_is_the_handlers_own_or_else_the_events_and_where_that_is_ordered_within_its_account() {
    for (more, account, entity) in [
        ("", None, "k"),
        ("", Some("acct"), "k"),
        ("apply = 'latest'", None, "k"),
        ("apply = 'latest'", Some("acct"), "acct:k"),
        ("apply = 'latest'\nentity = ['$.v', '@type']", Some("acct"), "7:changed"),
    ] {
        let program = program(&format!("[h]\nsql = 'SELECT 1'\n{more}"));
        let event = event(r#"a {"v":7}"#).amended(|it| it.account = account.map(str::to_owned));
        assert_eq!(intent(&program, &event).unwrap().entity.as_deref(), Some(entity), "{more}");
    }
}

#[test]
fn only_a_handler_that_orders_needs_an_entity() {
    let event = event("a").amended(|it| it.entity = None);
    let plain = program("[h]\nsql = 'SELECT 1'");
    assert!(intent(&plain, &event).is_ok_and(|intent| intent.entity.is_none() && intent.version.is_none()));
    assert_eq!(
        intent(&program("[h]\nsql = 'SELECT 1'\napply = 'latest'"), &event).err().unwrap(),
        "dead: the event has no @entity to be ordered by; set the handler's `entity`"
    );
}

#[test]
fn a_version_has_all_that_orders_an_event() {
    let program = program(&format!("{UPSERT}\nversion = '$.at'\ntie_break = {{ field = 'n', order = ['1', '2'] }}"));
    let event = event(r#"a .created {"code":"c","n":2,"at":1.5}"#).amended(|it| it.sequence = Some("3".to_owned()));
    let it = intent(&program, &event).unwrap().version.unwrap();
    assert_eq!(
        (it.number, it.rank, it.tie.as_deref(), it.sequence, &*it.event_id),
        (1_500_000_000, Rank::Created, Some("2"), Some(3_000_000_000), "a")
    );
}

#[test]
fn statements_get_their_parameters_and_once_keys_compare_as_text() {
    let program = program(
        "[h]
        fields = { v = '$.v', n = '$.n' }
        once_per = ['v', 'n']
        skip_if = 'SELECT :n'
        sql = 'SELECT :n, :v; SELECT :v'",
    );
    for (body, once_key) in
        [(r#"{"v":"x","n":42}"#, "x:42"), (r#"{"v":"x","n":"42"}"#, "x:42"), (r#"{"v":"x","n":42.0}"#, "x:42.0")]
    {
        let event = event(&format!("a {body}"));
        let intent = intent(&program, &event).unwrap();
        assert_eq!(steps(&intent), [(None, "42 x".to_owned()), (None, "x".to_owned())]);
        assert_eq!((intent.once_key.as_deref(), intent.weight), (Some(once_key), 100));
        assert_eq!(texts(&intent.skip_if.unwrap().arguments), "42");
    }
}

#[test]
fn for_each_gives_the_events_values_once_and_runs_every_statement_for_each_item() {
    let (program, events) = (program(EACH), [r#"a {"v":"abc","items":[5,6]}"#, r#"b {"v":1,"items":[]}"#].map(event));
    let (full, empty) = (intent(&program, &events[0]).unwrap(), intent(&program, &events[1]).unwrap());
    let expected = [(None, "abc"), (Some(1), "5"), (Some(1), "5"), (Some(2), "6"), (Some(2), "6")];
    assert_eq!(steps(&full), expected.map(|(item, text)| (item, text.to_owned())));
    assert_eq!((full.weight, empty.weight, empty.effects.len()), (173, 0, 0));
}

#[test]
fn for_each_takes_up_to_100_000_items_and_128_mib() {
    let bare = program("[h]\nfor_each = '$.items[*]'\nsql = 'SELECT 1'");
    let valued = program(&EACH.replace("; SELECT :n", ""));
    for (program, bytes, items, last, fits) in [
        (&bare, 0, 100_000, 0, true),
        (&bare, 0, 100_001, 0, false),
        (&valued, 131_000, 1024, 10, true),
        (&valued, 131_071, 1024, 9, true),
        (&valued, 131_071, 1024, 10, false),
    ] {
        let (value, others) = ("x".repeat(bytes), "0,".repeat(items - 1));
        let event = event(&format!(r#"a {{"v":"{value}","items":[{others}{last}]}}"#));
        let too_much = "dead: for_each: the list has over 100,000 items, or its values come to over 128 MiB";
        assert_eq!(intent(program, &event).err().as_deref(), (!fits).then_some(too_much), "{items} ending in {last}");
    }
}

#[test]
fn an_event_that_lacks_a_value_is_dead_and_says_which() {
    let versioned = &format!("{UPSERT}\nversion = '$.at'");
    let once = "[h]\nfields = { v = '$.v' }\nonce_per = 'v'\nsql = 'SELECT 1'";
    for (config, body, why) in [
        (UPSERT, r#"{"code":"c"}"#, r#"the field "n" is missing: the event has no $.n"#),
        (UPSERT, r#"{"code":null,"n":1}"#, r#"the key field "code" is null"#),
        (UPSERT, r#"{"code":"c","n":"x"}"#, r#"the field "n" does not fit int4: its value is not a number ("x")"#),
        (versioned, r#"{"code":"c","n":1}"#, "the version is missing: the event has no $.at"),
        (versioned, r#"{"code":"c","n":1,"at":true}"#, "the version at $.at is neither a number nor a time (true)"),
        (once, "{}", r#"the field "v" is missing: the event has no $.v"#),
        (once, r#"{"v":null}"#, "once_per needs $.v, which is missing or null"),
        (EACH, r#"{"v":1,"items":3}"#, "for_each: the event has no list at $.items"),
        (
            EACH,
            r#"{"v":1,"items":[1,"x"]}"#,
            r#"the field "n" does not fit int4: its value is not a number ("x"), in item 2"#,
        ),
    ] {
        assert_eq!(intent(&program(config), &event(&format!("a {body}"))).err(), Some(format!("dead: {why}")));
    }
}

#[test]
fn a_parents_rows_are_pruned_and_written_and_its_items_count_in_a_tie() {
    let program = program(
        "[h]
        for_each = '$.items[*]'
        fields = { id = '@entity', code = 'item:$.code', n = 'item:$.n' }
        upsert = { table = 't', key = ['id', 'code'], parent = 'id', delete_on = 'gone' }
        sql = 'SELECT :n'
        apply = 'every'",
    );
    let with = |second: &str| event(&format!(r#"a {{"items":[{{"code":"A","n":1}},{second}]}}"#));
    let events = [with(r#"{"code":"b","n":2}"#), with(r#"{"code":"b","n":3}"#), event("a .gone")];
    let [first, other, deletion] = events.each_ref().map(|event| intent(&program, event).unwrap());
    assert_eq!(Vec::from_iter(first.items.iter().map(|it| texts(&it.arguments))), ["k 2 A b", "k A 1", "k b 2"]);
    assert_eq!((first.effects.len(), deletion.items.len(), deletion.effects.len()), (3, 0, 0));
    assert_ne!(first.version.unwrap().digest, other.version.unwrap().digest);
    let twice = intent(&program, &with(r#"{"code":"a","n":2}"#)).err().unwrap();
    assert_eq!(twice, "dead: for_each: two items have the same key, in item 2");
}
