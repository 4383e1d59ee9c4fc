//! Replaying and discarding: a page that gives the count, and the form that it posts.

use anyhow::Result;
use axum::response::{IntoResponse, Redirect, Response};
use hookonce_schemas::names::counted;
use hookonce_schemas::time;
use maud::{Markup, html};

use super::layout::{Page, link};
use super::visit::Visit;
use crate::access::User;
use crate::admin::{Action, Change, Changed, Filter, GetStatus};
use crate::api::query;

/// So that the page that follows a replay usually shows its result.
const WAIT_SECONDS: u32 = 2;

pub(super) fn buttons(user: &User, filter: &Filter) -> Markup {
    let to = |action| link("/change", &Change::new(action, filter.clone()));
    html! { @if !user.read_only { a.button.primary href=(to(Action::Replay)) { "Replay" } a.button href=(to(Action::Discard)) { "Discard" } } }
}

pub(super) async fn confirm(visit: Visit<'_>) -> Result<Page> {
    let mut change: Change = query::read(visit.query)?;
    let counts = visit.user.run(&Change { dry_run: true, ..change.clone() }).await?;
    let sum = |count: fn(&Changed) -> usize| counts.iter().map(count).sum::<usize>();
    let (count, need_force, orphaned) = (sum(|it| it.count), sum(|it| it.need_force), sum(|it| it.orphaned));
    let selection = change.filter.consumers.iter().cloned().chain(change.filter.words()).collect::<Vec<_>>().join(" ");
    // What is held after this page was drawn is not in its count.
    (change.all, change.filter.until) = (true, change.filter.until.or(Some(time::now())));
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
            p { code { (selection) } }
            @if change.force { p.notice.bad { "Forced: a receiver may act on a call twice, or out of order." } } @else { p { (effect) } }
            @if change.action == Action::Replay && counts.iter().any(|it| it.handlers_differ) {
                p.notice { "The running handlers differ from this console's config, and a replay meets the running ones." }
            }
            @if orphaned > 0 { p.notice { (counted(orphaned, "event")) " will be left alone, as their handler is gone." } }
            @if need_force > 0 {
                p.notice {
                    (counted(need_force, "call")) " will be left alone: a later call has gone out, or the receiver may have forgotten the key. "
                    a href=(link("/change", &Change { force: true, ..change.clone() })) { "Force them" }
                }
            }
            form.actions method="post" action=(link("/change", &change)) {
                input type="hidden" name="key" value=(visit.user.form_key());
                @if count > 0 { button class=(if change.action == Action::Discard { "danger" } else { "primary" }) { (verb) " " (count) } }
                a.button href="/held" { "Cancel" }
            }
        }
    };
    Ok(Page::new("/held", format!("{verb} {}?", counted(count, "held event")), body))
}

pub(super) async fn make(visit: Visit<'_>) -> Result<Response> {
    let change: Change = query::read(visit.query)?;
    visit.user.run(&change).await?;
    if change.action == Action::Replay {
        let _ =
            visit.user.run(&GetStatus { consumers: change.filter.consumers.clone(), wait: Some(WAIT_SECONDS) }).await;
    }
    let next = match &change.filter.ids[..] {
        [id] => link("/search", &serde_json::json!({ "id": id })),
        _ => "/held".to_owned(),
    };
    Ok(Redirect::to(&next).into_response())
}
