//! What is under test: two ingests, two teams with a database and several consumers each, and a reconciler.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use super::audit::{self, Counts};
use super::history::now;
use super::provider::Provider;
use crate::rig::proxy::{Proxy, Trap};
use crate::rig::services::free_port;
use crate::rig::*;

const SCHEMA: &str = "
    CREATE TABLE effects (event text, n int CHECK (n >= 0));
    CREATE TABLE accounts (id text PRIMARY KEY, n int, event text);
    CREATE TABLE points (account text PRIMARY KEY, total bigint);
    CREATE TABLE orders (id text PRIMARY KEY, status text);
    CREATE TABLE steps (event text);
    CREATE TABLE added (deploy int, event text)";

const BOTH: &str = r#"
    [accounts]
    types = "account.changed"
    fields = { id = "@entity", n = "$.n", event = "@id" }
    upsert = { table = "accounts", key = "id" }
    [points]
    types = "points.added"
    fields = { account = "@entity", n = "$.n" }
    sql = "INSERT INTO points VALUES (:account, :n) ON CONFLICT (account) DO UPDATE SET total = points.total + excluded.total"
"#;
const BILLING: &str = "[receipts]\ntypes = 'receipt.due'\nfields.event = '@id'\ncall.to = 'mailer'\n";
const WAREHOUSE: &str = r#"
    [orders]
    types = "order.*"
    fields = { id = "@entity" }
    upsert = { table = "orders", key = "id" }
    apply = "latest"
    sql = "INSERT INTO steps VALUES (:id)"
    states.column = "status"
    states.transitions = [{ on = "order.created", from = "none", to = "pending" }, { on = "order.paid", from = "pending", to = "paid" }, { on = "order.refunded", from = "paid", to = "refunded" }]
"#;

pub struct Team {
    pub name: &'static str,
    pub db: Database,
    pub trap: Trap,
}

/// The place of one process.
pub struct Slot {
    pub line: String,
    variable: (&'static str, String),
    pub proxy: Option<Proxy>,
    process: RefCell<Option<Process>>,
}

pub struct System {
    pub rig: Rig,
    pub teams: Vec<Team>,
    pub slots: Vec<Slot>,
    pub provider: Provider,
    /// For each rolling deploy, the first event that happened after it.
    pub deploys: RefCell<Vec<u64>>,
    pub partitions: Cell<usize>,
    began: u64,
    crashes: RefCell<Vec<String>>,
}

impl System {
    pub async fn start(brokers: &str, postgres: &str, seed: u64) -> Self {
        let (mut rig, ports) = (Rig::on(brokers, Database::on(postgres, "").await, ""), [free_port(), free_port()]);
        rig.partitions = 6;
        let slot = |line: String, variable, proxy| Slot { line, variable, proxy, process: RefCell::default() };
        let mut slots =
            Vec::from(ports.map(|port| slot("ingest".into(), ("LISTEN", format!("127.0.0.1:{port}")), None)));
        let (address, mut teams) = (postgres.rsplit_once('@').unwrap().1.split('/').next().unwrap(), Vec::new());
        let mut through_proxy = async |line: String, db: &Database, trap: Trap| {
            let proxy = Proxy::to_postgres(address.to_owned(), trap, slots.len()).await;
            let url = db.url.replace(address, &format!("127.0.0.1:{}", proxy.port)) + "?sslmode=disable";
            slots.push(slot(line, ("DATABASE", url), Some(proxy)));
        };
        through_proxy("reconcile".into(), &rig.db, Trap::default()).await;
        for (name, processes) in [("billing", 3), ("warehouse", 2)] {
            let team = Team { name, db: Database::on(postgres, SCHEMA).await, trap: Trap::default() };
            for _ in 0..processes {
                through_proxy(format!("consume {name}"), &team.db, team.trap.clone()).await;
            }
            teams.push(team);
        }
        let (provider, partitions) = (Provider::start(seed, ports).await, Cell::new(rig.partitions.into()));
        let (deploys, crashes) = Default::default();
        let system = Self { rig, teams, slots, provider, deploys, partitions, began: now(), crashes };
        system.configure(0);
        system.slots.iter().for_each(|slot| system.restart(slot));
        system.until_drained().await;
        system
    }

    /// Each deploy adds a handler to the first team.
    pub fn configure(&self, deploys: usize) {
        let Rig { brokers, prefix, partitions, db, .. } = &self.rig;
        let mut text = format!(
            "database = '${{DATABASE:-{}}}'\ningest.listen = '${{LISTEN:-127.0.0.1:0}}'
            [kafka]\nbrokers = '{brokers}'\ntopic_prefix = '{prefix}'\npartitions = {partitions}\n{}{SHOP}
            [sources.stripe]\nprovider = 'stripe'\nsecrets = 'whsec_faults'
            api = {{ url = '{}', token = 't', poll_every = '5s', rate = 1000, since = {} }}\n",
            db.url,
            // Far more rebalances, and events, in the same time. The shared broker allows no session so short.
            if brokers.contains(',') { "properties = { 'session.timeout.ms' = 3000, 'linger.ms' = 25 }\n" } else { "" },
            self.provider.api.url,
            self.began,
        );
        let added = (0..deploys).map(|number| {
            format!("[added{number}]\ntypes = 'receipt.due'\nfields.event = '@id'\nsql = 'INSERT INTO added VALUES ({number}, :event)'\n")
        });
        let billing = format!("{}{BILLING}{}", self.provider.mailer.destination("mailer"), String::from_iter(added));
        for (Team { name, db, .. }, own) in self.teams.iter().zip([&billing, WAREHOUSE]) {
            let every = lab::handler_sections(name, APPEND).replace("\"shop\"", "['shop', 'stripe']");
            let others = lab::handler_sections(name, &format!("{BOTH}{own}"));
            text += &format!(
                "[consumers.{name}]\ndatabase = '${{DATABASE:-{}}}'\nbatch_size = 200\n{every}{others}",
                db.url
            );
        }
        // In one step, since a process may be starting.
        self.rig.write("next.toml", text);
        std::fs::rename(self.rig.dir.path().join("next.toml"), self.rig.dir.path().join("hookonce.toml")).unwrap();
    }

    pub fn kill(&self, slot: &Slot) {
        if let Some(mut process) = slot.process.take() {
            let log = process.log();
            if process.has_ended() || log.contains("panicked") {
                self.crashes.borrow_mut().push(format!(
                    "{}: {}",
                    slot.line,
                    &log[log.ceil_char_boundary(log.len().saturating_sub(1500))..]
                ));
            }
        }
    }

    /// `kill -9`, if it runs, and a start with today's config.
    pub fn restart(&self, slot: &Slot) {
        self.kill(slot);
        slot.process.replace(Some(self.spawn(slot)));
    }

    /// As a deploy does it: the new process is up before the old one is asked to stop.
    pub async fn replace(&self, slot: &Slot) {
        if let Some(old) = slot.process.replace(Some(self.spawn(slot))) {
            tokio::time::sleep(Duration::from_secs(1)).await;
            old.signal("CONT");
            old.signal("TERM");
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
    }

    fn spawn(&self, slot: &Slot) -> Process {
        let mut command = self.rig.command(&slot.line);
        command.env(slot.variable.0, &slot.variable.1);
        Process::start(command)
    }

    pub fn signal(&self, slot: &Slot, name: &str) {
        slot.process.borrow().iter().for_each(|process| process.signal(name));
    }

    /// Processes that ended by themselves, or panicked.
    pub fn crashes(&self) -> Vec<String> {
        self.slots.iter().for_each(|slot| self.kill(slot));
        self.crashes.take()
    }

    pub async fn until_drained(&self) {
        eventually(async || {
            let status = self.rig.cli("status --wait --timeout 20s").await;
            let has_begun =
                status.status == 0 && !status.out.contains("never started") && !status.out.contains("not running");
            has_begun.then_some(()).ok_or(status.out + &status.err)
        })
        .await;
    }

    /// Only what is still under way is waited for. Whatever is then missing or wrong is counted.
    pub async fn heal_and_audit(&self) -> Counts {
        for slot in &self.slots {
            let is_down = slot.process.borrow().is_none();
            if is_down { self.restart(slot) } else { self.signal(slot, "CONT") }
        }
        self.provider.pause().await;
        let (paused_at, deadline) = (now(), Instant::now() + Duration::from_secs(90));
        self.rig.db.until(&format!("SELECT until > to_timestamp({paused_at} + 1) FROM hookonce.cursors"), &["t"]).await;
        self.until_drained().await;
        let pending =
            "SELECT FROM hookonce.outbox WHERE NOT dead UNION SELECT FROM hookonce.held WHERE state = 'waiting'";
        for team in &self.teams {
            while Instant::now() < deadline && !team.db.rows(pending).await.is_empty() {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
        audit::count(self).await
    }
}
