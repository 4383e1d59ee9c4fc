//! A change of config applies nothing that it promised to leave, and freezes nothing.

use serde_json::{Value, json};

use crate::rig::*;

const EVENTS: &str = "SELECT event FROM effects ORDER BY 1";

/// The consumer reads the source `other`, and with a name for the handler, `shop` too.
fn read(rig: &Rig, shop: Option<&str>) {
    let other = SHOP.replace("sources.shop", "sources.other");
    let idle = "[consumers.team.handlers.idle]\nsource = 'other'\nsql = 'SELECT 1'\n";
    let append = shop.map_or(String::new(), |name| lab::handler_sections("team", &APPEND.replace("append", name)));
    rig.configure(&format!("{SHOP}{other}{idle}{append}"));
}

/// Delivers from the first moment, before the consumer has set its positions.
async fn deploy(rig: &Rig, shop: Option<&str>, numbers: impl IntoIterator<Item = i64>) {
    read(rig, shop);
    let run = rig.spawn("run");
    deliver(&run.url("ingest").await, &numbered(numbers), 1).await;
    let run = run.ready().await;
    rig.settle().await;
    run.stop().await;
}

#[tokio::test]
async fn a_handler_on_a_source_that_was_not_read_sees_events_from_now_on() {
    let mut rig = Rig::new(EFFECTS, "").await;
    rig.partitions = 3;
    deploy(&rig, None, 1..=5).await;
    deploy(&rig, Some("first"), [6]).await;
    assert_eq!(rig.db.rows(EVENTS).await, ["e6"]);

    // One that comes back, as in a rollback, goes on where it stood.
    deploy(&rig, None, [7]).await;
    deploy(&rig, Some("first"), []).await;
    assert_eq!(rig.db.rows(EVENTS).await, ["e6", "e7"]);

    deploy(&rig, None, [8]).await;
    deploy(&rig, Some("second"), [9]).await;
    assert_eq!(rig.db.rows(EVENTS).await, ["e6", "e7", "e9"]);
    rig.cli("replay --consumer team --since start").await.expect(0, &[]);
    assert_eq!(rig.db.rows("SELECT count(DISTINCT event) FROM effects").await, ["9"]);
}

#[tokio::test]
async fn a_restore_refills_an_added_source_from_where_it_was_added() {
    let rig = Rig::new(EFFECTS, "").await;
    let empty = rig.db.backup().await;
    deploy(&rig, None, 1..=2).await;
    let before = rig.db.backup().await;
    deploy(&rig, Some("append"), [3]).await;
    for backup in [before, empty] {
        eventually(async || (rig.committed_offset() == Some(3)).then_some(()).ok_or("not shown".to_owned())).await;
        rig.db.restore(&backup).await;
        deploy(&rig, Some("append"), []).await;
        assert_eq!(rig.db.rows(EVENTS).await, ["e3"]);
    }
}

#[tokio::test]
async fn a_new_version_is_not_compared_with_the_old_one() {
    let handler =
        "[docs]\nfields = { id = '@entity', revision = '$.revision' }\nupsert = { table = 'docs', key = 'id' }\n";
    let revised = |entity: &str, revision: i64, at: i64| -> Value {
        event(&format!("{entity}{revision}"), "t", entity, 1_790_000_000 + at, json!({ "revision": revision }))
    };
    let rig = Rig::new("CREATE TABLE docs (id text PRIMARY KEY, revision int)", handler).await;
    let (run, url) = rig.serve("run").await;
    deliver(&url, &[revised("gone", 1, 0)], 1).await;
    let since = hookonce_schemas::time::format(hookonce_schemas::time::now() + std::time::Duration::from_millis(1));
    rig.settle().await;
    deliver(&url, &[revised("a", 2, 100), revised("a", 1, 200)], 1).await;
    rig.settle().await;
    run.stop().await;

    rig.handlers(&format!("{handler}version = '$.revision'\nchanged_from = 'each id ordered by @time'"));
    let (_run, url) = rig.serve("run").await;
    rig.cli(&format!("replay --consumer team --since {since} --redo docs")).await.expect(0, &["2 records"]);
    assert_eq!(rig.db.rows("SELECT * FROM docs ORDER BY 1").await, ["a|2", "gone|1"]);
    deliver(&url, &[revised("gone", 3, 1), revised("gone", 2, 2), revised("a", 0, 300)], 1).await;
    rig.settle().await;
    assert_eq!(rig.db.rows("SELECT * FROM docs ORDER BY 1").await, ["a|2", "gone|3"]);
}

#[tokio::test]
async fn two_consumers_of_one_config_may_have_the_same_handlers() {
    let rig = Rig::new(EFFECTS, "").await;
    rig.configure(
        &[SHOP.to_owned(), lab::handler_sections("one", APPEND), lab::handler_sections("two", APPEND)].concat(),
    );
    let (_one, _two) = (rig.start("consume one").await, rig.spawn("consume two"));
    rig.cli("check --consumer two").await.expect(0, &[]);
    let (_ingest, url) = rig.serve("ingest").await;
    deliver(&url, &numbered([1]), 1).await;
    rig.db.until(EVENTS, &["e1", "e1"]).await;
    rig.cli("drill --since start").await.expect(0, &[]);
}

#[tokio::test]
async fn check_warns_of_a_key_that_two_shops_could_share() {
    let rig = Rig::new("", "").await;
    let fields = "fields = { name = '$.name', id = '$.id', shop = '@account' }\n";
    let (shopify, connect) =
        ("provider = 'shopify'", "provider = 'stripe'\napi = { token = 't', accounts = ['acct_1'] }");
    for (source, handler, key) in [
        (shopify, "once_per = 'name'\nsql = 'SELECT 1'", Some("once_per")),
        (shopify, "once_per = ['name', 'shop']\nsql = 'SELECT 1'", None),
        (shopify, "once_per = 'id'\nsql = 'SELECT 1'", None),
        (shopify, "upsert = { table = 't', key = 'name' }", Some("upsert.key")),
        (shopify, "apply = 'latest'\nentity = '$.name'\nsql = 'SELECT 1'", Some("entity")),
        (shopify, "call = { to = 'api', key = 'receipt-{name}' }", Some("call.key")),
        ("provider = 'woocommerce'", "once_per = 'id'\nsql = 'SELECT 1'", Some("once_per")),
        ("provider = 'stripe'", "once_per = 'name'\nsql = 'SELECT 1'", None),
        (connect, "once_per = 'name'\nsql = 'SELECT 1'", Some("once_per")),
    ] {
        let handlers = format!("[destinations.api]\nurl = 'http://127.0.0.1:1'\n[h]\n{fields}{handler}");
        rig.configure(&format!(
            "[sources.shop]\nsecrets = 's'\n{source}\n{}",
            lab::handler_sections("team", &handlers)
        ));
        let out = rig.cli("check --offline").await.expect(0, &[]).out;
        let warned =
            out.lines().find(|line| line.contains("add @account")).map(|line| line.split(" would").next().unwrap());
        assert_eq!(warned.and_then(|line| line.rsplit(' ').next()), key, "{source}: {handler}");
    }
}

also_on_the_built_in_log!(
    a_handler_on_a_source_that_was_not_read_sees_events_from_now_on,
    a_new_version_is_not_compared_with_the_old_one,
);

#[tokio::test]
async fn a_source_that_a_running_handler_once_read_counts_as_not_read() {
    let rig = Rig::new(EFFECTS, "").await;
    read(&rig, None);
    let config = std::fs::read_to_string(rig.dir.path().join("hookonce.toml")).unwrap();
    rig.write("hookonce.toml", config.replace("source = 'other'", "source = ['other', 'shop']"));
    rig.start("run").await.stop().await;
    deploy(&rig, None, 1..=5).await;
    deploy(&rig, Some("append"), [6]).await;
    assert_eq!(rig.db.rows(EVENTS).await, ["e6"]);
}
