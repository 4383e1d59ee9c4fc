//! Mercado Pago's notifications name an object and hold no state, so each has its object fetched, as a snapshot.

use futures_util::future::BoxFuture;
use hookonce_ingest::json::text_at;
use hookonce_schemas::config;
use hookonce_schemas::envelope::{Envelope, Event, Rank};
use hookonce_schemas::names::sha256_hex;
use hookonce_schemas::time;

use super::contract::{Api, bearer, segment};
use crate::Error;
use crate::client::{Ask, Dialect};
use crate::reach::Reach;

/// A notification's `type`, and where its objects are.
const KINDS: [(&str, &str); 7] = [
    ("payment", "/v1/payments"),
    ("order", "/v1/orders"),
    ("subscription_preapproval", "/preapproval"),
    ("subscription_preapproval_plan", "/preapproval_plan"),
    ("subscription_authorized_payment", "/authorized_payments"),
    ("topic_merchant_order_wh", "/merchant_orders"),
    ("topic_chargebacks_wh", "/v1/chargebacks"),
];

struct MercadoPago;

pub fn build(api: &config::Api) -> Result<(Box<dyn Api>, Dialect), String> {
    let dialect =
        Dialect { url: "https://api.mercadopago.com".to_owned(), access: bearer(api)?, rate: 10.0, read: |_| None };
    Ok((Box::new(MercadoPago), dialect))
}

impl Api for MercadoPago {
    /// It is ordered by the moment of its fetch. The object has its time of change, so no two states share an ID.
    fn fetch<'a>(&'a self, hint: &'a Event, reach: Reach<'a>) -> BoxFuture<'a, Result<Option<Event>, Error>> {
        Box::pin(async move {
            let told = text_at(&String::from_utf8_lossy(&hint.body), &["type"]);
            let kind = KINDS.iter().find(|(name, _)| told.as_deref() == Some(name));
            let Some(((kind, path), id)) = kind.zip(hint.envelope.entity.as_deref().and_then(segment)) else {
                return Ok(None);
            };
            let Some(object) = reach.client.send(&Ask::new(format!("{path}/{id}"))).await?.found()? else {
                return Ok(None);
            };
            let identity = format!("snapshot:{id}:{}", &sha256_hex(&object.body)[..24]);
            let envelope = Envelope {
                entity: Some(id.to_owned()),
                rank: Rank::Snapshot,
                ..Envelope::new(reach.source.name(), identity, format!("{kind}.snapshot"), time::now())
            };
            Ok(Some(Event::new(envelope, [], object.body.into())))
        })
    }
}
