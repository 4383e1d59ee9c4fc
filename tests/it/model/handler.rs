//! Random events and handlers: each handler as TOML for the engine, and as what it does to plain tables.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::json;

use crate::rig::*;

const LIFE: [&str; 5] = ["none", "created", "paid", "shipped", "refunded"];

#[derive(Debug, Clone)]
pub struct Event {
    pub id: String,
    pub kind: &'static str,
    pub key: String,
    pub at: i64,
    /// A row refuses a value below zero.
    pub value: i64,
    /// For `for_each`.
    pub items: Vec<i64>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Latest {
        deletes: bool,
        waits_for_row: bool,
    },
    /// A row for each item, which the key's newest event replaces.
    List {
        deletes: bool,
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
pub struct Handler {
    pub kind: Kind,
    /// Whether it writes to the journal, and for `every` or the `latest` event.
    pub apply: Option<&'static str>,
    pub once_per_key: bool,
    pub skips_when_rich: bool,
    /// Its upsert adds the key's balance to the value, and notes the value that a row was born with.
    pub computes: bool,
}

/// All that a failed event must leave as it was.
#[derive(Debug, Clone, Default)]
pub struct Tables {
    /// By handler and key: the value and the state.
    pub rows: BTreeMap<(usize, String), (i64, &'static str)>,
    /// By handler, key and item: the value.
    pub lines: BTreeMap<(usize, String, i64), i64>,
    /// Of those rows and lines that were computed.
    pub born: BTreeMap<(usize, String, Option<i64>), i64>,
    pub balances: BTreeMap<String, i64>,
    pub journal: Vec<String>,
    pub guards: BTreeMap<(usize, String), (i64, u8, String)>,
    pub claims: BTreeSet<(usize, String)>,
}

impl Event {
    pub fn random(rng: &mut Rng, number: usize) -> Self {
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

    pub fn record(&self) -> hookonce_schemas::envelope::Event {
        lab::record(&event(
            &self.id,
            self.kind,
            &self.key,
            self.at,
            json!({ "value": self.value, "items": self.items }),
        ))
    }

    pub fn stamp(&self) -> (i64, u8, String) {
        let rank = match self.kind {
            "created" => 0,
            "deleted" => 3,
            _ => 1,
        };
        (self.at, rank, self.id.clone())
    }
}

impl Handler {
    pub fn plain(kind: Kind) -> Self {
        Self { kind, apply: None, once_per_key: false, skips_when_rich: false, computes: false }
    }

    pub fn random(rng: &mut Rng) -> Self {
        let kind = match rng.u8(..4) {
            2 => Kind::List { deletes: rng.bool() },
            0 => Kind::Latest { deletes: rng.bool(), waits_for_row: rng.u8(..4) == 0 },
            1 => Kind::States { jump: rng.u8(..3) == 0 },
            _ => Kind::Delta { on_no_rows: ["ok", "wait", "dead"][rng.usize(..3)], for_each: rng.bool() },
        };
        let apply = if matches!(kind, Kind::Delta { .. }) {
            Some("every")
        } else {
            [None, Some("every"), Some("latest")][rng.usize(..3)]
        };
        Self {
            kind,
            apply,
            once_per_key: apply.is_some() && rng.u8(..4) == 0,
            skips_when_rich: rng.u8(..4) == 0,
            computes: matches!(kind, Kind::Latest { .. } | Kind::List { .. }) && rng.bool(),
        }
    }

    pub fn toml(&self, number: usize) -> String {
        let computed = match self.computes {
            true => ", set.value = 'SELECT :value + total FROM balances WHERE key = :key', on_insert.born = ':value'",
            false => "",
        };
        let upsert = |more: &str| format!("upsert = {{ table = \"t{number}\", key = \"key\"{more}{computed} }}");
        let journal = format!("INSERT INTO journal (note) VALUES ('{number} ' || :id)");
        let (mut sql, mut item) = (journal.clone(), "");
        let own = match self.kind {
            Kind::Latest { deletes, waits_for_row } => upsert(
                &[(deletes, ", delete_on = \"deleted\""), (waits_for_row, ", missing = \"wait\"")]
                    .map(|(on, it)| if on { it } else { "" })
                    .concat(),
            ),
            Kind::List { deletes } => {
                item = ", item = 'item:$'";
                let deletes = if deletes { ", delete_on = 'deleted'" } else { "" };
                format!(
                    "for_each = '$.items[*]'\nupsert = {{ table = 'l{number}', key = ['item', 'key'], parent = 'key'{deletes}{computed} }}"
                )
            }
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
    pub fn run(&self, number: usize, event: &Event, tables: &mut Tables) -> Result<(&'static str, bool), &'static str> {
        let slot = (number, event.key.clone());
        if matches!(self.kind, Kind::List { .. })
            && !self.deletes(event)
            && BTreeSet::from_iter(&event.items).len() < event.items.len()
        {
            return Err("dead");
        }
        if self.skips_when_rich && tables.balances.get(&event.key).is_some_and(|total| *total > 12) {
            return Ok(("skipped", false));
        }
        let is_latest = match self.kind {
            Kind::Delta { .. } => false,
            Kind::Latest { .. } | Kind::List { .. }
                if tables.guards.get(&slot).is_some_and(|last| event.stamp() <= *last) =>
            {
                false
            }
            Kind::Latest { waits_for_row: true, .. } if !tables.rows.contains_key(&slot) => return Err("waiting"),
            Kind::Latest { .. } | Kind::List { .. } => true,
            Kind::States { jump } => is_its_turn(tables.rows.get(&slot).map_or("none", |row| row.1), event.kind, jump)?,
        };
        if is_latest {
            tables.guards.insert(slot.clone(), event.stamp());
            self.write(number, event, tables)?;
        }
        let acts = self.apply.is_some_and(|apply| apply == "every" || is_latest)
            && (!self.once_per_key || tables.claims.insert(slot));
        if acts {
            self.act(number, event, tables)?;
        }
        let otherwise = if matches!(self.kind, Kind::Delta { .. }) { "skipped" } else { "stale" };
        Ok((if acts || is_latest { "applied" } else { otherwise }, is_latest))
    }

    pub fn deletes(&self, event: &Event) -> bool {
        event.kind == "deleted"
            && matches!(self.kind, Kind::Latest { deletes: true, .. } | Kind::List { deletes: true })
    }

    pub fn write(&self, number: usize, event: &Event, tables: &mut Tables) -> Result<(), &'static str> {
        let key = event.key.clone();
        // `None` stands for the key's one row.
        let wanted = match self.kind {
            _ if self.deletes(event) => Vec::new(),
            Kind::List { .. } => event.items.iter().copied().map(Some).collect(),
            _ => vec![None],
        };
        let is_gone =
            |own: usize, of: &String, item: Option<i64>| (own, of) == (number, &key) && !wanted.contains(&item);
        tables.rows.retain(|(own, of), _| matches!(self.kind, Kind::List { .. }) || !is_gone(*own, of, None));
        tables.lines.retain(|(own, of, item), _| !is_gone(*own, of, Some(*item)));
        tables.born.retain(|(own, of, item), _| !is_gone(*own, of, *item));
        for item in wanted {
            let value = event.value + if self.computes { *tables.balances.get(&key).ok_or("waiting")? } else { 0 };
            if value < 0 {
                return Err("dead");
            }
            let state = if matches!(self.kind, Kind::States { .. }) { event.kind } else { "created" };
            let is_new = match item {
                Some(item) => tables.lines.insert((number, key.clone(), item), value).is_none(),
                None => tables.rows.insert((number, key.clone()), (value, state)).is_none(),
            };
            if is_new && self.computes {
                tables.born.insert((number, key.clone(), item), event.value);
            }
        }
        Ok(())
    }

    pub fn act(&self, number: usize, event: &Event, tables: &mut Tables) -> Result<(), &'static str> {
        let amounts = match self.kind {
            Kind::List { .. } if self.deletes(event) => Vec::new(),
            Kind::List { .. } | Kind::Delta { for_each: true, .. } => event.items.clone(),
            _ => vec![event.value],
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
pub fn is_its_turn(state: &str, kind: &str, jump: bool) -> Result<bool, &'static str> {
    let place = |name: &str| LIFE.iter().position(|it| *it == name).unwrap_or(2);
    let on_other_branches = (state == "cancelled") != (kind == "cancelled") && place(state) >= 2 && place(kind) >= 2;
    match place(kind).cmp(&(place(state) + 1)) {
        _ if on_other_branches => Err("dead"),
        std::cmp::Ordering::Less => Ok(false),
        std::cmp::Ordering::Greater if !jump => Err("waiting"),
        _ => Ok(true),
    }
}
