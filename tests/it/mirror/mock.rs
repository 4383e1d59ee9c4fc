//! Our requests and tables beside stripe-mock, which holds them against Stripe's own specification.

use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::response::IntoResponse;
use hookonce_schemas::mirror::KINDS;

use super::*;

#[tokio::test]
async fn stripe_mock_accepts_every_request_and_each_of_its_objects_gets_a_row() {
    let mut command = Command::new("stripe-mock");
    command.args(["-http-addr", "127.0.0.1:", "-https-addr", "127.0.0.1:"]);
    let mock = Process::start(command);
    let url = format!("http://127.0.0.1:{}", mock.logged_after("HTTP at address: 127.0.0.1:").await);
    // The mock has one page of everything. This says that each list and each embedded list goes on, to draw out every
    // kind of request.
    let refused = Arc::new(Mutex::new(Vec::new()));
    let noted = refused.clone();
    let relay = Receiver::start(move |seen| {
        let (url, noted) = (url.clone(), noted.clone());
        async move {
            let answer =
                http().get(format!("{url}{}", seen.target)).headers(seen.headers.clone()).send().await.unwrap();
            let (status, text) = (answer.status(), answer.text().await.unwrap());
            if status != 200 {
                noted.lock().unwrap().push(format!("{}: {text}", seen.target));
            }
            let mut body: Value = serde_json::from_str(&text).unwrap();
            let is_plain = !seen.target.contains("starting_after") && !seen.target.contains("created");
            if body["object"] == "list" && is_plain {
                body["has_more"] = json!(true);
                let items = body["data"].as_array_mut().unwrap();
                items
                    .iter_mut()
                    .flat_map(|it| it.as_object_mut().unwrap().values_mut())
                    .filter(|it| it["object"] == "list")
                    .for_each(|it| it["has_more"] = json!(true));
            } else if seen.target.contains("starting_after") {
                body["data"] = json!([]);
            }
            (status, body.to_string()).into_response()
        }
    })
    .await;
    let stage = Stage::on(Rig::new("", "").await, &format!("url = '{}', accounts = 'acct_1'", relay.url), MIRROR).await;
    assert_eq!(stage.backfill().await["skipped"], json!([]), "{:#?}", refused.lock().unwrap());
    for table in KINDS.iter().flat_map(|kind| kind.tables()) {
        assert_ne!(
            stage.rows(&format!("SELECT count(*) FROM stripe.{table} WHERE account = ''")).await,
            ["0"],
            "{table}"
        );
    }
    // Each is then in no list, and so is fetched by its ID.
    for kind in KINDS.iter() {
        let copy = format!(
            "CREATE TEMP TABLE copy AS TABLE stripe.{0}; UPDATE copy SET id = id || 'x'; INSERT INTO stripe.{0} TABLE copy",
            kind.table
        );
        stage.rig.db.run(&copy).await;
    }
    stage
        .rig
        .db
        .run("INSERT INTO stripe.tax_ids (id, customer, raw) VALUES ('txi_own', NULL, '{}'), ('txi_of', 'cus_1', '{}')")
        .await;
    stage.rig.cli("verify").await;
    assert_eq!(*refused.lock().unwrap(), [""; 0]);
    assert_eq!(stage.rig.held().await, [""; 0]);
    let asked = |part: &str| {
        relay.seen().iter().filter(|it| it.target.contains(part) && it.header("stripe-account").is_empty()).count()
    };
    for kind in KINDS.iter().filter(|kind| !kind.is_summary) {
        assert!(asked(&kind.fetch_path(false).replace("{id}", "")) > 0, "{}", kind.table);
    }
    assert!(asked("created%5Blt%5D") >= 20 && asked("starting_after") >= 30 && asked("cus_1/tax_ids/txi_of") > 0);
}
