//! Seeded property tests. The engine, in batches of any size, must do what a plain model does one by one.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::json;
use sqlx::{Connection, PgConnection};

use crate::rig::*;

const LIFE: [&str; 5] = ["none", "created", "paid", "shipped", "refunded"];

#[derive(Debug, Clone)]
struct Event {
    id: String,
    kind: &'static str,
    key: String,
    at: i64,
    /// A row refuses a value below zero.
    value: i64,
    /// For `for_each`.
    items: Vec<i64>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Latest {
        deletes: bool,
        waits_for_row: bool,
    },
    States {
        jump: bool,
    },
    /// Adds to a balance that may not go below zero, so that it depends on all that came before.
    Delta {
        on_no_rows: &'static str,
        for_each: bool,
    },
}

#[derive(Debug, Clone)]
struct Handler {
    kind: Kind,
    /// Whether it writes to the journal, and for `every` or the `latest` event.
    apply: Option<&'static str>,
    once_per_key: bool,
    skips_when_rich: bool,
}

/// All that a failed event must leave as it was.
#[derive(Debug, Clone, Default)]
struct Tables {
    /// By handler and key: the value and the state.
    rows: BTreeMap<(usize, String), (i64, &'static str)>,
    balances: BTreeMap<String, i64>,
    journal: Vec<String>,
    guards: BTreeMap<(usize, String), (i64, u8, String)>,
    claims: BTreeSet<(usize, String)>,
}

#[derive(Default)]
struct Model {
    tables: Tables,
    ledger: BTreeMap<(String, usize), &'static str>,
    /// Oldest first.
    held: Vec<(usize, Event)>,
    due: BTreeSet<(String, usize)>,
}

impl Event {
    fn random(rng: &mut Rng, number: usize) -> Self {
        let kinds = ["created", "created", "paid", "paid", "shipped", "refunded", "cancelled", "deleted"];
        let items = (0..rng.usize(..3)).map(|_| rng.i64(-6..6)).collect();
        Self {
            id: format!("e{number:02}"),
            kind: kinds[rng.usize(..8)],
            key: format!("k{}", rng.u8(..4)),
            at: rng.i64(0..6),
            value: rng.i64(-2..10),
            items,
        }
    }

    fn record(&self) -> hookonce_schemas::envelope::Event {
        lab::record(&event(
            &self.id,
            self.kind,
            &self.key,
            self.at,
            json!({ "value": self.value, "items": self.items }),
        ))
    }

    fn stamp(&self) -> (i64, u8, String) {
        let rank = match self.kind {
            "created" => 0,
            "deleted" => 3,
            _ => 1,
        };
        (self.at, rank, self.id.clone())
    }
}

impl Handler {
    fn random(rng: &mut Rng) -> Self {
        let kind = match rng.u8(..3) {
            0 => Kind::Latest { deletes: rng.bool(), waits_for_row: rng.u8(..4) == 0 },
            1 => Kind::States { jump: rng.u8(..3) == 0 },
            _ => Kind::Delta { on_no_rows: ["ok", "wait", "dead"][rng.usize(..3)], for_each: rng.bool() },
        };
        let apply = if matches!(kind, Kind::Delta { .. }) {
            Some("every")
        } else {
            [None, Some("every"), Some("latest")][rng.usize(..3)]
        };
        Self { kind, apply, once_per_key: apply.is_some() && rng.u8(..4) == 0, skips_when_rich: rng.u8(..4) == 0 }
    }

    fn toml(&self, number: usize) -> String {
        let upsert = |more: &str| format!("upsert = {{ table = \"t{number}\", key = \"key\"{more} }}");
        let journal = format!("INSERT INTO journal (note) VALUES ('{number} ' || :id)");
        let (mut sql, mut item) = (journal.clone(), "");
        let own = match self.kind {
            Kind::Latest { deletes, waits_for_row } => upsert(
                &[(deletes, ", delete_on = \"deleted\""), (waits_for_row, ", missing = \"wait\"")]
                    .map(|(on, it)| if on { it } else { "" })
                    .concat(),
            ),
            Kind::States { jump } => {
                let steps = LIFE
                    .windows(2)
                    .chain([&["created", "cancelled"][..]])
                    .map(|it| format!("{{ on = \"{1}\", from = \"{0}\", to = \"{1}\" }}", it[0], it[1]));
                format!(
                    "{}\nstates = {{ column = \"state\", jump = {jump}, transitions = [{}] }}",
                    upsert(""),
                    steps.collect::<Vec<_>>().join(", ")
                )
            }
            Kind::Delta { on_no_rows, for_each } => {
                sql = format!(
                    "{journal}; UPDATE balances SET total = total + :{} WHERE key = :key",
                    if for_each { "item" } else { "value" }
                );
                item = if for_each { ", item = \"item:$\"" } else { "" };
                format!("on_no_rows = \"{on_no_rows}\"{}", if for_each { "\nfor_each = \"$.items[*]\"" } else { "" })
            }
        };
        let mut toml =
            format!("[h{number}]\nfields = {{ key = \"@entity\", value = \"$.value\", id = \"@id\"{item} }}\n{own}\n");
        toml.extend(self.apply.map(|apply| format!("apply = \"{apply}\"\nsql = \"{sql}\"\n")));
        toml.extend(self.once_per_key.then_some("once_per = \"key\"\n"));
        toml.extend(
            self.skips_when_rich.then_some("skip_if = \"SELECT FROM balances WHERE key = :key AND total > 12\"\n"),
        );
        toml
    }

    /// The outcome, and whether the event is now its entity's latest. An error undoes all that it did.
    fn run(&self, number: usize, event: &Event, tables: &mut Tables) -> Result<(&'static str, bool), &'static str> {
        let slot = (number, event.key.clone());
        if self.skips_when_rich && tables.balances.get(&event.key).is_some_and(|total| *total > 12) {
            return Ok(("skipped", false));
        }
        let is_latest = match self.kind {
            Kind::Delta { .. } => false,
            Kind::Latest { .. } if tables.guards.get(&slot).is_some_and(|last| event.stamp() <= *last) => false,
            Kind::Latest { waits_for_row: true, .. } if !tables.rows.contains_key(&slot) => return Err("waiting"),
            Kind::Latest { .. } => true,
            Kind::States { jump } => is_its_turn(tables.rows.get(&slot).map_or("none", |row| row.1), event.kind, jump)?,
        };
        if is_latest {
            tables.guards.insert(slot.clone(), event.stamp());
            match self.kind {
                Kind::Latest { deletes: true, .. } if event.kind == "deleted" => drop(tables.rows.remove(&slot)),
                _ if event.value < 0 => return Err("dead"),
                Kind::States { .. } => drop(tables.rows.insert(slot.clone(), (event.value, event.kind))),
                _ => drop(tables.rows.insert(slot.clone(), (event.value, "created"))),
            }
        }
        let acts = self.apply.is_some_and(|apply| apply == "every" || is_latest)
            && (!self.once_per_key || tables.claims.insert(slot));
        if acts {
            self.act(number, event, tables)?;
        }
        let otherwise = if matches!(self.kind, Kind::Delta { .. }) { "skipped" } else { "stale" };
        Ok((if acts || is_latest { "applied" } else { otherwise }, is_latest))
    }

    fn act(&self, number: usize, event: &Event, tables: &mut Tables) -> Result<(), &'static str> {
        let amounts = if matches!(self.kind, Kind::Delta { for_each: true, .. }) {
            event.items.clone()
        } else {
            vec![event.value]
        };
        for amount in amounts {
            tables.journal.push(format!("{number} {}", event.id));
            match (self.kind, tables.balances.get_mut(&event.key)) {
                (Kind::Delta { .. }, Some(total)) if *total + amount < 0 => return Err("dead"),
                (Kind::Delta { .. }, Some(total)) => *total += amount,
                (Kind::Delta { on_no_rows: "wait", .. }, None) => return Err("waiting"),
                (Kind::Delta { on_no_rows: "dead", .. }, None) => return Err("dead"),
                _ => {}
            }
        }
        Ok(())
    }
}

/// The life of an order is a line, with one branch from created to cancelled.
fn is_its_turn(state: &str, kind: &str, jump: bool) -> Result<bool, &'static str> {
    let place = |name: &str| LIFE.iter().position(|it| *it == name).unwrap_or(2);
    let on_other_branches = (state == "cancelled") != (kind == "cancelled") && place(state) >= 2 && place(kind) >= 2;
    match place(kind).cmp(&(place(state) + 1)) {
        _ if on_other_branches => Err("dead"),
        std::cmp::Ordering::Less => Ok(false),
        std::cmp::Ordering::Greater if !jump => Err("waiting"),
        _ => Ok(true),
    }
}

impl Model {
    fn deliver(&mut self, handlers: &[Handler], event: &Event) {
        for (number, handler) in handlers.iter().enumerate() {
            let takes = event.kind != "deleted" || !matches!(handler.kind, Kind::States { .. });
            if takes && !self.ledger.contains_key(&(event.id.clone(), number)) {
                self.attempt_and_wake(handlers, number, event);
            }
        }
    }

    fn retry_all(&mut self, handlers: &[Handler]) {
        self.due = self.held.iter().map(|(number, event)| (event.id.clone(), *number)).collect();
        for (number, event) in self.held.clone() {
            if self.due.contains(&(event.id.clone(), number)) {
                self.attempt_and_wake(handlers, number, &event);
            }
        }
    }

    fn attempt_and_wake(&mut self, handlers: &[Handler], number: usize, event: &Event) {
        let key = (event.id.clone(), number);
        match handlers[number].kind {
            Kind::Latest { .. } => drop(self.attempt(handlers, number, event)),
            Kind::Delta { .. } => {
                let earlier = self.held.iter().take_while(|(own, it)| (*own, &it.id) != (number, &event.id)).count();
                for first in self.waiting(number, event, earlier) {
                    self.attempt(handlers, number, &first);
                    if self.ledger[&(first.id, number)] == "waiting" {
                        break;
                    }
                }
                self.attempt(handlers, number, event);
            }
            Kind::States { jump } => {
                let was_waiting = self.ledger.get(&key) == Some(&"waiting");
                while let Some(older) =
                    self.ready(number, event, jump).filter(|it| was_waiting && it.stamp() < event.stamp())
                {
                    self.move_on(handlers, number, &older, jump);
                }
                if !was_waiting || self.due.contains(&key) {
                    self.move_on(handlers, number, event, jump);
                }
            }
        }
    }

    /// Once a state machine has moved, all that are no longer early are tried, oldest first.
    fn move_on(&mut self, handlers: &[Handler], number: usize, event: &Event, jump: bool) {
        if self.attempt(handlers, number, event) {
            while let Some(next) = self.ready(number, event, jump) {
                self.attempt(handlers, number, &next);
            }
        }
    }

    fn ready(&self, number: usize, like: &Event, jump: bool) -> Option<Event> {
        let state = self.tables.rows.get(&(number, like.key.clone())).map_or("none", |row| row.1);
        let waiting = self.waiting(number, like, self.held.len()).into_iter();
        waiting.filter(|it| is_its_turn(state, it.kind, jump) != Err("waiting")).min_by_key(Event::stamp)
    }

    /// Those of the first so many held events that wait on this event's entity, in the log's order.
    fn waiting(&self, number: usize, like: &Event, count: usize) -> Vec<Event> {
        let waits = |it: &Event| it.key == like.key && self.ledger[&(it.id.clone(), number)] == "waiting";
        self.held[..count].iter().filter(|(own, it)| *own == number && waits(it)).map(|(_, it)| it.clone()).collect()
    }

    fn attempt(&mut self, handlers: &[Handler], number: usize, event: &Event) -> bool {
        let (mut draft, key) = (self.tables.clone(), (event.id.clone(), number));
        let result = handlers[number].run(number, event, &mut draft);
        let is_it = |(own, it): &(usize, Event)| (*own, &it.id) == (number, &event.id);
        match result {
            Ok(_) => {
                self.tables = draft;
                self.held.retain(|it| !is_it(it));
            }
            Err(_) if !self.held.iter().any(is_it) => self.held.push((number, event.clone())),
            Err(_) => {}
        }
        self.due.remove(&key);
        self.ledger.insert(key, result.map_or_else(|held| held, |(outcome, _)| outcome));
        result.is_ok_and(|(_, is_latest)| is_latest)
    }

    fn dump(&self) -> Vec<String> {
        let Tables { rows, balances, journal, .. } = &self.tables;
        let rows = rows.iter().map(|((number, key), (value, state))| format!("t{number}|{key}|{value}|{state}"));
        let ledger = self.ledger.iter().map(|((id, number), outcome)| format!("{id}|h{number}|{outcome}"));
        let held = self.held.iter().map(|(number, event)| format!("{}|h{number}", event.id));
        rows.chain(balances.iter().map(|(key, total)| format!("{key}|{total}")))
            .chain(journal.clone())
            .chain(ledger)
            .chain(held)
            .collect()
    }
}

async fn run(db: &mut PgConnection, sql: &str) -> Vec<String> {
    database::rows(db, sql).await.unwrap()
}

async fn reset(db: &mut PgConnection, tables: usize) {
    let table = |n| {
        format!(
            "CREATE TABLE t{n} (key text PRIMARY KEY, value int CHECK (value >= 0), id text, state text DEFAULT 'created');"
        )
    };
    let schema = "DROP SCHEMA IF EXISTS public, hookonce CASCADE; CREATE SCHEMA public;
        CREATE TABLE balances (key text PRIMARY KEY, total int CHECK (total >= 0)); CREATE TABLE journal (turn serial, note text);";
    run(db, &format!("{schema}{}", (0..tables).map(table).collect::<String>())).await;
}

async fn dump(db: &mut PgConnection, tables: usize) -> Vec<String> {
    let rows: String =
        (0..tables).map(|n| format!("SELECT 't{n}', key, value, state FROM t{n} ORDER BY key;")).collect();
    let rest = "SELECT * FROM balances ORDER BY key; SELECT note FROM journal ORDER BY turn;
        SELECT event_id, name, outcome FROM hookonce.ledger JOIN hookonce.handlers ON id = handler ORDER BY 1, 2;
        SELECT event_id, name FROM hookonce.held JOIN hookonce.handlers ON handlers.id = handler ORDER BY held.id";
    run(db, &(rows + rest)).await
}

/// `SEEDS=1000` looks further.
fn seeds(default: u64) -> std::ops::Range<u64> {
    0..std::env::var("SEEDS").map_or(default, |count| count.parse().unwrap())
}

#[tokio::test]
async fn a_batch_equals_its_events_one_by_one() {
    let database = Database::new("").await;
    let db = &mut PgConnection::connect(&database.url).await.unwrap();
    let mut outcomes = BTreeSet::new();
    for seed in seeds(60) {
        let rng = &mut Rng::with_seed(seed);
        let handlers: Vec<_> = (0..rng.usize(1..5)).map(|_| Handler::random(rng)).collect();
        let events: Vec<_> = (0..40).map(|number| Event::random(rng, number)).collect();
        reset(db, handlers.len()).await;
        let mut engine = lab::engine(
            &database,
            &handlers.iter().enumerate().map(|(number, it)| it.toml(number)).collect::<String>(),
        );
        engine.prepare().await.unwrap();
        let mut model = Model::default();

        for turn in 0..12 {
            let key = format!("k{}", rng.u8(..4));
            match rng.u8(..6) {
                0 => {
                    model.retry_all(&handlers);
                    run(db, "UPDATE hookonce.held SET due_at = '2000-01-01'::timestamptz + id * interval '1s'").await;
                    // The engine's own timers and wake-ups would try events that the model does not.
                    let left = "UPDATE hookonce.held SET due_at = 'infinity' WHERE extract(year FROM due_at) <> 2000; SELECT FROM hookonce.held WHERE due_at < now()";
                    while !run(db, left).await.is_empty() {
                        engine.retry().await.unwrap();
                    }
                }
                1 => {
                    model.tables.balances.entry(key.clone()).or_insert(5);
                    run(db, &format!("INSERT INTO balances VALUES ('{key}', 5) ON CONFLICT DO NOTHING")).await;
                    let number = rng.usize(..handlers.len());
                    model.tables.rows.entry((number, key.clone())).or_insert((0, "created"));
                    run(db, &format!("INSERT INTO t{number} VALUES ('{key}', 0) ON CONFLICT DO NOTHING")).await;
                }
                _ => {
                    let batch: Vec<_> =
                        (0..[1, 3, 10, 30][rng.usize(..4)]).map(|_| &events[rng.usize(..events.len())]).collect();
                    batch.iter().for_each(|event| model.deliver(&handlers, event));
                    engine
                        .apply_all(&batch.iter().map(|it| it.record()).collect::<Vec<_>>(), None, false)
                        .await
                        .unwrap();
                }
            }
            assert_eq!(dump(db, handlers.len()).await, model.dump(), "seed {seed}, turn {turn}, {handlers:?}");
        }
        outcomes.extend(model.ledger.into_values());
    }
    assert_eq!(Vec::from_iter(outcomes), ["applied", "dead", "skipped", "stale", "waiting"]);
}

#[tokio::test]
async fn any_order_and_repetition_ends_in_the_same_rows() {
    let database = Database::new("").await;
    let db = &mut PgConnection::connect(&database.url).await.unwrap();
    reset(db, 1).await;
    let handler = Handler {
        kind: Kind::Latest { deletes: true, waits_for_row: false },
        apply: None,
        once_per_key: false,
        skips_when_rich: false,
    };
    let mut engine = lab::engine(&database, &handler.toml(0));
    engine.prepare().await.unwrap();
    for seed in seeds(40) {
        let rng = &mut Rng::with_seed(seed);
        let events: Vec<_> = (0..25).map(|number| Event::random(rng, number)).collect();
        let mut newest = BTreeMap::new();
        for event in events.iter().filter(|it| it.value >= 0 || it.kind == "deleted") {
            let known = newest.entry(&event.key).or_insert(event);
            *known = std::cmp::max_by_key(event, known, |it| it.stamp());
        }
        let expected: Vec<_> = newest
            .values()
            .filter(|it| it.kind != "deleted")
            .map(|it| format!("{}|{}|{}", it.key, it.value, it.id))
            .collect();

        for _ in 0..3 {
            run(
                db,
                "DELETE FROM t0; DELETE FROM hookonce.ledger; DELETE FROM hookonce.guards; DELETE FROM hookonce.held",
            )
            .await;
            let mut deliveries: Vec<_> =
                events.iter().flat_map(|event| vec![event.record(); rng.usize(1..4)]).collect();
            rng.shuffle(&mut deliveries);
            for batch in deliveries.chunks(rng.usize(1..60)) {
                engine.apply_all(batch, None, false).await.unwrap();
            }
            assert_eq!(run(db, "SELECT key, value, id FROM t0 ORDER BY 1").await, expected, "seed {seed}");
        }
    }
}

#[tokio::test]
async fn one_bad_event_stops_nothing_in_a_large_set_of_upserts() {
    let database = Database::new("").await;
    let db = &mut PgConnection::connect(&database.url).await.unwrap();
    let kind = Kind::Latest { deletes: false, waits_for_row: false };
    let handlers = [Handler { kind, apply: None, once_per_key: false, skips_when_rich: false }];
    for seed in seeds(12) {
        let rng = &mut Rng::with_seed(seed);
        let (bad_in_100, keys) = ([1, 5, 30, 100][seed as usize % 4], [50, 400, 100_000][seed as usize % 3]);
        let event = |number| Event {
            key: format!("k{}", rng.u32(..keys)),
            value: if rng.u8(..100) < bad_in_100 { -1 } else { number as i64 },
            ..Event::random(rng, number)
        };
        let (events, mut model): (Vec<_>, _) = ((0..400).map(event).collect(), Model::default());
        events.iter().for_each(|event| model.deliver(&handlers, event));
        reset(db, 1).await;
        let records: Vec<_> = events.iter().map(Event::record).collect();
        lab::engine(&database, &handlers[0].toml(0)).apply_all(&records, None, false).await.unwrap();
        assert_eq!(dump(db, 1).await, model.dump(), "seed {seed}");
    }
}
