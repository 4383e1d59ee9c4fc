//! An outbound call: its request, its lease while it is under way, and how an attempt ended.

use std::borrow::Cow;

use hookonce_schemas::envelope::Envelope;
use std::time::Duration;

use hookonce_schemas::names::short_hash;
use sha2::{Digest, Sha256};

/// How many texts put a call in the outbox.
pub const ENQUEUE_ARGUMENTS: usize = 15;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Request {
    pub method: String,
    /// Escaped, and with its query.
    pub path: String,
    /// Less those of the config.
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Request {
    /// Two requests under one key must agree in this.
    pub fn digest(&self) -> i64 {
        let parts = [&self.method, &self.path, &self.body];
        short_hash(parts.into_iter().fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0])))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Lease {
    pub id: i64,
    /// Random, so that it matches nothing once another process has taken over, or after a restore.
    pub token: i64,
}

pub struct Leased {
    pub lease: Lease,
    pub handler: i32,
    pub key: String,
    pub request: Request,
    pub fields: Option<String>,
    /// As a line of an export, and only for a replay.
    pub event: Option<String>,
    /// Why a replay could not write it anew, so that it is not to be sent.
    pub refusal: Option<String>,
    /// With this one.
    pub attempts: i32,
    pub key_left: Duration,
    /// No earlier attempt may have arrived.
    pub is_first: bool,
    pub replaying: bool,
    pub on_failure_ran: bool,
    pub status: Option<u16>,
    pub response: Option<String>,
}

impl Leased {
    pub fn has_succeeded(&self) -> bool {
        matches!(self.status, Some(200..300))
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ending {
    Sent,
    Retry(Duration),
    /// `on_failure` runs.
    Failed,
    /// Dead without a refusal from the receiver, so `on_failure` does not run.
    Held,
}

#[derive(Debug, Clone, PartialEq)]
pub struct CallOutcome {
    pub ending: Ending,
    pub status: Option<u16>,
    pub response: Option<String>,
    /// Free of payload, as for a held event.
    pub cause: String,
    pub error: String,
    /// The receiver certainly did not act on this attempt, so it does not start the key's lifetime.
    pub is_void: bool,
    /// Another attempt could take effect a second time.
    pub is_expired: bool,
}

impl CallOutcome {
    pub fn new(ending: Ending, cause: String) -> Self {
        Self { ending, status: None, response: None, error: cause.clone(), cause, is_void: false, is_expired: false }
    }

    pub fn begin_with(&mut self, words: &str) {
        self.cause.insert_str(0, words);
        self.error.insert_str(0, words);
    }

    pub fn unsent(why: String) -> Self {
        Self { is_void: true, ..Self::new(Ending::Held, why) }
    }
}

/// What a call's row has as its source. An account is left out unless there is a tenant, as version 1 left it out.
pub fn source_of(envelope: &Envelope) -> Cow<'_, str> {
    if envelope.tenant.is_some() { envelope.scope() } else { Cow::from(&envelope.source) }
}
