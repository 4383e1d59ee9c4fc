//! Drives the real `Plan` through one batch, with a stand-in for the database.
//!
//! A case is a log: events as `rig::event` reads them, with commas between. Further words say where each stands:
//!
//! | Word | The event |
//! |---|---|
//! | None of these | Is new |
//! | `done` | Was applied in an earlier batch, so its version is stored and its once key taken |
//! | `waiting`, `unloaded` | Waits in its line in the first handler, and was or was not loaded |
//! | `due`, `replayed` | Is the batch's own: one that waits, or a dead letter |
//! | `discarded`, `redone` | In a forced redo: was never handled; has a once key that an earlier batch has run for |
//! | `applied`, `second` | Likewise: was applied; has a once key that another event spent |
//! | `age=N`, `behind=ID` | Has been held for so many seconds; was overtaken in an earlier batch |
//!
//! and what its effect does, which otherwise succeeds:
//!
//! | Word | The effect |
//! |---|---|
//! | `waits`, `waits=N`, `needs=ID` | Waits always, the first N times, or until that event is applied |
//! | `dies`, `times-out` | Makes a dead letter, or waits apart |
//! | `idle` | Changes no row |
//! | `slow`, `stalls` | Spends the batch's budget, or overdraws it |

use std::collections::BTreeMap;
use std::time::Duration;

use hookonce_schemas::envelope::Event;

use super::rig::{event, held, jobs, listed, told};
use crate::decide::plan::{Decided, Decision, Plan, Progress, Seen, Write};
use crate::decide::turns::{Turn, Unloaded};
use crate::decide::{route, settle};
use crate::model::job::{Held, Job};
use crate::model::outcome::{Outcome, Tally};
use crate::model::program::Program;
use crate::model::redo::{Before, Mode};

#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub program: &'a Program,
    /// How each of the user's rows reads at first, and how it read when it was peeked at.
    pub row: Option<&'a str>,
    pub peeked: Option<&'a str>,
    pub mode: Mode,
}

/// Each text is a list.
#[derive(Debug, Default, PartialEq)]
pub struct Ran {
    /// Every turn that was taken, in order.
    pub turns: String,
    /// The final outcomes, with their errors.
    pub outcomes: String,
    /// Those that are dead, and still wake with their entity.
    pub overdue: String,
    pub overtaken: String,
    /// Of those that are stale or skipped, as they are stored.
    pub reasons: String,
    pub passers: String,
    /// Lines, as `entity in handler`.
    pub woken: String,
    /// The events whose versions are stored.
    pub latest: String,
    pub left: String,
    pub hints: Vec<Event>,
    pub retry_in: Vec<Option<Duration>>,
    /// Of the first handler.
    pub tally: Tally,
}

struct Log<'a>(Vec<&'a str>);

impl Log<'_> {
    fn words(&self, event: &Event) -> impl Iterator<Item = &str> {
        self.0.iter().find(|it| it.split(' ').next() == Some(&event.envelope.id)).unwrap().split(' ')
    }

    fn says(&self, event: &Event, word: &str) -> bool {
        self.words(event).any(|it| it == word)
    }

    fn value(&self, event: &Event, name: &str) -> Option<&str> {
        self.words(event).find_map(|it| it.strip_prefix(name)?.strip_prefix('='))
    }

    fn events(&self, standing: Option<&str>) -> Vec<Event> {
        let is_standing = |word: &&str| ["done", "waiting", "unloaded", "due", "replayed"].contains(word);
        self.0.iter().filter(|it| it.split(' ').find(is_standing) == standing).map(|it| event(it)).collect()
    }

    fn held(&self, words: &[&str]) -> Vec<Held> {
        let mut all = Vec::from_iter((1..).zip(&self.0).map(|(id, it)| held(id, 1, event(it))));
        all.retain(|it| words.iter().any(|word| self.says(&it.event, word)));
        for it in &mut all {
            it.age = Duration::from_secs(self.value(&it.event, "age").map_or(0, |age| age.parse().unwrap()));
            it.overtaken_by = self.value(&it.event, "behind").map(str::to_owned);
            if self.says(&it.event, "replayed") {
                (it.waits, it.line) = (false, None);
            }
        }
        all
    }

    fn failure(&self, event: &Event, tries: usize, applied: &[&str]) -> Option<Outcome> {
        let waits = self.says(event, "waits")
            || self.value(event, "waits").is_some_and(|times| tries <= times.parse().unwrap())
            || self.value(event, "needs").is_some_and(|id| !applied.contains(&id));
        (waits.then(|| Outcome::waiting("no row")))
            .or(self.says(event, "dies").then(|| Outcome::dead("refused")))
            .or(self.says(event, "times-out").then(|| Outcome::waiting("too slow").apart()))
    }
}

impl<'a> Batch<'a> {
    pub fn of(program: &'a Program) -> Self {
        Self { program, row: None, peeked: None, mode: Mode::Live }
    }

    pub fn on_row(self, row: Option<&'a str>) -> Self {
        Self { row, peeked: row, ..self }
    }

    /// Also holds that to decide ahead comes to the same as to decide one by one.
    pub fn run(self, log: &str) -> Ran {
        let ran = self.run_in_windows(log, 1);
        assert_eq!(self.run_in_windows(log, 50), ran, "{log}");
        ran
    }

    /// Each case is a log, and the turns that it takes.
    #[track_caller]
    pub fn takes(self, cases: &[(&str, &str)]) {
        for (log, turns) in cases {
            assert_eq!(self.run(log).turns, *turns, "{log}");
        }
    }

    fn run_in_windows(self, log: &str, window: usize) -> Ran {
        let (program, log) = (self.program, Log(log.split(", ").filter(|it| !it.is_empty()).collect()));
        let (due, waiting, missing) = (log.held(&["due", "replayed"]), log.held(&["waiting"]), log.held(&["unloaded"]));
        let (new, done) = (log.events(None), log.events(Some("done")));
        assert!(new.is_empty() || due.is_empty(), "a batch is of deliveries or of retries");

        let (done, mut all) = (jobs(program, &done), jobs(program, &new));
        all.extend(route::retries(program, &due).0);
        for job in all.iter_mut().filter(|_| matches!(self.mode, Mode::Forced(_))) {
            let (was_handled, is_once_key_redone) = (!log.says(job.event, "discarded"), log.says(job.event, "redone"));
            job.before = Some(Before {
                was_handled,
                is_once_key_redone,
                was_applied: log.says(job.event, "applied"),
                is_once_key_anothers: log.says(job.event, "second"),
                ..Before::default()
            });
        }
        let own = all.len();
        all.extend(route::retries(program, &waiting).0);
        let unloaded = Unloaded::from_iter(missing.iter().rev().map(|it| ((it.line.as_deref().unwrap(), 1), it.id)));
        let plan = Plan::new(&all, own, &unloaded, self.mode);
        let stored = |key| done.iter().rfind(|job| job.versioned_entity() == Some(key)).and_then(Job::version);
        let mut progress = plan.begin(
            plan.entities.keys.iter().map(|key| stored(*key)).collect(),
            vec![self.peeked.map(Into::into); plan.rows.keys.len()],
            match self.mode {
                Mode::Live => {
                    plan.once_keys.keys.iter().map(|key| done.iter().all(|job| job.once_key() != Some(*key))).collect()
                }
                _ => plan.once_keys_not_redone(),
            },
        );
        let rows = vec![self.row.map(Into::into); plan.rows.keys.len()];
        let (decided, turns) = drive(&plan, &mut progress, &log, rows, window);

        let id = |job: &Job| job.event.envelope.id.clone();
        let woken = settle::to_wake(program, &plan, &decided, progress.turns.is_hurried);
        let passers = settle::passers(&plan, &decided);
        let mut tallies = BTreeMap::new();
        let settled = settle::settle(&plan, decided, &mut tallies);
        let overdue = settled.iter().filter(|it| matches!(&it.outcome, Outcome::Held(hold) if hold.overdue));
        Ran {
            turns: listed(turns),
            outcomes: listed(settled.iter().map(|it| format!("{} {}", id(it.job), told(&it.outcome)))),
            overdue: listed(overdue.map(|it| id(it.job))),
            overtaken: listed(settled.iter().filter_map(|it| Some(format!("{} by {}", id(it.job), it.overtaken_by?)))),
            reasons: listed(
                settled.iter().filter_map(|it| Some(format!("{} {}", id(it.job), it.reason.as_ref()?.stored()))),
            ),
            passers: listed(passers.iter().map(|((entity, _), job)| format!("{} in {entity}", id(job)))),
            woken: listed(
                woken.iter().map(|(entity, it)| format!("{entity} in {}", program.handler(*it).unwrap().name)),
            ),
            latest: listed(progress.versions.iter().flatten().map(|it| it.event_id.clone())),
            left: listed(all[progress.turns.end..own].iter().map(id)),
            hints: settle::to_fetch(&program.settings, &settled),
            retry_in: settled.iter().map(|it| it.retry_in).collect(),
            tally: tallies.get(&1).copied().unwrap_or_default(),
        }
    }
}

/// As `effects::run` does: what was decided after the first surprise is decided again.
fn drive<'a>(
    plan: &Plan<'a>,
    progress: &mut Progress<'a>,
    log: &Log,
    mut rows: Vec<Seen>,
    window: usize,
) -> (Decided<'a>, Vec<String>) {
    let (mut decided, mut tries) = (vec![None; plan.jobs.len()], vec![0; plan.jobs.len()]);
    let (mut turns, mut applied) = (Vec::new(), Vec::new());
    loop {
        assert!(turns.len() < 100, "it does not end: {turns:?}");
        let decisions = plan.ahead(progress, window);
        assert!(decisions.len() <= window);
        assert!(decisions.iter().rev().skip(1).all(|it| it.turn != Turn::Rehearse), "a rehearsal ends its call");
        if decisions.is_empty() {
            return (decided, turns);
        }
        for decision in decisions {
            let (job, event, row) = (decision.job, plan.jobs[decision.job].event, plan.rows.of_job[decision.job]);
            let id = event.envelope.id.as_str();
            if let Some((row, _)) = row.zip(decision.expects.as_ref()).filter(|(row, seen)| rows[*row] != **seen) {
                progress.rows[row] = rows[row].clone();
                turns.push(format!("{id} finds another row"));
                break;
            }
            let runs = decision.acts || decision.write.is_some();
            tries[job] += usize::from(runs);
            let failure = log.failure(event, tries[job], &applied).filter(|_| runs);
            let decision = failure.clone().map_or(decision, |outcome| Decision::without_effect(job, outcome));
            let decision = Decision { no_rows: log.says(event, "idle"), ..decision };
            plan.accept(progress, &decision);
            turns.push(format!("{id} {}", what(&decision)));
            if decision.turn != Turn::Rehearse {
                applied.extend((decision.outcome == Outcome::Applied).then_some(id));
                if let Some((row, write)) = row.zip(decision.write) {
                    rows[row] = (write != Write::Delete).then(|| decision.state.unwrap_or_default().into());
                }
                decided[job] = Some((turns.len(), decision));
            }
            let is_late = log.says(event, "slow") || log.says(event, "stalls");
            if is_late {
                plan.lines.end_early(&mut progress.turns);
                progress.turns.is_hurried |= log.says(event, "stalls");
            }
            if is_late || failure.is_some() {
                break;
            }
        }
    }
}

fn what(decision: &Decision) -> String {
    let write = decision.write.map(|write| match write {
        Write::Insert => "inserts",
        Write::Update => "updates",
        Write::Either => "writes",
        Write::Delete => "deletes",
    });
    let effects = Vec::from_iter([write, decision.state, decision.acts.then_some("runs")].into_iter().flatten());
    assert_eq!(decision.outcome == Outcome::Applied, !effects.is_empty(), "{decision:?}");
    match decision.turn {
        Turn::Rehearse => "rehearses".to_owned(),
        Turn::Defer => "is deferred".to_owned(),
        Turn::Run if decision.outcome.waits() => "waits".to_owned(),
        Turn::Run if effects.is_empty() => format!("is {}", decision.outcome.name()),
        Turn::Run => effects.join(" "),
    }
}
