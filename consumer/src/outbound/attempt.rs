//! From a leased call to its outcome: whether it may be sent at all, and what the reply means.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hookonce_schemas::envelope::TRACEPARENT;
use hookonce_schemas::time;
use hookonce_telemetry::metrics::{CALL_TIME, CALLS};
use hookonce_telemetry::{Span, SpanKind};

use super::send::Sender;
use crate::decide::reply::{self, Circumstances};
use crate::decide::request::Fields;
use crate::model::call::{CallOutcome, Ending, Leased};
use crate::model::program::Program;

pub async fn attempt(
    sender: Arc<Sender>,
    program: Arc<Program>,
    leased: Leased,
    leased_at: Instant,
) -> (Leased, CallOutcome) {
    let (began, mut leased) = (Instant::now(), leased);
    let mut span = leased.request.headers.iter_mut().find(|(name, _)| name == TRACEPARENT).and_then(|(_, parent)| {
        Span::after(parent, "call", &sender.name, SpanKind::Client).inspect(|span| *parent = span.traceparent())
    });
    let outcome = outcome(&sender, &program, &leased, leased_at).await.unwrap_or_else(CallOutcome::unsent);
    let word = match outcome.ending {
        Ending::Sent => "sent",
        Ending::Retry(_) => "retry",
        Ending::Failed | Ending::Held => "dead",
    };
    let consumer = program.handlers.first().map_or("", |handler| &handler.consumer);
    CALLS.add(1, [consumer, &sender.name, word]);
    CALL_TIME.record(began.elapsed(), [consumer, &sender.name]);
    if let Some(span) = &mut span {
        span.note("http.request.resend_count", i64::from(leased.attempts - 1));
        outcome.status.into_iter().for_each(|status| span.note("http.response.status_code", i64::from(status)));
        if outcome.ending != Ending::Sent {
            span.fail(&outcome.cause);
        }
    }
    (leased, outcome)
}

/// Fails if the request cannot be made.
async fn outcome(
    sender: &Sender,
    program: &Program,
    leased: &Leased,
    leased_at: Instant,
) -> Result<CallOutcome, String> {
    if leased.has_succeeded() {
        let (status, response) = (leased.status, leased.response.clone());
        return Ok(CallOutcome { status, response, ..CallOutcome::new(Ending::Sent, String::new()) });
    }
    leased.refusal.clone().map_or(Ok(()), Err)?;
    let (settings, key_left) = (&sender.settings, || leased.key_left.saturating_sub(leased_at.elapsed()));
    if !leased.is_first && !reply::is_in_time(settings, key_left(), Duration::ZERO) {
        let why = format!(
            "possibly sent, and the receiver may have forgotten the key after {}; ask it, then discard the call or replay it with --force",
            settings.key_lifetime
        );
        return Ok(CallOutcome { is_expired: true, ..CallOutcome::new(Ending::Held, why) });
    }
    let handler = program.handler(leased.handler);
    let own_headers = match (&leased.fields, handler.and_then(|it| it.spec.call.as_ref())) {
        (None, _) => Vec::new(),
        (Some(fields), Some(call)) => Fields::from_json(fields).headers(call)?,
        (Some(_), None) => return Err("its handler is gone, or no longer has a call".to_owned()),
    };
    let attempt = sender.attempt(sender.build(&leased.key, leased.request.clone(), own_headers)?).await;
    let circumstances = Circumstances {
        settings,
        attempts: leased.attempts,
        key_left: key_left(),
        is_first: leased.is_first,
        needs_response: handler.and_then(|it| it.call.as_ref()).is_some_and(|it| it.follow_up.needs_response()),
        now: time::now(),
        jitter: fastrand::f64(),
    };
    Ok(reply::classify(attempt, &circumstances))
}
