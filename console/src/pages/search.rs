//! What happened to this order? Each delivery, outcome and call, in the order of time.

use std::collections::HashSet;

use anyhow::Result;
use hookonce_schemas::names::{counted, grouped};
use hookonce_schemas::time::Time;
use maud::{Markup, html};

use super::layout::{Page, badge, link, moment, search_link};
use super::visit::Visit;
use crate::admin::{Filter, GetTrace, Trace};
use crate::api::query;

pub(super) async fn page(visit: Visit<'_>) -> Result<Page> {
    let asked: GetTrace = query::read(visit.query)?;
    let asked = GetTrace { id: asked.id.trim().to_owned(), ..asked };
    let trace = visit.user.run(&asked).await?;
    let steps = steps(&trace);
    let further = GetTrace { records: asked.records.max(1).saturating_mul(20), ..asked };
    let body = html! {
        @for error in &trace.errors { p.notice.bad { (error) } }
        @if steps.is_empty() { p.notice { "No event, entity or call with this ID was found." } }
        ol.timeline { @for (at, step) in steps { li { time { (moment(at)) } div { (step) } } } }
        p.quiet {
            @if trace.records_searched < trace.records_in_log {
                "Searched the newest " (grouped(trace.records_searched)) " of the log's " (counted(trace.records_in_log, "record"))
                @if let Some(at) = trace.searched_since { ", back to " (moment(at)) }
                ". Of an entity's older events, only the last applied and those that are held or made calls are shown. "
                a href=(link("/search", &further)) { "Search further back" }
            } @else { "Searched the whole log: " (counted(trace.records_in_log, "record")) "." }
        }
    };
    Ok(Page::new("", trace.id, body))
}

fn steps(trace: &Trace) -> Vec<(Time, Markup)> {
    let mut seen = HashSet::new();
    let deliveries = trace.deliveries.iter().map(|it| {
        let is_repeat = !seen.insert((&it.source, &it.account, &it.event_id));
        let step = html! {
            (badge(if is_repeat { "duplicate" } else { "received" })) " " b { (it.event_type) } " from " (it.source)
            @if let Some(account) = &it.account { " (" (account) ")" }
            @if it.via != "webhook" { ", by a " (it.via) }
            p.quiet { (search_link(&it.event_id)) @if let Some(entity) = &it.entity { " about " (search_link(entity)) } ", dated " (moment(it.time)) }
        };
        (it.received_at, step)
    });
    let held = |consumer: &String, handler: &String, id: &String, error: &Option<String>| {
        let filter = Filter {
            consumers: vec![consumer.clone()],
            handler: Some(handler.clone()),
            ids: vec![id.clone()],
            ..Filter::default()
        };
        html! { @if let Some(error) = error { p.error { (error) } a.button href=(link("/held/show", &filter)) { "Inspect" } } }
    };
    let outcomes = trace.outcomes.iter().map(|it| {
        let step = html! {
            (badge(&it.outcome)) " in " b { (it.consumer) } " · " (it.handler)
            p.quiet { (search_link(&it.event_id)) }
            @if let Some(later) = &it.overtaken_by { p { "It waited, and was applied after the later event " (search_link(later)) } }
            (held(&it.consumer, &it.handler, &it.event_id, &it.error))
        };
        (it.decided_at, step)
    });
    let calls = trace.calls.iter().map(|it| {
        let step = html! {
            (badge(&it.state)) " call from " b { (it.consumer) } " to " b { (it.destination) }
            p.quiet { "key " span.id { (it.key) } ", " (counted(it.attempts, "attempt")) @if let Some(status) = it.status { ", answered " (status) } }
            (held(&it.consumer, &it.handler, &it.key, &it.error))
        };
        (it.finished_at.unwrap_or(it.created_at), step)
    });
    let mut steps: Vec<_> = deliveries.chain(outcomes).chain(calls).collect();
    steps.sort_by_key(|(at, _)| *at);
    steps
}
