//! A change acts on what was confirmed, shows its result, and can be found again.

use axum::http::StatusCode;
use serde_json::{Value, json};
use sqlx::Connection;

use super::stage::*;
use crate::rig::browser::Browser;
use crate::rig::*;

/// `sign` and `size` are the two causes.
const RULES: &str =
    "CREATE TABLE effects (event text, n int CONSTRAINT sign CHECK (n >= 0) CONSTRAINT size CHECK (n < 100))";

async fn set_rules(stage: &Stage, sign: &str, size: &str) {
    let rules = format!("ADD CONSTRAINT sign CHECK ({sign}), ADD CONSTRAINT size CHECK ({size})");
    stage.rig.db.run(&format!("ALTER TABLE effects DROP CONSTRAINT sign, DROP CONSTRAINT size, {rules}")).await;
}

async fn replay_all(stage: &Stage) {
    stage.rig.cli("dlq replay --all").await.expect(0, &[]);
    stage.rig.settle().await;
}

#[tokio::test]
async fn only_what_was_counted_and_still_has_its_cause_is_discarded() {
    let stage = Stage::new(RULES, APPEND).await;
    stage.receive(&numbered([500, -1, -2])).await;
    let browser = stage.browser().await;
    browser.click("Held").await;
    browser.click("Discard").await;
    browser.shows(&["Discard 2 held events?", "violates check constraint \"sign\""]).await;

    // e500 moves into the cause, e-1 moves out, and twenty more arrive.
    set_rules(&stage, "n >= -1 AND n < 100", "n <> -1").await;
    replay_all(&stage).await;
    stage.receive(&numbered(-40..-20)).await;
    browser.click("Discard 2").await;
    browser.shows(&["1 discarded", "21 held events left alone: held", "1 held event left alone: counted"]).await;
    assert_eq!(stage.rig.db.rows("SELECT event_id FROM hookonce.ledger WHERE outcome = 'discarded'").await, ["e-2"]);
    assert_eq!(stage.rig.held().await.len(), 22);
}

#[tokio::test]
async fn a_change_that_commits_after_the_count_was_not_counted() {
    let stage = Stage::new(RULES, APPEND).await;
    stage.receive(&numbered([500, -1])).await;
    let cause = stage.get("/api/held?id=e-1").await["entries"][0]["cause_id"].take();
    // As a retry that is under way: its row is older than the one counted, and it began before the count.
    let mut retry = sqlx::PgConnection::connect(&stage.rig.db.url).await.unwrap();
    let moves = "BEGIN; UPDATE hookonce.held SET cause = (SELECT cause FROM hookonce.held WHERE event_id = 'e-1') WHERE event_id = 'e500'";
    database::rows(&mut retry, moves).await.unwrap();
    let counted = stage.change(json!({ "action": "discard", "cause": cause, "dry_run": true })).await;
    database::rows(&mut retry, "COMMIT").await.unwrap();

    let confirmed = json!({ "action": "discard", "cause": cause, "confirmed": [counted["confirmation"]] });
    let done = stage.change(confirmed.clone()).await;
    assert_eq!([&counted["count"], &done["count"], &done["arrived"]], [1, 1, 1]);
    assert_eq!(stage.change(confirmed).await["count"], 0, "the same form, sent again");
    assert_eq!(stage.rig.held().await, ["e500|append|dead"]);

    // As after a restore onto a younger server.
    stage.rig.db.run("UPDATE hookonce.held SET changed_in = '4000000000'").await;
    stage.rig.cli("dlq discard e500").await.expect(0, &["discarded 1"]);
}

#[tokio::test]
async fn a_call_that_the_count_spared_is_spared_after_its_replay_has_failed_too() {
    let (release, released) = tokio::sync::watch::channel(false);
    let busy = Receiver::start(move |seen| {
        let mut released = released.clone();
        async move {
            let _ = released.wait_for(|it| *it || seen.attempt == 1).await;
            (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "3600")])
        }
    })
    .await;
    let stage =
        Stage::new("", &format!("[notify]\ncall.to = 'busy'\n{}timeout = '5m'", busy.destination("busy"))).await;
    stage.receive(&numbered([1, 2])).await;
    stage.rig.db.until("SELECT count(error) FROM hookonce.outbox", &["2"]).await;
    stage.rig.cli("dlq replay e1").await.expect(0, &[]);
    busy.wait_for(3).await;
    let counted = stage.change(json!({ "action": "discard", "all": true, "dry_run": true })).await;
    assert_eq!([&counted["count"], &counted["under_way"]], [1, 1]);
    release.send_replace(true);
    stage.rig.db.until("SELECT count(*) FROM hookonce.outbox WHERE replaying", &["0"]).await;
    stage.change(json!({ "action": "discard", "all": true, "confirmed": [counted["confirmation"]] })).await;
    assert_eq!(stage.rig.held().await, ["e1|notify|waiting"]);
}

#[tokio::test]
async fn a_replay_shows_its_result_and_an_old_link_the_new_cause() {
    let stage = Stage::new(RULES, APPEND).await;
    stage.receive(&numbered([-1, -2, -3])).await;
    let (browser, mut links) = (stage.browser().await, Vec::new());
    for id in ["e-1", "e-2"] {
        browser.open(&stage.at("/held/list")).await;
        browser.click(id).await;
        browser.shows(&["Payload"]).await;
        links.push(browser.address().await);
    }
    set_rules(&stage, "true", "n <> -1").await;
    browser.click("Held").await;
    browser.click("Replay").await;
    browser.click("Replay 3").await;
    browser.shows(&["as it stands now"]).await;
    browser.awaits(&browser.address().await, &["2 applied", "1 failed again", "1 dead in team"]).await;

    browser.open(&links[0]).await;
    browser.shows(&["still held, now for another cause", "constraint \"size\"", "Discard"]).await;
    browser.open(&links[1]).await;
    browser.shows(&["It is not held", "applied in team", "replay by admin"]).await;
    browser.open(&links[1].replace("e-2", "never")).await;
    browser.shows(&["Not found"]).await;
    browser.click("History").await;
    browser.shows(&["replay 3 events in team", "constraint \"sign\""]).await;
    browser.click("Result").await;
    browser.shows(&["2 applied", "1 failed again"]).await;
    browser.open(&stage.at("/result?record=team:99")).await;
    browser.shows(&["team has no change with the ID 99"]).await;
}

#[tokio::test]
async fn another_teams_held_event_is_not_found() {
    let [ours, theirs] =
        ["team", "other"].map(|name| lab::handler_sections(name, &format!("{APPEND}types = '{name}'")));
    let config = format!("tokens.others = {{ token = 'others token', consumers = 'other' }}\n{SHOP}{ours}{theirs}");
    let stage = Stage::of(Rig::new(EFFECTS, "").await, &config).await;
    stage.receive(&[event("e1", "team", "thing", 1, json!({ "n": -1 }))]).await;
    let browser = Browser::start().await;
    browser.open(&stage.console).await;
    browser.enter("token", "others token").await;
    browser.shows(&["Sign out"]).await;
    for link in ["/held/show?consumer=team&id=e1&handler=append", "/held/show?id=e1"] {
        browser.open(&stage.at(link)).await;
        assert!(!browser.shows(&["Not found"]).await.contains("check constraint"));
    }
    // The source is its own too, but the other team's outcome is not.
    browser.enter("id", "e1").await;
    assert!(!browser.shows(&["ignored in other", "Payload"]).await.contains("check constraint"));
}

#[tokio::test]
async fn a_replayed_call_is_under_way_until_its_receiver_answers() {
    let (release, released) = tokio::sync::watch::channel(false);
    let slow = Receiver::start(move |seen| {
        let mut released = released.clone();
        async move {
            if seen.attempt == 1 {
                return StatusCode::BAD_REQUEST;
            }
            let _ = released.wait_for(|it| *it).await;
            StatusCode::OK
        }
    })
    .await;
    let stage =
        Stage::new("", &format!("[notify]\ncall.to = 'slow'\n{}timeout = '5m'", slow.destination("slow"))).await;
    stage.receive(&numbered([1])).await;
    stage.rig.db.until("SELECT dead FROM hookonce.outbox", &["t"]).await;
    let browser = stage.browser().await;
    browser.open(&stage.at("/held/list")).await;
    browser.click("e1").await;
    browser.shows(&["dead in team", "answered 400"]).await;
    let link = browser.address().await;
    browser.click("Replay").await;
    browser.click("Replay 1").await;
    browser.shows(&["1 under way"]).await;
    let result = browser.address().await;
    slow.wait_for(2).await;

    browser.open(&link).await;
    assert!(!browser.shows(&["under way in team", "An earlier attempt"]).await.contains("Discard"));
    browser.enter("id", "e1").await;
    browser.shows(&["under way call from team to slow"]).await;
    stage.rig.cli("dlq discard e1").await.expect(1, &["1 call left alone", "sending them now"]);
    release.send_replace(true);
    browser.awaits(&result, &["1 sent"]).await;
}

#[tokio::test]
async fn history_has_pages_and_finds_any_event_of_a_large_change() {
    let stage = Stage::new(EFFECTS, APPEND).await;
    deliver(&stage.ingest, &numbered(-1310..0), 16).await;
    stage.rig.settle().await;
    let ids = stage.rig.db.rows("SELECT event_id FROM hookonce.held ORDER BY id").await;
    let (singles, last) = (&ids[..205], &ids[1309]);
    stage.change(json!({ "action": "discard", "id": ids[205..] })).await;
    for id in singles {
        stage.change(json!({ "action": "discard", "id": [id] })).await;
    }
    let browser = stage.browser().await;
    browser.click("History").await;
    for newest in [204, 154, 104, 54] {
        browser.shows(&[&format!("{} ", singles[newest])]).await;
        browser.click("Next page").await;
    }
    assert!(!browser.shows(&["discard 1,105 events"]).await.contains("Next page"));
    browser.click("History").await;
    browser.enter("event", last).await;
    assert!(!browser.shows(&["admin discard 1,105 events"]).await.contains("discard 1 event"));
    browser.enter("id", last).await;
    browser.shows(&["discarded in team", "discard by admin"]).await;

    let (mut listed, mut after) = (Vec::new(), String::new());
    while let Some(page) = Some(stage.rig.cli(&format!("dlq history --json --limit 100{after}")).await.json())
        .filter(|it| *it != json!([]))
    {
        after = format!(" --after {}", column(&page, "cursor").pop().unwrap());
        listed.extend(page.as_array().unwrap().iter().map(|it| it["id"].clone()));
    }
    assert_eq!(listed, Vec::from_iter((1..=206).rev().map(Value::from)));
    assert_eq!(stage.rig.cli(&format!("dlq history --json --event {last}")).await.json()[0]["count"], 1105);
}

#[tokio::test]
async fn a_command_says_plainly_that_nothing_matched() {
    let stage = Stage::new(EFFECTS, APPEND).await;
    stage.receive(&numbered([-1])).await;
    for line in ["replay e1", "discard e1", "discard --cause 00000000 --dry-run", "replay --handler absent"] {
        let said = stage.rig.cli(&format!("dlq {line}")).await.expect(0, &["Nothing that is held matches"]).out;
        assert!(!said.contains("marked") && !said.contains("discarded"), "{said}");
    }
    assert_eq!(stage.rig.held().await, ["e-1|append|dead"]);
}

also_on_the_built_in_log!(
    only_what_was_counted_and_still_has_its_cause_is_discarded,
    a_replay_shows_its_result_and_an_old_link_the_new_cause,
);
