//! What a request costs ingest, and how long one event takes.

use std::collections::HashMap;
use std::process::Command;
use std::time::{Duration, Instant, UNIX_EPOCH};

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use hmac::{Hmac, KeyInit, Mac};

use crate::load::{Load, p99};
use crate::peers::{Running, System};
use crate::rig::services::{Own, SHARED, free_port};
use crate::rig::{Database, Process, Rig};
use crate::work::{self, ENTITIES, SCHEMA, SECRET, UPSERT};
use crate::{Figures, figures, scaled, usage};

/// The least that a receiver can do: read the body and check its HMAC.
pub async fn serve_bare(port: u16) {
    let verify = async |headers: HeaderMap, body: Bytes| {
        let is_signed = || {
            let (time, signature) =
                headers.get("stripe-signature")?.to_str().ok()?.strip_prefix("t=")?.split_once(",v1=")?;
            let hmac = Hmac::<sha2::Sha256>::new_from_slice(SECRET.as_bytes()).ok()?;
            hmac.chain_update(time)
                .chain_update(".")
                .chain_update(&body)
                .verify_slice(&hex::decode(signature).ok()?)
                .ok()
        };
        is_signed().map_or(StatusCode::UNAUTHORIZED, |()| StatusCode::OK)
    };
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await.unwrap();
    println!("listening");
    axum::serve(listener, axum::Router::new().route("/in/stripe", axum::routing::post(verify))).await.unwrap();
}

async fn cpu_per_request(server: &Process, url: &str) -> f64 {
    Load::flat_out(1.0, ENTITIES).send(url).await;
    let before = usage::cpu(server.id());
    let answers = Load::flat_out(scaled(6) as f64 + 2.0, ENTITIES).send(url).await;
    assert!(answers.iter().all(|it| it.status == 200));
    (usage::cpu(server.id()) - before) / answers.len() as f64
}

pub async fn beside_a_bare_server() -> Figures {
    let (mut bare, port) = (Command::new(std::env::current_exe().unwrap()), free_port());
    bare.args(["--serve-bare", &port.to_string()]);
    let bare = Process::start(bare);
    bare.logs("listening").await;
    let theirs = cpu_per_request(&bare, &format!("127.0.0.1:{port}")).await;
    let rig = work::rig(SCHEMA, UPSERT).await;
    let (ingest, url) = rig.serve("ingest").await;
    let ours = cpu_per_request(&ingest, &url).await;
    figures("ingest", [("cpu_us", ours), ("bare_cpu_us", theirs), ("ratio_to_bare", ours / theirs)])
}

/// On a Postgres of its own, which notes the time of each commit.
pub async fn delay_at_half_the_top_rate() -> Figures {
    let (postgres, mut all) = (Own::new("postgres"), Figures::new());
    Database::on(&postgres.up(), "ALTER SYSTEM SET track_commit_timestamp = on").await;
    postgres.down();
    for (system, prefix) in [(System::Kafka, "delay"), (System::BuiltIn, "delay.built_in")] {
        let running = Running::start(system, Rig::on(&SHARED.0, Database::on(&postgres.up(), SCHEMA).await, "")).await;
        let load = running.warm_up(ENTITIES).await;
        let (top, count) = running.top_rate(load).await;
        let half = Load { rate: Some(top / 2.0), connections: 512, first: load.first + count, ..load };
        let answers = half.send(&running.url).await;
        running.until_committed(half.after(&answers).first).await;
        assert!(answers.iter().all(|it| it.status == 200));

        let ago = "SELECT event_id, extract(epoch FROM pg_xact_commit_timestamp(xmin)) FROM hookonce.ledger";
        let rows = running.rig.db.rows(ago).await;
        let committed: HashMap<_, _> = rows.iter().filter_map(|row| row.split_once('|')).collect();
        let (now, clock) = (Instant::now(), UNIX_EPOCH.elapsed().unwrap());
        let to_row = answers.iter().map(|it| {
            let at = Duration::from_secs_f64(committed[work::event_id(it.event).as_str()].parse().unwrap());
            at.saturating_sub(clock - (now - it.due))
        });
        let to_answer = answers.iter().map(|it| it.answered - it.due);
        all.extend(figures(
            prefix,
            [("per_second", top / 2.0), ("p99_to_200_ms", p99(to_answer)), ("p99_to_row_ms", p99(to_row))],
        ));
    }
    all
}
