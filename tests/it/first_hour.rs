//! What a new user tries after the first row.

use serde_json::json;

use crate::rig::*;

fn teams_file(rig: &Rig, database: &Database, more: &str) {
    let kafka = format!("[kafka]\nbrokers = '{}'\ntopic_prefix = '{}'", rig.brokers, rig.prefix);
    let handlers = lab::handler_sections("apart", APPEND);
    rig.write("team.toml", format!("{kafka}\n[consumers.apart]\ndatabase = '{}'\n{handlers}{more}", database.url));
}

#[tokio::test]
async fn a_team_that_leaves_the_config_at_the_move_to_kafka_goes_on_from_its_own_file() {
    let (mut rig, own) = (Rig::new(EFFECTS, "").await, Database::new(EFFECTS).await);
    rig.has_kafka = false;
    rig.configure(&format!(
        "{SHOP}[consumers.apart]\ndatabase = '{}'\n{}",
        own.url,
        lab::handler_sections("apart", APPEND)
    ));
    let (run, url) = rig.serve("run").await;
    deliver(&url, &numbered([1, 2]), 1).await;
    rig.settle().await;
    own.run("ALTER TABLE effects RENAME TO away").await;
    deliver(&url, &numbered([3]), 1).await;
    run.stop().await;
    own.run("ALTER TABLE away RENAME TO effects").await;

    teams_file(&rig, &own, "");
    for line in ["check -c team.toml", "check -c team.toml --consumer apart"] {
        let said = rig.cli(line).await.expect(1, &["Start `hookonce run` once", "and the source shop"]);
        assert!(!said.out.contains("ok       consumer"), "{}", said.out);
    }
    rig.has_kafka = true;
    rig.configure(SHOP);
    let (_run, url) = rig.serve("run").await;
    deliver(&url, &numbered([2, 4]), 1).await;
    rig.cli("check -c team.toml").await.expect(0, &["skipped  ingest", "ok       consumer apart"]);
    let _consumer = rig.start("consume -c team.toml").await;
    let status = rig.cli("status -c team.toml --wait --json").await.json()["consumers"][0].take();
    assert_eq!(own.rows("SELECT n FROM effects").await, ["1", "2", "3", "4"]);
    assert_eq!([&status["handlers"][0]["duplicates"], &status["gaps"]], [&json!(1), &json!([])]);
}

#[tokio::test]
async fn a_teams_file_needs_no_secret_and_check_names_what_it_lacks() {
    let rig = Rig::new(EFFECTS, "").await;
    teams_file(&rig, &rig.db, "");
    rig.cli("check -c team.toml").await.expect(0, &["does not exist; is the source's name right"]);
    rig.cli("run -c team.toml").await.expect(2, &["is for `hookonce consume`"]);

    rig.configure(
        "[sources.shop]\nprovider = 'stripe'\nsecrets = 's'\napi = { token = 't', url = 'http://127.0.0.1:1' }",
    );
    let _ingest = rig.start("ingest").await;
    rig.cli("check -c team.toml").await.expect(0, &["has an api where it is received"]);
    teams_file(&rig, &rig.db, "[sources.shop]\nprovider = 'stripe'\napi = {}");
    assert!(!rig.cli("check -c team.toml").await.expect(0, &["ok       consumer"]).out.contains("has an api"));

    // Where ingest is meant, a secret that is missing is still a mistake.
    rig.configure(&format!("[sources.shop]\nprovider = 'stripe'\n{}", lab::handler_sections("team", APPEND)));
    rig.cli("check").await.expect(2, &["secrets is missing"]);
}

#[tokio::test]
async fn a_wait_says_what_to_start_and_ends_once_that_runs() {
    let rig = Rig::new(EFFECTS, APPEND).await;
    let (_ingest, url) = rig.serve("ingest").await;
    deliver(&url, &numbered([1]), 1).await;
    let wait = rig.spawn("status --wait");
    wait.logs("waiting: team is not running; start `hookonce run` or, on Kafka, `hookonce consume team`").await;
    let _consumer = rig.start("consume").await;
    wait.logs("team: lag 0").await;
}

#[tokio::test]
async fn an_array_in_a_file_is_its_events_unless_the_provider_sends_arrays() {
    let rig = Rig::new(EFFECTS, "").await;
    let batches = format!("{}batch = '$[*]'", SHOP.replace("sources.shop", "sources.batches"));
    let pairs = SHOP.replace("sources.shop", "sources.pairs").replace("\"$.", "\"$[0].");
    rig.configure(&format!("{SHOP}{batches}{pairs}{}", lab::handler_sections("team", APPEND)));
    let (_run, url) = rig.serve("run").await;
    rig.write("list.json", format!("{:#}\n{}", json!(numbered([1, 2, 3])), json!(numbered([4]))));
    for (source, requests, events) in [("shop", "4 events", 4), ("batches", "2 events", 4), ("pairs", "2 events", 2)] {
        rig.cli(&format!("send {source} list.json --url {url}")).await.expect(0, &[requests]);
        let listed = rig.cli(&format!("events --source {source} --type thing.happened --json")).await.json();
        assert_eq!(listed.as_array().unwrap().len(), events, "{source}");
    }
    assert_eq!(rig.settle().await["handlers"][0]["applied"], 4);
    rig.write("list.json", "[]");
    rig.cli(&format!("send shop list.json --url {url}")).await.expect(2, &["holds no event"]);
}

#[tokio::test]
async fn check_says_that_an_empty_config_has_nothing() {
    let rig = Rig::new("", "").await;
    for text in ["", "# to do\n[sources]\n"] {
        rig.write("hookonce.toml", text);
        assert_eq!(rig.cli("check").await.expect(2, &["nothing is configured", "hookonce init"]).out, "");
    }
}
