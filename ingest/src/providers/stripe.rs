//! Stripe: `Stripe-Signature: t=<seconds>,v1=<hex>`, an HMAC over `<t>.<body>` keyed with the whole secret.

use std::time::Duration;

use hookonce_schemas::config::{self, Algorithm, Encoding};
use hookonce_schemas::time::Time;
use serde_json::json;

use super::{Outgoing, Provider, made_up_id, plain_keys, signing_key};
use crate::identity::{Selectors, first};
use crate::signature::{self, Key, Rejection};
use crate::source::Request;

const HEADER: &str = "stripe-signature";

pub struct Stripe {
    keys: Vec<Key>,
    tolerance: Duration,
}

impl Stripe {
    pub fn new(source: &config::Source) -> Self {
        Self { keys: plain_keys(source, Algorithm::HmacSha256), tolerance: source.tolerance.0 }
    }
}

impl Provider for Stripe {
    fn verify(&self, request: &Request, now: Time) -> Result<(), Rejection> {
        let header = request.header(HEADER)?;
        let values = |prefix| header.split(',').filter_map(move |item| item.trim().strip_prefix(prefix));
        let timestamp = values("t=").next().ok_or_else(|| Rejection::Malformed(HEADER.to_owned()))?;
        signature::verify(&self.keys, Encoding::Hex, values("v1="), &[timestamp.as_bytes(), b".", &request.body])?;
        signature::check_age(timestamp, HEADER, now, self.tolerance)
    }

    fn selectors(&self) -> Selectors {
        Selectors {
            // A thin event names its snapshot twin, and the two are one change.
            id: vec![first(["$.snapshot_event", "$.id"])],
            event_type: vec![first(["$.type"])],
            entity: vec![first(["$.data.object.id", "$.related_object.id"])],
            time: Some(first(["$.created"])),
            by_type: Vec::new(),
        }
    }

    fn sign(&self, outgoing: Outgoing, now: Time) -> Result<Request, String> {
        let timestamp = now.timestamp().to_string();
        let signature = hex::encode(signing_key(&self.keys)?.sign(&[timestamp.as_bytes(), b".", &outgoing.body]));
        Ok(outgoing.signed(HEADER, &format!("t={timestamp},v1={signature}")))
    }

    fn sample(&self, now: Time) -> Option<Outgoing> {
        Some(Outgoing::json(&json!({
            "id": made_up_id("evt_"), "object": "event", "type": "charge.succeeded", "created": now.timestamp(), "livemode": false,
            "data": { "object": {
                "id": made_up_id("ch_"), "object": "charge", "amount": 2500, "amount_refunded": 0, "currency": "eur",
                "customer": "cus_sample", "created": now.timestamp(), "paid": true, "status": "succeeded",
                "metadata": { "order_id": made_up_id("ord_") },
            } },
        })))
    }
}
