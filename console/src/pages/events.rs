//! The events in the log, newest first.

use anyhow::Result;
use hookonce_schemas::names::capitalized;
use maud::{Markup, html};

use super::layout::{Page, ago, badge, event_link, link, search_link};
use super::visit::Visit;
use crate::admin::{Event, ListEvents};

pub(super) async fn page(visit: &Visit<'_>) -> Result<Page> {
    let asked: ListEvents = visit.read()?;
    let found = match visit.run(&asked).await {
        Ok(found) => found,
        // With the form, so that a slip can be mended where it was made.
        Err(error) => {
            let body = html! { (filters(visit, &asked)) (visit.errors([format!("{error:#}")])) };
            return Ok(Page { status: crate::shared::status_of(&error), ..Page::new("/events", "Events", body) });
        }
    };
    let is_filtered = !asked.sources.is_empty()
        || [&asked.tenant, &asked.event_type, &asked.since, &asked.until, &asked.after].iter().any(|it| it.is_some());
    let body = html! {
        (filters(visit, &asked))
        (visit.errors(&found.errors))
        @if let Some(caveat) = found.reach.caveat() {
            p.notice.warn { "This list may lack events. " (capitalized(&caveat)) "." (visit.offer_to_wait(&caveat)) }
        } @else if found.events.is_empty() {
            p.notice { @if is_filtered { "No event in the log fits." } @else { "The log holds no event." } }
        }
        @if !found.events.is_empty() { ol.card.rows { @for event in &found.events { (row(event)) } } }
        p.actions {
            @if asked.after.is_some() { a.button href=(link("/events", &ListEvents { after: None, ..asked.clone() })) { "Newest" } }
            @if found.next.is_some() { a.button href=(link("/events", &ListEvents { after: found.next, ..asked })) { "Next page" } }
        }
    };
    Ok(Page::new("/events", "Events", body))
}

fn filters(visit: &Visit<'_>, asked: &ListEvents) -> Markup {
    let text = |label: &str, name: &str, value: &Option<String>, example: &str| {
        html! { label { (label) input name=(name) value=[value] placeholder=(example) autocapitalize="none"; } }
    };
    html! {
        form.filters action="/events" {
            label { "Source" select name="source" {
                option value="" { "All" }
                @for name in visit.admin.config().sources.keys() { option selected[asked.sources.contains(name)] { (name) } }
            } }
            @if visit.has_tenants() || asked.tenant.is_some() { (text("Tenant", "tenant", &asked.tenant, "Its ID")) }
            (text("Type", "type", &asked.event_type, "invoice.*"))
            (text("Received since", "since", &asked.since, "24h, or 2026-01-31"))
            (text("Before", "until", &asked.until, "2026-01-31T09:00:00Z"))
            button { "Filter" }
        }
    }
}

fn row(event: &Event) -> Markup {
    html! {
        li {
            div { (ago(event.received_at)) p.quiet { (event.source) @if let Some(account) = &event.account { " (" (account) ")" } } }
            div {
                b { (event.event_type) }
                p.quiet {
                    (event_link(&event.source, event.account.as_deref(), &event.id))
                    @if let Some(entity) = &event.entity { " about " (search_link(entity)) }
                }
            }
            div {
                @if event.outcomes.is_empty() { p.quiet { "No team reads this source." } }
                @for it in &event.outcomes {
                    p title=[&it.why] { (badge(&it.outcome)) " " (it.consumer) @if let Some(handler) = &it.handler { " · " (handler) } }
                }
            }
        }
    }
}
