//! The web pages, rendered here and without any script. maud escapes every value.

mod change;
mod chart;
mod held;
mod history;
mod layout;
mod overview;
mod search;
mod sign_in;
mod visit;

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::Response;
use axum::routing::post;
use maud::html;

use crate::access::{Forbidden, User, is_cross_site};
use crate::shared::{Shared, status_of};
use layout::Page;
use visit::{Visit, field, send};

pub fn routes() -> Router<Arc<Shared>> {
    Router::new().route("/sign-in", post(sign_in::accept)).fallback(answer)
}

/// Every page but the sign-in comes through here, so none can forget to ask who it is for.
async fn answer(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let Some(user) = shared.users.by_cookie(&headers).or_else(|| shared.users.by_bearer(&headers)) else {
        let next = uri.path_and_query().filter(|_| method == Method::GET).map_or("/", |it| it.as_str());
        return sign_in::form(next, None);
    };
    let visit = Visit { user, shared: &shared, query: uri.query().unwrap_or_default().as_bytes() };
    let is_own_form = !is_cross_site(&headers) && field(&body, "key").is_some_and(|key| user.is_form_key(&key));
    let shown = |page: Result<Page>| page.map(|page| send(StatusCode::OK, page.render(Some(user))));
    let answered = match (method, uri.path()) {
        (Method::POST, _) if !is_own_form => {
            Err(Forbidden("this form is not from the console; load its page again".to_owned()).into())
        }
        (Method::POST, "/change") => change::make(visit).await,
        (Method::POST, "/sign-out") => Ok(sign_in::end(&shared)),
        (Method::GET, "/") => shown(overview::page(visit).await),
        (Method::GET, "/search") => shown(search::page(visit).await),
        (Method::GET, "/held") => shown(held::causes(visit).await),
        (Method::GET, "/held/list") => shown(held::list(visit).await),
        (Method::GET, "/held/show") => shown(held::show(visit).await),
        (Method::GET, "/change") => shown(change::confirm(visit).await),
        (Method::GET, "/history") => shown(history::page(visit).await),
        _ => Ok(problem(StatusCode::NOT_FOUND, "there is no such page", user)),
    };
    answered.unwrap_or_else(|error| problem(status_of(&error), &format!("{error:#}"), user))
}

fn problem(status: StatusCode, why: &str, user: &User) -> Response {
    let title = status.canonical_reason().unwrap_or("Error");
    send(status, Page::new("", title, html! { p.notice.bad { (why) } }).render(Some(user)))
}
