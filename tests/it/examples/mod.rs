//! The examples that have a guide: as they stand, and with their events doubled, shuffled and in one second.

mod saas;
mod store;
mod tasks;

use std::process::Command;

use serde_json::Value;

use crate::rig::*;

/// The seed of a shuffle, and whether all events are stamped in one second.
const DISORDERS: [(u64, bool); 4] = [(1, false), (2, true), (3, true), (4, true)];

struct Example {
    // Before the rig, so that it ends before its folder goes.
    process: Process,
    rig: Rig,
    ingest: String,
    mailer: Receiver,
}

impl Example {
    /// In a copy of its folder, on the private Postgres.
    async fn as_it_stands(name: &str) -> Self {
        let mut rig = Rig::new("", "").await;
        rig.dir = tempfile::tempdir_in("/tmp").unwrap();
        copy(name, &rig);
        Self::on_its_private_postgres(rig).await
    }

    async fn on_its_private_postgres(rig: Rig) -> Self {
        let mut example = Self::start(rig).await;
        let url = std::fs::read_to_string(example.rig.dir.path().join(".hookonce/database-url")).unwrap();
        example.rig.db.url = url.trim().to_owned();
        example
    }

    /// On Kafka for an even seed, where several partitions add their own disorder.
    async fn for_seed(name: &str, seed: u64) -> Self {
        let rig = Rig::new("", "").await;
        copy(name, &rig);
        let Rig { db: Database { url, .. }, brokers, prefix, .. } = &rig;
        let mut config = format!("include = [\"example.toml\"]\ndatabase = \"{url}\"\n");
        if seed.is_multiple_of(2) {
            config += &format!("[kafka]\nbrokers = \"{brokers}\"\ntopic_prefix = \"{prefix}\"\npartitions = 3\n");
        }
        std::fs::rename(rig.dir.path().join("hookonce.toml"), rig.dir.path().join("example.toml")).unwrap();
        rig.write("hookonce.toml", config);
        Self::start(rig).await
    }

    async fn start(mut rig: Rig) -> Self {
        let mailer = Receiver::accepting().await;
        rig.set("INGEST_LISTEN", "127.0.0.1:0");
        rig.set("MAILER_URL", &mailer.url);
        let (process, ingest) = rig.serve("run").await;
        Self { process, rig, ingest, mailer }
    }

    fn events(&self, file: &str) -> Vec<Value> {
        let text = std::fs::read_to_string(self.rig.dir.path().join(file)).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    async fn send(&self, source: &str, file: &str) {
        self.rig.cli(&format!("send {source} {file} --url {}", self.ingest)).await.expect(0, &["accepted"]);
    }

    /// Waits until no event is held and no call is left to send, and gives the number of ties.
    async fn settle(&self) -> i64 {
        self.rig.settle().await;
        self.rig.db.until("SELECT error FROM hookonce.held", &[]).await;
        self.rig.db.until("SELECT count(*) FROM hookonce.outbox", &["0"]).await;
        let status = self.rig.settle().await;
        let total = |count| status["handlers"].as_array().unwrap().iter().map(move |it| it[count].as_i64().unwrap());
        assert_eq!(total("dead").chain(total("waiting")).sum::<i64>(), 0, "{status:#}");
        total("ties").sum()
    }

    /// `handler|event|tied_with`, sorted.
    async fn traced_ties(&self, entity: &str) -> Vec<String> {
        let trace = self.rig.cli(&format!("trace {entity} --json")).await.json();
        let tied = trace["outcomes"].as_array().unwrap().iter().filter(|it| !it["tied_with"].is_null());
        let line = |it: &Value| ["handler", "event_id", "tied_with"].map(|key| it[key].as_str().unwrap()).join("|");
        let mut lines: Vec<_> = tied.map(line).collect();
        lines.sort();
        lines
    }

    async fn passes_check_and_the_drill(&self) {
        let checked = self.rig.cli("check").await.expect(0, &[]);
        assert!(!format!("{}{}", checked.out, checked.err).contains("warning"), "{}{}", checked.out, checked.err);
        self.passes_the_drill().await;
    }

    async fn passes_the_drill(&self) {
        self.rig.cli("drill --seed 1").await.expect(0, &["passed"]);
    }
}

/// Without the data of anyone who has run it in place.
fn copy(name: &str, rig: &Rig) {
    let parts = ["hookonce.toml", "migrations", "events"].map(|part| format!("{ROOT}/examples/{name}/{part}"));
    services::run(Command::new("cp").arg("-R").args(parts).arg(rig.dir.path()));
}

/// A later event gets a lower ID, so that the last resort of ordering, the ID, is always wrong.
fn with_falling_ids(mut events: Vec<Value>) -> Vec<Value> {
    for (number, event) in events.iter_mut().rev().enumerate() {
        event["id"] = format!("evt_{number:03}").into();
    }
    events
}

fn doubled_and_shuffled(events: &[Value], seed: u64) -> Vec<Value> {
    let mut events = [events, events].concat();
    fastrand::Rng::with_seed(seed).shuffle(&mut events);
    events
}
