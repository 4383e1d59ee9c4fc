//! What a drill costs, beside a consumer that applies the same events.

use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::rig::Rig;
use crate::work::{self, SCHEMA, UPSERT};
use crate::{Figures, figures};

const EVENTS: u64 = 100_000;

/// Seconds, and the peak of resident memory in MiB, which only Linux tells.
async fn drill(rig: &Rig) -> (f64, f64) {
    let (began, mut peak) = (Instant::now(), f64::NAN);
    let mut drill = rig.command("drill --since 1h").stdout(Stdio::null()).spawn().unwrap();
    while drill.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", drill.id())).unwrap_or_default();
        let kibibytes =
            status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next()?.parse::<f64>().ok());
        peak = kibibytes.map_or(peak, |it| it / 1024.0);
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert!(drill.wait().unwrap().success());
    (began.elapsed().as_secs_f64(), peak)
}

pub async fn beside_applying() -> Figures {
    let rig = work::rig(SCHEMA, UPSERT).await;
    work::publish(&rig, work::updates(0..EVENTS)).await;
    let once = work::drain(&rig, 0..EVENTS).await.seconds;
    let (seconds, peak) = drill(&rig).await;
    work::publish(&rig, work::updates(EVENTS..4 * EVENTS)).await;
    let (_, peak_of_more) = drill(&rig).await;

    let mut shuffled: Vec<_> = (0..EVENTS).chain(0..EVENTS).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
    let rig = work::rig(SCHEMA, UPSERT).await;
    work::publish(&rig, work::updates(shuffled.into_iter())).await;
    let twice = work::drain(&rig, 0..2 * EVENTS).await.seconds;
    work::check_rows(&rig, EVENTS).await;
    figures(
        "drill",
        [
            ("seconds", seconds),
            ("ratio_to_applying_once", seconds / once),
            ("ratio_to_applying_its_deliveries", seconds / (once + twice)),
            ("peak_mib", peak),
            ("peak_mib_with_four_times_the_events", peak_of_more),
        ],
    )
}
