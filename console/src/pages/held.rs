//! Held events and failed calls: by cause, as a list, and one by one with their payloads.

use anyhow::Result;
use axum::http::StatusCode;
use hookonce_consumer::store::entries::{CAUSES_MAX, DETAILS_MAX};
use hookonce_schemas::names::{counted, grouped};
use maud::{Markup, html};

use super::change::buttons;
use super::layout::{Page, ago, badge, body_text, facts, headers, link, search_link};
use super::timeline;
use super::visit::Visit;
use crate::admin::{Cause, Detail, Entry, Filter, GetTrace, ListCauses, ListHeld, ShowHeld};

const PAGE_SIZE: usize = 50;

fn only(entry: &Entry) -> Filter {
    Filter {
        consumers: vec![entry.consumer.clone()],
        ids: vec![entry.key.clone().unwrap_or(entry.event_id.clone())],
        handler: Some(entry.handler.clone()),
        tenant: entry.tenant.clone(),
        cause: Some(entry.cause_id.clone()),
        ..Filter::default()
    }
}

fn state(entry: &Entry) -> Markup {
    badge(if entry.is_under_way { "under way" } else { &entry.state })
}

fn error(entry: &Entry) -> Markup {
    html! { p.error { @if entry.is_under_way { "An earlier attempt: " } (entry.error) } }
}

pub(super) async fn causes(visit: &Visit<'_>) -> Result<Page> {
    let asked: ListCauses = visit.read()?;
    let body = html! {
        @if visit.has_tenants() {
            form.filters action="/held" {
                label { "Tenant" input name="tenant" value=[&asked.filter.tenant] placeholder="Its ID" autocapitalize="none"; }
                button { "Filter" }
            }
        }
        (by_cause(visit, &asked).await?)
    };
    Ok(Page::new("/held", "Held, by cause", body))
}

pub(super) async fn by_cause(visit: &Visit<'_>, asked: &ListCauses) -> Result<Markup> {
    let filter = &asked.filter;
    let (of_teams, errors) =
        visit.by_team(asked, |consumers| ListCauses { filter: Filter { consumers, ..filter.clone() } }).await?;
    let is_cut = of_teams.iter().any(|it| it.len() == CAUSES_MAX);
    let mut causes = Vec::from_iter(of_teams.into_iter().flatten());
    causes.sort_by_key(|cause| (cause.state != "dead", -cause.count));
    let group = |it: &Cause| Filter {
        consumers: vec![it.consumer.clone()],
        cause: Some(it.cause_id.clone()),
        state: serde_json::from_value(it.state.as_str().into()).ok(),
        ..filter.clone()
    };
    Ok(html! {
        (visit.errors(&errors))
        @if causes.is_empty() && errors.is_empty() { (none_held(filter)) }
        @if is_cut { p.notice { "Only the " (grouped(CAUSES_MAX)) " largest groups of a team are shown." } }
        @for cause in &causes {
            section.card {
                h3 { (grouped(cause.count)) " " (badge(&cause.state)) " in " (cause.consumer) " · " (cause.handler) }
                p.error { (cause.cause) }
                p.quiet { "First " (ago(cause.first_at)) ", last " (ago(cause.last_at)) ". For example " (search_link(&cause.example_event_id)) }
                p.actions { a.button href=(link("/held/list", &group(cause))) { "List" } (buttons(visit.user, &group(cause))) }
            }
        }
    })
}

fn none_held(filter: &Filter) -> Markup {
    html! {
        @if filter.narrows() || !filter.consumers.is_empty() { p.notice { "Nothing like this is held. " a href="/held" { "See all that is" } } }
        @else { p.notice.good { "Nothing is held." } }
    }
}

pub(super) async fn list(visit: &Visit<'_>) -> Result<Page> {
    let asked: ListHeld = visit.read()?;
    let of_team = |consumers| ListHeld { filter: Filter { consumers, ..asked.filter.clone() }, ..asked.clone() };
    let (pages, errors) = visit.by_team(&asked, of_team).await?;
    let (size, has_more) = (asked.limit.unwrap_or(PAGE_SIZE).max(1), pages.iter().any(|it| it.next.is_some()));
    let mut entries = Vec::from_iter(pages.into_iter().flat_map(|it| it.entries));
    entries.sort_by(|a, b| a.consumer.cmp(&b.consumer));
    let has_more = has_more || entries.len() > size;
    entries.truncate(size);
    let after = entries.last().filter(|_| has_more).map(|it| it.cursor.clone());
    let body = html! {
        (visit.errors(&errors))
        @if entries.is_empty() && errors.is_empty() { (none_held(&asked.filter)) }
        @for entry in &entries {
            section.card {
                h3 { (state(entry)) " " a.id href=(link("/held/show", &only(entry))) { (entry.event_id) } }
                (error(entry))
                p.quiet { (entry.event_type) @if let Some(tenant) = &entry.tenant { " of " (tenant) } @if let Some(entity) = &entry.entity { " about " (search_link(entity)) } ", held " (ago(entry.held_at)) }
            }
        }
        @if after.is_some() { a.button href=(link("/held/list", &ListHeld { after, ..asked })) { "Next page" } }
    };
    Ok(Page::new("/held", "Held", body))
}

pub(super) async fn show(visit: &Visit<'_>) -> Result<Page> {
    let ShowHeld { filter: linked } = visit.read()?;
    let not_found =
        || Ok(visit.problem(StatusCode::NOT_FOUND, "No team that this token can see has met such an event."));
    // A link to one event outlives the cause and the state that it was made with.
    let filter =
        if linked.ids.is_empty() { linked.clone() } else { Filter { cause: None, state: None, ..linked.clone() } };
    let asked = ShowHeld { filter };
    if !linked.ids.is_empty() && visit.user.may(&asked).is_err() {
        return not_found();
    }
    let of_team = |consumers| ShowHeld { filter: Filter { consumers, ..asked.filter.clone() } };
    let (of_teams, errors) = visit.by_team(&asked, of_team).await?;
    let is_cut = of_teams.iter().any(|it| it.len() == DETAILS_MAX);
    let details = Vec::from_iter(of_teams.into_iter().flatten());
    if let Some(id) = linked.ids.first().filter(|_| details.is_empty() && errors.is_empty()) {
        let mut trace =
            visit.run(&GetTrace { consumers: linked.consumers.clone(), records: 0, ..GetTrace::of(id) }).await?;
        if trace.outcomes.is_empty() && trace.calls.is_empty() {
            return if trace.errors.is_empty() {
                not_found()
            } else {
                Ok(Page::new("/held", "Held", visit.errors(&trace.errors)))
            };
        }
        trace.deliveries.clear();
        let body = html! { p.notice { "It is not held as this link names it. This is what became of " (search_link(id)) ":" } (timeline::steps(&trace)) };
        return Ok(Page::new("/held", "Not held", body));
    }
    let has_new_cause = linked.cause.as_ref().is_some_and(|old| details.iter().all(|it| it.entry.cause_id != *old));
    let body = html! {
        (visit.errors(&errors))
        @if details.is_empty() && errors.is_empty() { (none_held(&linked)) }
        @if has_new_cause && !details.is_empty() { p.notice.warn { "It is still held, now for another cause." } }
        @if is_cut { p.notice { "Only a team's first " (DETAILS_MAX) " are shown here. " a href=(link("/held/list", &asked)) { "List all" } } }
        @for it in &details { (detail(visit, it)) }
    };
    Ok(Page::new("/held", "Held", body))
}

fn detail(visit: &Visit<'_>, detail: &Detail) -> Markup {
    let entry = &detail.entry;
    let texts = [("Type", &entry.event_type), ("Source", &entry.source)]
        .into_iter()
        .chain(entry.destination.iter().map(|it| ("Call to", it)))
        .chain(entry.task.iter().map(|it| ("Task", it)));
    let figures = texts.map(|(name, text)| (name, html! { (text) })).chain([
        ("Event", search_link(&entry.event_id)),
        ("Held", html! { (ago(entry.held_at)) ", " (counted(entry.attempts, "attempt")) }),
    ]);
    let text = |body: &str| body_text(body, "hookonce dlq show --body");
    html! {
        section.card.detail {
            h3 { (state(entry)) " in " (entry.consumer) " · " (entry.handler) }
            (error(entry))
            (facts(figures.chain(entry.entity.iter().map(|it| ("Entity", search_link(it))))))
            p.actions {
                @if entry.is_under_way { a.button href="" { "Reload" } }
                // An event may be waiting for a consumer that is stopped. A call may be at its receiver.
                @if !entry.is_under_way || entry.destination.is_none() { (buttons(visit.user, &only(entry))) }
            }
            @if let Some(traceback) = &detail.traceback { h4 { "Traceback" } (text(traceback)) }
            h4 { (detail.request.as_deref().unwrap_or("Payload")) }
            (text(&detail.body))
            @if let Some(response) = &detail.response { h4 { @if entry.is_under_way { "An earlier reply" } @else { "Reply" } } (text(response)) }
            (headers(&detail.headers))
        }
    }
}
