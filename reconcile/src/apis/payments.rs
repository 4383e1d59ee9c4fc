//! GoPay and Mollie, whose notifications are all alike. A payment's state becomes an event only when it is
//! fetched, and is ordered by that moment.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::BoxFuture;
use hookonce_ingest::json::{items_at, text_at};
use hookonce_schemas::config;
use hookonce_schemas::envelope::{Envelope, Event, FormerId};
use hookonce_schemas::names::{bounded, join, sha256_hex};
use hookonce_schemas::time;

use super::contract::{Api, bearer, required, segment, time_at};
use crate::Error;
use crate::client::{Access, Answer, Ask, Dialect, Reading};
use crate::reach::{Reach, lacks};

const MOLLIE_RETRIES_FOR: Duration = Duration::from_secs(26 * 3600);

struct Gopay {
    goid: Option<String>,
}

struct Mollie;

pub fn gopay(api: &config::Api) -> Result<(Box<dyn Api>, Dialect), String> {
    let access = Access::OAuth {
        ask: Ask::new("/oauth2/token")
            .post("application/x-www-form-urlencoded", "grant_type=client_credentials&scope=payment-all"),
        id: required(&api.client_id, "client_id")?.to_owned(),
        secret: required(&api.client_secret, "client_secret")?.to_owned(),
    };
    let read = |answer: &Answer| (answer.status == 403).then_some(Reading::Expired);
    let dialect = Dialect { url: "https://gate.gopay.cz/api".to_owned(), access, rate: 20.0, read };
    Ok((Box::new(Gopay { goid: api.goid.clone().map(|it| it.0) }), dialect))
}

pub fn mollie(api: &config::Api) -> Result<(Box<dyn Api>, Dialect), String> {
    Ok((
        Box::new(Mollie),
        Dialect { url: "https://api.mollie.com".to_owned(), access: bearer(api)?, rate: 10.0, read: |_| None },
    ))
}

/// `marks` tell apart changes that leave the state as it was.
fn identity(id: &str, state: &str, marks: &[String]) -> String {
    join(&[id, state].into_iter().chain(marks.iter().map(String::as_str)).collect::<Vec<_>>())
}

fn event(reach: Reach<'_>, id: &str, state: &str, marks: &[String], payment: Answer) -> Event {
    let event_type = bounded(&format!("payment.{}", state.to_lowercase())).into_owned();
    let envelope = Envelope {
        entity: Some(id.to_owned()),
        ..Envelope::new(reach.source.name(), identity(id, state, marks), event_type, time::now())
    };
    Event::new(envelope, [], payment.body.into())
}

impl Api for Gopay {
    fn fetch<'a>(&'a self, hint: &'a Event, reach: Reach<'a>) -> BoxFuture<'a, Result<Option<Event>, Error>> {
        Box::pin(async move {
            let Some(id) = hint.envelope.entity.as_deref().and_then(segment) else { return Ok(None) };
            let path = format!("/payments/payment/{id}");
            let payment = reach.client.send(&Ask::new(&path)).await?.found()?;
            let is_ours = |payment: &Answer| self.goid.is_none() || payment.text(&["target", "goid"]) == self.goid;
            let Some(payment) = payment.filter(is_ours) else { return Ok(None) };
            // Its own spelling of the ID: 007 and 7 may be one payment.
            let (id, state) = payment
                .text(&["id"])
                .zip(payment.text(&["state"]))
                .ok_or_else(|| lacks("the payment's id or state"))?;
            let mut marks = Vec::new();
            if state == "PARTIALLY_REFUNDED"
                && let Some(refunds) = reach.client.send(&Ask::new(format!("{path}/refunds"))).await?.found()?
            {
                // Not the whole list: a refund's own progress is no new refund.
                let mut each: Vec<_> =
                    refunds.list(&[])?.into_iter().map(|it| text_at(it, &["id"]).unwrap_or(it.to_owned())).collect();
                each.sort();
                marks.push(sha256_hex(each.join("\n"))[..16].to_owned());
            }
            Ok(Some(event(reach, &id, &state, &marks, payment)))
        })
    }
}

impl Api for Mollie {
    fn fetch<'a>(&'a self, hint: &'a Event, reach: Reach<'a>) -> BoxFuture<'a, Result<Option<Event>, Error>> {
        Box::pin(async move {
            let Some(id) = hint.envelope.entity.as_deref().and_then(segment) else { return Ok(None) };
            let path = format!("/v2/payments/{id}");
            let Some(payment) = reach.client.send(&Ask::new(&path)).await?.found()? else { return Ok(None) };
            let (id, state) = payment
                .text(&["id"])
                .zip(payment.text(&["status"]))
                .ok_or_else(|| lacks("the payment's id or status"))?;
            let returned =
                [("amountRefunded", "refunded"), ("amountChargedBack", "charged_back")].map(|(field, name)| {
                    let amount =
                        payment.text(&[field, "value"]).filter(|it| it.contains(|c: char| ('1'..='9').contains(&c)));
                    amount.map(|amount| (name, amount))
                });
            // It stays "paid" after a refund, which must not read as a second payment.
            let state = returned.iter().flatten().last().map_or(&*state, |(name, _)| name);
            let mut marks: Vec<_> = returned.iter().flatten().map(|(_, amount)| amount.clone()).collect();
            let failures = match payment.text(&["status"]).as_deref() == Some("paid") {
                true => failed_refunds(reach, &path).await?,
                false => None,
            };
            let Some((failed, is_last_news)) = failures else {
                return Ok(Some(event(reach, &id, state, &marks, payment)));
            };
            // The money of a failed refund comes back, so the amounts alone would repeat an earlier state.
            let former =
                FormerId { id: identity(&id, state, &marks), scope: None, since: time::now() - MOLLIE_RETRIES_FOR };
            let is_new_kind = is_last_news && state != "charged_back" || state == "paid";
            marks.push(failed);
            let mut event = event(reach, &id, if is_new_kind { "refund_failed" } else { state }, &marks, payment);
            if !is_new_kind {
                former.write(&mut event.headers);
            }
            Ok(Some(event))
        })
    }
}

/// A hash of the IDs of those that failed or were canceled, and whether the newest refund is one of them. A refund's
/// progress towards success is left out, or it would count as another refund.
async fn failed_refunds(reach: Reach<'_>, payment: &str) -> Result<Option<(String, bool)>, Error> {
    let ask = Ask::new(format!("{payment}/refunds")).with("limit", 250);
    let answer = reach.client.send(&ask).await?;
    if answer.status == 403 {
        tracing::warn!(source = reach.source.name(), "the token may not read refunds, so a failed one goes unnoticed");
        return Ok(None);
    }
    let Some(answer) = answer.found()? else { return Ok(None) };
    let all = items_at(&answer.body, &["_embedded", "refunds"]);
    let has_failed = |it: &&str| matches!(text_at(it, &["status"]).as_deref(), Some("failed" | "canceled"));
    let failed = BTreeSet::from_iter(all.iter().copied().filter(has_failed).filter_map(|it| text_at(it, &["id"])));
    // The list is newest first.
    let newest = all.iter().rev().max_by_key(|it| time_at(it, &["createdAt"]));
    let hash = sha256_hex(Vec::from_iter(failed.iter().map(String::as_str)).join("\n"))[..16].to_owned();
    Ok((!failed.is_empty()).then(|| (hash, newest.is_some_and(has_failed))))
}
