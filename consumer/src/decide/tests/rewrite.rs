//! A call that is replayed under another config.

use std::time::Duration;

use hookonce_schemas::export;

use super::rig::{event, program};
use crate::decide::rewrite::rewrite;
use crate::model::call::{Lease, Leased, Request};

fn stored(has_event: bool, header: &str, status: u16) -> Leased {
    let headers = vec![(header.to_owned(), "x".to_owned())];
    Leased {
        lease: Lease { id: 1, token: 1 },
        handler: 1,
        key: "key".to_owned(),
        request: Request { headers, body: "old".to_owned(), ..Request::default() },
        fields: Some(r#"{"v":0}"#.to_owned()),
        event: has_event.then(|| export::to_line(&event(r#"a {"v":1,"w":2}"#))),
        refusal: None,
        attempts: 2,
        key_left: Duration::MAX,
        is_first: true,
        replaying: true,
        on_failure_ran: false,
        status: Some(status),
        response: None,
    }
}

#[test]
fn it_is_written_from_its_event_or_its_fields_or_not_sent_at_all() {
    let (one, two) = ("fields = { v = '$.v' }", "fields = { v = '$.v', w = '$.w' }");
    for (config, mut call, expected) in [
        (two, stored(true, "", 400), Some((r#"{"v":1,"w":2}"#, r#"{"v":1,"w":2}"#))),
        (two, stored(true, "", 200), Some(("old", r#"{"v":1,"w":2}"#))),
        ("fields = { v = '$.absent' }", stored(true, "", 400), None),
        ("", stored(true, "ce-id", 400), Some(("old", "{}"))),
        ("", stored(true, "", 400), Some((r#"{"v":1,"w":2}"#, "{}"))),
        (one, stored(false, "", 400), Some((r#"{"v":0}"#, r#"{"v":0}"#))),
        (two, stored(false, "", 400), None),
        (&format!("{two}\ncall.body = ['v']"), stored(false, "", 400), Some((r#"{"v":0}"#, r#"{"v":0}"#))),
        ("", stored(false, "", 400), None),
    ] {
        let is_written = rewrite(&program(&format!("[h]\n{config}\ncall.to = 'api'")), &mut call);
        assert_eq!(
            is_written.then(|| (call.request.body.as_str(), call.fields.as_deref().unwrap())),
            expected,
            "{config}"
        );
        assert_eq!(call.refusal.is_none(), is_written);
    }
    assert!(!rewrite(&program("[h]\nsql = 'SELECT 1'"), &mut stored(true, "", 400)));
}
