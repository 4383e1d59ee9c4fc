//! Trading a token for a cookie.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;

use super::layout::Page;
use super::visit::{field, send};
use crate::access::{COOKIE, SIGN_IN_LASTS, is_cross_site};
use crate::shared::Shared;

pub(super) fn form(next: &str, problem: Option<&str>) -> Response {
    let body = html! {
        form.card.sign-in method="post" action="/sign-in" {
            @if let Some(problem) = problem { p.notice.bad { (problem) } }
            input type="hidden" name="next" value=(next);
            label for="token" { "Your token" }
            input #token type="password" name="token" autocomplete="current-password" required autofocus;
            button.primary { "Sign in" }
        }
    };
    send(StatusCode::UNAUTHORIZED, Page::new("", "Sign in", body).render(None))
}

pub(super) async fn accept(State(shared): State<Arc<Shared>>, headers: HeaderMap, body: Bytes) -> Response {
    // To a browser, //host and /\host are other sites.
    let is_local = |it: &String| {
        it.starts_with('/') && !it[1..].starts_with(['/', '\\']) && it.bytes().all(|it| it.is_ascii_graphic())
    };
    let next = field(&body, "next").filter(is_local).unwrap_or("/".to_owned());
    match field(&body, "token").and_then(|token| shared.users.by_token(&token)) {
        _ if is_cross_site(&headers) => form("/", Some("That form was on another site.")),
        Some(user) => with_cookie(&shared, &user.cookie(), SIGN_IN_LASTS.as_secs(), &next),
        None => {
            tracing::warn!("a sign-in with a wrong token");
            form(&next, Some("The console knows no such token."))
        }
    }
}

pub(super) fn end(shared: &Shared) -> Response {
    with_cookie(shared, "", 0, "/")
}

/// Lax, so that a link in an alert arrives signed in. No GET changes anything.
fn with_cookie(shared: &Shared, value: &str, seconds: u64, next: &str) -> Response {
    let secure = if shared.is_secure { "; Secure" } else { "" };
    let cookie = format!("{COOKIE}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
    ([(header::SET_COOKIE, cookie)], Redirect::to(next)).into_response()
}
