//! A trace's deliveries, outcomes, calls and changes, in the order of time.

use std::collections::{BTreeMap, HashSet};

use hookonce_schemas::names::{capitalized, counted};
use maud::{Markup, html};

use super::layout::{badge, event_link, link, moment, search_link};
use crate::admin::{Filter, Trace, UNKNOWN};

/// Of the events that a team has left alone for one reason.
const EVENTS_NAMED: usize = 3;

pub(super) fn steps(trace: &Trace) -> Markup {
    let mut seen = HashSet::new();
    let deliveries = trace.deliveries.iter().map(|it| {
        let step = html! {
            (badge(if seen.insert(it.identity()) { "received" } else { "duplicate" })) " " b { (it.event_type) } " from " (it.source)
            @if let Some(account) = &it.account { " (" (account) ")" }
            @if it.via != "webhook" { ", by a " (it.via) }
            p.quiet {
                (event_link(&it.source, it.account.as_deref(), &it.event_id))
                @if let Some(entity) = &it.entity { " about " (search_link(entity)) } ", dated " (moment(it.time))
            }
        };
        (it.received_at, step)
    });
    let inspect = |consumer: &String, handler: &String, id: &String| {
        let filter = Filter {
            consumers: vec![consumer.clone()],
            handler: Some(handler.clone()),
            ids: vec![id.clone()],
            ..Filter::default()
        };
        html! { a.button href=(link("/held/show", &filter)) { "Inspect" } }
    };
    let outcomes = trace.outcomes.iter().map(|it| {
        let step = html! {
            (badge(&it.outcome)) " in " b { (it.consumer) } " · " (it.handler)
            p.quiet { (event_link(&it.source, it.account.as_deref(), &it.event_id)) }
            @if let Some(error) = &it.error { p.error { (error) } (inspect(&it.consumer, &it.handler, &it.event_id)) }
            @else if let Some(why) = it.why() {
                p { (capitalized(&why)) "." @for other in it.other_events() { " See " (search_link(other)) "." } }
            }
        };
        (it.decided_at, step)
    });
    let calls = trace.calls.iter().map(|it| {
        let step = html! {
            (badge(if it.is_under_way { "under way" } else { &it.state })) " call from " b { (it.consumer) } " to " b { (it.destination) }
            p.quiet {
                "key " span.id { (it.key) } ", " (counted(it.attempts, "attempt"))
                @if let Some(status) = it.status.filter(|_| !it.is_under_way) { ", answered " (status) }
            }
            @if let Some(error) = &it.error {
                p.error { @if it.is_under_way { "An earlier attempt: " } (error) } (inspect(&it.consumer, &it.handler, &it.key))
            }
        };
        (it.finished_at.unwrap_or(it.created_at), step)
    });
    let changes = trace.changes.iter().map(|it| {
        (it.done_at, html! { (badge(&it.action)) " by " b { (it.actor) } " in " (it.consumer) p.quiet { code { (it.selection) } } })
    });
    let mut steps: Vec<_> = deliveries.chain(changes).chain(outcomes).chain(calls).collect();
    steps.sort_by_key(|(at, _)| *at);
    html! { ol.timeline { @for (at, step) in steps { li { time { (moment(at)) } div { (step) } } } } }
}

/// These have no time. A team that could not be asked is among the trace's errors too.
pub(super) fn unhandled(trace: &Trace) -> Markup {
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for it in &trace.unhandled {
        let why = it.why.as_ref().filter(|_| it.outcome != UNKNOWN);
        alike.entry((&it.consumer, &it.handler, &it.outcome, why)).or_default().push(&it.event_id);
    }
    html! {
        @for ((consumer, handler, outcome, why), ids) in alike {
            div.card {
                (badge(outcome)) " in " b { (consumer) } @if let Some(handler) = handler { " · " (handler) }
                @if let Some(why) = why { p { (capitalized(why)) "." } }
                @if trace.only_event().is_none() {
                    p.quiet {
                        @for id in ids.iter().take(EVENTS_NAMED) { (search_link(id)) " " }
                        @if ids.len() > EVENTS_NAMED { "and " (ids.len() - EVENTS_NAMED) " more" }
                    }
                }
            }
        }
    }
}
