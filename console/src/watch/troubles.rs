//! What in a status needs a person. The overview and the alerts show the same. Pure.

use chrono::TimeDelta;
use hookonce_schemas::names::counted;
use hookonce_schemas::time::Time;

use super::History;
use crate::admin::{ConsumerStatus, SourceStatus, Status};

/// A consumer that is behind and has read nothing for this long is stuck, whatever it says.
const STUCK_AFTER: TimeDelta = TimeDelta::seconds(60);
/// A gap never heals. It is shown for this long.
const GAP_SHOWN: TimeDelta = TimeDelta::hours(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Unreachable,
    Stalled,
    Gap,
    Dead,
    Poll,
    Silent,
    Fetch,
}

impl Kind {
    pub const ALL: [Self; 7] =
        [Self::Unreachable, Self::Stalled, Self::Gap, Self::Dead, Self::Poll, Self::Silent, Self::Fetch];

    pub fn name(self) -> &'static str {
        ["unreachable", "stalled", "gap", "dead", "poll", "silent", "fetch"][self as usize]
    }
}

#[derive(Debug, Clone)]
pub struct Trouble {
    pub kind: Kind,
    /// A consumer's name, a source's, or `LOG`.
    pub subject: String,
    /// It holds nothing from a payload.
    pub text: String,
    /// It is told again if this grows.
    pub size: i64,
}

const LOG: &str = "(log)";

impl Trouble {
    fn new(kind: Kind, subject: &str, text: String) -> Self {
        Self { kind, subject: subject.to_owned(), text, size: 0 }
    }

    /// The page that shows it.
    pub fn path(&self) -> String {
        if self.kind == Kind::Dead { format!("/held?consumer={}", self.subject) } else { "/".to_owned() }
    }

    pub fn when_over(&self) -> Option<String> {
        let subject = &self.subject;
        Some(match self.kind {
            Kind::Unreachable if subject == LOG => "The log answers again".to_owned(),
            Kind::Unreachable => format!("The database of {subject} answers again"),
            Kind::Stalled => format!("{subject} is running again"),
            Kind::Dead => format!("{subject} has no dead letters any more"),
            Kind::Poll => format!("{subject} is being polled again"),
            Kind::Silent => format!("{subject} is receiving again"),
            Kind::Fetch => format!("No fetch for {subject} is failing any more"),
            Kind::Gap => return None,
        })
    }
}

pub fn find(status: &Status, history: &History, now: Time) -> Vec<Trouble> {
    let log = status
        .error
        .iter()
        .map(|error| Trouble::new(Kind::Unreachable, LOG, format!("The log cannot be asked: {error}")));
    let consumers = status.consumers.iter().flat_map(|it| of_consumer(it, history, now));
    let mut troubles: Vec<_> =
        log.chain(consumers).chain(status.sources.iter().flat_map(|it| of_source(it, now))).collect();
    troubles.sort_by_key(|trouble| trouble.kind);
    troubles
}

/// The troubles that this status can neither show nor rule out. `None` stands for any subject.
pub fn unknown(status: &Status) -> impl Iterator<Item = (Kind, Option<&str>)> {
    let away = status.consumers.iter().filter(|it| it.error.is_some());
    let of_teams =
        away.flat_map(|it| [Kind::Stalled, Kind::Gap, Kind::Dead].map(|kind| (kind, Some(it.name.as_str()))));
    of_teams.chain(status.error.iter().flat_map(|_| [(Kind::Poll, None), (Kind::Silent, None), (Kind::Fetch, None)]))
}

fn of_consumer(consumer: &ConsumerStatus, history: &History, now: Time) -> Vec<Trouble> {
    let name = &consumer.name;
    if let Some(error) = &consumer.error {
        return vec![Trouble::new(Kind::Unreachable, name, format!("The database of {name} cannot be asked: {error}"))];
    }
    let unmoved =
        history.of_consumer(name).into_iter().rev().take_while(|it| it.lag > 0 && it.total == consumer.read).last();
    let stalled = match &consumer.trouble {
        _ if !consumer.is_running => Some(format!("{name} is not running")),
        Some(why) => Some(format!("{name} is holding its position: {why}")),
        None => {
            let of_calls = consumer.destinations.iter().find_map(|it| {
                it.trouble.as_ref().map(|why| format!("The calls of {name} to {} are held up: {why}", it.name))
            });
            let is_stuck = unmoved.is_some_and(|since| now - since.at > STUCK_AFTER);
            is_stuck.then(|| format!("{name} is behind and not moving")).or(of_calls)
        }
    };
    let gaps =
        consumer.gaps.iter().filter(|gap| now - gap.noticed_at < GAP_SHOWN).max_by_key(|gap| gap.noticed_at).map(
            |gap| {
                let lost = gap.records.map_or("was replaced, and may have lost records".to_owned(), |it| {
                    format!("lost {}", counted(it, "record"))
                });
                let text = format!("The log of {} {lost} before {name} read them", gap.source);
                Trouble { size: gap.noticed_at.timestamp(), ..Trouble::new(Kind::Gap, name, text) }
            },
        );
    let dead = Some(consumer.dead()).filter(|count| *count > 0).map(|size| Trouble {
        size,
        ..Trouble::new(Kind::Dead, name, format!("{name} has {}", counted(size, "dead letter")))
    });
    [stalled.map(|text| Trouble::new(Kind::Stalled, name, text)), gaps, dead].into_iter().flatten().collect()
}

fn of_source(source: &SourceStatus, now: Time) -> impl Iterator<Item = Trouble> {
    let name = &source.name;
    let poll = source.polls.iter().find_map(|poll| match &poll.error {
        Some(error) => Some(format!("Polling {name} fails: {error}")),
        None => poll.is_overdue(now).then(|| format!("{name} is not being polled; is the reconciler running?")),
    });
    let silent = source.silent_for.as_ref().map(|span| format!("{name} has received nothing for {span}"));
    let fetch = source.fetch_error.as_ref().map(|error| format!("Fetching for {name} fails: {error}"));
    [(Kind::Poll, poll), (Kind::Silent, silent), (Kind::Fetch, fetch)]
        .into_iter()
        .filter_map(move |(kind, text)| Some(Trouble::new(kind, name, text?)))
}
