//! What an attempt means: done, try again, or give up. Pure.

use std::time::Duration;

use hookonce_schemas::config::Destination;
use hookonce_schemas::names::printable;
use hookonce_schemas::time::Time;
use reqwest::header::HeaderMap;

use crate::model::call::{CallOutcome, Ending};

const BACKOFF_MIN: Duration = Duration::from_secs(1);
const BACKOFF_MAX: Duration = Duration::from_secs(300);
/// So that calls go on soon after a restart with a new secret.
const UNAUTHORIZED_BACKOFF_MAX: Duration = Duration::from_secs(30);
const RESPONSE_BYTES_QUOTED: usize = 500;

pub enum Attempt {
    /// No connection was made, so the receiver has seen nothing.
    Unreached(String),
    /// The request may have arrived.
    Unanswered(String),
    Answered(Reply),
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
    /// The body broke off, or did not end in time.
    pub is_broken: bool,
}

pub struct Circumstances<'a> {
    pub settings: &'a Destination,
    /// With this one.
    pub attempts: i32,
    /// Until the receiver may forget the key.
    pub key_left: Duration,
    /// No earlier attempt may have arrived.
    pub is_first: bool,
    /// `on_success` reads `:response`.
    pub needs_response: bool,
    pub now: Time,
    /// From 0 to 1.
    pub jitter: f64,
}

/// Whether an attempt that starts after `wait` arrives while the receiver still knows the key.
pub fn is_in_time(settings: &Destination, key_left: Duration, wait: Duration) -> bool {
    wait.saturating_add(settings.timeout.0.min(settings.key_lifetime.0 / 10)) < key_left
}

pub fn classify(attempt: Attempt, at: &Circumstances) -> CallOutcome {
    let backoff = BACKOFF_MIN.saturating_mul(1 << (at.attempts - 1).clamp(0, 16)).min(BACKOFF_MAX);
    let backoff = backoff.mul_f64(0.75 + at.jitter / 4.0);
    let retry = |cause: &str, why: &str| CallOutcome {
        error: format!("{cause}: {why}"),
        ..CallOutcome::new(Ending::Retry(backoff), cause.to_owned())
    };
    let mut outcome = match attempt {
        Attempt::Unreached(why) => CallOutcome { is_void: true, ..retry("cannot connect", &why) },
        Attempt::Unanswered(why) => retry("no answer", &why),
        Attempt::Answered(reply) => of_reply(reply, backoff, at),
    };
    if let Ending::Retry(wait) = outcome.ending
        && !(outcome.is_void && at.is_first)
        && !is_in_time(at.settings, at.key_left, wait)
    {
        outcome
            .begin_with(&format!("given up, as the receiver may forget the key after {}: ", at.settings.key_lifetime));
        (outcome.ending, outcome.is_expired) = (Ending::Failed, true);
    }
    if outcome.ending == Ending::Failed && !is_refused(&outcome, at.is_first) {
        outcome.begin_with("possibly sent: ");
        outcome.ending = Ending::Held;
    }
    outcome
}

/// Whether the call has certainly had no effect. Some answers are given before the key is looked up, and so say
/// nothing of an earlier attempt.
fn is_refused(outcome: &CallOutcome, is_first: bool) -> bool {
    match outcome.status {
        Some(300..400 | 401 | 403 | 429) => is_first,
        Some(400..500) => !outcome.is_expired,
        _ => false,
    }
}

fn of_reply(reply: Reply, backoff: Duration, at: &Circumstances) -> CallOutcome {
    let header = |name: &str| reply.headers.get(name).and_then(|value| value.to_str().ok()).map(str::trim);
    let says = |name: &str| header(name).and_then(|value| value.to_ascii_lowercase().parse::<bool>().ok());
    let is_transient = says("stripe-should-retry").unwrap_or_else(|| {
        matches!(reply.status, 408 | 409 | 425 | 429 | 500..)
            || says("transient-error") == Some(true)
            || is_running(&reply)
    });
    let asked = header("retry-after").and_then(|text| retry_after(text, at.now));
    let (ending, remark) = match reply.status {
        200..300 if reply.is_broken && at.needs_response => {
            return CallOutcome::new(Ending::Retry(backoff), "the reply broke off, and on_success needs it".to_owned());
        }
        200..300 => (Ending::Sent, ""),
        300..=399 => (Ending::Failed, ", a redirect, which is never followed; correct the destination's url"),
        // The fault is the destination's, as in an outage, and every other call would meet it too.
        401 => (Ending::Retry(backoff.min(UNAUTHORIZED_BACKOFF_MAX)), "; check the destination's credentials"),
        _ if is_transient => (Ending::Retry(asked.unwrap_or_default().max(backoff)), ""),
        _ => (Ending::Failed, ""),
    };
    let cause = format!("the receiver answered {}{remark}", reply.status);
    let quoted = printable(reply.body[..reply.body.floor_char_boundary(RESPONSE_BYTES_QUOTED)].trim());
    CallOutcome {
        ending,
        status: Some(reply.status),
        error: if quoted.is_empty() { cause.clone() } else { format!("{cause}: {quoted}") },
        cause,
        is_void: reply.status == 401 || ending == Ending::Failed && (400..500).contains(&reply.status),
        is_expired: false,
        response: Some(reply.body),
    }
}

/// Adyen may answer 422 while the first request with this key is still running.
fn is_running(reply: &Reply) -> bool {
    reply.status == 422
        && serde_json::from_str::<serde_json::Value>(&reply.body).is_ok_and(|it| it["errorCode"] == "704")
}

fn retry_after(text: &str, now: Time) -> Option<Duration> {
    match text.parse::<f64>() {
        Ok(seconds) => (seconds >= 0.0).then(|| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(now.into()).ok(),
    }
}

#[cfg(test)]
mod tests {
    use hookonce_schemas::time;

    use super::*;

    fn ending(status: u16, headers: &[(&'static str, &str)], body: &str, attempts: i32) -> Ending {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        let at = Circumstances {
            settings: &serde_json::from_str("{}").unwrap(),
            attempts,
            key_left: Duration::from_secs(3600),
            is_first: true,
            needs_response: false,
            now: time::parse("2026-01-01T00:00:00Z").unwrap(),
            jitter: 1.0,
        };
        classify(Attempt::Answered(Reply { status, headers, body: body.to_owned(), is_broken: false }), &at).ending
    }

    fn after(seconds: f64) -> Ending {
        Ending::Retry(Duration::from_secs_f64(seconds))
    }

    #[test]
    fn statuses_and_what_overrides_them() {
        for (status, expected) in
            [(204, Ending::Sent), (307, Ending::Failed), (400, Ending::Failed), (422, Ending::Failed)]
        {
            assert_eq!(ending(status, &[], "", 1), expected, "{status}");
        }
        for status in [408, 409, 425, 429, 500, 503] {
            assert_eq!(ending(status, &[], "", 1), after(1.0), "{status}");
        }
        assert_eq!(ending(500, &[("stripe-should-retry", "false")], "", 1), Ending::Held);
        assert_eq!(ending(401, &[("stripe-should-retry", "false")], "", 20), after(30.0));
        assert_eq!(ending(400, &[("stripe-should-retry", "true")], "", 1), after(1.0));
        assert_eq!(ending(422, &[("transient-error", "true")], "", 1), after(1.0));
        assert_eq!(ending(422, &[], r#"{"errorCode":"704"}"#, 1), after(1.0));
        assert_eq!([2, 5, i32::MAX].map(|attempts| ending(500, &[], "", attempts)), [2.0, 16.0, 300.0].map(after));
    }

    #[test]
    fn retry_after_in_every_spelling() {
        for (text, expected) in [
            ("120", after(120.0)),
            ("2.5", after(2.5)),
            ("Thu, 01 Jan 2026 00:01:30 GMT", after(90.0)),
            ("Thursday, 01-Jan-26 00:01:30 GMT", after(90.0)),
            ("Thu Jan  1 00:01:30 2026", after(90.0)),
            ("Wed, 31 Dec 2025 00:00:00 GMT", after(1.0)),
            ("-5", after(1.0)),
            ("NaN", after(1.0)),
            ("soon", after(1.0)),
            ("3590", Ending::Failed),
            ("1e300", Ending::Failed),
        ] {
            assert_eq!(ending(429, &[("retry-after", text)], "", 1), expected, "{text}");
        }
    }
}
