//! Every page on a phone, and by keyboard.

use serde_json::json;

use super::stage::*;
use crate::rig::browser::Browser;
use crate::rig::*;

const ENTER: &str = "\u{e007}";

#[tokio::test]
async fn no_page_is_wider_than_a_phone_or_reloads_under_its_search_box() {
    let long = "x".repeat(200);
    let handlers = format!("{}{}", APPEND.replace("append", &long[..60]), APPEND.replace("[append]", "[second]"));
    let stage = Stage::new(EFFECTS, &handlers).await;
    stage
        .receive(&[-1, -2].map(|n| event(&format!("{long}{n}"), &long, &long, 1, json!({ "n": n, "note": long }))))
        .await;
    stage.rig.cli(&format!("dlq discard {long}-2")).await.expect(0, &[]);
    http().post(format!("{}/in/shop", stage.ingest)).send().await.unwrap();

    let browser = Browser::start().await;
    browser.become_a_phone().await;
    let assert_fits = async |path: &str| {
        browser.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)").await.unwrap();
        // Only the table of counts may scroll sideways, within its own box.
        let outside = "[...document.querySelectorAll('body *')].filter(it => !it.closest('.counts'))
            .filter(it => it.getBoundingClientRect().right > innerWidth || it.scrollWidth > innerWidth && !it.matches('.scroll, input'))";
        assert_eq!(
            browser.evaluate(&format!("[innerWidth, {outside}.map(it => it.outerHTML.slice(0, 80))]")).await.unwrap(),
            json!([320, []]),
            "{path}"
        );
        let unnamed = "[...document.querySelectorAll('input:not([type=hidden]), select')].filter(it => !it.labels.length && !it.ariaLabel)";
        assert_eq!(browser.evaluate(&format!("{unnamed}.length")).await.unwrap(), 0, "{path}");
        let erases = "!!document.querySelector('meta[http-equiv=refresh]') && !!document.querySelector('input:not([type=hidden])')";
        assert_eq!(browser.evaluate(erases).await.unwrap(), false, "{path}");
    };
    browser.open(&stage.console).await;
    assert_fits("the sign-in").await;
    browser.enter("token", "admin token").await;
    browser.shows(&["Sign out"]).await;
    for (path, text) in [
        ("/".to_owned(), "an event that two of them take counts twice"),
        ("/?watch=true".to_owned(), "Stop reloading"),
        ("/events".to_owned(), "discarded team"),
        (format!("/search?id={long}"), "discard by"),
        (format!("/event?source=shop&id={long}-1"), "Payload"),
        ("/held".to_owned(), "1 dead in team"),
        ("/held/list".to_owned(), "violates"),
        (format!("/held/show?id={long}-1"), "Payload"),
        (format!("/change?action=replay&id={long}-1"), "Replay 2"),
        (format!("/result?record=team:1&id={long}-2&arrived=3"), "2 discarded"),
        ("/history".to_owned(), "discard 2 events"),
        (format!("/{long}"), "Not found"),
    ] {
        browser.awaits(&stage.at(&path), &[text]).await;
        assert_fits(&path).await;
    }
}

#[tokio::test]
async fn an_event_is_found_read_and_discarded_by_keyboard_alone() {
    let stage = Stage::new(EFFECTS, APPEND).await;
    let dead = numbered([-1]);
    stage.receive(&dead).await;
    let browser = Browser::start().await;
    browser.open(&stage.console).await;
    eventually(async || {
        browser.evaluate("document.activeElement.name").await.ok().filter(|it| it == "token").ok_or("no focus".into())
    })
    .await;
    browser.press(&format!("admin token{ENTER}")).await;
    browser.shows(&["team has 1 dead letter"]).await;
    for (target, typed, then) in [
        ("Skip to the content", "", "Overview"),
        ("By handler", "", "Skipped"),
        ("Events", "", "e-1 about"),
        ("type", "thing.*", "e-1 about"),
        ("e-1", "", "Payload"),
        (&dead[0].to_string(), "", "Payload"),
        ("id", "thing-1", "Inspect"),
        ("Inspect", "", "Discard"),
        ("Discard", "", "Discard 1 held event?"),
        ("Discard 1", "", "1 discarded"),
        ("History", "", "discard 1 event"),
        ("event", "absent", "No change on record"),
        ("Sign out", "", "Your token"),
    ] {
        browser.tab_to(target).await;
        browser.press(&format!("{typed}{ENTER}")).await;
        if !typed.is_empty() {
            eventually(async || Some(browser.address().await).filter(|it| it.contains(typed)).ok_or("not sent".into()))
                .await;
        }
        browser.shows(&[then]).await;
    }
}
