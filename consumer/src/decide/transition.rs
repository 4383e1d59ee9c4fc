//! A declared state machine: what an event may do, given the state of the user's row.

use hookonce_schemas::config::{Handler, NO_STATE, Transition};
use hookonce_schemas::names::{excerpt, globs_overlap, suggest};

use crate::model::machine::Machine;
use crate::model::outcome::Outcome;

impl Machine {
    /// The state to move to, or why not. `fitting` indexes the event's transitions; `older` says that its
    /// version is below that of the last event applied.
    pub fn decide(&self, fitting: &[usize], current: &str, older: bool) -> Result<&str, Outcome> {
        let all = || fitting.iter().map(|index| &self.states.transitions[*index]);
        // On a cycle the state cannot tell an old event from a new one.
        let live = || all().filter(|it| !(older && self.is_on_cycle(it)));
        if live().next().is_none() {
            return Err(Outcome::Stale);
        }
        if let Some(transition) = live().find(|it| it.from.iter().any(|from| from == current)) {
            return Ok(&transition.to);
        }
        let needs = |it: &Transition| format!("moving to \"{}\" needs \"{}\"", it.to, it.from.join("\" or \""));
        if let Some(early) = live().find(|it| it.from.iter().any(|from| self.leads(current, from))) {
            let why = format!("the event is early: the state is \"{current}\", and {}", needs(early));
            return if self.states.jump { Ok(&early.to) } else { Err(Outcome::waiting(&why)) };
        }
        if live().count() < fitting.len() || live().any(|it| it.to == current || self.leads(&it.to, current)) {
            return Err(Outcome::Stale);
        }
        let wanted = all().map(needs).collect::<Vec<_>>().join("; ");
        Err(Outcome::dead(&match self.later.contains_key(current) {
            true => format!("the state is \"{current}\", and {wanted}, which cannot follow it"),
            false => format!("the state is \"{}\", which no transition names, and {wanted}", excerpt(current)),
        }))
    }

    fn is_on_cycle(&self, transition: &Transition) -> bool {
        transition.from.iter().any(|from| self.leads(&transition.to, from))
    }
}

/// What is probably wrong with a handler's state machine, each as a sentence.
pub fn advice(handler: &Handler) -> Vec<String> {
    let Some(states) = &handler.states else { return Vec::new() };
    let machine = Machine::new(states);
    let reachable = |state: &&String| *state == NO_STATE || machine.leads(NO_STATE, state);
    let mut advice: Vec<_> = (machine.later.keys().filter(|state| !reachable(state)))
        .map(|state| format!("the state \"{state}\" is unreachable from \"none\", unless your application sets it"))
        .collect();
    let moving: Vec<_> = states.transitions.iter().flat_map(|it| it.on.iter()).collect();
    for taken in
        handler.wanted_types().into_iter().flatten().filter(|taken| !moving.iter().any(|on| globs_overlap(on, taken)))
    {
        advice.push(format!(
            "the type \"{taken}\" has no transition, so its events are skipped; {}",
            suggest(taken, &moving)
        ));
    }
    for on in moving.iter().filter(|on| !handler.may_take(on)) {
        advice.push(format!("the transition on \"{on}\" never fires, because `types` leaves it out"));
    }
    advice
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_case_that_fits_decides() {
        let transitions = serde_json::json!([
            { "on": "created", "from": "none", "to": "pending" },
            { "on": "paid", "from": "pending", "to": "paid" },
            { "on": "cancelled", "from": "pending", "to": "cancelled" },
            { "on": "paused", "from": "paid", "to": "paused" },
            { "on": "resumed", "from": "paused", "to": "paid" },
        ]);
        let (created, paid, paused) = (0, 1, 3);
        for (transition, current, older, jump, expected) in [
            (paid, "pending", false, false, "paid"),
            (paid, "pending", true, false, "paid"),
            (paid, "none", false, false, "waiting"),
            (paid, "none", false, true, "paid"),
            (paid, "paid", false, true, "stale"),
            (created, "paused", false, false, "stale"),
            (paid, "cancelled", false, true, "dead"),
            (paid, "archived", false, false, "dead"),
            (paused, "paid", false, false, "paused"),
            (paused, "paid", true, false, "stale"),
            (paused, "paused", false, false, "waiting"),
        ] {
            let states =
                serde_json::from_value(serde_json::json!({ "column": "s", "transitions": transitions, "jump": jump }));
            let machine = Machine::new(&states.unwrap());
            let decided = machine.decide(&[transition], current, older).unwrap_or_else(|outcome| outcome.name());
            assert_eq!(decided, expected, "transition {transition} in {current}");
        }
    }
}
