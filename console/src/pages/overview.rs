//! Is anything stuck?

use anyhow::Result;
use hookonce_schemas::time;
use maud::{Markup, html};

use super::chart;
use super::layout::{Page, ago, badge, facts, number};
use super::visit::Visit;
use crate::admin::{ConsumerStatus, GetStatus, HandlerStatus, SourceStatus};
use crate::api::query;
use crate::watch::{History, troubles};

pub(super) async fn page(visit: Visit<'_>) -> Result<Page> {
    let status = visit.user.run(&GetStatus { wait: None, ..query::read(visit.query)? }).await?;
    let history = &visit.shared.history;
    let troubles = troubles::find(&status, history, time::now());
    let body = html! {
        @if troubles.is_empty() { p.notice.good { "Nothing is stuck." } }
        @for trouble in &troubles {
            p.notice.bad { (trouble.text) "." @if trouble.path() != "/" { " " a href=(trouble.path()) { "See why" } } }
        }
        h2 { "Sources" }
        div.cards { @for it in &status.sources { (source(it, history)) } }
        h2 { "Teams" }
        @for it in &status.consumers { (team(it, history)) }
    };
    let mut page = Page::new("/", "Overview", body);
    page.refresh = Some(30);
    Ok(page)
}

fn source(source: &SourceStatus, history: &History) -> Markup {
    let polls = source.polls.iter().map(|poll| {
        let age = html! { @match poll.polled_at { Some(at) => (ago(at)), None => "never" } @if poll.error.is_some() { ", failing" } };
        (format!("Polled: {}", poll.stream), age)
    });
    let figures: Vec<_> = [("In the log".to_owned(), number(source.records))].into_iter().chain(polls).collect();
    html! {
        section.card {
            h3 { (source.name) }
            (chart::rate("Received", &history.of_source(&source.name)))
            (facts(figures.iter().map(|(name, value)| (name.as_str(), value.clone()))))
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
            @if let Some(error) = &team.error { p.error { (error) } } @else {
                div.charts { (chart::rate("Read", &points)) (chart::lag(&points, team.lag.map(|lag| (time::now(), lag)))) }
                (facts([
                    ("Applied", sum(|it| it.applied)),
                    ("Duplicates absorbed", sum(|it| it.duplicates)),
                    ("Stale", sum(|it| it.stale)),
                    ("Reconciled", sum(|it| it.reconciled)),
                    ("Waiting", held(team.waiting(), "waiting")),
                    ("Dead", held(team.dead(), "dead")),
                ]))
                details { summary { "By handler" @if !team.destinations.is_empty() { " and destination" } } (tables(team)) }
            }
        }
    }
}

fn tables(team: &ConsumerStatus) -> Markup {
    let handlers = team.handlers.iter().map(|it| {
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
            ],
        )
    });
    let destinations = team.destinations.iter().map(|it| (&it.name, vec![it.sent, it.queued, it.waiting, it.dead]));
    html! {
        (table(&["Handler", "Applied", "Duplicates", "Stale", "Skipped", "Ties", "Reconciled", "Waiting", "Dead", "No rows"], handlers.collect()))
        (table(&["Destination", "Sent", "Queued", "Waiting", "Dead"], destinations.collect()))
    }
}

fn table(header: &[&str], rows: Vec<(&String, Vec<i64>)>) -> Markup {
    html! {
        @if !rows.is_empty() {
            div.scroll { table.counts {
                tr { @for name in header { th { (name) } } }
                @for (name, counts) in rows { tr { td { (name) } @for count in counts { td { (number(count)) } } } }
            } }
        }
    }
}
