//! One request to a page: who asks, what they sent, and how they are answered.

use anyhow::Result;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use futures_util::future::join_all;
use maud::{Markup, html};

use crate::access::User;
use crate::shared::Shared;

/// A signed-in request.
#[derive(Clone, Copy)]
pub struct Visit<'a> {
    pub user: &'a User,
    pub shared: &'a Shared,
    pub query: &'a [u8],
}

/// Asks each of these teams, or each of the user's, by itself: one whose database is away spoils no other.
pub async fn by_team<T, F: Future<Output = Result<Vec<T>>>>(
    visit: Visit<'_>,
    named: &[String],
    ask: impl Fn(String) -> F,
) -> (Vec<T>, Markup) {
    let names =
        if named.is_empty() { visit.user.admin.config().consumers.keys().cloned().collect() } else { named.to_vec() };
    let (mut found, mut errors) = (Vec::new(), Vec::new());
    for answer in join_all(names.into_iter().map(ask)).await {
        answer.map_or_else(|error| errors.push(format!("{error:#}")), |rows| found.extend(rows));
    }
    (found, html! { @for error in errors { p.notice.bad { (error) } } })
}

pub fn field(form: &[u8], name: &str) -> Option<String> {
    form_urlencoded::parse(form).find(|(known, _)| known == name).map(|(_, value)| value.into_owned())
}

pub fn send(status: StatusCode, page: Markup) -> Response {
    (status, Html(page.into_string())).into_response()
}
