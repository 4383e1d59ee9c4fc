//! How ingest bears too much, and how soon a killed consumer is succeeded.

use std::collections::HashSet;
use std::process::Command;
use std::time::{Duration, Instant};

use futures_util::StreamExt;

use crate::load::{Load, p99};
use crate::rig::services::run;
use crate::rig::stalled::stall;
use crate::work::{self, ENTITIES, SCHEMA, UPSERT};
use crate::{Figures, figures, usage};

fn pin(id: u32, cores: &str) {
    // It reports a failure if one of the threads has just ended.
    Command::new("taskset").args(["-acp", cores, &id.to_string()]).output().unwrap();
}

/// Held back by a log that takes a quarter of a second to acknowledge, and then by its own CPU.
pub async fn at_twice_its_capacity() -> Figures {
    let mut all = overload("overload.slow_log", "properties.'linger.ms' = 250").await;
    all.extend(overload("overload.cpu", "").await);
    all
}

/// Ingest shares the first core with Kafka, so that the senders on the second can outrun it.
async fn overload(prefix: &str, kafka: &str) -> Figures {
    let rig = work::rig(SCHEMA, UPSERT).await;
    let config = std::fs::read_to_string(rig.dir.path().join("hookonce.toml")).unwrap();
    rig.write("hookonce.toml", config.replace("[kafka]", &format!("[kafka]\n{kafka}")));
    let (ingest, url) = rig.serve("ingest").await;
    let pinned = [(ingest.id(), "0"), (usage::services()[0], "0"), (std::process::id(), "1")];
    let all_cores = format!("0-{}", std::thread::available_parallelism().unwrap().get() - 1);
    pinned.iter().for_each(|(id, core)| pin(*id, core));

    let flat_out = Load { connections: 1024, ..Load::flat_out(8.0, ENTITIES) };
    let before = flat_out.send(&url).await;
    let capacity = before.iter().filter(|it| it.status == 200).count() as f64 / flat_out.seconds;
    let twice = Load { seconds: 15.0, connections: 2500, rate: Some(capacity * 2.0), ..flat_out.after(&before) };
    // Whoever is closed for stalling comes back five seconds later.
    let stalling = futures_util::stream::iter(0..).for_each_concurrent(5000, async |number| {
        let _ = tokio::io::AsyncReadExt::read(&mut stall(&url, "stripe", number).await, &mut [0]).await;
        tokio::time::sleep(Duration::from_secs(5)).await;
    });
    let answers = tokio::select! {
        answers = twice.send(&url) => answers,
        () = stalling => unreachable!(),
    };
    pinned.iter().for_each(|(id, _)| pin(*id, &all_cores));

    let mut kcat = Command::new("kcat");
    let stored = run(kcat.args(["-b", &rig.brokers, "-t", &format!("{}.stripe", rig.prefix), "-Ceqf", "%h\n"]));
    let stored: HashSet<_> = stored.split(',').filter_map(|header| header.strip_prefix("ce_id=")).collect();
    let (taken, refused): (Vec<_>, Vec<_>) = answers.iter().partition(|it| it.status == 200);
    let lost = taken.iter().filter(|it| !stored.contains(work::event_id(it.event).as_str())).count();
    figures(
        prefix,
        [
            ("capacity_per_second", capacity),
            ("offered_to_capacity", answers.len() as f64 / twice.seconds / capacity),
            ("taken_to_capacity", taken.len() as f64 / twice.seconds / capacity),
            ("taken_p99_ms", p99(taken.iter().map(|it| it.answered - it.sent))),
            ("refused_p99_ms", p99(refused.iter().map(|it| it.answered - it.sent))),
            ("refused_share", refused.len() as f64 / answers.len() as f64),
            ("closed_share", refused.iter().filter(|it| it.status == 0).count() as f64 / answers.len() as f64),
            ("peak_mib", ingest.peak_mebibytes()),
            ("acknowledged_and_lost", lost as f64),
        ],
    )
}

/// From `kill -9` of one of two processes until events in every partition are applied.
pub async fn after_a_kill() -> Figures {
    let rig = work::rig(SCHEMA, UPSERT).await;
    let (doomed, _successor) = (rig.start("consume").await, rig.start("consume").await);
    // The second process has its share after two heartbeats.
    tokio::time::sleep(Duration::from_secs(3)).await;
    let before = work::publish(&rig, work::updates(0..1000)).await;
    work::until_read(&rig, before).await;
    drop(doomed);
    let killed_at = Instant::now();
    work::until_read(&rig, before + work::publish(&rig, work::updates(1000..2000)).await).await;
    figures("takeover", [("seconds", killed_at.elapsed().as_secs_f64())])
}
