//! The plain model of a consumer: one event at a time, with a ledger and the events that are held.

use std::collections::{BTreeMap, BTreeSet};

use super::handler::{Event, Handler, Kind, Tables, is_its_turn};

#[derive(Default)]
pub struct Model {
    pub tables: Tables,
    pub ledger: BTreeMap<(String, usize), &'static str>,
    /// Oldest first.
    pub held: Vec<(usize, Event)>,
    pub due: BTreeSet<(String, usize)>,
}

impl Model {
    pub fn deliver(&mut self, handlers: &[Handler], event: &Event) {
        for (number, handler) in handlers.iter().enumerate() {
            let takes = event.kind != "deleted" || !matches!(handler.kind, Kind::States { .. });
            if takes && !self.ledger.contains_key(&(event.id.clone(), number)) {
                self.attempt_and_wake(handlers, number, event);
            }
        }
    }

    pub fn retry_all(&mut self, handlers: &[Handler]) {
        self.due = self.held.iter().map(|(number, event)| (event.id.clone(), *number)).collect();
        for (number, event) in self.held.clone() {
            if self.due.contains(&(event.id.clone(), number)) {
                self.attempt_and_wake(handlers, number, &event);
            }
        }
    }

    pub fn attempt_and_wake(&mut self, handlers: &[Handler], number: usize, event: &Event) {
        let key = (event.id.clone(), number);
        match handlers[number].kind {
            Kind::Latest { .. } | Kind::List { .. } => drop(self.attempt(handlers, number, event)),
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
    pub fn move_on(&mut self, handlers: &[Handler], number: usize, event: &Event, jump: bool) {
        if self.attempt(handlers, number, event) {
            while let Some(next) = self.ready(number, event, jump) {
                self.attempt(handlers, number, &next);
            }
        }
    }

    pub fn ready(&self, number: usize, like: &Event, jump: bool) -> Option<Event> {
        let state = self.tables.rows.get(&(number, like.key.clone())).map_or("none", |row| row.1);
        let waiting = self.waiting(number, like, self.held.len()).into_iter();
        waiting.filter(|it| is_its_turn(state, it.kind, jump) != Err("waiting")).min_by_key(Event::stamp)
    }

    /// Those of the first so many held events that wait on this event's entity, in the log's order.
    pub fn waiting(&self, number: usize, like: &Event, count: usize) -> Vec<Event> {
        let waits = |it: &Event| it.key == like.key && self.ledger[&(it.id.clone(), number)] == "waiting";
        self.held[..count].iter().filter(|(own, it)| *own == number && waits(it)).map(|(_, it)| it.clone()).collect()
    }

    pub fn attempt(&mut self, handlers: &[Handler], number: usize, event: &Event) -> bool {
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

    pub fn dump(&self) -> Vec<String> {
        let Tables { rows, lines, born, balances, journal, .. } = &self.tables;
        let born = |number: usize, key: &String, item| {
            born.get(&(number, key.clone(), item)).map_or(String::new(), i64::to_string)
        };
        let rows = rows.iter().map(|((number, key), (value, state))| {
            format!("t{number}|{key}|{value}|{state}|{}", born(*number, key, None))
        });
        let lines = lines.iter().map(|((number, key, item), value)| {
            format!("l{number}|{key}|{item}|{value}|{}", born(*number, key, Some(*item)))
        });
        let ledger = self.ledger.iter().map(|((id, number), outcome)| format!("{id}|h{number}|{outcome}"));
        let held = self.held.iter().map(|(number, event)| format!("{}|h{number}", event.id));
        rows.chain(lines)
            .chain(balances.iter().map(|(key, total)| format!("{key}|{total}")))
            .chain(journal.clone())
            .chain(ledger)
            .chain(held)
            .collect()
    }
}
