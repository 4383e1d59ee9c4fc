//! `[sources.<name>]`: who sends webhooks, and how they are verified and identified.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{OneOrMany, Place, Secret, Size, Span};
use crate::selector::Selector;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Source {
    pub provider: Provider,
    /// Any one of them verifies a request. Give several during a rotation.
    #[serde(default)]
    #[schemars(!default)]
    pub secrets: OneOrMany<Secret>,
    /// How a custom source signs.
    pub signature: Option<Signature>,
    /// The event's identity. A list is joined.
    pub id: Option<OneOrMany<Selector>>,
    /// The event's type. A list is joined with dots.
    #[serde(rename = "type")]
    pub event_type: Option<OneOrMany<Selector>>,
    /// The thing that the event is about: the record's key. A list is joined.
    pub entity: Option<OneOrMany<Selector>>,
    /// When the event happened: unix seconds, or a date and time with a zone.
    pub time: Option<Selector>,
    /// How old a signed timestamp may be.
    #[serde(default = "Source::default_tolerance")]
    pub tolerance: Span,
    /// The endpoint ID that Standard Webhooks' v2a signatures cover.
    pub endpoint_id: Option<String>,
    /// The largest body. Default: 5MiB, and 25MiB for GitHub.
    max_body: Option<Size>,
    /// How long the log keeps events, for a topic that hookonce creates.
    #[serde(default = "Source::default_retention")]
    pub retention: Span,
    #[serde(skip)]
    pub place: Place,
}

impl Source {
    pub const MAX_BODY_LIMIT: Size = Size::mebibytes(64);

    pub fn max_body(&self) -> Size {
        self.max_body.unwrap_or(Size::mebibytes(if self.provider == Provider::Github { 25 } else { 5 }))
    }

    fn default_tolerance() -> Span {
        Span::seconds(300)
    }

    fn default_retention() -> Span {
        Span::seconds(35 * 86_400)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Provider {
    Stripe,
    Github,
    StandardWebhooks,
    Custom,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Signature {
    /// The header that carries the signature.
    pub header: String,
    #[serde(default)]
    pub algorithm: Algorithm,
    #[serde(default)]
    pub encoding: Encoding,
    /// What is signed: text with {body} and any {header:Name}.
    #[serde(default = "Signature::default_signed")]
    pub signed: String,
    /// Text before the signature, such as "sha256=".
    #[serde(default)]
    pub prefix: String,
}

impl Signature {
    fn default_signed() -> String {
        "{body}".to_owned()
    }
}

#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
pub enum Algorithm {
    #[default]
    #[serde(rename = "hmac-sha256")]
    HmacSha256,
    #[serde(rename = "hmac-sha512")]
    HmacSha512,
}

#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    #[default]
    Hex,
    Base64,
}
