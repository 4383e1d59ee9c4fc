//! What the API and the pages both work with.

use std::sync::Arc;

use axum::http::StatusCode;
use hookonce_schemas::config::Mistakes;

use crate::access::{Forbidden, Sessions, Users};
use crate::admin::WrongCall;
use crate::watch::History;

pub(crate) struct Shared {
    pub users: Users,
    pub sessions: Sessions,
    pub history: Arc<History>,
    /// People reach it over TLS.
    pub is_secure: bool,
}

pub(crate) fn status_of(error: &anyhow::Error) -> StatusCode {
    if error.is::<Forbidden>() {
        StatusCode::FORBIDDEN
    } else if error.is::<WrongCall>() || error.is::<Mistakes>() {
        StatusCode::BAD_REQUEST
    } else {
        StatusCode::SERVICE_UNAVAILABLE
    }
}
