//! A handler's declared transitions, and where each state can lead.

use std::collections::{BTreeMap, BTreeSet};

use hookonce_schemas::config::States;

pub struct Machine {
    pub states: States,
    /// For each state, those that one or more transitions lead to.
    pub later: BTreeMap<String, BTreeSet<String>>,
}

impl Machine {
    pub fn new(states: &States) -> Self {
        let mut later: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for start in states.transitions.iter().flat_map(|it| it.from.iter().chain([&it.to])) {
            let (reached, mut frontier) = (later.entry(start.clone()).or_default(), vec![start]);
            while let Some(state) = frontier.pop() {
                let next = states.transitions.iter().filter(|it| it.from.contains(state)).map(|it| &it.to);
                frontier.extend(next.filter(|to| reached.insert((*to).clone())));
            }
        }
        Self { states: states.clone(), later }
    }

    pub fn leads(&self, from: &str, to: &str) -> bool {
        self.later.get(from).is_some_and(|later| later.contains(to))
    }
}
