//! `check`, `send`, `status` and a start, with the mistakes that people make.

use futures_util::StreamExt;

use crate::rig::*;

#[tokio::test]
async fn check_finds_what_does_not_fit_the_database_and_changes_nothing() {
    let rig = Rig::new(&format!("{EFFECTS} CREATE TABLE things (id text, name text)"), APPEND).await;
    rig.cli("check").await.expect(0, &["will be created", "every handler fits"]);
    for (handler, message) in [
        ("sql = \"INSERT INTO effect VALUES (:id)\"", "relation \"effect\" does not exist"),
        ("sql = \"UPDATE things SET nmae = :id\"", "column \"nmae\""),
        ("sql = \"DELETE FROM things WHERE id = :idd\"", "did you mean \"id\""),
        ("sql = \"DELETE FROM things; COMMIT\"", "hookonce begins and ends the transaction"),
        ("upsert = { table = \"things\", key = \"id\" }", "CREATE UNIQUE INDEX ON things"),
        ("upsert = { table = \"effects\", key = \"id\" }", "has no column \"id\""),
    ] {
        rig.handlers(&format!("[wrong]\nfields = {{ id = \"@id\" }}\n{handler}"));
        rig.cli("check").await.expect(2, &["hookonce.toml:17", message]);
    }
    rig.cli("consume").await.expect(2, &["has no column \"id\""]);
    assert_eq!(rig.db.rows("SELECT count(*) FROM hookonce.consumers").await, ["0"]);
}

#[tokio::test]
async fn check_warns_of_ordering_by_receipt_and_of_risky_topics() {
    let rig = Rig::new(EFFECTS, APPEND).await;
    rig.start("ingest").await.logs("has one copy").await;
    let source = SHOP.replace("time = \"$.at\"", "max_body = \"20MiB\"");
    rig.configure(&(source + &lab::handler_sections("team", &format!("{APPEND}apply = \"latest\""))));
    rig.cli("check").await.expect(0, &["ordered by the time of receipt", "has one copy", "set max.message.bytes"]);
    assert_eq!(rig.db.rows("SELECT to_regnamespace('hookonce')").await, [""]);
}

#[tokio::test]
async fn a_teams_migrations_run_once_in_order_however_many_start() {
    let rig = Rig::new("", &format!("migrations = \"sql\"\n{APPEND}")).await;
    rig.write("sql/2_effects.sql", format!("\u{feff}BEGIN;\r\n{EFFECTS}\r\nCOMMIT;"));
    rig.write("sql/10_first_row.SQL", "INSERT INTO effects VALUES ('first; :row', 0)");
    rig.cli("check").await.expect(0, &["2_effects.sql, 10_first_row.SQL"]);
    assert_eq!(rig.db.rows("SELECT to_regclass('effects')").await, [""]);
    let (one, two) = (rig.spawn("consume"), rig.spawn("consume"));
    drop((one.ready().await, two.ready().await));
    assert_eq!(rig.db.rows("SELECT event FROM effects").await, ["first; :row"]);

    rig.write("sql/2_effects.sql", "CREATE TABLE effects (other int)");
    rig.cli("consume").await.expect(2, &["2_effects.sql", "has changed since it ran"]);
}

#[tokio::test]
async fn send_signs_as_each_provider_does() {
    let rig = Rig::new(EFFECTS, APPEND).await;
    let sources = ["stripe", "github", "standard_webhooks"];
    let sections =
        sources.map(|name| format!("[sources.{name}]\nprovider = \"{name}\"\nsecrets = \"whsec_c2VjcmV0\"\n")).concat();
    let handler = "[consumers.team.handlers.all]\nsource = [\"stripe\", \"github\", \"standard_webhooks\", \"shop\"]\nfields = { type = \"@type\" }\nsql = \"INSERT INTO effects VALUES (:type)\"";
    rig.configure(&format!("{SHOP}{sections}{handler}"));
    let (_run, url) = rig.serve("run").await;
    for source in sources {
        rig.cli(&format!("send {source} --times 2 --url {url}")).await.expect(0, &["accepted 1 event, 2 times over"]);
    }
    let [one, two] = &numbered([1, 2])[..] else { unreachable!() };
    rig.write("events.jsonl", format!("\u{feff}{one}\r\n\r\n{two:#}"));
    rig.cli(&format!("send shop events.jsonl --url {url}")).await.expect(0, &["accepted 2 events"]);
    rig.write("broken.jsonl", format!("{}\n{{oops", numbered([3])[0]));
    rig.cli(&format!("send shop broken.jsonl --url {url}")).await.expect(2, &["broken.jsonl", "line 2"]);
    rig.cli("send strip").await.expect(2, &["did you mean \"stripe\""]);

    assert_eq!(rig.settle().await["handlers"][0]["duplicates"], 3);
    let types = ["charge.succeeded", "invoice.paid", "issues.opened", "thing.happened", "thing.happened"];
    assert_eq!(rig.db.rows("SELECT event FROM effects ORDER BY 1").await, types);
}

#[tokio::test]
async fn status_shows_the_lag_of_a_consumer_that_is_not_running() {
    let rig = Rig::new(EFFECTS, APPEND).await;
    let (_ingest, url) = rig.serve("ingest").await;
    deliver(&url, &numbered(1..=3), 1).await;
    rig.cli("status").await.expect(0, &["team: lag 3, never started"]);
    rig.cli("status --wait --timeout 1s").await.expect(1, &["team did not catch up"]);
    assert!(rig.held().await.is_empty());
}

#[tokio::test]
async fn a_command_that_ends_while_its_kafka_client_is_starting_gives_its_own_status() {
    let handlers = "[destinations.api]\nurl = 'http://127.0.0.1:1'\nsecret = 'not base64!'\n[h]\ncall.to = 'api'";
    let rig = Rig::new("", handlers).await;
    let check = async |_| drop(rig.cli("check").await.expect(2, &["whsec_"]));
    futures_util::stream::iter(0..200).for_each_concurrent(8, check).await;
}

#[tokio::test]
async fn check_warns_of_what_is_probably_not_meant() {
    let upsert = "fields = { id = '@entity', status = '@type' }\nupsert = { table = 't', key = 'id' }";
    let slips = "types = 'a, b'\nfields.id = '@id'\nsql = \"SELECT ':id'\"\ncall = { to = 'api', path = '/x/:id' }";
    let handlers =
        format!("[destinations.api]\nurl = 'http://127.0.0.1:1'\n[on]\n{upsert}\n[off]\n{upsert}\n[h]\n{slips}");
    let told = ["team.off: \"on\" upserts \"status\" too", "is one type", "leave out the quotes", "write {id}"];
    let checked = Rig::new("", &handlers).await.cli("check --offline").await.expect(0, &told);
    assert_eq!(checked.out.matches("warning").count(), told.len(), "{}", checked.out);
}

also_on_the_built_in_log!(send_signs_as_each_provider_does,);
