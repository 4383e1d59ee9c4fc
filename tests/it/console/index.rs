//! The index follows the log, can be made anew, and is needed by nothing.

use serde_json::json;

use super::stage::*;
use crate::rig::*;

/// With no reading of the log, so from the index alone.
async fn from_the_index(stage: &Stage) -> Vec<String> {
    let listed = async || {
        let page = stage.get("/api/events?records=0").await;
        page["stopped_short"].is_null().then(|| column(&page["events"], "id")).ok_or(page.to_string())
    };
    eventually(listed).await
}

#[tokio::test]
async fn it_forgets_what_the_log_has_and_the_outcomes_stay() {
    let stage = Stage::new(EFFECTS, APPEND).await;
    stage.receive(&numbered([1, 2, 3, 2])).await;
    assert_eq!(from_the_index(&stage).await, ["e3", "e2", "e1"]);
    match stage.rig.has_kafka {
        true => stage.rig.delete_records_before(2).await,
        false => stage.rig.db.run("DELETE FROM hookonce.log WHERE source = 'shop' AND number < 2").await,
    }
    assert!(!from_the_index(&stage).await.contains(&"e1".to_owned()), "at once, before it is deleted");
    indexed(&stage.rig, 2).await;
    assert_eq!(from_the_index(&stage).await, ["e2", "e3"], "e2 is now known by its second delivery");
    let browser = stage.browser().await;
    browser.enter("id", "e1").await;
    browser.shows(&["applied in team", "The log no longer holds its payload"]).await;
}

#[tokio::test]
async fn it_is_made_anew_when_it_is_given_up_or_search_by_changes() {
    let stage = Stage::new(EFFECTS, APPEND).await;
    stage.receive(&[event("e1", "t", "x", 1, json!({ "n": 1, "order": "A-1" }))]).await;
    indexed(&stage.rig, 1).await;
    stage.rig.db.run("UPDATE hookonce.event_topics SET kept_until = now()").await;
    stage.rig.db.until("SELECT topic FROM hookonce.event_deliveries", &["2"]).await;
    assert_eq!(from_the_index(&stage).await, ["e1"]);

    let config = format!("{SHOP}search_by = '$.order'\n{}", lab::handler_sections("team", APPEND));
    stage.rig.configure(&format!("{CONSOLE}{config}"));
    let said =
        stage.rig.cli("trace A-1").await.expect(1, &["index lacks a search_by", "the part that could be searched"]);
    assert!(!said.err.contains("found no"), "{}", said.err);
    stage.run.stop().await;
    let stage = Stage::of(stage.rig, &config).await;
    stage.rig.db.until("SELECT topic FROM hookonce.event_deliveries", &["3"]).await;
    stage.rig.cli("trace A-1 --records 0").await.expect(0, &["e1", "applied"]);

    stage.rig.configure(&format!("{SHOP}search_by = '@sha256'"));
    stage.rig.cli("check").await.expect(2, &["search_by cannot use @sha256"]);
}

#[tokio::test]
async fn one_that_an_earlier_release_filled_is_not_trusted_and_is_made_anew() {
    let config = format!("{SHOP}search_by = '$.order'\n{}", lab::handler_sections("team", APPEND));
    let stage = Stage::of(Rig::new(EFFECTS, "").await, &config).await;
    stage.receive(&[event("e1", "t", "x", 1, json!({ "n": 1, "order": "A-1" }))]).await;
    indexed(&stage.rig, 1).await;
    stage.run.stop().await;
    let before_eras = format!(
        "DELETE FROM hookonce.migrations WHERE role = 'console' AND version >= 3;
        UPDATE hookonce.event_deliveries SET terms = ARRAY[{}]",
        hookonce_schemas::search::term("A-1")
    );
    stage.rig.db.run(&before_eras).await;
    stage.rig.cli("trace A-1").await.expect(0, &["e1", "applied"]);

    let stage = Stage::of(stage.rig, &config).await;
    stage.rig.db.until("SELECT topic FROM hookonce.event_deliveries", &["2"]).await;
    stage.rig.cli("trace A-1 --records 0").await.expect(0, &["e1", "applied"]);
}

/// An era has 16,384 offsets.
#[tokio::test]
async fn an_entity_and_a_search_by_value_are_found_in_each_era() {
    let config = format!("{SHOP}search_by = '$.order'\n{}", lab::handler_sections("team", APPEND));
    let stage = Stage::of(Rig::new(EFFECTS, "").await, &config).await;
    let wanted = |id| event(id, "t", "x", 1, json!({ "n": 1, "order": "A-1" }));
    stage.receive(&[wanted("first")]).await;
    let other = lab::record(&event("other", "t", "y", 1, json!({ "n": 1, "order": "A-2" })));
    stage.rig.log().publisher().unwrap().publish(&vec![other; 16_382]).await.unwrap();
    stage.receive(&[wanted("last"), wanted("next")]).await;
    indexed(&stage.rig, 16_385).await;
    for value in ["x", "A-1"] {
        let trace = stage.rig.cli(&format!("trace {value} --json --records 0")).await.json();
        assert_eq!(column(&trace["deliveries"], "event_id"), ["first", "last", "next"], "{value}");
    }
}

#[tokio::test]
async fn it_follows_a_new_partition_a_new_topic_and_a_restored_database() {
    let stage = Stage::new(EFFECTS, APPEND).await;
    stage.receive(&numbered([1])).await;
    indexed(&stage.rig, 1).await;
    let backup = stage.rig.db.backup().await;
    stage.rig.grow_topic(3).await;
    stage.receive(&numbered(2..=9)).await;
    indexed(&stage.rig, 9).await;
    stage.rig.db.restore(&backup).await;
    stage.receive(&numbered([10])).await;
    indexed(&stage.rig, 10).await;
    assert_eq!(from_the_index(&stage).await, Vec::from_iter((1..=10).rev().map(|n| format!("e{n}"))));

    stage.rig.delete_topic().await;
    stage.run.stop().await;
    let stage = Stage::of(stage.rig, &format!("{SHOP}{}", lab::handler_sections("team", APPEND))).await;
    stage.receive(&numbered([1, 11])).await;
    indexed(&stage.rig, 2).await;
    assert_eq!(from_the_index(&stage).await, ["e11", "e1"]);
}

#[tokio::test]
async fn a_crash_of_postgres_empties_it_and_it_is_made_anew() {
    let postgres = services::Own::new("postgres");
    let rig = Rig::on(&services::SHARED.0, Database::on(&postgres.up(), EFFECTS).await, "");
    let stage = Stage::of(rig, &format!("{SHOP}{}", lab::handler_sections("team", APPEND))).await;
    stage.receive(&numbered([1, 2, 1])).await;
    indexed(&stage.rig, 3).await;
    let pid_file = postgres.dir.path().join("postgres/data/postmaster.pid");
    let id = std::fs::read_to_string(&pid_file).unwrap();
    services::run(std::process::Command::new("kill").args(["-s", "QUIT", id.lines().next().unwrap()]));
    eventually(async || (!pid_file.exists()).then_some(()).ok_or("Postgres still runs".to_owned())).await;
    postgres.up();
    stage.rig.db.until("SELECT count(*) FROM hookonce.event_deliveries WHERE topic > 1", &["3"]).await;
    assert_eq!(from_the_index(&stage).await, ["e2", "e1"]);
}

#[tokio::test]
async fn of_two_consoles_one_keeps_it_and_the_other_goes_on_after_a_kill() {
    let stage = Stage::new(EFFECTS, APPEND).await;
    stage.receive(&numbered([1])).await;
    indexed(&stage.rig, 1).await;
    // As in a rolling deploy that adds a source and a search_by.
    let added = SHOP.replace("sources.shop", "sources.added");
    stage.rig.configure(&format!("{CONSOLE}{added}{SHOP}search_by = '$.n'"));
    let _second = stage.rig.start("console").await;
    stage.rig.db.until("SELECT count(DISTINCT holder) FROM hookonce.console_leases", &["2"]).await;
    deliver(&stage.ingest, &numbered(2..=500), 16).await;
    indexed(&stage.rig, 500).await;
    assert_eq!(stage.rig.db.rows("SELECT DISTINCT topic FROM hookonce.event_deliveries").await, ["1"]);
    drop(stage.run);
    let (_ingest, url) = stage.rig.serve("ingest").await;
    deliver(&url, &numbered(400..=600), 16).await;
    stage
        .rig
        .db
        .until("SELECT count(*), count(*) FILTER (WHERE is_first) FROM hookonce.event_deliveries", &["701|600"])
        .await;
}

/// As a console of version 1 could be deployed.
#[tokio::test]
async fn a_console_without_the_top_level_database_works_and_says_how_far_it_looked() {
    let rig = Rig::new(EFFECTS, "").await;
    rig.configure(&format!(
        "{CONSOLE}{SHOP}[consumers.team]\ndatabase = '{}'\n{}",
        rig.db.url,
        lab::handler_sections("team", APPEND)
    ));
    let config = std::fs::read_to_string(rig.dir.path().join("hookonce.toml")).unwrap();
    rig.write("hookonce.toml", config.replacen(&rig.db.url, "${UNSET}", 1));
    let ((_ingest, url), _consumer, console) =
        (rig.serve("ingest").await, rig.start("consume").await, rig.start("console").await);
    deliver(&url, &numbered(1..=60), 1).await;
    rig.settle().await;

    let console = console.url("console").await;
    let browser = signed_in(&console).await;
    browser.open(&format!("{console}/search?id=thing1&records=10")).await;
    let texts =
        ["Searched the newest 10 of the log's 60 records", "no top-level database", "The part that could be searched"];
    assert!(!browser.shows(&texts).await.contains("was found"));
    browser.click("Search further back").await;
    browser.shows(&["applied in team", "Searched the whole log"]).await;
    browser.open(&format!("{console}/events?records=10&type=absent")).await;
    assert!(!browser.shows(&["This list may lack events"]).await.contains("No event"));
    assert_eq!(rig.cli("events --json --limit 100").await.json().as_array().unwrap().len(), 60);
}

#[tokio::test]
async fn events_take_effect_and_are_found_while_the_index_is_locked() {
    let stage = Stage::new(EFFECTS, APPEND).await;
    stage.receive(&numbered([1])).await;
    indexed(&stage.rig, 1).await;
    let mut locker = <sqlx::PgConnection as sqlx::Connection>::connect(&stage.rig.db.url).await.unwrap();
    database::rows(&mut locker, "BEGIN; LOCK hookonce.event_deliveries").await.unwrap();
    stage.receive(&numbered([2])).await;
    stage.run.readiness(200, "ready").await;
    let browser = stage.browser().await;
    let texts = [
        "received thing.happened",
        "applied in team",
        "Searched only 1 of the log's 2 records: the index cannot be asked",
    ];
    browser.awaits(&stage.at("/search?id=thing2"), &texts).await;
}

also_on_the_built_in_log!(
    it_forgets_what_the_log_has_and_the_outcomes_stay,
    it_is_made_anew_when_it_is_given_up_or_search_by_changes,
    events_take_effect_and_are_found_while_the_index_is_locked,
);
