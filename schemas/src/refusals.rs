//! How ingest tells of the requests that it refused. It has no database, so its counts go through the log.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::envelope::{Envelope, Event};
use crate::names::counted;
use crate::time::{self, Time};

/// The log of these reports. It goes by a source's name, which no config can give it.
pub const REFUSALS: &str = "ingest.refusals";
/// In place of a source, for requests to a name that is none.
pub const NO_SOURCE: &str = "(unknown)";
/// A count is forgotten once its cause has not been met for this long.
pub const KEPT: Duration = Duration::from_secs(24 * 3600);
const TENANTS_MAX: usize = 10;

/// Requests to one source that were refused for one cause. It holds nothing that a sender wrote.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Refused {
    /// `(unknown)` for a URL that names no source.
    pub source: String,
    pub cause: String,
    /// What most likely mends it.
    pub fix: String,
    pub count: u64,
    pub first_at: Time,
    pub last_at: Time,
    /// The last few tenants to whose URLs they were sent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tenants: Vec<String>,
}

impl Refused {
    pub fn note_tenant(&mut self, tenant: String) {
        self.tenants.retain(|known| *known != tenant);
        self.tenants.push(tenant);
        self.tenants.drain(..self.tenants.len().saturating_sub(TENANTS_MAX));
    }
}

impl std::fmt::Display for Refused {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { source, cause, fix, .. } = self;
        let to = if source == NO_SOURCE { String::new() } else { format!(" to {source}") };
        let to = if self.tenants.is_empty() { to } else { format!("{to} (lately for {})", self.tenants.join(", ")) };
        let (count, last) = (counted(self.count, "request"), time::shown(self.last_at));
        write!(f, "ingest refused {count}{to}, the last at {last}, because {cause}. Likely fix: {fix}")
    }
}

/// All the counts of one process, so that only its newest report needs reading. The process is the event's ID.
pub fn report(process: &str, counts: &[Refused], now: Time) -> Event {
    let envelope = Envelope::new(REFUSALS, process.to_owned(), "hookonce.refusals".to_owned(), now);
    Event::new(envelope, [], serde_json::to_vec(counts).expect("a count has only text keys").into())
}

/// The counts that still stand in the newest report of each process, summed. The largest come first.
pub fn sum(reports: &[Event], now: Time) -> Vec<Refused> {
    let counts = reports.iter().flat_map(|it| serde_json::from_slice::<Vec<Refused>>(&it.body).unwrap_or_default());
    let mut all: Vec<Refused> = Vec::new();
    for new in counts.filter(|it| it.last_at > now - KEPT) {
        match all.iter_mut().find(|it| (&it.source, &it.cause) == (&new.source, &new.cause)) {
            Some(it) => {
                it.count = it.count.saturating_add(new.count);
                (it.first_at, it.last_at) = (it.first_at.min(new.first_at), it.last_at.max(new.last_at));
                new.tenants.into_iter().for_each(|tenant| it.note_tenant(tenant));
            }
            None => all.push(new),
        }
    }
    all.sort_by_key(|it| std::cmp::Reverse(it.count));
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_counts_of_processes_add_up_and_old_causes_are_forgotten() {
        let at = |hours: i64| Time::from_timestamp(1_800_000_000 + hours * 3600, 0).unwrap();
        let refused = |cause: &str, count, first, last| Refused {
            source: "shop".into(),
            cause: cause.into(),
            fix: String::new(),
            count,
            first_at: at(first),
            last_at: at(last),
            tenants: Vec::new(),
        };
        let reports = [
            report("b", &[refused("late", 90, 0, 1), refused("wrong", 5, 5, 11)], at(11)),
            report("a", &[refused("wrong", 2, 10, 12), refused("large", 8, 12, 12)], at(12)),
        ];
        assert_eq!(sum(&reports, at(26)), [refused("large", 8, 12, 12), refused("wrong", 7, 5, 12)]);
    }
}
