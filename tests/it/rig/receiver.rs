//! Stands in for somebody's HTTP API, and remembers what it was sent.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Method, Uri};
use axum::response::{IntoResponse, Response};

use super::eventually;

#[derive(Debug, Clone)]
pub struct Seen {
    pub method: String,
    /// The path and the query.
    pub target: String,
    pub headers: HeaderMap,
    pub body: String,
    pub at: Instant,
    /// How many requests had this idempotency key, with this one.
    pub attempt: usize,
}

impl Seen {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn key(&self) -> &str {
        self.header("idempotency-key")
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

type Log = Arc<Mutex<(Vec<Seen>, HashMap<String, usize>)>>;

pub struct Receiver {
    pub url: String,
    log: Log,
}

/// Ends the connection without a word.
pub fn hang_up() -> Response {
    std::panic::resume_unwind(Box::new(()))
}

impl Receiver {
    pub async fn accepting() -> Self {
        Self::start(|_| async { "{}" }).await
    }

    pub async fn start<F, R>(answer: impl Fn(Seen) -> F + Clone + Send + Sync + 'static) -> Self
    where
        F: Future<Output = R> + Send,
        R: IntoResponse,
    {
        let handle = move |State(log): State<Log>, method: Method, uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let mut seen = Seen {
                method: method.to_string(),
                target: uri.to_string(),
                headers,
                body: String::from_utf8_lossy(&body).into_owned(),
                at: Instant::now(),
                attempt: 0,
            };
            {
                let (all, attempts) = &mut *log.lock().unwrap();
                seen.attempt = *attempts.entry(seen.key().to_owned()).and_modify(|count| *count += 1).or_insert(1);
                all.push(seen.clone());
            }
            answer(seen).await.into_response()
        };
        let (listener, log) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), Log::default());
        let url = format!("http://{}", listener.local_addr().unwrap());
        let routes = axum::Router::new().fallback(handle).layer(DefaultBodyLimit::disable()).with_state(log.clone());
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { url, log }
    }

    pub fn count(&self) -> usize {
        self.log.lock().unwrap().0.len()
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.log.lock().unwrap().0.clone()
    }

    /// All that it was sent, once that is at least so many.
    pub async fn wait_for(&self, count: usize) -> Vec<Seen> {
        eventually(async || {
            (self.count() >= count).then_some(()).ok_or(format!("{} requests of {count}", self.count()))
        })
        .await;
        self.seen()
    }

    /// For `lab::handler_sections`.
    pub fn destination(&self, name: &str) -> String {
        format!("[destinations.{name}]\nurl = \"{}\"\n", self.url)
    }
}
