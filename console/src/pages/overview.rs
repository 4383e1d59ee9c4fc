//! Is anything stuck?

use anyhow::Result;
use hookonce_schemas::names::capitalized;
use hookonce_schemas::time;
use maud::{Markup, html};

use super::chart;
use super::layout::{Page, ago, badge, facts, link, moment, number};
use super::visit::{Visit, field};
use crate::admin::{ConsumerStatus, Filter, GetStatus, HandlerStatus, ListEvents, SourceStatus, Status};
use crate::watch::{History, troubles};

/// For a screen on a wall.
const WATCH_EVERY_SECONDS: u32 = 30;

pub(super) async fn page(visit: &Visit<'_>) -> Result<Page> {
    let status = visit.run(&GetStatus { wait: None, tenant: None, ..visit.read()? }).await?;
    let (history, is_watching) = (&visit.shared.history, field(visit.query(), "watch").is_some());
    let troubles = troubles::find(&status, history, time::now());
    let uncounted = status.refusals_error.as_ref().filter(|error| status.error.as_ref() != Some(error));
    let body = html! {
        @if troubles.is_empty() && status.refusals_error.is_none() { p.notice.good { "Nothing is stuck." } }
        @for trouble in &troubles {
            p.notice.bad {
                (trouble.text) "." @if trouble.path() != "/" { " " a href=(trouble.path()) { "See why" } }
                (visit.offer_to_wait(&trouble.text))
            }
        }
        @if let Some(error) = uncounted { p.notice.warn { "Whether requests are being refused is not known: " (error) "." } }
        p.quiet {
            "As of " (moment(time::now())) ". "
            @if is_watching { a href="/" { "Stop reloading" } } @else {
                a href="" { "Reload" } " · " a href=(visit.here_with("watch", "true")) { "Reload every " (WATCH_EVERY_SECONDS) " s" }
            }
        }
        @if !status.sources.is_empty() { h2 { "Sources" } }
        div.cards { @for it in &status.sources { (source(it, &status, history)) } }
        h2 { "Teams" }
        @for it in &status.consumers { (team(it, history)) }
    };
    Ok(Page { refresh: is_watching.then_some(WATCH_EVERY_SECONDS), ..Page::new("/", "Overview", body) })
}

fn source(source: &SourceStatus, status: &Status, history: &History) -> Markup {
    let polls = source.polls.iter().map(|poll| {
        let age = html! { @match poll.polled_at { Some(at) => (ago(at)), None => "never" } @if poll.error.is_some() { ", failing" } };
        (format!("Polled: {}", poll.stream), age)
    });
    let refusals = Vec::from_iter(status.refusals.iter().map(|it| &it.refused).filter(|it| it.source == source.name));
    let refused = match status.refusals_error {
        Some(_) => html! { "unknown" },
        None => number(refusals.iter().map(|it| it.count as i64).sum()),
    };
    let figures = [("In the log".to_owned(), number(source.records)), ("Refused lately".to_owned(), refused)];
    let tenants = source.tenants.iter().map(|it| ("Tenants polled".to_owned(), number(it.polled)));
    let figures = Vec::from_iter(figures.into_iter().chain(polls).chain(tenants));
    let events = link("/events", &ListEvents { sources: vec![source.name.clone()], ..ListEvents::default() });
    html! {
        section.card {
            h3 { a href=(events) { (source.name) } }
            (chart::rate("Received", &history.of_source(&source.name)))
            (facts(figures.iter().map(|(name, value)| (name.as_str(), value.clone()))))
            @for it in refusals { p.quiet { (number(it.count as i64)) " refused, the last " (ago(it.last_at)) ": " (it.cause) "." } }
        }
    }
}

fn team(team: &ConsumerStatus, history: &History) -> Markup {
    let state = match (&team.error, team.is_running, &team.trouble) {
        (Some(_), ..) => "database away",
        (_, false, _) => "stopped",
        (_, _, Some(_)) => "holding",
        _ => "running",
    };
    let sum = |count: fn(&HandlerStatus) -> i64| number(team.handlers.iter().map(count).sum());
    let held = |count: i64, state: &str| match count {
        0 => number(0),
        _ => html! { a class=(state) href={ "/held?consumer=" (team.name) "&state=" (state) } { (number(count)) } },
    };
    let points = history.of_consumer(&team.name);
    html! {
        section.card.team id={ "team-" (team.name) } {
            h3 { (team.name) " " (badge(state)) }
            @if let Some(error) = &team.error { p.error { (capitalized(error)) "." } } @else {
                div.charts { (chart::rate("Read", &points)) (chart::lag(&points, team.lag.map(|lag| (time::now(), lag)))) }
                (facts([
                    ("Applied", sum(|it| it.applied)),
                    ("Duplicates absorbed", sum(|it| it.duplicates)),
                    ("Stale", sum(|it| it.stale)),
                    ("Reconciled", sum(|it| it.reconciled)),
                    ("Waiting", held(team.waiting(), "waiting")),
                    ("Dead", held(team.dead(), "dead")),
                ].into_iter().chain((!team.tasks.is_empty()).then(|| ("Tasks queued", number(team.queued()))))))
                @for it in &team.tenants {
                    @let filter = Filter { consumers: vec![team.name.clone()], tenant: Some(it.tenant.clone()), ..Filter::default() };
                    p { "The tenant " a.id href=(link("/held", &filter)) { (it.tenant) } " has " (number(it.dead)) " dead and " (number(it.waiting)) " waiting." }
                }
                @for it in &team.tasks {
                    p.quiet {
                        "The task " (it.name) ": "
                        @match it.asked_at { Some(at) => { "a worker last asked " (ago(at)) "." }, None => "no worker has asked for it yet." }
                    }
                }
                @for it in &team.mirrors { p.quiet { (capitalized(&it.to_string())) "." } }
                @if team.handlers.len() > 1 { p.quiet { "These add up its handlers, so an event that two of them take counts twice." } }
                details { summary { "By handler" @if !team.destinations.is_empty() { " and destination" } } (tables(team)) }
            }
        }
    }
}

fn tables(team: &ConsumerStatus) -> Markup {
    let handlers = team.handlers_to_show().map(|it| {
        (
            &it.name,
            vec![
                it.applied,
                it.duplicates,
                it.stale,
                it.skipped,
                it.ties,
                it.reconciled,
                it.waiting,
                it.dead,
                it.no_rows,
                it.queued,
            ],
        )
    });
    let destinations = team.destinations.iter().map(|it| (&it.name, vec![it.sent, it.queued, it.waiting, it.dead]));
    html! {
        (table(&["Handler", "Applied", "Duplicates", "Stale", "Skipped", "Ties", "Reconciled", "Waiting", "Dead", "No rows", "Queued"], handlers.collect()))
        (table(&["Destination", "Sent", "Queued", "Waiting", "Dead"], destinations.collect()))
    }
}

fn table(header: &[&str], rows: Vec<(&String, Vec<i64>)>) -> Markup {
    html! {
        @if !rows.is_empty() {
            div.scroll tabindex="0" role="region" aria-label=(header[0]) { table.counts {
                tr { @for name in header { th { (name) } } }
                @for (name, counts) in rows { tr { td { (name) } @for count in counts { td { (number(count)) } } } }
            } }
        }
    }
}
