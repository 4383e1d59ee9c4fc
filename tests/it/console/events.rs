//! The list of events: on its page, in the API and in the command, with the index and without.

use serde_json::{Value, json};

use super::stage::*;
use crate::rig::*;

const TYPES: [&str; 4] = ["order.paid", "order.made", "user_50%", "userX50"];

/// The IDs that the API lists, page by page.
async fn listed(stage: &Stage, filters: &str) -> Vec<String> {
    let (mut ids, mut after) = (Vec::new(), String::new());
    loop {
        let page = stage.get(&format!("/api/events?limit=7&{filters}{after}")).await;
        assert!(page["stopped_short"].is_null(), "{page}");
        ids.extend(column(&page["events"], "id"));
        let Some(next) = page["next"].as_str() else { return ids };
        after = format!("&after={next}");
    }
}

#[tokio::test]
async fn each_event_is_listed_once_and_newest_first_however_far_the_index_has_come() {
    let mut rig = Rig::new(EFFECTS, "").await;
    rig.partitions = 3;
    let stage = Stage::of(rig, &format!("{SHOP}{}", lab::handler_sections("team", APPEND))).await;
    let (mut random, mut firsts) = (fastrand::Rng::with_seed(16), Vec::<usize>::new());
    let mut send = async |numbers: std::ops::Range<usize>| {
        let drawn = Vec::from_iter(numbers.clone().map(|_| random.usize(..numbers.end)));
        let body = |n: &usize| event(&format!("e{n}"), TYPES[n % 4], &format!("thing{}", n % 9), 1, json!({ "n": n }));
        stage.receive(&Vec::from_iter(drawn.iter().map(body))).await;
        drawn.into_iter().for_each(|n| firsts.extend((!firsts.contains(&n)).then_some(n)));
        firsts.len()
    };
    let early = send(0..40).await;
    indexed(&stage.rig, 40).await;
    let between = stage.rig.db.rows("SELECT to_json(now() AT TIME ZONE 'UTC') #>> '{}' || 'Z'").await.remove(0);
    // From here on the index stands still.
    let hold = "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$;
        CREATE TRIGGER refuse BEFORE INSERT ON hookonce.event_deliveries EXECUTE FUNCTION refuse()";
    stage.rig.db.run(hold).await;
    send(40..80).await;

    let expected = |part: &[usize], kinds: &[usize]| {
        Vec::from_iter(part.iter().rev().filter(|n| kinds.contains(&(**n % 4))).map(|n| format!("e{n}")))
    };
    let all = [0, 1, 2, 3];
    for is_indexed in [false, true] {
        if is_indexed {
            stage.rig.db.run("DROP TRIGGER refuse ON hookonce.event_deliveries").await;
            indexed(&stage.rig, 80).await;
        }
        for (filters, expected) in [
            ("source=shop".to_owned(), expected(&firsts, &all)),
            ("type=order.*&since=1h".to_owned(), expected(&firsts, &[0, 1])),
            ("type=user_50%25".to_owned(), expected(&firsts, &[2])),
            ("type=absent".to_owned(), Vec::new()),
            (format!("since={between}"), expected(&firsts[early..], &all)),
            (format!("until={between}&type=*.made"), expected(&firsts[..early], &[1])),
        ] {
            assert_eq!(listed(&stage, &filters).await, expected, "{filters}, indexed: {is_indexed}");
        }
    }
    let printed = stage.rig.cli("events --source shop --type order.* --since 1h --limit 5 --json").await.json();
    assert_eq!(column(&printed, "id"), expected(&firsts, &[0, 1])[..5]);
    let fields = ["source", "time"].map(|name| printed[0][name].clone());
    assert_eq!(fields, [json!("shop"), json!("1970-01-01T00:00:01Z")]);
    assert!(printed[0]["type"].is_string() && printed[0]["entity"].is_string());
    stage.rig.cli("events --type absent").await.expect(0, &["No event in the log matches"]);
    stage.rig.cli("events --source shp").await.expect(2, &["did you mean \"shop\""]);
}

#[tokio::test]
async fn the_page_filters_and_leads_to_each_event() {
    let stage = Stage::new(EFFECTS, APPEND).await;
    let browser = stage.browser().await;
    browser.click("Events").await;
    browser.shows(&["The log holds no event"]).await;
    stage.receive(&[vec![event("odd", SCRIPT, SCRIPT, 1, json!({ "n": -1 }))], numbered(1..=55)].concat()).await;
    browser.click("Events").await;
    assert!(!browser.shows(&["e55 about thing55 applied team · append", "e6 about"]).await.contains("e5 about"));
    browser.click("Next page").await;
    browser.shows(&["e5 about", SCRIPT, "dead team"]).await;
    assert_eq!(browser.evaluate("document.querySelectorAll('script, img').length").await.unwrap(), 0);
    browser.enter("type", "<script>*").await;
    browser.click("odd").await;
    browser.shows(&["violates check constraint", "Payload", "\"n\":-1"]).await;
    browser.click("Events").await;
    browser.enter("since", "yesterday").await;
    browser.shows(&["Since: write an age", "Filter"]).await;
    browser.open(&stage.at("/events?until=2020-01-01")).await;
    browser.shows(&["No event in the log fits"]).await;
}

#[tokio::test]
async fn a_tail_prints_each_event_once_here_and_through_the_console() {
    let mut stage = Stage::new(EFFECTS, APPEND).await;
    stage.receive(&numbered([1, 2])).await;
    stage.rig.set("HOOKONCE_TOKEN", "admin token");
    let tails = ["".to_owned(), format!(" --url {}", stage.console)]
        .map(|url| stage.rig.spawn(&format!("events --follow --json --type thing.*{url}")));
    let plain = stage.rig.spawn("events --follow");
    for tail in tails.iter().chain([&plain]) {
        tail.logs("e2").await;
    }
    stage.receive(&[numbered([3, 1, 3]), vec![event("other", "else", "x", 1, json!({ "n": 1 }))]].concat()).await;
    deliver(&stage.ingest, &numbered(4..1500), 16).await;
    stage.receive(&numbered([1500])).await;
    for tail in tails {
        tail.logs("\"e1500\"").await;
        let id = |line: &str| serde_json::from_str::<Value>(line).ok()?["id"].as_str()?[1..].parse::<i64>().ok();
        let mut numbers = Vec::from_iter(tail.log().lines().map(id));
        assert_eq!(numbers[..3], [Some(1), Some(2), Some(3)]);
        numbers.sort();
        assert_eq!(numbers, Vec::from_iter((1..=1500).map(Some)));
        tail.stop().await;
    }
    plain.logs("shop  e1  thing.happened  thing1  team.append: applied").await;
}

also_on_the_built_in_log!(
    each_event_is_listed_once_and_newest_first_however_far_the_index_has_come,
    the_page_filters_and_leads_to_each_event,
    a_tail_prints_each_event_once_here_and_through_the_console,
);
