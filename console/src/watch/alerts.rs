//! Which troubles have been told. Each is told once it has lasted, and once more when it is over. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use hookonce_schemas::time::Time;
use serde::{Deserialize, Serialize};

use super::troubles::{Kind, Trouble};

/// A trouble that has grown is told again, at most this often.
const REMIND_AFTER: Duration = Duration::from_secs(3600);

type Key = (Kind, String, String);

fn key(trouble: &Trouble) -> Key {
    (trouble.kind, trouble.subject.clone(), trouble.part.clone())
}

#[derive(Serialize, Deserialize)]
struct Entry {
    trouble: Trouble,
    is_open: bool,
    /// When it opened or closed.
    since: Time,
    /// When, and at what size.
    told: Option<(Time, i64)>,
    #[serde(skip)]
    is_in_message: bool,
}

pub struct Teller {
    entries: BTreeMap<Key, Entry>,
    after: Duration,
    console_url: Option<String>,
    /// The names of the sources and the consumers.
    watched: BTreeSet<String>,
}

impl Teller {
    pub fn new(after: Duration, console_url: Option<String>, watched: BTreeSet<String>) -> Self {
        Self { entries: BTreeMap::new(), after, console_url, watched }
    }

    /// What `resume` goes on from.
    pub fn state(&self) -> String {
        serde_json::json!(Vec::from_iter(self.entries.values())).to_string()
    }

    /// What a later release has stored and this one cannot read is told anew.
    pub fn resume(&mut self, state: &str) {
        let entries: Vec<Entry> = serde_json::from_str(state).unwrap_or_default();
        // It must not call a trouble resolved that it cannot see. A subject in brackets is no name.
        let is_watched = |it: &Entry| it.trouble.subject.starts_with('(') || self.watched.contains(&it.trouble.subject);
        self.entries = entries.into_iter().filter(is_watched).map(|it| (key(&it.trouble), it)).collect();
    }

    /// One message, in Slack's markup, with all that is due.
    pub fn look(&mut self, troubles: Vec<Trouble>, unknown: &[(Kind, Option<&str>)], now: Time) -> Option<String> {
        let mut open: BTreeMap<_, _> = troubles.into_iter().map(|it| (key(&it), it)).collect();
        self.entries.retain(|key, entry| {
            let is_unknown =
                unknown.iter().any(|(kind, subject)| *kind == key.0 && subject.is_none_or(|it| it == key.1));
            let is_open =
                open.remove(key).map(|trouble| entry.trouble = trouble).is_some() || is_unknown && entry.is_open;
            if is_open != entry.is_open {
                (entry.is_open, entry.since) = (is_open, now);
            }
            is_open || entry.told.is_some() && entry.trouble.when_over().is_some()
        });
        let new = |trouble| Entry { trouble, is_open: true, since: now, told: None, is_in_message: false };
        self.entries.extend(open.into_iter().map(|(key, trouble)| (key, new(trouble))));

        let mut lines = Vec::new();
        for entry in self.entries.values_mut() {
            let is_news = entry.told.is_none_or(|(at, size)| entry.trouble.size > size && now >= at + REMIND_AFTER);
            entry.is_in_message = now >= entry.since + self.after && (is_news || !entry.is_open);
            let link =
                self.console_url.as_ref().map_or(String::new(), |url| format!(" <{url}{}|Open>", entry.trouble.path()));
            match entry.trouble.when_over() {
                _ if !entry.is_in_message => {}
                Some(text) if !entry.is_open => lines.push(format!("Resolved: {}.", escape(&text))),
                _ => lines.push(format!("{}.{link}", escape(&entry.trouble.text))),
            }
        }
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    /// The last message has arrived.
    pub fn told(&mut self, now: Time) {
        self.entries.retain(|_, entry| entry.is_open || !entry.is_in_message);
        for entry in self.entries.values_mut().filter(|entry| entry.is_in_message) {
            entry.told = Some((now, entry.trouble.size));
        }
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trouble_is_told_once_it_lasts_again_if_it_grows_and_when_it_is_known_to_be_over() {
        let (mut teller, start) =
            (Teller::new(Duration::from_secs(10), None, ["a".to_owned()].into()), Time::UNIX_EPOCH);
        let mut look = |second: u64, size: i64, is_known: bool| {
            let trouble =
                Trouble { kind: Kind::Dead, subject: "a".into(), part: String::new(), text: format!("<{size}>"), size };
            let (now, unknown) =
                (start + Duration::from_secs(second), Vec::from_iter((!is_known).then_some((Kind::Dead, Some("a")))));
            teller.resume(&teller.state());
            teller.look(Vec::from_iter((size > 0).then_some(trouble)), &unknown, now).inspect(|_| teller.told(now))
        };
        for (second, size, is_known, expected) in [
            (0, 1, true, None),
            (5, 0, true, None),
            (20, 1, true, None),
            (30, 2, true, Some("&lt;2&gt;.")),
            (40, 9, true, None),
            (50, 0, false, None),
            (70, 0, false, None),
            (3700, 9, true, Some("&lt;9&gt;.")),
            (9000, 9, true, None),
            (9001, 0, true, None),
            (9011, 0, true, Some("Resolved: a has no dead letters any more.")),
            (9050, 0, true, None),
        ] {
            assert_eq!(look(second, size, is_known).as_deref(), expected, "at {second}");
        }
    }
}
