//! From request to committed row: hookonce, on both logs, beside stripe-sync-engine and a hand-written handler.

use std::process::Command;
use std::time::Instant;

use futures_util::StreamExt;

use crate::load::{Connection, Load};
use crate::rig::services::free_port;
use crate::rig::{Process, ROOT, Rig};
use crate::work::{self, ENTITIES, SCHEMA, SECRET, UPSERT};
use crate::{Figures, figures, scaled, usage};

#[derive(Clone, Copy, PartialEq)]
pub enum System {
    Kafka,
    BuiltIn,
    /// On Kafka, with the whole mirror in place of one upsert.
    Mirror,
    SyncEngine,
    /// With an index that it does not ship, and needs for every event.
    SyncEngineIndexed,
    HandWritten,
}
use System::*;

pub struct Running {
    system: System,
    pub rig: Rig,
    pub url: String,
    /// For hookonce on Kafka: ingest, and the consumer.
    pub processes: Vec<Process>,
}

impl Running {
    pub async fn start(system: System, mut rig: Rig) -> Self {
        rig.has_kafka = system != BuiltIn;
        let upsert =
            format!("{UPSERT}tie_break = {{ field = 'status', order = ['incomplete', 'trialing', 'active'] }}");
        work::configure(&mut rig, if system == Mirror { work::MIRROR } else { &upsert });
        let (processes, url) = match system {
            Kafka | Mirror => {
                let (ingest, url) = rig.serve("ingest").await;
                (vec![ingest, rig.start("consume").await], url)
            }
            BuiltIn => {
                let (run, url) = rig.serve("run").await;
                (vec![run], url)
            }
            SyncEngine | SyncEngineIndexed | HandWritten => {
                let (mut node, port) = (Command::new("node"), free_port());
                node.arg(if system == HandWritten { "hand-written.cjs" } else { "sync-engine.cjs" });
                node.current_dir(format!("{ROOT}/benches/peers")).env("NODE_ENV", "production");
                node.env("DATABASE_URL", &rig.db.url).env("SECRET", SECRET).env("PORT", port.to_string());
                rig.db.run("CREATE TABLE seen (id text COLLATE \"C\" PRIMARY KEY)").await;
                let node = Process::start(node);
                node.logs("listening").await;
                (vec![node], format!("http://127.0.0.1:{port}"))
            }
        };
        if system == SyncEngineIndexed {
            rig.db.run("CREATE INDEX ON stripe.subscription_items (subscription)").await;
        }
        Self { system, rig, url, processes }
    }

    /// A peer answers only after its commit.
    pub async fn until_committed(&self, deliveries: u64) {
        if matches!(self.system, Kafka | BuiltIn | Mirror) {
            work::until_read(&self.rig, deliveries).await;
        }
    }

    fn table(&self, of_sync_engine: &'static str) -> &'static str {
        if matches!(self.system, Mirror | SyncEngine | SyncEngineIndexed) { of_sync_engine } else { "subscriptions" }
    }

    /// Warms it up, and gives the load that goes on from there.
    pub async fn warm_up(&self, entities: u64) -> Load {
        let load = Load::flat_out(2.0, entities);
        let load = load.after(&load.send(&self.url).await);
        self.until_committed(load.first).await;
        self.rig.db.run("CHECKPOINT").await;
        Load { seconds: scaled(10) as f64 + 2.0, ..load }
    }

    /// Deliveries a second, with the time until the last is committed counted in. Also gives their number.
    pub async fn top_rate(&self, load: Load) -> (f64, u64) {
        let began = Instant::now();
        let answers = load.send(&self.url).await;
        let end = load.after(&answers).first;
        self.until_committed(end).await;
        let rate = answers.len() as f64 / began.elapsed().as_secs_f64();
        assert!(answers.iter().all(|it| it.status == 200));
        let events = work::event_of_delivery(end - 1) + 1;
        work::check(&self.rig, self.table("stripe.subscription_items"), events, load.entities).await;
        (rate, answers.len() as u64)
    }

    /// Two events in one second for each of 200 subscriptions, shuffled. The later one says "active".
    async fn wrong_after_a_shuffle(&self) -> f64 {
        let pair = |entity: u64| {
            let first = if entity.is_multiple_of(2) {
                ("customer.subscription.created", "incomplete")
            } else {
                (work::UPDATED, "trialing")
            };
            [(0, first), (1, (work::UPDATED, "active"))]
                .map(|(n, (event_type, status))| work::event(event_type, entity * 2 + n, entity, 1, status))
        };
        let mut bodies: Vec<_> = (0..200).flat_map(pair).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut bodies);
        let post = async |body: &String| assert_eq!(Connection::new(&self.url).post(body).await, 200);
        futures_util::stream::iter(&bodies).for_each_concurrent(8, post).await;
        self.until_committed(400).await;
        let right = format!("SELECT count(*) FROM {} WHERE status = 'active'", self.table("stripe.subscriptions"));
        200.0 - self.rig.db.rows(&right).await[0].parse::<f64>().unwrap()
    }
}

/// A new broker is slow until Java has compiled it, which would distort the first ratio.
pub async fn warm_up_the_broker() {
    let running = Running::start(Kafka, Rig::new(SCHEMA, "").await).await;
    Load::flat_out(scaled(40) as f64 + 10.0, ENTITIES).send(&running.url).await;
}

const SYSTEMS: [(System, &str); 5] = [
    (Kafka, "hookonce"),
    (BuiltIn, "built_in"),
    (HandWritten, "hand_written"),
    (SyncEngine, "sync_engine"),
    (SyncEngineIndexed, "sync_engine_indexed"),
];

pub async fn side_by_side() -> Figures {
    let mut all = Figures::new();
    for (prefix, entities) in [("peers.5k", ENTITIES), ("peers.1m", 1_000_000)] {
        let mut ours = f64::NAN;
        for (system, name) in SYSTEMS {
            let running = Running::start(system, Rig::new(SCHEMA, "").await).await;
            let load = running.warm_up(entities).await;
            let ids: Vec<_> = running.processes.iter().map(Process::id).chain(usage::services()).collect();
            let before: Vec<_> = ids.iter().map(|id| usage::cpu(*id)).collect();
            let (rate, count) = running.top_rate(load).await;
            all.push((format!("{prefix}.{name}_per_second"), rate));
            match system {
                Kafka => ours = rate,
                BuiltIn => all.push((format!("{prefix}.built_in_mib"), running.processes[0].peak_mebibytes())),
                _ => all.push((format!("{prefix}.ratio_to_{name}"), ours / rate)),
            }
            if system == Kafka {
                let used = ids.iter().zip(before).map(|(id, before)| (usage::cpu(*id) - before) / count as f64);
                all.extend(figures(
                    prefix,
                    ["ingest_cpu_us", "consumer_cpu_us", "kafka_cpu_us", "postgres_cpu_us"].into_iter().zip(used),
                ));
                all.extend(figures(
                    prefix,
                    ["ingest_mib", "consumer_mib"]
                        .into_iter()
                        .zip(running.processes.iter().map(Process::peak_mebibytes)),
                ));
            }
        }
    }
    for (system, name) in &SYSTEMS[..4] {
        let running = Running::start(*system, Rig::new(SCHEMA, "").await).await;
        all.push((format!("shuffle.{name}_wrong_of_200"), running.wrong_after_a_shuffle().await));
    }
    all
}
