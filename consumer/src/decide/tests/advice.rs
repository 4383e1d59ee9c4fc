//! What `check` says of a handler that is allowed, but probably not meant.

use super::rig::settings;
use crate::decide::advice::advice;

#[track_caller]
fn advises(config: &str, expected: &[&str]) {
    assert_eq!(advice("h", &settings(config)), expected, "{config}");
}

#[test]
fn text_that_looks_like_something_else_is_pointed_out() {
    let with = |more| format!("[h]\nfields = {{ v = '$.v' }}\n{more}");
    advises(&with("types = ['a', 'b']\nsql = 'SELECT :v'\ncall = { to = 'api', path = '/{v}' }"), &[]);
    advises(&with("types = 'a,b'\nsql = 'SELECT :v'"), &[r#""a,b" is one type; write several as a list, ["a", "b"]"#]);
    advises(&with(r#"sql = "SELECT ':v'""#), &["':v' is that very text; for the field's value, leave out the quotes"]);
    advises(
        &with("call = { to = 'api', path = '/:v' }"),
        &[":v in the path is that very text; for the field's value, write {v}"],
    );
}

#[test]
fn the_later_of_two_upserts_of_one_column_is_told_to_merge_them() {
    let upsert = |name, table, column| {
        format!("[{name}]\nfields = {{ id = '@id', {column} = '$.v' }}\nupsert = {{ table = '{table}', key = 'id' }}\n")
    };
    let merge = "\"other\" upserts \"v\" too. Each orders only its own events, so in a row that both write the last \
        to arrive wins; merge the two";
    advises(&(upsert("other", "T", "v") + &upsert("h", "t", "v")), &[merge]);
    advises(&(upsert("h", "t", "v") + &upsert("other", "t", "v")), &[]);
    advises(&(upsert("other", "u", "v") + &upsert("h", "t", "v")), &[]);
    advises(&(upsert("other", "t", "w") + &upsert("h", "t", "v")), &[]);
}

#[test]
fn unreachable_states_and_types_that_do_not_meet_their_transitions_are_named() {
    let machine = |types, from| {
        format!(
            "[h]
            {types}
            fields = {{ id = '@entity' }}
            upsert = {{ table = 't', key = 'id' }}
            states.column = 'state'
            states.transitions = [
              {{ on = 'order.made', from = 'none', to = 'open' }},
              {{ on = 'order.paid', from = {from}, to = 'paid' }},
            ]"
        )
    };
    advises(&machine("types = 'order.*'", "'open'"), &[]);
    advises(
        &machine("", "['open', 'draft']"),
        &[r#"the state "draft" is unreachable from "none", unless your application sets it"#],
    );
    advises(
        &machine("types = ['order.made', 'order.payd']", "'open'"),
        &[
            r#"the type "order.payd" has no transition, so its events are skipped; did you mean "order.paid"?"#,
            r#"the transition on "order.paid" never fires, because `types` leaves it out"#,
        ],
    );
}

#[test]
fn a_silent_insert_and_what_can_never_match_are_pointed_out() {
    for (config, warning) in [
        ("sql = 'INSERT INTO t SELECT a FROM u'", "finds no row"),
        ("sql = 'INSERT INTO t SELECT 1 WHERE false'", "finds no row"),
        ("sql = 'INSERT INTO t SELECT 1 ON CONFLICT (a) DO UPDATE SET a = 1 WHERE false'", ""),
        ("sql = 'INSERT INTO t OVERRIDING USER VALUE VALUES (1) RETURNING a IS DISTINCT FROM b'", ""),
        ("sql = 'SELECT a FROM u'", ""),
        ("sql = 'SELECT 1'\ntypes = ['a', '!a']", "a ! in `types`"),
        ("sql = 'SELECT 1'\ntypes = 'a'\nwhen = { '@type' = 'a' }", ""),
        ("sql = 'SELECT 1'\ntypes = 'a'\nwhen = { '@type' = 'b' }", "`types` leaves it out"),
        ("sql = 'SELECT 1'\nwhen = { '@type' = 'a.*' }", "`when` has no *"),
        ("sql = 'SELECT 1'\nfields.v = '$.a[?@.b==null].c'", "never match a null"),
        ("sql = 'SELECT 1'\nfields.v = '$.a[?@.b==1].c'", ""),
    ] {
        let said = advice("h", &settings(&format!("[h]\n{config}"))).concat();
        assert!(said.contains(warning) && said.is_empty() == warning.is_empty(), "{config}: {said}");
    }
}
