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
        let wanted: Vec<_> = keys_of_jobs.collect();
        let mut keys: Vec<K> = wanted.iter().flatten().copied().collect();
        keys.sort_unstable();
        keys.dedup();
        Self { of_job: wanted.iter().map(|key| keys.binary_search(key.as_ref()?).ok()).collect(), keys }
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
