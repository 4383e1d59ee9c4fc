//! Sends signed Stripe events over HTTP, as cheaply as it can, since it shares the cores with what it measures.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::rig::hmac_hex;
use crate::work::{self, SECRET};

pub const CONNECTIONS: usize = 128;

#[derive(Clone, Copy)]
pub struct Load {
    pub seconds: f64,
    pub connections: usize,
    /// Requests a second, on a schedule. Without it, each connection sends as soon as it has its answer.
    pub rate: Option<f64>,
    pub entities: u64,
    /// The first delivery. Of eleven, ten are new events.
    pub first: u64,
    /// Among how many tenants the entities are spread, each with its own URL and secret. Zero for a source with none.
    pub tenants: u64,
}

pub struct Answer {
    pub event: u64,
    /// When it was due, which may be before it could be sent.
    pub due: Instant,
    pub sent: Instant,
    pub answered: Instant,
    /// Zero if the connection broke.
    pub status: u16,
}

impl Load {
    pub fn flat_out(seconds: f64, entities: u64) -> Self {
        Self { seconds, connections: CONNECTIONS, rate: None, entities, first: 0, tenants: 0 }
    }

    /// The same again, going on from these answers.
    pub fn after(self, answers: &[Answer]) -> Self {
        Self { first: self.first + answers.len() as u64, ..self }
    }

    pub async fn send(self, url: &str) -> Vec<Answer> {
        let (address, next) = (url.trim_start_matches("http://").to_owned(), Arc::new(AtomicU64::new(0)));
        let began = Instant::now();
        let sender = async move || {
            let (mut connection, mut answers) = (Connection::new(&address), Vec::new());
            while began.elapsed().as_secs_f64() < self.seconds {
                let count = next.fetch_add(1, Ordering::Relaxed);
                let due =
                    self.rate.map_or_else(Instant::now, |rate| began + Duration::from_secs_f64(count as f64 / rate));
                if due > Instant::now() {
                    tokio::time::sleep_until(due.into()).await;
                }
                let (event, sent) = (work::event_of_delivery(self.first + count), Instant::now());
                connection.tenant = (event % self.entities).checked_rem(self.tenants);
                let status = connection.post(&work::body(work::UPDATED, event, self.entities)).await;
                answers.push(Answer { event, due, sent, answered: Instant::now(), status });
            }
            answers
        };
        // One thread does it with less work than several, and leaves the caller free.
        let all = move || {
            let senders = async {
                let tasks = (0..self.connections).map(|_| {
                    let sender = sender.clone();
                    tokio::task::spawn_local(async move { sender().await })
                });
                futures_util::future::try_join_all(tasks).await.unwrap().into_iter().flatten().collect()
            };
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            tokio::task::LocalSet::new().block_on(&runtime, senders)
        };
        tokio::task::spawn_blocking(all).await.unwrap()
    }
}

pub struct Connection {
    address: String,
    stream: Option<TcpStream>,
    tenant: Option<u64>,
}

impl Connection {
    pub fn new(url: &str) -> Self {
        Self { address: url.trim_start_matches("http://").to_owned(), stream: None, tenant: None }
    }

    pub async fn post(&mut self, body: &str) -> u16 {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let [path, secret] = [("", "/t"), (SECRET, "_")]
            .map(|(start, mark)| self.tenant.map_or(start.to_owned(), |it| format!("{start}{mark}{it}")));
        let request = format!(
            "POST /in/stripe{path} HTTP/1.1\r\nHost: bench\r\nUser-Agent: Stripe/1.0\r\nContent-Type: application/json; charset=utf-8\r\n\
            Stripe-Signature: t={now},v1={}\r\nContent-Length: {}\r\n\r\n{body}",
            hmac_hex(&secret, format!("{now}.{body}")),
            body.len()
        );
        self.exchange(request.as_bytes()).await.unwrap_or(0)
    }

    async fn exchange(&mut self, request: &[u8]) -> Option<u16> {
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => TcpStream::connect(&self.address).await.ok()?,
        };
        stream.write_all(request).await.ok()?;
        // Every answer here is short, and written at once.
        let mut answer = [0; 1024];
        let count = stream.read(&mut answer).await.ok()?;
        let status = std::str::from_utf8(answer[..count].get(9..12)?).ok()?.parse().ok()?;
        self.stream = (!answer[..count].windows(17).any(|line| line == b"connection: close")).then_some(stream);
        Some(status)
    }
}

/// In milliseconds.
pub fn p99(waits: impl Iterator<Item = Duration>) -> f64 {
    let mut waits: Vec<_> = waits.collect();
    waits.sort();
    waits.get(waits.len() * 99 / 100).map_or(f64::NAN, |wait| wait.as_secs_f64() * 1000.0)
}
