//! Trading a token for a session, and ending that.

use std::net::IpAddr;

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;

use super::layout::Page;
use super::visit::field;
use crate::access::{COOKIE, Denied, SESSION_LASTS, is_cross_site};
use crate::shared::Shared;

pub(super) fn form(status: StatusCode, next: &str, problem: Option<&str>) -> Response {
    let body = html! {
        form.card.sign-in method="post" action="/sign-in" {
            @if let Some(problem) = problem { p.notice.bad role="alert" { (problem) } }
            input type="hidden" name="next" value=(next);
            label for="token" { "Your token" }
            input #token type="password" name="token" autocomplete="current-password" aria-describedby="where" required autofocus;
            button.primary { "Sign in" }
            p.quiet #where {
                "The config names it under " code { "[console]" } ". After " code { "hookonce init" } ", it is "
                code { "CONSOLE_TOKEN" } " in the file " code { "hookonce.env" } "."
            }
        }
    };
    Page { status, ..Page::new("", "Sign in", body) }.send(None)
}

pub(super) fn too_many(next: &str) -> Response {
    let problem = "Too many wrong tokens have come from this address. Wait a few seconds.";
    ([(header::RETRY_AFTER, "3")], form(StatusCode::TOO_MANY_REQUESTS, next, Some(problem))).into_response()
}

pub(super) async fn accept(shared: &Shared, sender: IpAddr, headers: &HeaderMap, body: &[u8]) -> Response {
    if is_cross_site(headers) {
        return form(StatusCode::UNAUTHORIZED, "/", Some("That form was on another site."));
    }
    // To a browser, //host and /\host are other sites.
    let is_local = |it: &String| {
        it.starts_with('/') && !it[1..].starts_with(['/', '\\']) && it.bytes().all(|it| it.is_ascii_graphic())
    };
    let next = field(body, "next").filter(is_local).unwrap_or("/".to_owned());
    match shared.users.by_token(&field(body, "token").unwrap_or_default(), sender) {
        Ok(user) => match shared.sessions.begin().await {
            Ok(session) => {
                (cookie(shared, &user.cookie(&session), SESSION_LASTS.as_secs()), Redirect::to(&next)).into_response()
            }
            Err(error) => {
                form(StatusCode::INTERNAL_SERVER_ERROR, &next, Some(&format!("No session could begin: {error}.")))
            }
        },
        Err(Denied::TooMany) => too_many(&next),
        Err(Denied::Unknown) => {
            tracing::warn!(%sender, "a sign-in with a wrong token");
            form(StatusCode::UNAUTHORIZED, &next, Some("The console knows no such token."))
        }
    }
}

/// A request with a bearer token has no session.
pub(super) async fn end(shared: &Shared, session: Option<&str>) -> Response {
    let problem = "You are signed out on this console, but the database of the sessions did not answer. Until it does, a copy \
        of your cookie may work on another console, or after a restart. Changing the token ends it everywhere.";
    let answer = match session {
        Some(session) if !shared.sessions.end(session).await => form(StatusCode::OK, "/", Some(problem)),
        _ => Redirect::to("/").into_response(),
    };
    (cookie(shared, "", 0), answer).into_response()
}

/// Lax, so that a link in an alert arrives signed in. No GET changes anything.
fn cookie(shared: &Shared, value: &str, seconds: u64) -> [(header::HeaderName, String); 1] {
    let secure = if shared.is_secure { "; Secure" } else { "" };
    [(header::SET_COOKIE, format!("{COOKIE}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"))]
}
