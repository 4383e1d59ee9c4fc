//! A tenant who holds a secret can sign any body. Nothing in it reaches another tenant's events, rows or keys.

use hookonce_schemas::envelope::{Event, Via};

use super::*;

const SCHEMA: &str = "
    CREATE TABLE orders (tenant text, id text, total int, PRIMARY KEY (tenant, id));
    CREATE TABLE effects (handler text, tenant text, total int);";
const HANDLERS: &str = r#"
    [orders]
    fields = { tenant = "@tenant", id = "@entity", total = "$.total" }
    upsert = { table = "orders", key = ["tenant", "id"] }
    [once]
    fields = { tenant = "@tenant", id = "@entity", total = "$.total" }
    once_per = "id"
    sql = "INSERT INTO effects VALUES ('once', :tenant, :total)"
    [latest]
    fields = { tenant = "@tenant", total = "$.total" }
    apply = "latest"
    entity = "$.entity"
    sql = "INSERT INTO effects VALUES ('latest', :tenant, :total)"
    [keyed]
    fields = { tenant = "@tenant", id = "@entity" }
    call = { to = "api", path = "/keyed", key = "{tenant}:{id}" }
    [derived]
    fields = { id = "@entity" }
    once_per = "id"
    call = { to = "api", path = "/derived" }
    [task]
    fields = { id = "@entity" }
    once_per = "id"
    task = "effect"
"#;

also_on_the_built_in_log!(the_same_ids_take_effect_for_each_tenant_by_every_kind_of_handler);

/// Plays a worker whose code makes a call under a key of its own. Gives the tenants whose task it ran.
async fn work(rig: &Rig) -> Vec<String> {
    let claim = json!({ "protocol": 1, "consumer": "team", "tasks": ["effect"], "count": 10, "running": 0 });
    let claimed: Value =
        serde_json::from_str(&rig.db.rows(&format!("SELECT hookonce.claim('{claim}')")).await[0]).unwrap();
    let mut tenants = Vec::new();
    for task in claimed["tasks"].as_array().unwrap() {
        let finish = json!({ "id": task["id"], "calls": [{ "to": "api", "path": ["coded"], "key": "receipt" }] });
        let ran = rig.db.rows(&format!("SELECT hookonce.complete('{task}'); SELECT hookonce.finish('{finish}')")).await;
        tenants.push(serde_json::from_str::<Value>(&ran[0]).unwrap()["event"]["tenant"].as_str().unwrap().to_owned());
    }
    tenants.sort();
    tenants
}

#[tokio::test]
async fn the_same_ids_take_effect_for_each_tenant_by_every_kind_of_handler() {
    let api = Receiver::accepting().await;
    let rig = platform(SCHEMA, &format!("{HANDLERS}{}", api.destination("api"))).await;
    let (_run, url) = rig.serve("run").await;
    // Bob comes first, claims Ann's account, and dates his order far ahead.
    let of_bob = event("e1", "order.paid", "1001", 4_000_000_000, json!({ "total": 2, "account": "ann" }));
    let of_ann = event("e1", "order.paid", "1001", 1_700_000_000, json!({ "total": 1, "account": "ann" }));
    for (tenant, body) in [("bob", &of_bob), ("ann", &of_ann), ("bob", &of_bob), ("ann", &of_ann)] {
        deliver_as(&url, tenant, std::slice::from_ref(body)).await;
    }
    rig.db.until("SELECT count(*) FROM hookonce.tasks", &["2"]).await;
    assert_eq!(work(&rig).await, ["ann", "bob"], "neither stands behind the other");
    rig.settle().await;
    assert_eq!(rig.db.rows("TABLE orders ORDER BY 1").await, ["ann|1001|1", "bob|1001|2"]);
    let effects = rig.db.rows("TABLE effects ORDER BY 1, 2").await;
    assert_eq!(effects, ["latest|ann|1", "latest|bob|2", "once|ann|1", "once|bob|2"]);
    let calls = api.wait_for(6).await;
    let keys = |path: &str| {
        std::collections::BTreeSet::from_iter(calls.iter().filter(|it| it.target == path).map(|it| it.key()))
    };
    assert_eq!(
        (keys("/keyed"), keys("/coded")),
        (["ann:1001", "bob:1001"].into(), ["ann:receipt", "bob:receipt"].into())
    );
    assert_eq!((keys("/derived").len(), calls.len()), (2, 6));
}

#[tokio::test]
async fn the_drill_keeps_each_event_with_its_tenant() {
    let rig = platform(EFFECTS, APPEND).await;
    let (_run, url) = rig.serve("run").await;
    for tenant in ["ann", "bob"] {
        deliver_as(&url, tenant, &numbered([1, 2])).await;
    }
    let exported = rig.cli("export --since start").await.expect(0, &[r#""tenant":"ann""#, r#""tenant":"bob""#]);
    rig.write("events.jsonl", exported.out);
    rig.cli("drill --file events.jsonl").await.expect(0, &["4 events"]);
}

#[tokio::test]
async fn a_key_that_one_tenant_could_claim_of_another_is_a_mistake() {
    let upsert = "[orders]\nfields = { id = '@entity' }\nupsert = { table = 'orders', key = 'id' }";
    let rig = platform("CREATE TABLE orders (id text PRIMARY KEY)", upsert).await;
    rig.cli("check --offline").await.expect(2, &["put it in upsert.key"]);
    let configure = |handlers: &str| rig.configure(&format!("{}{}", source(), lab::handler_sections("team", handlers)));
    configure(
        "[pay]\nfields = { id = '@entity' }\ncall = { to = 'api', key = 'pay-{id}' }\n[destinations.api]\nurl = 'http://127.0.0.1:1'",
    );
    rig.cli("check --offline").await.expect(2, &["begin call.key with \"{tenant}:\""]);
    configure("[drop]\nfields = { id = '@entity' }\nsql = 'DELETE FROM orders WHERE id = :id'");
    rig.cli("check --offline").await.expect(0, &["this sql does not use @tenant"]);

    // A team's own config only names the source, so the engine itself must refuse.
    rig.configure(&source());
    let (_ingest, url) = rig.serve("ingest").await;
    deliver_as(&url, "ann", &numbered([1])).await;
    let kafka = format!("[kafka]\nbrokers = '{}'\ntopic_prefix = '{}'", rig.brokers, rig.prefix);
    rig.write(
        "hookonce.toml",
        format!("database = '{}'\n{kafka}\n{}", rig.db.url, lab::handler_sections("team", upsert)),
    );
    let _consume = rig.start("consume").await;
    rig.settle().await;
    rig.cli("dlq list").await.expect(0, &["e1 (ann)", "needs a field that is @tenant"]);
    assert_eq!(rig.db.rows("SELECT count(*) FROM orders").await, ["0"]);
}

#[tokio::test]
async fn adding_tenants_to_a_source_in_use_stops_the_start_until_it_is_accepted() {
    let rig = Rig::new(&format!("{INTEGRATIONS}{EFFECTS}"), APPEND).await;
    let (run, url) = rig.serve("run").await;
    deliver(&url, &numbered([1]), 1).await;
    rig.settle().await;
    run.stop().await;
    let configure = |more: &str| rig.configure(&format!("{}{}{more}", source(), lab::handler_sections("team", APPEND)));
    configure("");
    rig.cli("run").await.expect(2, &["changed_from = \"shop without tenants\""]);
    configure("changed_from = 'shop without tenants'");
    rig.start("run").await.stop().await;
    configure("");
    rig.start("run").await.stop().await;
}

#[test]
fn a_release_that_would_misread_a_record_is_told_so_by_its_version() {
    let plain = lab::record(&numbered([1])[0]);
    let newer = [plain.amended(|it| it.tenant = Some("ann".to_owned())), plain.amended(|it| it.via = Via::Backfill)];
    for (event, version) in newer.into_iter().map(|it| (it, "2")).chain([(plain, "1")]) {
        assert_eq!(event.headers.text("ce_hookonceversion"), Some(version));
        let Event { envelope, key, headers, body } = event;
        assert_eq!(Event::from_record("shop", key, headers, body, envelope.time).envelope, envelope);
    }
}

#[tokio::test]
async fn a_column_that_would_make_two_tenants_one_makes_a_dead_letter() {
    let upsert = "[totals]\nfields = { tenant = '@tenant', n = '$.n' }\nupsert = { table = 'totals', key = 'tenant' }";
    let rig = platform("CREATE TABLE totals (tenant bigint PRIMARY KEY, n int)", upsert).await;
    rig.db.run("INSERT INTO integrations VALUES ('7', '7_secret'), ('007', '007_secret')").await;
    let (_run, url) = rig.serve("run").await;
    deliver_as(&url, "7", &numbered([1])).await;
    deliver_as(&url, "007", &numbered([2])).await;
    rig.settle().await;
    assert_eq!(
        (rig.db.rows("TABLE totals").await, rig.held().await),
        (vec!["7|1".into()], vec!["e2|totals|dead".into()])
    );
}
