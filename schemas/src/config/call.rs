//! A handler's `call`, and `[consumers.<name>.destinations.<name>]`, where it goes.

use std::num::NonZeroU16;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{OneOrMany, Place, Secret, Span};
use crate::template::Template;

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Call {
    /// The name of one of the consumer's destinations.
    pub to: String,
    /// The HTTP method.
    #[serde(default)]
    pub method: Method,
    /// What is added to the destination's URL. It may end in a query, and `{name}` stands for a field.
    #[serde(default)]
    #[schemars(extend("default" = ""))]
    pub path: Template,
    /// The idempotency key, of up to 255 bytes. `{name}` stands for a field. Default: a UUID made from the consumer,
    /// the handler, and the `once_per` values or else the event's identity.
    pub key: Option<Template>,
    /// The fields that the body holds. Default: all.
    pub body: Option<Vec<String>>,
    /// How the body is written. `original` is the event's own body. Default: json, or original for a handler without
    /// fields.
    pub format: Option<Format>,
    /// More headers, in which `{name}` stands for a field. They are written at each attempt, and never stored.
    #[serde(default)]
    pub headers: IndexMap<String, Template>,
    /// SQL that runs when the call has succeeded. It may use `:status`, `:response` and the fields.
    pub on_success: Option<String>,
    /// SQL that runs when the receiver has refused the call. It has the same parameters.
    pub on_failure: Option<String>,
}

impl Call {
    /// The parameters that `on_success` and `on_failure` have beside the fields.
    pub const STATUS: &str = "status";
    pub const RESPONSE: &str = "response";
}

#[derive(Debug, Clone, Copy, PartialEq, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Method {
    #[default]
    #[serde(alias = "post")]
    Post,
    #[serde(alias = "put")]
    Put,
    #[serde(alias = "patch")]
    Patch,
    #[serde(alias = "delete")]
    Delete,
}

impl Method {
    pub fn name(self) -> &'static str {
        ["POST", "PUT", "PATCH", "DELETE"][self as usize]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Json,
    Form,
    /// The event's own body, with its envelope in CloudEvents headers.
    Original,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Destination {
    /// Where calls go. No event can change its host.
    pub url: Option<Secret>,
    /// Headers that are sent with every call.
    #[serde(default)]
    pub headers: IndexMap<String, Secret>,
    /// Signs calls as Standard Webhooks does. It is `whsec_` and base64. Give several during a rotation. Default: calls
    /// are not signed.
    #[serde(default)]
    pub secret: OneOrMany<Secret>,
    /// How long one attempt may take, from connecting to the end of the reply. Connecting may take half of it.
    #[serde(default = "Destination::default_timeout")]
    pub timeout: Span,
    /// The most calls under way at once, over all processes.
    #[serde(default = "Destination::default_concurrency")]
    pub concurrency: NonZeroU16,
    /// The most attempts a second, over all processes. Default: no limit.
    pub rate: Option<f64>,
    /// How long the receiver remembers a key. Retries stop before that. It is a day for Stripe, and 6 hours for
    /// PayPal's orders.
    #[serde(default = "Destination::default_key_lifetime")]
    pub key_lifetime: Span,
    /// The header that carries the key, such as `PayPal-Request-Id`.
    #[serde(default = "Destination::default_key_header")]
    pub key_header: String,
    #[serde(skip)]
    pub place: Place,
}

impl Destination {
    pub(super) fn at(url: Secret, secret: Option<Secret>, timeout: Span, place: Place) -> Self {
        Self {
            url: Some(url),
            headers: IndexMap::new(),
            secret: OneOrMany(secret.into_iter().collect()),
            timeout,
            concurrency: NonZeroU16::MIN,
            rate: None,
            key_lifetime: Self::default_key_lifetime(),
            key_header: Self::default_key_header(),
            place,
        }
    }

    fn default_timeout() -> Span {
        Span::seconds(30)
    }

    fn default_concurrency() -> NonZeroU16 {
        const { NonZeroU16::new(32).unwrap() }
    }

    fn default_key_lifetime() -> Span {
        Span::seconds(86_400)
    }

    fn default_key_header() -> String {
        "Idempotency-Key".to_owned()
    }
}
