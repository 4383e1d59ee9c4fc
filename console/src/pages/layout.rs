//! The frame of every page, and the small parts that pages share.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use hookonce_schemas::names::{counted, grouped};
use hookonce_schemas::time::{self, Time};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde::Serialize;

use crate::access::User;
use crate::admin::{UNKNOWN, UNREAD};
use crate::api::query;

const TABS: [(&str, &str); 4] = [("/", "Overview"), ("/events", "Events"), ("/held", "Held"), ("/history", "History")];
const BODY_BYTES_SHOWN: usize = 100_000;

pub struct Page {
    pub tab: &'static str,
    pub title: String,
    pub body: Markup,
    pub status: StatusCode,
    /// Seconds after which the browser loads it again. It then has no search box, whose text that would erase.
    pub refresh: Option<u32>,
}

impl Page {
    pub fn new(tab: &'static str, title: impl Into<String>, body: Markup) -> Self {
        Self { tab, title: title.into(), body, status: StatusCode::OK, refresh: None }
    }

    pub fn send(self, user: Option<&User>) -> Response {
        (self.status, Html(self.render(user).into_string())).into_response()
    }

    fn render(&self, user: Option<&User>) -> Markup {
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    @if let Some(seconds) = self.refresh { meta http-equiv="refresh" content=(seconds); }
                    title { (self.title) " · hookonce" }
                    link rel="icon" href="data:,";
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    @if user.is_some() { a.skip href="#main" { "Skip to the content" } }
                    header { a.brand href="/" { "hook" b { "once" } } @if let Some(user) = user { (self.menu(user)) } }
                    main #main tabindex="-1" { h1 { (self.title) } (self.body) }
                }
            }
        }
    }

    fn menu(&self, user: &User) -> Markup {
        html! {
            nav { @for (path, name) in TABS { a href=(path) aria-current=[(path == self.tab).then_some("page")] { (name) } } }
            @if self.refresh.is_none() {
                form.search action="/search" role="search" {
                    input type="search" name="id" placeholder="Event, order or call ID" aria-label="Search by ID" required;
                }
            }
            form.user method="post" action="/sign-out" {
                input type="hidden" name="key" value=(user.form_key());
                span { (user.name) @if user.read_only { ", read-only" } }
                button.plain { "Sign out" }
            }
        }
    }
}

pub fn link(path: &str, parameters: &impl Serialize) -> String {
    format!("{path}?{}", query::write(parameters))
}

pub fn search_link(id: &str) -> Markup {
    html! { a.id href=(link("/search", &serde_json::json!({ "id": id }))) { (id) } }
}

pub fn event_link(source: &str, account: Option<&str>, id: &str) -> Markup {
    html! { a.id href=(link("/event", &serde_json::json!({ "source": source, "account": account, "id": id }))) { (id) } }
}

/// `command` gives all of one that is cut off.
pub fn body_text(body: &str, command: &str) -> Markup {
    let shown = &body[..body.floor_char_boundary(BODY_BYTES_SHOWN)];
    html! {
        pre tabindex="0" { (shown) }
        @if shown.len() < body.len() { p.quiet { "Cut off; " code { (command) } " gives all " (counted(body.len(), "byte")) "." } }
    }
}

pub fn headers<'h>(all: impl IntoIterator<Item = (&'h String, &'h String)>) -> Markup {
    html! { h4 { "Headers" } pre tabindex="0" { @for (name, value) in all { (name) ": " (value) "\n" } } }
}

pub fn number(count: i64) -> Markup {
    html! { span.zero[count == 0] { (grouped(count)) } }
}

pub fn badge(word: &str) -> Markup {
    let tone = match word {
        "applied" | "sent" | "running" => "good",
        "waiting" | "queued" | "under way" | UNREAD | UNKNOWN => "warn",
        "dead" | "failed again" | "stopped" | "holding" | "database away" => "bad",
        _ => "",
    };
    html! { span class={ "badge " (tone) } { (word) } }
}

pub fn ago(at: Time) -> Markup {
    let text = match (time::now() - at).num_seconds().max(0) {
        seconds @ ..90 => format!("{seconds} s ago"),
        seconds @ ..5400 => format!("{} min ago", (seconds + 30) / 60),
        seconds @ ..172_800 => format!("{} h ago", (seconds + 1800) / 3600),
        seconds => format!("{} days ago", seconds / 86_400),
    };
    html! { time datetime=(time::format(at)) title=(moment(at)) { (text) } }
}

pub fn moment(at: Time) -> String {
    format!("{} UTC", at.to_rfc3339_opts(chrono::SecondsFormat::Millis, true).trim_end_matches('Z').replace('T', " "))
}

/// Each is a name and a figure.
pub fn facts<'f>(facts: impl IntoIterator<Item = (&'f str, Markup)>) -> Markup {
    html! { dl.facts { @for (name, value) in facts { div { dt { (name) } dd { (value) } } } } }
}
