//! The operations over HTTP. Only a bearer token counts here, so no browser can be made to call them.

mod client;
mod openapi;
mod operations;
pub(crate) mod query;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{RawQuery, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use serde::Serialize;
use serde_json::json;

pub use client::Client;
pub use openapi::openapi;

use crate::access::Denied;
use crate::admin::Operation;
use crate::shared::{Shared, status_of};
use operations::Visit;

impl Visit for Router<Arc<Shared>> {
    fn visit<O: Operation>(self) -> Self {
        self.route(&format!("/api/{}", O::PATH), if O::CHANGES { post(answer::<O>) } else { get(answer::<O>) })
    }
}

pub(crate) fn routes() -> Router<Arc<Shared>> {
    let describe = async |State(shared): State<Arc<Shared>>, peer: Extension<SocketAddr>, headers: HeaderMap| {
        shared.users.by_bearer(&headers, peer.ip()).map_or_else(deny, |_| reply(StatusCode::OK, &openapi()))
    };
    Router::new().visit_all().route("/api/openapi.json", get(describe))
}

async fn answer<O: Operation>(
    State(shared): State<Arc<Shared>>,
    peer: Extension<SocketAddr>,
    RawQuery(text): RawQuery,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let user = match shared.users.by_bearer(&headers, peer.ip()) {
        Ok(user) => user,
        Err(denied) => return deny(denied),
    };
    let run = async {
        let operation: O =
            if O::CHANGES { query::from_json(&body) } else { query::read(text.unwrap_or_default().as_bytes()) }?;
        user.run(&user.admin, &operation).await
    };
    match run.await {
        Ok(output) => reply(StatusCode::OK, &output),
        Err(error) => reply(status_of(&error), &json!({ "error": format!("{error:#}") })),
    }
}

fn deny(denied: Denied) -> Response {
    if denied == Denied::TooMany {
        let refusal = json!({ "error": "too many wrong tokens have come from this address; wait a few seconds" });
        return ([(header::RETRY_AFTER, "3")], reply(StatusCode::TOO_MANY_REQUESTS, &refusal)).into_response();
    }
    let refusal = reply(StatusCode::UNAUTHORIZED, &json!({ "error": "the token is missing or wrong" }));
    ([(header::WWW_AUTHENTICATE, "Bearer")], refusal).into_response()
}

fn reply(status: StatusCode, body: &impl Serialize) -> Response {
    (status, [(header::CONTENT_TYPE, "application/json")], json!(body).to_string()).into_response()
}
