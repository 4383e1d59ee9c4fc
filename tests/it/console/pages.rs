//! The main paths through the console's pages.

use axum::response::Html;
use serde_json::json;

use super::stage::*;
use crate::rig::browser::Browser;
use crate::rig::*;

const STOCK: &str = "CREATE TABLE stock (sku text PRIMARY KEY, on_hand int)";
const BOOK: &str = r#"
    [stock]
    fields = { sku = "$.sku" }
    sql = "UPDATE stock SET on_hand = on_hand - 1 WHERE sku = :sku"
    call.to = "courier"
"#;

#[tokio::test]
async fn on_call_finds_a_dead_letter_by_its_order_replays_it_and_sees_it_applied() {
    let (rig, courier) = (Rig::new(STOCK, "").await, Receiver::accepting().await);
    let handlers = lab::handler_sections("team", &format!("{BOOK}{}", courier.destination("courier")));
    rig.configure(&format!("{CONSOLE}{SHOP}{handlers}"));
    let (run, ingest) = rig.serve("run").await;
    let paid = event("e1", SCRIPT, "order 7/&", 1, json!({ "sku": SCRIPT }));
    deliver(&ingest, &[paid.clone(), paid], 1).await;
    rig.settle().await;

    let (browser, console) = (Browser::start().await, run.url("console").await);
    browser.open(&console).await;
    browser.enter("token", "a wrong token").await;
    browser.shows(&["knows no such token"]).await;
    browser.enter("token", "admin token").await;
    browser.shows(&["team has 1 dead letter", "Duplicates absorbed 1"]).await;
    let is_text = async |texts: &[&str]| {
        browser.shows(texts).await;
        assert_eq!(browser.evaluate("document.querySelectorAll('script, img').length").await.unwrap(), 0);
    };
    browser.enter("id", "order 7/&").await;
    is_text(&[&format!("received {SCRIPT}"), "duplicate", "dead in team", "Searched the whole log: 2 records"]).await;
    browser.click("Inspect").await;
    is_text(&["changed no row", &format!("\"sku\":\"{SCRIPT}\"")]).await;

    rig.db.run(&format!("INSERT INTO stock VALUES ($${SCRIPT}$$, 10)")).await;
    browser.click("Replay").await;
    browser.shows(&["Replay 1 held event?"]).await;
    assert_eq!(rig.held().await, ["e1|stock|dead"], "asking changes nothing");
    browser.click("Replay 1").await;
    courier.wait_for(1).await;
    rig.db.until("SELECT count(*) FROM hookonce.outbox", &["0"]).await;
    browser.open(&format!("{console}/search?id=e1")).await;
    browser.shows(&["applied in team", "sent call from team to courier"]).await;
    assert_eq!(rig.db.rows("SELECT on_hand FROM stock").await, ["9"]);

    browser.click("History").await;
    browser.shows(&["admin", "replay", "e1"]).await;
    browser.click("Overview").await;
    browser.shows(&["Nothing is stuck"]).await;
    browser.enter("id", SCRIPT).await;
    is_text(&[SCRIPT, "No event, entity or call"]).await;
    browser.click("Sign out").await;
    browser.shows(&["Your token"]).await;
    browser.open(&format!("{console}/held")).await;
    browser.shows(&["Your token"]).await;
}

#[tokio::test]
async fn a_group_is_discarded_as_it_was_counted_and_never_by_another_site() {
    let rig = Rig::new(EFFECTS, "").await;
    rig.configure(&format!("{CONSOLE}{SHOP}{}", lab::handler_sections("team", APPEND)));
    let (run, ingest) = rig.serve("run").await;
    deliver(&ingest, &numbered(-60..0), 8).await;
    rig.settle().await;
    let console = run.url("console").await;
    let browser = signed_in(&console).await;

    // Another port of the same host, to which a browser does send the cookie.
    let form =
        format!("<form method=post action='{console}/change?action=discard&all=true'><button>Win</button></form>");
    let site = Receiver::start(move |_| std::future::ready(Html(form.clone()))).await;
    browser.open(&site.url).await;
    browser.click("Win").await;
    browser.shows(&["this form is not from the console"]).await;

    browser.open(&format!("{console}/held")).await;
    browser.shows(&["60 dead in team", "violates check constraint"]).await;
    browser.click("List").await;
    browser.click("Next page").await;
    browser.click("Held").await;
    browser.click("Discard").await;
    browser.shows(&["Discard 60 held events?"]).await;
    deliver(&ingest, &numbered([-61]), 1).await;
    rig.settle().await;
    browser.click("Discard 60").await;
    browser.shows(&["60 discarded", "1 held event left alone", "1 dead in team"]).await;
    assert_eq!(rig.held().await, ["e-61|append|dead"]);
}

#[tokio::test]
async fn one_teams_database_being_down_spoils_no_other_row() {
    let (rig, own) = (Rig::new(EFFECTS, "").await, services::Own::new("postgres"));
    let other = Database::on(&own.up(), EFFECTS).await;
    let [ours, theirs] = ["team", "other"].map(|name| lab::handler_sections(name, APPEND));
    rig.configure(&format!("{CONSOLE}{SHOP}[consumers.other]\ndatabase = \"{}\"\n{theirs}{ours}", other.url));
    let (run, ingest) = rig.serve("run").await;
    deliver(&ingest, &numbered([1, 2, -3]), 1).await;
    rig.settle().await;
    own.down();

    let browser = signed_in(&run.url("console").await).await;
    browser.shows(&["other database away", "team running", "Applied 2", "The database of other cannot be asked"]).await;
    browser.click("Held").await;
    browser.shows(&["The database of other", "1 dead in team"]).await;
    browser.click("Discard").await;
    browser.click("Discard 1").await;
    browser.shows(&["1 discarded", "The database of other cannot be asked"]).await;
    browser.click("History").await;
    browser.shows(&["The database of other", "discard"]).await;
    browser.enter("id", "e1").await;
    browser.shows(&["The database of other", "applied in team"]).await;
}

also_on_the_built_in_log!(
    on_call_finds_a_dead_letter_by_its_order_replays_it_and_sees_it_applied,
    a_group_is_discarded_as_it_was_counted_and_never_by_another_site,
    one_teams_database_being_down_spoils_no_other_row,
);
