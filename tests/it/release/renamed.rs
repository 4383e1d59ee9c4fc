//! The release applied one event of each kind whose identity has since changed. Each comes again after the upgrade.

use std::process::Command;

use serde_json::json;

use super::fixture::{path, text};
use crate::fetching::Fake;
use crate::rig::*;

/// Starts the rig's program, and delivers every event.
async fn deliver_all(rig: &mut Rig) -> Process {
    let mollie = Fake::start().await;
    mollie.set("/v2/payments/tr_1", json!({ "id": "tr_1", "status": "paid", "amountRefunded": { "value": "10.00" } }));
    let refunds = json!([{ "id": "re_2", "status": "pending" }, { "id": "re_1", "status": "failed" }]);
    mollie.set("/v2/payments/tr_1/refunds?limit=250", json!({ "_embedded": { "refunds": refunds } }));
    rig.env = [("DATABASE_URL", &rig.db.url), ("REMOTE_URL", &mollie.api.url)]
        .map(|(name, it)| (name.to_owned(), it.clone()))
        .into();
    rig.write("hookonce.toml", text("renamed/hookonce.toml"));
    let (run, url) = rig.serve("run").await;
    for (arguments, body) in text("renamed/events.txt").lines().map(|line| line.rsplit_once(' ').unwrap()) {
        if arguments == "form" {
            assert_eq!(
                http().post(format!("{url}/in/form/c0ffee")).body(body.to_owned()).send().await.unwrap().status(),
                200
            );
        } else {
            rig.write("event.json", body);
            rig.cli(&format!("send --url {url} {arguments} event.json")).await.expect(0, &[]);
        }
    }
    rig.cli("reconcile --once").await.expect(0, &[]);
    rig.settle().await;
    run
}

/// With `RELEASED_PROGRAM`, which is that commit's binary, this writes the dump anew.
async fn record(program: String) {
    let mut rig = Rig::new("CREATE TABLE effects (source text, id text)", "").await;
    rig.program = program.into();
    deliver_all(&mut rig).await.stop().await;
    let dump = services::run(Command::new("pg_dump").args([
        "--inserts",
        "--no-owner",
        "--no-privileges",
        "--no-toast-compression",
        &rig.db.url,
    ]));
    let is_kept = |line: &&str| {
        !line.is_empty() && ["--", "\\", "SET transaction_timeout"].iter().all(|it| !line.starts_with(it))
    };
    std::fs::write(path("renamed/dump.sql"), Vec::from_iter(dump.lines().filter(is_kept)).join("\n") + "\n").unwrap();
}

#[tokio::test]
async fn each_event_whose_identity_has_changed_is_still_a_duplicate() {
    if let Ok(program) = std::env::var("RELEASED_PROGRAM") {
        record(program).await;
    }
    let (mut rig, count) = (Rig::new(&text("renamed/dump.sql"), "").await, text("renamed/events.txt").lines().count());
    // As if the release had run until now, so that the providers may still retry.
    rig.db.run("UPDATE hookonce.ledger SET decided_at = now()").await;
    let before = rig.db.rows("TABLE public.effects").await;
    let _run = deliver_all(&mut rig).await;
    assert_eq!((before.len(), rig.db.rows("TABLE public.effects").await), (count, before));
    let renamed = "SELECT count(*) FROM hookonce.ledger WHERE reason LIKE 'former:%'";
    assert_eq!(rig.db.rows(renamed).await, [count.to_string()]);
}
