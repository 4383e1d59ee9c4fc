//! A source's `api`, and a consumer's `ask`: how to learn what the provider never delivered.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Moment, OneOrMany, Secret, Span};

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Api {
    /// Default: the provider's live API. Credentials go to no other host.
    pub url: Option<String>,
    /// For Stripe, GitHub, Shopify, Paystack and Mollie.
    pub token: Option<Secret>,
    /// For GoPay, and M-Pesa's consumer key.
    pub client_id: Option<Secret>,
    /// For GoPay, and M-Pesa's consumer secret.
    pub client_secret: Option<Secret>,
    /// Default: 10m; for Stripe, that times the number of lists that it reads.
    pub poll_every: Option<Span>,
    /// How far each poll reaches back into the one before. Default: 10m.
    pub overlap: Option<Span>,
    /// Nothing older is asked for. Default: the first start.
    pub since: Option<Moment>,
    /// The most requests a second. Default: well within the provider's limit.
    pub rate: Option<f64>,
    /// Only polled events of these types are published; * stands for anything.
    pub types: Option<OneOrMany<String>>,
    /// Stripe: connected accounts to poll too.
    #[serde(default)]
    pub accounts: OneOrMany<String>,
    /// Stripe: polls thin events too.
    pub thin: bool,
    /// GitHub: the hook's path, such as "repos/owner/name/hooks/12" or "orgs/name/hooks/12".
    pub hook: Option<String>,
    /// Shopify: such as "name.myshopify.com".
    pub shop: Option<String>,
    /// Shopify: what to poll. Default: "orders".
    pub objects: Option<OneOrMany<String>>,
    /// Shopify's, which should be that of the webhooks; or Stripe's, for what is fetched.
    pub version: Option<String>,
    /// GoPay: payments to any other are dropped.
    pub goid: Option<Identifier>,
    /// M-Pesa: the paybill or till.
    pub shortcode: Option<Identifier>,
    /// M-Pesa: for asking about STK pushes.
    pub passkey: Option<Secret>,
    /// M-Pesa: whether to poll C2B payments, for which the shortcode must be registered. Default: true.
    pub pull: Option<bool>,
    /// M-Pesa: a pulled time that ends in Z is UTC. Default: it is Nairobi's time.
    pub pull_in_utc: bool,
}

/// Digits, with or without quotes.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "serde_json::Value")]
#[schemars(extend("type" = ["string", "integer"]))]
pub struct Identifier(pub String);

impl TryFrom<serde_json::Value> for Identifier {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> Result<Self, Self::Error> {
        super::units::scalar_text(&value).map(Self).ok_or("give a number or text")
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ask {
    /// A SELECT of one column: the provider's IDs of payments that are still open.
    pub sql: String,
    #[serde(default = "Ask::default_every")]
    pub every: Span,
}

impl Ask {
    fn default_every() -> Span {
        Span::seconds(300)
    }
}
