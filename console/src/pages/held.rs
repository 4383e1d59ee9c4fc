//! Held events and failed calls: by cause, as a list, and one by one with their payloads.

use anyhow::Result;
use hookonce_schemas::names::{counted, grouped};
use maud::{Markup, html};

use super::change::buttons;
use super::layout::{Page, ago, badge, facts, link, search_link};
use super::visit::{Visit, by_team};
use crate::admin::{Cause, Detail, Entry, Filter, ListCauses, ListHeld, ShowHeld};
use crate::api::query;

const BODY_BYTES_SHOWN: usize = 100_000;

fn only(entry: &Entry) -> Filter {
    Filter {
        consumers: vec![entry.consumer.clone()],
        ids: vec![entry.key.clone().unwrap_or(entry.event_id.clone())],
        handler: Some(entry.handler.clone()),
        cause: Some(entry.cause_id.clone()),
        ..Filter::default()
    }
}

pub(super) async fn causes(visit: Visit<'_>) -> Result<Page> {
    let asked: ListCauses = query::read(visit.query)?;
    visit.user.may(&asked)?;
    let filter = &asked.filter;
    let of_team = |name| async move {
        visit.user.run(&ListCauses { filter: Filter { consumers: vec![name], ..filter.clone() } }).await
    };
    let (mut causes, errors) = by_team(visit, &asked.filter.consumers, of_team).await;
    causes.sort_by_key(|cause| (cause.state != "dead", -cause.count));
    let group = |it: &Cause| Filter {
        consumers: vec![it.consumer.clone()],
        cause: Some(it.cause_id.clone()),
        state: serde_json::from_value(it.state.as_str().into()).ok(),
        ..asked.filter.clone()
    };
    let body = html! {
        (errors)
        @if causes.is_empty() && errors.0.is_empty() { p.notice.good { "Nothing is held." } }
        @for cause in &causes {
            section.card {
                h3 { (grouped(cause.count)) " " (badge(&cause.state)) " in " (cause.consumer) " · " (cause.handler) }
                p.error { (cause.cause) }
                p.quiet { "First " (ago(cause.first_at)) ", last " (ago(cause.last_at)) ". For example " (search_link(&cause.example_event_id)) }
                p.actions { a.button href=(link("/held/list", &group(cause))) { "List" } (buttons(visit.user, &group(cause))) }
            }
        }
    };
    Ok(Page::new("/held", "Held, by cause", body))
}

pub(super) async fn list(visit: Visit<'_>) -> Result<Page> {
    let asked: ListHeld = query::read(visit.query)?;
    let page = visit.user.run(&asked).await?;
    let body = html! {
        @if page.entries.is_empty() { p.notice.good { "Nothing like this is held." } }
        @for entry in &page.entries {
            section.card {
                h3 { (badge(&entry.state)) " " a.id href=(link("/held/show", &only(entry))) { (entry.event_id) } }
                p.error { (entry.error) }
                p.quiet { (entry.event_type) @if let Some(entity) = &entry.entity { " about " (search_link(entity)) } ", held " (ago(entry.held_at)) }
            }
        }
        @if page.next.is_some() { a.button href=(link("/held/list", &ListHeld { after: page.next, ..asked })) { "Next page" } }
    };
    Ok(Page::new("/held", "Held", body))
}

pub(super) async fn show(visit: Visit<'_>) -> Result<Page> {
    let asked: ShowHeld = query::read(visit.query)?;
    let details = visit.user.run(&asked).await?;
    let body = html! {
        @if details.is_empty() { p.notice.good { "It is no longer held. " @for id in &asked.filter.ids { (search_link(id)) } } }
        @for it in &details { (detail(visit, it)) }
    };
    Ok(Page::new("/held", "Held", body))
}

fn detail(visit: Visit<'_>, detail: &Detail) -> Markup {
    let entry = &detail.entry;
    let texts = [("Type", &entry.event_type), ("Source", &entry.source)]
        .into_iter()
        .chain(entry.destination.iter().map(|it| ("Call to", it)));
    let figures = texts.map(|(name, text)| (name, html! { (text) })).chain([
        ("Event", search_link(&entry.event_id)),
        ("Held", html! { (ago(entry.held_at)) ", " (counted(entry.attempts, "attempt")) }),
    ]);
    html! {
        section.card.detail {
            h3 { (badge(&entry.state)) " in " (entry.consumer) " · " (entry.handler) }
            p.error { (entry.error) }
            (facts(figures.chain(entry.entity.iter().map(|it| ("Entity", search_link(it))))))
            p.actions { (buttons(visit.user, &only(entry))) }
            h4 { (detail.request.as_deref().unwrap_or("Payload")) }
            (text(&detail.body))
            @if let Some(response) = &detail.response { h4 { "Reply" } (text(response)) }
            details { summary { "Headers" } pre { @for (name, value) in &detail.headers { (name) ": " (value) "\n" } } }
        }
    }
}

fn text(body: &str) -> Markup {
    let shown = &body[..body.floor_char_boundary(BODY_BYTES_SHOWN)];
    html! {
        pre { (shown) }
        @if shown.len() < body.len() { p.quiet { "Cut off; " code { "hookonce dlq show --body" } " gives all " (counted(body.len(), "byte")) "." } }
    }
}
