//! Providers' APIs, a file for each: what can be polled, and what a hint fetches.

mod contract;
mod github;
mod mercado_pago;
mod mpesa;
mod payments;
mod paystack;
mod shopify;
mod stripe;

use hookonce_schemas::{config, snapshot};

pub use contract::{Api, POLL_EVERY};
pub use shopify::graphql::check as check_shopify_app;

use crate::app_key::AppKey;
use crate::client::{Budget, Client, Dialect};

const KNOWN: [&str; 8] =
    ["stripe", "github", "shopify", "paystack", "mpesa", "gopay", "mercado_pago", "mollie_classic"];

pub fn require_one(provider: &str) -> Result<(), String> {
    match provider {
        _ if KNOWN.contains(&provider) => Ok(()),
        "adyen" => Err("Adyen has no API that lists or reads payments; remove api".to_owned()),
        other => Err(format!("hookonce knows no API for {other}; remove api")),
    }
}

/// `key` is `api.private_key`, read. The provider has passed `require_one`.
pub fn build(
    source: &config::Source,
    api: &config::Api,
    key: Option<&AppKey>,
    budget: Budget,
) -> Result<(Box<dyn Api>, Client), String> {
    let (built, mut dialect): (Box<dyn Api>, Dialect) = match source.provider.as_str() {
        "stripe" => stripe::build(api)?,
        "github" => github::build(api, key)?,
        "shopify" if source.tenants.is_some() => shopify::graphql::build(api, key)?,
        "shopify" => shopify::rest::build(api, key)?,
        "paystack" => paystack::build(api)?,
        "mpesa" => mpesa::build(api)?,
        "gopay" => payments::gopay(api)?,
        "mercado_pago" => mercado_pago::build(api)?,
        _ => payments::mollie(api)?,
    };
    dialect.url = api.url.clone().unwrap_or(dialect.url);
    dialect.rate = api.rate.unwrap_or(dialect.rate);
    Ok((built, Client::new(dialect, budget)?))
}

/// What `check` should say of a handler and its source's `api`.
pub fn advice(name: &str, source: &config::Source, handler: &config::Handler) -> Vec<String> {
    let of_shopify = source.api.as_ref().filter(|_| source.provider == "shopify");
    if let Some(api) = of_shopify.filter(|_| source.tenants.is_some()) {
        return Vec::from_iter(shopify::graphql::advice(name, api, handler));
    }
    let of_shape = of_shopify.and_then(|api| shopify::rest::advice(name, api, handler));
    missed_snapshots(name, source, handler).into_iter().chain(of_shape).collect()
}

fn missed_snapshots(name: &str, source: &config::Source, handler: &config::Handler) -> Option<String> {
    let is_polled = source.provider == "shopify";
    if source.api.is_none() || !is_polled && (source.provider != "stripe" || handler.upsert.is_none()) {
        return None;
    }
    if !handler.sees_snapshots() {
        return Some(format!("what {name} never delivers comes as a snapshot, which only an upsert or once_per sees"));
    }
    // A state machine has no ties to settle.
    let transitions =
        handler.states.iter().filter(|_| is_polled).flat_map(|it| &it.transitions).flat_map(|it| it.on.iter());
    let types = handler.wanted_types().filter(|_| is_polled || handler.states.is_none()).into_iter().flatten();
    let wanted = types
        .chain(transitions)
        .filter(|it| !is_polled || source.api.as_ref().is_some_and(|api| shopify::rest::has_snapshots(api, it)));
    let missed = wanted.map(|it| snapshot::type_of(it)).find(|it| !handler.takes(name, it))?;
    // A snapshot shows the object as it is now, and not what an event announced.
    let condition = if handler.acts() { ", if the object as it is now gives the right effect" } else { "" };
    Some(format!("it would miss what the API of {name} says; add \"{missed}\" to its types{condition}"))
}
