//! The console as a role: it watches, and if it has a token it serves the API and the pages.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::http::HeaderValue;
use axum::response::Response;
use hookonce_broker::Log;
use hookonce_schemas::config::Config;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::access::Users;
use crate::admin::Admin;
use crate::shared::Shared;
use crate::watch::{History, Watch};
use crate::{api, pages};

const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// The pages have no script at all, so a payload that got through escaping could still do nothing.
const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub struct Console {
    shared: Arc<Shared>,
    watch: Watch,
    listen: Option<SocketAddr>,
}

impl Console {
    /// `None` for a config with neither `[console]` nor `[alerts]`.
    pub fn new(config: &Config, log: &Log) -> Result<Option<Self>> {
        if config.console.is_none() && config.alerts.is_none() {
            return Ok(None);
        }
        let admin = Admin::with_log(config.clone(), log.clone());
        let users = config.console.as_ref().map_or(Ok(Users(Vec::new())), |it| Users::new(it, &admin))?;
        let serving = config.console.as_ref().filter(|_| !users.0.is_empty());
        let url = serving.map(|it| {
            it.public_url.clone().unwrap_or(format!("http://{}", it.listen)).trim_end_matches('/').to_owned()
        });
        let (is_secure, history) =
            (url.as_ref().is_some_and(|url| url.starts_with("https:")), Arc::<History>::default());
        let watch = Watch::new(admin, url, history.clone())?;
        Ok(Some(Self {
            shared: Arc::new(Shared { users, history, is_secure }),
            watch,
            listen: serving.map(|it| it.listen),
        }))
    }

    /// `None` without a token.
    pub fn address(&self) -> Option<SocketAddr> {
        self.listen
    }

    pub async fn run(self, listener: Option<TcpListener>, stop: CancellationToken) {
        let routes = Router::new().merge(api::routes()).merge(pages::routes());
        let routes = routes.layer(axum::middleware::map_response(add_headers)).with_state(self.shared);
        let serving = async {
            match listener {
                Some(listener) => hookonce_ingest::serve(listener, routes, HEADER_TIMEOUT, stop.clone()).await,
                None => tracing::warn!("the console has no token, so it does not listen"),
            }
        };
        tokio::join!(serving, stop.run_until_cancelled(self.watch.run()));
    }
}

async fn add_headers(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
