//! The operations over HTTP. Only a bearer token counts here, so no browser can be made to call them.

mod client;
mod openapi;
mod operations;
pub(crate) mod query;

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{RawQuery, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde::Serialize;
use serde_json::json;

pub use client::Client;
pub use openapi::openapi;

use crate::admin::Operation;
use crate::shared::{Shared, status_of};
use operations::Visit;

impl Visit for Router<Arc<Shared>> {
    fn visit<O: Operation>(self) -> Self {
        self.route(&format!("/api/{}", O::PATH), if O::CHANGES { post(answer::<O>) } else { get(answer::<O>) })
    }
}

pub(crate) fn routes() -> Router<Arc<Shared>> {
    let describe = async |State(shared): State<Arc<Shared>>, headers: HeaderMap| {
        shared.users.by_bearer(&headers).map_or_else(unknown, |_| reply(StatusCode::OK, &openapi()))
    };
    Router::new().visit_all().route("/api/openapi.json", get(describe))
}

async fn answer<O: Operation>(
    State(shared): State<Arc<Shared>>,
    RawQuery(text): RawQuery,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let Some(user) = shared.users.by_bearer(&headers) else { return unknown() };
    let run = async {
        let operation: O =
            if O::CHANGES { query::from_json(&body) } else { query::read(text.unwrap_or_default().as_bytes()) }?;
        user.run(&operation).await
    };
    match run.await {
        Ok(output) => reply(StatusCode::OK, &output),
        Err(error) => reply(status_of(&error), &json!({ "error": format!("{error:#}") })),
    }
}

fn unknown() -> Response {
    let refusal = reply(StatusCode::UNAUTHORIZED, &json!({ "error": "the token is missing or wrong" }));
    ([(header::WWW_AUTHENTICATE, "Bearer")], refusal).into_response()
}

fn reply(status: StatusCode, body: &impl Serialize) -> Response {
    (status, [(header::CONTENT_TYPE, "application/json")], json!(body).to_string()).into_response()
}
