//! A source's `api`, and a consumer's `ask`: how to learn what the provider never delivered.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Moment, OneOrMany, Secret, Span};

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Api {
    /// The API's address, for a sandbox or a proxy. Credentials go to no other host. Default: the provider's live API.
    pub url: Option<String>,
    /// The API key, for Stripe, GitHub, Shopify, Paystack, Mollie and Mercado Pago.
    pub token: Option<Secret>,
    /// The client ID of GoPay, or of a GitHub or Shopify app; or M-Pesa's consumer key.
    pub client_id: Option<Secret>,
    /// The client secret of GoPay or of a Shopify app, or M-Pesa's consumer secret.
    pub client_secret: Option<Secret>,
    /// The private key of a GitHub or Shopify app, in PEM.
    pub private_key: Option<Secret>,
    /// For Shopify: the ID under which that key is registered.
    pub key_id: Option<String>,
    /// How often the provider is asked. Default: 10m. For Stripe, that is multiplied by the number of lists that are
    /// read.
    pub poll_every: Option<Span>,
    /// How far each poll reaches back into the one before. Default: 10m.
    pub overlap: Option<Span>,
    /// Nothing older is asked for. Default: the first start.
    pub since: Option<Moment>,
    /// The most requests a second, for all tenants together. Default: 8 for Paystack, 4 for M-Pesa, 1 for one Shopify shop, 20 for GoPay, and 10 for
    /// the others.
    pub rate: Option<f64>,
    /// Only polled events of these types are kept. A `*` stands for anything. Default: all.
    pub types: Option<OneOrMany<String>>,
    /// For Stripe: the connected accounts to poll too, or an organization's accounts.
    #[serde(default)]
    pub accounts: OneOrMany<String>,
    /// For Stripe: whether to poll thin events too.
    pub thin: bool,
    /// For GitHub: the hook's path, such as `repos/owner/name/hooks/12` or `orgs/name/hooks/12`.
    pub hook: Option<String>,
    /// For Shopify: the shop, such as `name.myshopify.com`.
    pub shop: Option<String>,
    /// For Shopify: what to poll. Default: orders.
    pub objects: Option<OneOrMany<String>>,
    /// For Shopify with `tenants`: the GraphQL fields to read of each of `objects`. Default: the main ones, with no lists.
    pub fields: IndexMap<String, String>,
    /// The API version. It should be that of the webhooks. Stripe uses it for what is fetched, and not for its lists
    /// of events.
    pub version: Option<String>,
    /// For GoPay: your GoID. Payments to any other are dropped.
    pub goid: Option<Identifier>,
    /// For M-Pesa: the paybill or till.
    pub shortcode: Option<Identifier>,
    /// For M-Pesa: the passkey, to ask about STK pushes.
    pub passkey: Option<Secret>,
    /// For M-Pesa: whether to poll C2B payments. The shortcode must be registered for that. Default: true.
    pub pull: Option<bool>,
    /// For M-Pesa: whether a pulled time that ends in Z is in UTC. Otherwise it is Nairobi's time.
    pub pull_in_utc: bool,
    /// These settings are one tenant's, and `accounts` holds all that is polled for it.
    #[serde(skip)]
    pub is_only_for_accounts: bool,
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
    /// A `SELECT` whose first column gives the provider's IDs of the payments that are still open. For a source with
    /// `tenants`, a column `tenant` says whose each is.
    pub sql: String,
    /// How often the query runs.
    #[serde(default = "Ask::default_every")]
    pub every: Span,
}

impl Ask {
    fn default_every() -> Span {
        Span::seconds(300)
    }
}
