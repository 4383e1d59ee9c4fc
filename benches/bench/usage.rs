//! The CPU time of other processes, from Linux's /proc.

use std::process::Command;

use crate::rig::services::run;

/// In microseconds, with that of its children, living or not.
pub fn cpu(id: u32) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{id}/stat")).unwrap_or_default();
    let ticks =
        stat.rsplit(") ").next().unwrap().split(' ').skip(11).take(4).map(|ticks| ticks.parse::<f64>().unwrap());
    let children = run(Command::new("sh").args(["-c", &format!("pgrep -P {id} || :")]));
    ticks.sum::<f64>() * 10_000.0 + children.lines().map(|child| cpu(child.parse().unwrap())).sum::<f64>()
}

/// The process IDs of the Kafka and the Postgres that `scripts/bench` started.
pub fn services() -> [u32; 2] {
    let folder = std::env::var("HOOKONCE_SERVICES_DIR").expect("run it through scripts/bench");
    ["kafka.pid", "postgres/data/postmaster.pid"].map(|file| {
        std::fs::read_to_string(format!("{folder}/{file}")).unwrap().lines().next().unwrap().parse().unwrap()
    })
}
