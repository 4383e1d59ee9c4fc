//! Numbers the distinct things that jobs share, so that a plan's progress is a few flat lists and cheap to copy.

use crate::model::job::{Job, Key};
use crate::model::version::Version;

pub struct Slots<K> {
    /// Sorted, which is the order that they are locked in.
    pub keys: Vec<K>,
    pub of_job: Vec<Option<usize>>,
}

impl<K: Ord + Copy> Slots<K> {
    pub fn new(keys_of_jobs: impl Iterator<Item = Option<K>>) -> Self {
        let (mut wanted, mut of_job, mut keys) = (Vec::new(), Vec::new(), Vec::new());
        for (job, key) in keys_of_jobs.enumerate() {
            wanted.extend(key.map(|key| (key, job)));
            of_job.push(None);
        }
        wanted.sort_unstable();
        for alike in wanted.chunk_by(|a, b| a.0 == b.0) {
            alike.iter().for_each(|(_, job)| of_job[*job] = Some(keys.len()));
            keys.push(alike[0].0);
        }
        Self { keys, of_job }
    }
}

impl<'a> Slots<Key<'a>> {
    /// Each entity, with the version of the last of these jobs that has it.
    pub fn last_versions(&self, jobs: &'a [Job<'_>]) -> Vec<(Key<'a>, Option<&'a Version>)> {
        let mut last: Vec<_> = self.keys.iter().map(|key| (*key, None)).collect();
        for (job, slot) in jobs.iter().zip(&self.of_job) {
            slot.iter().for_each(|slot| last[*slot].1 = job.version());
        }
        last
    }
}
