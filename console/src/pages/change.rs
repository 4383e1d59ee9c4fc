//! Replaying and discarding: a page that gives the count, and the form that it posts.

use std::time::{Duration, Instant};

use anyhow::Result;
use axum::response::{IntoResponse, Redirect, Response};
use hookonce_schemas::names::counted;
use maud::{Markup, html};

use super::layout::{Page, link};
use super::visit::Visit;
use crate::access::User;
use crate::admin::{Action, Caller, Change, Changed, Filter, GetResult, Operation};
use crate::api::query;

const LOOK_EVERY: Duration = Duration::from_millis(100);

/// A change as it was made, for the page of its result.
#[derive(Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(super) struct Made {
    /// Each is a consumer's name, a colon and the ID of its record.
    pub record: Vec<String>,
    pub id: Vec<String>,
    pub arrived: usize,
    pub departed: usize,
    pub orphaned: usize,
    pub need_force: usize,
    pub under_way: usize,
    pub running: usize,
}

impl Made {
    fn of(change: &Change, changed: &[Changed]) -> Self {
        let sum = |count: fn(&Changed) -> usize| changed.iter().map(count).sum();
        Self {
            record: changed.iter().filter_map(|it| Some(format!("{}:{}", it.consumer, it.record?))).collect(),
            id: change.filter.ids.clone(),
            arrived: sum(|it| it.arrived),
            departed: sum(|it| it.departed),
            orphaned: sum(|it| it.orphaned),
            need_force: sum(|it| it.need_force),
            running: sum(|it| it.running),
            under_way: sum(|it| it.under_way),
        }
    }

    pub fn records(&self) -> impl Iterator<Item = GetResult> {
        let parts = self.record.iter().filter_map(|it| it.split_once(':'));
        parts.filter_map(|(consumer, id)| Some(GetResult { consumer: consumer.to_owned(), record: id.parse().ok()? }))
    }

    pub fn left_alone(&self) -> Markup {
        let causes = [
            (self.arrived, "held event", "held, or held for this cause, only after the count"),
            (self.departed, "held event", "counted, and then applied, discarded or held for another cause"),
            (self.orphaned, "event", "the handler is gone"),
            (self.need_force, "call", "a later call has gone out, or the receiver may have forgotten the key"),
            (self.running, "task", "a worker is running it"),
            (self.under_way, "call", "a replay is under way"),
        ];
        html! { @for (count, noun, why) in causes { @if count > 0 { p.notice.warn { (counted(count, noun)) " left alone: " (why) "." } } } }
    }
}

pub(super) fn buttons(user: &User, filter: &Filter) -> Markup {
    let to = |action| link("/change", &Change::new(action, filter.clone()));
    html! { @if !user.read_only { a.button.primary href=(to(Action::Replay)) { "Replay" } a.button href=(to(Action::Discard)) { "Discard" } } }
}

pub(super) async fn confirm(visit: &Visit<'_>) -> Result<Page> {
    let change = Change { confirmed: Vec::new(), dry_run: false, ..visit.read()? };
    let counts = visit.run(&Change { dry_run: true, ..change.clone() }).await?;
    let (count, made) =
        (counts.iter().map(|it| it.count).sum::<usize>(), Made { arrived: 0, ..Made::of(&change, &counts) });
    let confirmed =
        Change { confirmed: counts.iter().filter_map(|it| it.confirmation.clone()).collect(), ..change.clone() };
    let selection = Filter { cause: None, ..change.filter.clone() }.words().join(" ");
    let (verb, effect) = match change.action {
        Action::Replay => {
            ("Replay", "The running consumer tries each again, with today's config. None can take effect twice.")
        }
        Action::Discard => (
            "Discard",
            "Each is given up, and stays a duplicate if it comes again. Only a forced redo brings it back, while the log has it.",
        ),
    };
    let body = html! {
        section.card {
            @for it in counts.iter().filter(|it| it.count > 0) {
                h3 { (counted(it.count, "held event")) " in " (it.consumer) }
                @for cause in &it.causes { p.error { (cause) } }
            }
            @if !selection.is_empty() { p.quiet { "Selection: " code { (selection) } } }
            @if count == 0 { p.notice { "Nothing that can be changed matches." } }
            @else if change.force { p.notice.bad { "Forced: a receiver may act on a call twice, or out of order." } }
            @else { p { (effect) " Whatever is held from now on is left alone." } }
            @if change.action == Action::Replay && counts.iter().any(|it| it.handlers_differ) {
                p.notice { "The running handlers differ from this console's config, and a replay meets the running ones." }
            }
            (made.left_alone())
            @if made.need_force > 0 { p { a href=(link("/change", &Change { force: true, ..change.clone() })) { "Force them" } } }
            form.actions method="post" action=(link("/change", &confirmed)) {
                input type="hidden" name="key" value=(visit.user.form_key());
                @if count > 0 { button class=(if change.action == Action::Discard { "danger" } else { "primary" }) { (verb) " " (count) } }
                a.button href="/held" { "Cancel" }
            }
        }
    };
    Ok(Page::new("/held", format!("{verb} {}?", counted(count, "held event")), body))
}

pub(super) async fn make(visit: &Visit<'_>) -> Result<Response> {
    let change: Change = query::read(visit.query())?;
    visit.user.may(&change)?;
    // A task of its own, so that a change outlasts both the page's patience and a browser that leaves.
    let (asked, admin, actor) = (change.clone(), visit.admin.clone(), visit.user.name.clone());
    let making =
        tokio::spawn(async move { asked.run(&admin, Caller { actor: Some(&actor), progress: &|_, _| () }).await });
    let Ok(changed) = tokio::time::timeout_at((visit.deadline + LOOK_EVERY * 5).into(), making).await else {
        let teams =
            if change.filter.consumers.is_empty() { "a team".to_owned() } else { change.filter.consumers.join(" or ") };
        let body = html! {
            p.notice.warn { "The database of " (teams) " is still at work on it. If it succeeds, it will be in " a href="/history" { "History" } "." }
        };
        return Ok(Page::new("/held", "Not done yet", body).send(Some(visit.user)));
    };
    let made = Made::of(&change, &changed??);
    // So that the page that follows a replay usually shows how it ended.
    for record in made.records().filter(|_| change.action == Action::Replay) {
        while Instant::now() < visit.deadline && visit.run(&record).await.is_ok_and(|it| it.contains_key("under way")) {
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
    Ok(Redirect::to(&link("/result", &made)).into_response())
}
