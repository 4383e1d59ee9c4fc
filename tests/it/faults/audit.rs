//! Holds the teams' tables and the receiver's requests against the history.

use std::collections::{HashMap, HashSet};

use super::history::Happening;
use super::system::System;

#[derive(Debug, Default, PartialEq)]
pub struct Counts {
    /// Events without their effect, their dead letter or their call.
    pub lost: usize,
    pub twice: usize,
    pub wrong_rows: usize,
    /// Calls that came under two keys, or shared one.
    pub two_keys: usize,
    pub good_but_dead: usize,
}

impl Counts {
    /// Each of `due` must be there once. Any other may be there once, if `others_may`.
    fn once(&mut self, due: impl Iterator<Item = String>, found: Vec<String>, others_may: bool) {
        let mut distinct: HashSet<_> = found.iter().collect();
        self.twice += found.len() - distinct.len();
        self.lost += shown("lost", due.filter(|id| !distinct.remove(id)));
        self.wrong_rows += if others_may { 0 } else { shown("made up", distinct.into_iter().cloned()) };
    }

    /// Rows are `key|rest`.
    fn rows(&mut self, mut right: HashMap<&str, String>, found: Vec<String>) {
        let mut is_right = |row: &String| {
            row.split_once('|').is_some_and(|(key, rest)| right.remove(key).is_some_and(|it| it == rest))
        };
        self.wrong_rows += shown("wrong", found.into_iter().filter(|row| !is_right(row))) + right.len();
    }
}

fn shown(what: &str, items: impl Iterator<Item = String>) -> usize {
    let items: Vec<_> = items.collect();
    if !items.is_empty() {
        eprintln!("{what}: {} such as {:?}", items.len(), &items[..items.len().min(10)]);
    }
    items.len()
}

pub async fn count(system: &System) -> Counts {
    let (history, mut counts) = (system.provider.happenings(), Counts::default());
    let of = |kind: &'static str| history.iter().filter(move |it| it.kind == kind);
    for team in &system.teams {
        let rows = async |sql: &str| team.db.rows(sql).await;
        let (good, bad): (Vec<_>, Vec<_>) = history.iter().partition(|it| it.n >= 0);
        counts.once(good.into_iter().map(Happening::id), rows("SELECT event FROM effects").await, false);

        let mut bad: HashSet<_> = bad.into_iter().map(Happening::id).collect();
        let dead = rows("SELECT event_id FROM hookonce.held WHERE state = 'dead' UNION ALL SELECT 'a call' FROM hookonce.outbox WHERE dead").await;
        counts.good_but_dead += shown("dead", dead.iter().filter(|id| !bad.contains(*id)).cloned());
        dead.iter().for_each(|id| drop(bad.take(id)));
        counts.lost += shown("no dead letter", bad.into_iter());

        // The history is in order, so the last one stays.
        let newest = of("account.changed").map(|it| (it.entity.as_str(), format!("{}|{}", it.n, it.id())));
        counts.rows(newest.collect(), rows("TABLE accounts").await);
        let mut totals = HashMap::new();
        of("points.added").for_each(|it| *totals.entry(it.entity.as_str()).or_insert(0) += it.n);
        counts.rows(
            totals.into_iter().map(|(key, total)| (key, total.to_string())).collect(),
            rows("TABLE points").await,
        );
    }
    let (billing, warehouse) = (&system.teams[0].db, &system.teams[1].db);
    let orders = "SELECT id, status, count(event) FROM orders LEFT JOIN steps ON event = id GROUP BY id";
    counts.rows(
        of("order.created").map(|it| (it.entity.as_str(), "refunded|3".to_owned())).collect(),
        warehouse.rows(orders).await,
    );
    for (deploy, first) in system.deploys.take().into_iter().enumerate() {
        let found = billing.rows(&format!("SELECT event FROM added WHERE deploy = {deploy}")).await;
        counts.once(of("receipt.due").filter(|it| it.number >= first).map(Happening::id), found, true);
    }

    let calls = system.provider.mailer.seen();
    let pairs: HashSet<_> =
        calls.iter().map(|seen| (seen.json()["event"].as_str().unwrap().to_owned(), seen.key())).collect();
    let (events, keys): (HashSet<_>, HashSet<_>) = pairs.iter().cloned().unzip();
    counts.two_keys += 2 * pairs.len() - events.len() - keys.len();
    counts.once(of("receipt.due").map(Happening::id), events.into_iter().collect(), false);
    counts
}
