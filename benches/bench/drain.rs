//! How fast a consumer works off a backlog: beside Postgres alone, and in each kind of hard case.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::rig::{Database, Rig};
use crate::work::{self, Drained, ENTITIES, ON_CONFLICT, SCHEMA, UPSERT};
use crate::{Figures, distance, figures, floor, memory, scaled};

/// A log that several consumers drain in turn, each into a database of its own.
struct Backlog {
    rig: Rig,
    events: u64,
    entities: u64,
    records: u64,
}

/// Rates are in deliveries a second.
struct Measured {
    rate: f64,
    rate_with_start: f64,
    peak_mib: f64,
}

impl Backlog {
    async fn of(events: u64, entities: u64) -> Self {
        let rig = work::rig(SCHEMA, UPSERT).await;
        let bodies = work::with_repeats(0..events).map(|number| work::body(work::UPDATED, number, entities));
        Self { records: work::publish(&rig, bodies).await, rig, events, entities }
    }

    async fn renew(&mut self, schema: &str) {
        self.rig.db.on_server(&format!("DROP DATABASE {} WITH (FORCE)", self.rig.db.name)).await;
        self.rig.db = Database::new(&format!("{SCHEMA}{schema}")).await;
    }

    async fn drain(&mut self, handlers: &str) -> Measured {
        work::configure(&mut self.rig, handlers);
        let Drained { consumer, seconds, rate } = work::drain(&self.rig, 0..self.records).await;
        let peak_mib = consumer.peak_mebibytes();
        consumer.stop().await;
        Measured { rate, rate_with_start: self.records as f64 / seconds, peak_mib }
    }

    async fn drain_and_check(&mut self, handlers: &str) -> Measured {
        let measured = self.drain(handlers).await;
        work::check(&self.rig, "subscriptions", self.events, self.entities).await;
        measured
    }
}

fn as_sql() -> String {
    let sql =
        format!("INSERT INTO subscriptions VALUES (:id, :customer, :status, :quantity, :changed_at) {ON_CONFLICT}");
    UPSERT.replace(r#"upsert = { table = "subscriptions", key = "id" }"#, &format!("apply = 'latest'\nsql = '{sql}'"))
}

pub async fn beside_postgres_alone() -> Figures {
    let mut all = Figures::new();
    for (prefix, entities) in [("drain.5k", ENTITIES), ("drain.1m", 1_000_000)] {
        let mut backlog = Backlog::of(scaled(300_000), entities).await;
        for (name, handlers, write) in [("upsert", UPSERT, floor::SET_BASED), ("sql", &as_sql(), floor::IN_A_LOOP)] {
            backlog.renew("").await;
            let (ours, theirs) =
                (backlog.drain_and_check(handlers).await, floor::rate(write, backlog.events, entities).await);
            let named = [
                ("per_second", ours.rate),
                ("per_second_with_start", ours.rate_with_start),
                ("pgbench_per_second", theirs),
                ("ratio_to_pgbench", ours.rate / theirs),
            ];
            all.extend(figures(&format!("{prefix}.{name}"), named));
        }
    }
    all
}

/// The two programs take turns on one backlog, and each goes first as often.
pub async fn beside_another_build(other: &Path) -> Figures {
    let (mut all, mut backlog) = (Figures::new(), Backlog::of(scaled(200_000), ENTITIES).await);
    let programs = [backlog.rig.program.clone(), other.to_owned()];
    for (name, handlers) in [("upsert", UPSERT), ("sql", &as_sql())] {
        let mut rates = [0.0; 2];
        for turn in [0, 1, 1, 0] {
            backlog.rig.program.clone_from(&programs[turn]);
            backlog.renew("").await;
            rates[turn] += backlog.drain_and_check(handlers).await.rate / 2.0;
        }
        let named = [("per_second", rates[0]), ("other_per_second", rates[1]), ("ratio", rates[0] / rates[1])];
        all.extend(figures(&format!("versus.{name}"), named));
    }
    all
}

pub async fn in_hard_cases() -> Figures {
    let mut backlog = Backlog::of(scaled(300_000), ENTITIES).await;
    let Measured { rate: plain, peak_mib, .. } = backlog.drain_and_check(UPSERT).await;
    let ledger = "SELECT pg_total_relation_size('hookonce.ledger') / count(*) FROM hookonce.ledger";
    let ledger_bytes = backlog.rig.db.rows(ledger).await[0].parse().unwrap();

    backlog.renew("").await;
    let (url, delay) = (reqwest::Url::parse(&backlog.rig.db.url).unwrap(), Duration::from_millis(2));
    let address = format!("127.0.0.1:{}", url.port().unwrap());
    let distant = url.as_str().replace(&address, &format!("127.0.0.1:{}", distance::add(address.clone(), delay)));
    let far = backlog.drain_and_check(&format!("[consumers.team]\ndatabase = '{distant}'\n{UPSERT}")).await.rate;

    // Postgres refuses these, which costs more than a fault that shows before the transaction.
    backlog.renew("ALTER TABLE subscriptions ADD CHECK (quantity % 100 <> 7)").await;
    let with_bad = backlog.drain(UPSERT).await.rate;
    assert_eq!(backlog.rig.db.rows("SELECT count(*) FROM hookonce.held").await, [(backlog.events / 100).to_string()]);

    backlog.renew("").await;
    work::configure(&mut backlog.rig, UPSERT);
    fill_ledger(&backlog.rig, scaled(10_000_000)).await;
    let with_ledger = backlog.drain_and_check(UPSERT).await.rate;

    let mut small = Backlog::of(backlog.events / 10, ENTITIES).await;
    let small_peak_mib = small.drain_and_check(UPSERT).await.peak_mib;
    let ratios = [("2_ms_away", far), ("1_percent_bad", with_bad), ("full_ledger", with_ledger)];
    let mut all = figures("hard.ratio", ratios.map(|(name, rate)| (name, rate / plain)));
    all.extend(figures("hard", [("plain_per_second", plain), ("ledger_bytes_per_event", ledger_bytes)]));
    for (prefix, rig, consumer) in
        [("memory", &mut small.rig, small_peak_mib), ("memory.ten_times_the_backlog", &mut backlog.rig, peak_mib)]
    {
        let [reconciler, console] = memory::of_reconciler_and_console(rig).await;
        all.extend(figures(
            prefix,
            [("consumer_mib", consumer), ("reconciler_mib", reconciler), ("console_mib", console)],
        ));
    }
    all
}

/// `replay` makes the tables, and with an empty stretch applies nothing.
async fn fill_ledger(rig: &Rig, rows: u64) {
    rig.cli("replay --consumer team --since start --until 2020-01-01").await.expect(0, &[]);
    let fill = format!(
        "SET maintenance_work_mem = '1GB'; ALTER TABLE hookonce.ledger DROP CONSTRAINT ledger_pkey;
        INSERT INTO hookonce.ledger (handler, event_id, source) SELECT 1, 'evt_' || left(md5(n::text), 23) || 'x', 'stripe' FROM generate_series(1, {rows}) n;
        -- As full as random inserts leave an index.
        ALTER TABLE hookonce.ledger ADD PRIMARY KEY (event_id, handler, source) WITH (fillfactor = 70)"
    );
    rig.db.run(&fill).await;
    rig.db.run("VACUUM ANALYZE hookonce.ledger").await;
}

/// Each count of processes has found its partitions before the events come.
pub async fn with_more_processes() -> Figures {
    let (mut all, mut alone) = (Figures::new(), f64::NAN);
    for processes in [1, 2, 4, 8] {
        let mut rig = Rig::new(SCHEMA, "").await;
        rig.partitions = 24;
        work::configure(&mut rig, &as_sql().replace("sql = '", "sql = 'SELECT pg_sleep(0.002); "));
        let consumers = futures_util::future::join_all((0..processes).map(|_| rig.start("consume"))).await;
        tokio::time::sleep(Duration::from_secs(3)).await;
        let (events, began) = (scaled(3000) * processes, Instant::now());
        let records = work::publish(&rig, work::updates(work::with_repeats(0..events))).await;
        work::until_read(&rig, records).await;
        let rate = records as f64 / began.elapsed().as_secs_f64();
        work::check_rows(&rig, events).await;
        futures_util::future::join_all(consumers.into_iter().map(|consumer| consumer.stop())).await;
        if processes == 1 {
            alone = rate;
            all.push(("scale.1_per_second".to_owned(), rate));
        } else {
            all.push((format!("scale.{processes}_ratio_to_linear"), rate / alone / processes as f64));
        }
    }
    all
}
