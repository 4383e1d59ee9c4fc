//! One request to a page: who asks, what they sent, and how long they are kept waiting.

use std::time::{Duration, Instant};

use anyhow::Result;
use axum::http::{StatusCode, Uri};
use futures_util::future::join_all;
use hookonce_schemas::names::capitalized;
use maud::{Markup, html};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::layout::Page;
use crate::access::User;
use crate::admin::{Admin, Operation, TOO_SLOW, WrongCall};
use crate::api::query;
use crate::shared::Shared;

/// With what the questions after it still get, no page takes over 3 s.
const PATIENCE: Duration = Duration::from_secs(2);
/// For a visitor who has asked for that, with `patient`.
const PATIENCE_MAX: Duration = Duration::from_secs(60);

/// A signed-in request.
pub struct Visit<'a> {
    pub user: &'a User,
    pub shared: &'a Shared,
    /// The user's, with this request's deadline.
    pub admin: Admin,
    pub deadline: Instant,
    uri: &'a Uri,
}

impl<'a> Visit<'a> {
    pub fn has_tenants(&self) -> bool {
        self.admin.config().sources.values().any(|it| it.tenants.is_some())
    }

    pub fn new(shared: &'a Shared, user: &'a User, uri: &'a Uri, began: Instant) -> Self {
        let is_patient = field(uri.query().unwrap_or_default().as_bytes(), "patient").is_some();
        let deadline = began + if is_patient { PATIENCE_MAX } else { PATIENCE };
        Self {
            user,
            shared,
            admin: user.admin.within(deadline.saturating_duration_since(Instant::now())),
            deadline,
            uri,
        }
    }

    pub fn query(&self) -> &[u8] {
        self.uri.query().unwrap_or_default().as_bytes()
    }

    pub fn read<T: DeserializeOwned + JsonSchema>(&self) -> Result<T, WrongCall> {
        query::read_known(self.query())
    }

    /// The address of this page, with one parameter set.
    pub fn here_with(&self, name: &str, value: &str) -> String {
        let others = form_urlencoded::parse(self.query()).filter(|(known, _)| known != name);
        let query =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(others).append_pair(name, value).finish();
        format!("?{query}")
    }

    pub async fn run<O: Operation>(&self, operation: &O) -> Result<O::Output> {
        self.user.run(&self.admin, operation).await
    }

    /// Asks each of the teams that an operation names, or each of the user's, by itself: one whose database is away
    /// spoils no other. Gives their answers, and why the others gave none.
    pub async fn by_team<O: Operation>(
        &self,
        asked: &O,
        of_team: impl Fn(Vec<String>) -> O,
    ) -> Result<(Vec<O::Output>, Vec<String>)> {
        self.user.may(asked)?;
        let all = Vec::from_iter(self.admin.config().consumers.keys().cloned());
        let names = if asked.consumers().is_empty() { &all } else { asked.consumers() };
        let operations = Vec::from_iter(names.iter().map(|name| of_team(vec![name.clone()])));
        let (mut answers, mut errors) = (Vec::new(), Vec::new());
        for answer in join_all(operations.iter().map(|it| self.run(it))).await {
            match answer {
                Ok(answer) => answers.push(answer),
                Err(error) if error.is::<WrongCall>() => return Err(error),
                Err(error) => errors.push(format!("{error:#}")),
            }
        }
        Ok((answers, errors))
    }

    /// What could not be asked. A database may be only slow, so the visitor can choose to wait.
    pub fn errors(&self, errors: impl IntoIterator<Item = impl AsRef<str>>) -> Markup {
        html! { @for error in errors { p.notice.bad { (capitalized(error.as_ref())) "." (self.offer_to_wait(error.as_ref())) } } }
    }

    pub fn offer_to_wait(&self, error: &str) -> Markup {
        let may_wait = error.contains(TOO_SLOW) && field(self.query(), "patient").is_none();
        html! { @if may_wait { " " a href=(self.here_with("patient", "true")) { "Wait up to a minute" } } }
    }

    pub fn problem(&self, status: StatusCode, why: &str) -> Page {
        let title =
            if status == StatusCode::NOT_FOUND { "Not found" } else { status.canonical_reason().unwrap_or("Error") };
        let body = html! { p.notice.bad { (why) (self.offer_to_wait(why)) } };
        Page { status, ..Page::new("", title, body) }
    }
}

pub fn field(form: &[u8], name: &str) -> Option<String> {
    form_urlencoded::parse(form).find(|(known, _)| known == name).map(|(_, value)| value.into_owned())
}
