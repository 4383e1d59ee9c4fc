//! Compares duplicates with their first delivery, since a wrong identity leaves no other trace. It only reads the log.

use std::collections::{BTreeSet, HashMap};

use hookonce_broker::{Partition, Stretch};
use hookonce_schemas::envelope::Event;
use hookonce_schemas::names::counted;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Admin, identifiers};
use crate::delivery::Delivery;

/// The newest of a trace's.
const COMPARED_MAX: usize = 10;
/// Records that lie this near are read in one go.
const GAP_MAX: i64 = 100;

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Repeats {
    /// Duplicates that differ from their first delivery in more than a retry may.
    pub differing: Vec<Difference>,
    /// How many duplicates were not compared: all but the newest ten, and any that could not be read.
    pub uncompared: usize,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    pub event_id: String,
    /// Its place in the trace's `deliveries`, from 1.
    pub delivery: usize,
    /// The first ten places where it differs.
    pub paths: Vec<String>,
}

impl Repeats {
    /// For people.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let differing = self.differing.iter().map(|Difference { event_id, delivery, paths }| {
            format!(
                "delivery {delivery} counts as a duplicate of {event_id}, but differs from the first at {}; if it is another event, \
                the source's `id` must tell them apart",
                paths.join(", ")
            )
        });
        let uncompared =
            format!("no comparison with the first delivery was made for {}", counted(self.uncompared, "duplicate"));
        differing.chain((self.uncompared > 0).then_some(uncompared))
    }
}

type Place<'d> = (&'d str, i32, i64);

fn place(delivery: &Delivery) -> Place<'_> {
    (&delivery.source, delivery.partition, delivery.offset)
}

impl Admin {
    /// `deliveries` are oldest first. What an API gives is written otherwise than a webhook, so each is compared with its like.
    pub(super) async fn compare_repeats(&self, deliveries: &[Delivery]) -> Repeats {
        let (mut firsts, mut pairs) = (HashMap::new(), Vec::new());
        for (number, it) in (1..).zip(deliveries) {
            let first = *firsts.entry((it.identity(), &it.via)).or_insert(it);
            pairs.extend((place(first) != place(it)).then_some((number, first, it)));
        }
        let mut repeats = Repeats { differing: Vec::new(), uncompared: pairs.len() };
        let newest = &pairs[pairs.len().saturating_sub(COMPARED_MAX)..];
        let places = BTreeSet::from_iter(newest.iter().flat_map(|(_, first, it)| [place(first), place(it)]));
        let Ok(records) = self.deadline.ask("the log", self.read_records(Vec::from_iter(places))).await else {
            return repeats;
        };
        let sources = identifiers(&self.config, BTreeSet::from_iter(newest.iter().map(|it| &it.2.source)).into_iter());
        for (delivery, first, it) in newest {
            let compare =
                || Some(sources.get(&it.source)?.differences(records.get(&place(first))?, records.get(&place(it))?));
            let Some(paths) = compare() else { continue };
            repeats.uncompared -= 1;
            if !paths.is_empty() {
                repeats.differing.push(Difference { event_id: it.event_id.clone(), delivery: *delivery, paths });
            }
        }
        repeats
    }

    /// `places` are sorted.
    async fn read_records<'d>(&self, places: Vec<Place<'d>>) -> anyhow::Result<HashMap<Place<'d>, Event>> {
        let mut records = HashMap::new();
        for near in places.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1) && b.2 - a.2 <= GAP_MAX) {
            let ((source, number, start), end) = (near[0], near[near.len() - 1].2 + 1);
            let partition = Partition { source: source.into(), number };
            let mut scan = self.log().scan(vec![Stretch { partition, start, end }])?;
            while let Some(read) = scan.next().await? {
                records.extend(
                    read.into_iter().filter_map(|it| Some((*near.iter().find(|at| at.2 == it.offset)?, it.event))),
                );
            }
        }
        Ok(records)
    }
}
