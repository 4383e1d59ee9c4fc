//! What a call holds, and when one is made. `dispatch` is about sending them.

use serde_json::json;

use crate::rig::*;

const OUTBOX: &str = "SELECT key, body FROM hookonce.outbox JOIN hookonce.calls USING (id) ORDER BY id";
const NOWHERE: &str = "[destinations.api]\n";

#[tokio::test]
async fn a_rolled_back_event_makes_no_call() {
    // The constraint is checked after the call is enqueued.
    let schema = "CREATE TABLE effects (event text, n int UNIQUE DEFERRABLE INITIALLY DEFERRED CHECK (n >= 0))";
    let mut lab =
        Lab::new(schema, &format!("{NOWHERE}{APPEND}call = {{ to = 'api', key = 'k-{{event}}', body = ['n'] }}")).await;
    let mut events = numbered([1, -2, 3]);
    events.insert(2, event("again", "t", "x", 1, json!({ "n": 1 })));
    lab.apply(&events).await;
    assert_eq!(lab.db.rows(OUTBOX).await, [r#"k-e1|{"n":1}"#, r#"k-e3|{"n":3}"#]);
    assert_eq!(lab.db.rows("SELECT event_id FROM hookonce.held ORDER BY id").await, ["e-2", "again"]);
}

#[tokio::test]
async fn one_key_makes_one_call_and_another_body_is_a_dead_letter() {
    let handler =
        "[capture]\nfields = { order = '@entity', n = '$.n' }\ncall = { to = 'api', key = 'capture-{order}' }";
    let mut lab = Lab::new("", &format!("{NOWHERE}{handler}")).await;
    let announce = |id, n: i64| event(id, "paid", "o1", 1, json!({ "n": n }));
    lab.apply(&[announce("a", 5), announce("b", 5), announce("c", 6)]).await;
    lab.apply(&[announce("d", 5)]).await;
    assert_eq!(lab.db.rows(OUTBOX).await, [r#"capture-o1|{"order":"o1","n":5}"#]);
    assert_eq!(lab.outcomes().await, ["a|capture|applied", "b|capture|applied", "c|capture|dead", "d|capture|applied"]);
    assert!(lab.errors().await.contains("another path or body. The key is capture-o1."));
}

#[tokio::test]
async fn a_derived_key_is_the_same_in_any_database_and_after_a_rename() {
    let handlers = |name: &str, extra: &str| {
        format!(
            "{NOWHERE}[each]\ncall.to = 'api'\n[{name}]\nfields.order = '@entity'\nonce_per = 'order'\ncall.to = 'api'\n{extra}"
        )
    };
    let (first, second) = (event("a", "paid", "o1", 1, json!({})), event("b", "captured", "o1", 2, json!({})));
    let keys = "SELECT key FROM hookonce.calls ORDER BY id";
    let mut one = Lab::new("", &handlers("once", "")).await;
    one.apply(&[first.clone(), second.clone()]).await;
    let mut other = Lab::new("", &handlers("renamed", "renamed_from = 'once'")).await;
    other.apply(&[second, first]).await;

    let (mut keys, others) = (one.db.rows(keys).await, other.db.rows(keys).await);
    // Receivers remember these, so no release may derive them otherwise.
    assert_eq!(
        keys,
        [
            "3b70b2f8-6792-8890-8bf8-f4a9a6993840",
            "3322e1af-f5d1-8a16-89af-89175f2ec65b",
            "3ab660a1-e455-850d-8ba6-63230d5e1875"
        ]
    );
    keys.reverse();
    assert_eq!(keys, others);
}

#[tokio::test]
async fn a_field_stays_a_value_wherever_it_lands() {
    let api = Receiver::accepting().await;
    let handlers = format!(
        r#"[destinations.api]
        url = "{}/v1/?fixed=1"
        headers.Authorization = "Bearer ${{TOKEN}}"
        [json]
        fields = {{ v = "$.v", n = "$.n" }}
        call = {{ to = "api", path = "/a/{{v}}/z?q={{v}}", key = "k-{{v}}", headers.X-Note = "<{{v}}>" }}
        [form]
        fields = {{ v = "$.v", "meta[n]" = "$.n", absent = {{ path = "$.x", optional = true }} }}
        call = {{ to = "api", method = "PUT", format = "form" }}"#,
        api.url
    );
    let mut rig = Rig::new("", &handlers).await;
    rig.set("TOKEN", "t0ken");
    let (run, url) = rig.serve("run").await;
    let hostile = "../x?y=1&z#\r\nEvil: \"'é%{n}";
    let body =
        format!(r#"{{"id":"e1","type":"t","entity":"x","at":1,"v":{},"n":12345678901234567890.10}}"#, json!(hostile));
    assert_eq!(post(&url, body).await.unwrap().status(), 200);
    let seen = api.wait_for(2).await;

    let escaped = "..%2Fx%3Fy%3D1%26z%23%0D%0AEvil%3A%20%22%27%C3%A9%25%7Bn%7D";
    assert_eq!(seen[0].target, format!("/v1/a/{escaped}/z?fixed=1&q={escaped}"));
    assert_eq!(seen[0].header("x-note"), "<../x?y=1&z#%0D%0AEvil: %22'%C3%A9%25{n}>");
    assert_eq!(seen[0].key(), "k-../x?y=1&z#%0D%0AEvil:%20%22'%C3%A9%25{n}");
    assert_eq!((seen[0].header("evil"), seen[0].header("authorization")), ("", "Bearer t0ken"));
    assert_eq!(seen[0].body, format!(r#"{{"v":{},"n":12345678901234567890.10}}"#, json!(hostile)));
    assert_eq!((&*seen[1].method, &*seen[1].target), ("PUT", "/v1/?fixed=1"));
    assert_eq!(seen[1].header("content-type"), "application/x-www-form-urlencoded");
    assert_eq!(seen[1].body, format!("v={}&meta%5Bn%5D=12345678901234567890.10", escaped.replace("%20", "+")));

    let unsendable = [json!(".."), json!("."), json!(""), json!(null), json!("x".repeat(300))];
    let events =
        unsendable.iter().zip(2..).map(|(v, id)| event(&format!("e{id}"), "t", "x", 1, json!({ "v": v, "n": 1 })));
    deliver(&url, &events.collect::<Vec<_>>(), 1).await;
    rig.settle().await;
    assert_eq!(rig.held().await, (2..7).map(|id| format!("e{id}|json|dead")).collect::<Vec<_>>());
    assert!(!run.log().contains("t0ken") && !run.log().contains("Evil"));
}

#[tokio::test]
async fn a_team_with_only_an_endpoint_gets_each_event_once_signed_and_untouched() {
    let (api, mut rig) = (Receiver::accepting().await, Rig::new("", "").await);
    let secret = "whsec_aG9va29uY2UgdGVzdCBzZWNyZXQ=";
    let team = "[consumers.crm]\ndestinations.crm = { url = '${CRM_URL}', secret = '${CRM_SECRET}' }\n\
        [consumers.crm.handlers.all]\nsource = 'shop'\ncall.to = 'crm'";
    rig.configure(&format!("{SHOP}{team}"));
    rig.set("CRM_URL", &api.url);
    rig.set("CRM_SECRET", secret);
    let (_run, url) = rig.serve("run").await;
    let body = "{ \"id\": \"e 1\", \"type\": \"order.paid\",\r\n\"entity\": \"ö\", \"at\": 60, \"n\": 1.50 }\n";
    for _ in 0..2 {
        assert_eq!(post(&url, body).await.unwrap().status(), 200);
    }
    // Operating needs none of the destination's variables.
    rig.env.clear();
    rig.settle().await;
    rig.db.until("SELECT count(*), (SELECT count(*) FROM hookonce.outbox) FROM hookonce.calls", &["1|0"]).await;
    let [seen] = &api.seen()[..] else { panic!("{:?}", api.seen()) };
    assert_eq!(seen.body, body);
    let envelope = ["ce-id", "ce-type", "ce-subject", "ce-source", "ce-time"].map(|name| seen.header(name));
    assert_eq!(envelope, ["e%201", "order.paid", "%C3%B6", "shop", "1970-01-01T00:01:00Z"]);
    assert_eq!(seen.header("webhook-id"), seen.key());

    // Our own verifier is held to the specification's vectors.
    let other = Rig::new("", "").await;
    other.configure(&format!("[sources.from]\nprovider = 'standard_webhooks'\nsecrets = '{secret}'"));
    let (_ingest, url) = other.serve("ingest").await;
    let forwarded = http().post(format!("{url}/in/from")).headers(seen.headers.clone()).body(body);
    assert_eq!(forwarded.send().await.unwrap().status(), 200);
    let trace = rig.cli("trace ö --json").await.json();
    assert_eq!((&trace["calls"][0]["state"], &trace["calls"][0]["key"]), (&json!("sent"), &json!(seen.key())));
}

#[tokio::test]
async fn mistakes_in_calls_are_named() {
    let rig = Rig::new("CREATE TABLE t (status text)", "").await;
    for (destination, call, told) in [
        ("", "to = 'apy'", "did you mean \"api\""),
        ("", "to = 'api', path = '/{ordr}'", "did you mean \"order\""),
        ("", "to = 'api', path = '{order}/x'", "must start with /"),
        ("", "to = 'api', path = '/{order'", "a brace has no partner"),
        ("", "to = 'api', key = 'fixed'", "only one call"),
        ("", "to = 'api', headers.Idempotency-Key = '{order}'", "sets the header Idempotency-Key itself"),
        ("", "to = 'api', on_success = 'UPDATE t SET status = :status'", "rename the field"),
        ("", "to = 'api', on_failure = 'COMMIT'", "on_failure"),
        ("rate = 0", "to = 'api'", "above zero"),
        ("secret = 'not base64!'", "to = 'api'", "whsec_"),
        ("headers.A = \"b\\n\"", "to = 'api'", "line break"),
    ] {
        let fields = "fields = { order = '@entity', status = '$.status' }";
        rig.handlers(&format!(
            "{NOWHERE}url = 'http://127.0.0.1:1'\n{destination}\n[h]\n{fields}\ncall = {{ {call} }}"
        ));
        rig.cli("check").await.expect(2, &[told, "hookonce.toml:"]);
    }
    rig.handlers(&format!("{NOWHERE}url = 'example.test/x'\n[h]\ncall.to = 'api'"));
    rig.cli("consume").await.expect(2, &["https://"]);
}

#[tokio::test]
async fn the_drill_compares_calls_and_sends_none() {
    let api = Receiver::accepting().await;
    let handlers =
        |rest: &str| format!("{}[h]\nfields = {{ order = '@entity', n = '$.n' }}\n{rest}", api.destination("api"));
    let rig = Rig::new("", &handlers("once_per = 'order'\ncall = { to = 'api', body = ['order'] }")).await;
    let (run, url) = rig.serve("run").await;
    deliver(&url, &numbered([1, 101, 201, 2]), 1).await;
    rig.settle().await;
    rig.db.until("SELECT count(*) FROM hookonce.outbox", &["0"]).await;
    run.stop().await;
    rig.cli("drill --since 1h --against-live").await.expect(0, &[]);

    rig.handlers(&handlers("apply = 'latest'\ncall.to = 'api'"));
    rig.cli("drill --since 1h").await.expect(0, &[]);
    rig.handlers(&handlers("once_per = 'order'\ncall.to = 'api'"));
    rig.cli("drill --since 1h").await.expect(1, &["hookonce.calls differs in 1 row", "e201 (thing.happened)"]);
    assert_eq!(api.count(), 2);
}

also_on_the_built_in_log!(a_field_stays_a_value_wherever_it_lands, the_drill_compares_calls_and_sends_none,);
