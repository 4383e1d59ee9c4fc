//! Finding and mending one tenant's events.

use super::*;
use crate::console::stage::Stage;

#[tokio::test]
async fn every_command_and_page_names_the_tenant_in_trouble_and_touches_no_other() {
    let rig = Rig::new(&format!("{INTEGRATIONS}{EFFECTS}"), "").await;
    let stage = Stage::of(rig, &format!("{}{}", source(), lab::handler_sections("team", APPEND))).await;
    let (rig, url) = (&stage.rig, &stage.ingest);
    deliver_as(url, "ann", &numbered([1, -1])).await;
    deliver_as(url, "bob", &numbered([1, -1, -2])).await;
    assert_eq!(post_as(url, "bob", "wrong", &json!({})).await, 401);
    rig.settle().await;

    until_status_says(rig, "status", "(lately for bob)").await;
    rig.cli("status").await.expect(0, &["the tenant bob of shop has 2 dead", "the tenant ann of shop has 1 dead"]);
    let of_ann = rig.cli("status --tenant ann").await.expect(0, &["the tenant ann of shop has 1 dead"]);
    assert!(!of_ann.out.contains("bob") && !of_ann.out.contains("APPLIED"), "{}", of_ann.out);
    let tenants = |listed: Value| {
        Vec::from_iter(listed.as_array().unwrap().iter().map(|it| it["tenant"].as_str().unwrap().to_owned()))
    };
    assert_eq!(tenants(rig.cli("events --tenant ann --json").await.json()), ["ann"; 2]);
    rig.db.until("SELECT count(*) FROM hookonce.event_deliveries WHERE is_first", &["5"]).await;
    assert_eq!(tenants(stage.get("/api/events?tenant=bob").await["events"].take()), ["bob"; 3]);
    assert_eq!(tenants(rig.cli("dlq list --tenant bob --json").await.json()), ["bob"; 2]);
    rig.cli("trace e1").await.expect(0, &["e1 (ann)", "e1 (bob)"]);
    assert!(!rig.cli("trace e1 --tenant ann").await.expect(0, &["applied"]).out.contains("bob"));
    rig.cli("trace e1 --tenant ann --body").await.expect(0, &["thing.happened"]);
    let metrics =
        http().get(format!("{}/metrics", stage.run.url("ops").await)).send().await.unwrap().text().await.unwrap();
    assert!(metrics.contains("source=\"shop\"") && !metrics.contains("bob"));

    let browser = stage.browser().await;
    browser.open(&stage.at("/")).await;
    browser.shows(&["the tenants with the most are bob, ann"]).await;
    browser.click("ann").await;
    browser.click("List").await;
    assert!(!browser.shows(&["of ann"]).await.contains("bob"));

    rig.cli("dlq discard e-1 --tenant ann").await.expect(0, &[]);
    assert_eq!(tenants(rig.cli("dlq list --json").await.json()), ["bob"; 2]);
    rig.cli("replay --consumer team --redo append --force --event e1 --tenant bob")
        .await
        .expect(0, &["ran again for 1 event"]);
    assert_eq!(rig.db.rows("SELECT tenant FROM effects ORDER BY 1").await, ["ann", "bob", "bob"]);
}

#[tokio::test]
async fn send_and_try_play_a_tenant() {
    let rig = platform(EFFECTS, APPEND).await;
    let (_run, url) = rig.serve("run").await;
    rig.write("event.json", numbered([7])[0].to_string());
    rig.cli(&format!("send shop event.json --url {url}")).await.expect(2, &["name one with --tenant"]);
    rig.cli(&format!("send shop event.json --url {url} --tenant cat")).await.expect(2, &["no secret for cat"]);
    rig.cli(&format!("send shop event.json --url {url} --tenant ann --times 2 --wait")).await.expect(0, &[]);
    assert_eq!(rig.db.rows("TABLE effects").await, ["ann|e7|7"]);
    rig.cli("try event.json --tenant bob").await.expect(0, &["applied", "bob"]);
}
