//! `[sources.<name>]`: who sends webhooks, and how they are verified and identified. A provider's preset is
//! written in the same keys, and fills in those that the source leaves out.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Api, Conditions, ListPath, Network, OneOrMany, Place, Secret, Size, Span, Zone};
use crate::selector::Selector;
use crate::template::Template;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// A preset's name, such as "stripe", or "custom".
    pub provider: String,
    /// Any one of them verifies a request. For a provider that signs nothing, each is a token in the path.
    #[serde(default)]
    pub secrets: OneOrMany<Secret>,
    /// How a custom source signs.
    pub signature: Option<Signature>,
    /// For a custom source that sends the secret itself in a header.
    pub token: Option<Token>,
    /// Required of every request, beside any signature.
    pub basic_auth: Option<BasicAuth>,
    /// Addresses or networks that requests must come from.
    #[serde(default)]
    pub allow: OneOrMany<Network>,
    /// The URL that the provider was given, for schemes that sign it. Default: from `ingest.public_url`.
    pub public_url: Option<String>,
    /// How old a signed timestamp may be.
    #[serde(default = "Source::default_tolerance")]
    pub tolerance: Span,
    /// The endpoint ID that Standard Webhooks' v2a signatures cover.
    pub endpoint_id: Option<String>,
    /// What Meta must present when it subscribes.
    pub verify_token: Option<Secret>,

    /// Handlers are given only events of this mode.
    pub mode: Option<Mode>,
    /// What marks a request as a test, for `mode`.
    pub test_when: Option<Conditions>,
    /// Reads a form: as the JSON in its field `payload`, or else as an object of its fields.
    pub form: Option<bool>,
    /// The list in a request of which each item is an event, such as "$[*]".
    pub batch: Option<ListPath>,
    /// The body of a 200.
    pub reply: Option<String>,

    /// The event's identity. A list is joined.
    pub id: Option<OneOrMany<Selector>>,
    /// The event's type. A list is joined with dots.
    #[serde(rename = "type")]
    pub event_type: Option<OneOrMany<Selector>>,
    /// The thing that the event is about: the record's key. A list is joined.
    pub entity: Option<OneOrMany<Selector>>,
    /// The account or shop, where one source serves several. An ID need only be unique within it.
    pub account: Option<Selector>,
    /// When the event happened: unix seconds, or a date and time with a zone.
    pub time: Option<Selector>,
    /// What a time that is a number counts.
    pub time_unit: Option<TimeUnit>,
    /// The zone of a time that names none, such as "+03:00".
    pub time_zone: Option<Zone>,
    /// A number or a time that orders events of one version.
    pub sequence: Option<Selector>,
    /// For events whose bodies differ by type. The first that fits counts.
    #[serde(default)]
    pub by_type: Vec<ByType>,

    /// Values that `trace` and the console's search find an event by, beside its ID and its entity.
    #[serde(default)]
    pub search_by: OneOrMany<Selector>,
    /// The provider's API, to ask for what never arrived.
    pub api: Option<Api>,
    /// The console alerts when the source has received nothing for this long.
    pub expect_every: Option<Span>,
    /// The largest body. Default: 5MiB, and 25MiB for GitHub.
    max_body: Option<Size>,
    /// How long the log keeps events, for a topic that hookonce creates.
    #[serde(default = "Source::default_retention")]
    pub retention: Span,
    #[serde(skip)]
    pub place: Place,
    #[serde(skip)]
    pub provider_place: Place,
}

impl Source {
    pub const MAX_BODY_LIMIT: Size = Size::mebibytes(64);
    pub const CUSTOM: &str = "custom";

    pub fn max_body(&self) -> Size {
        self.max_body.unwrap_or(Size::mebibytes(if self.provider == "github" { 25 } else { 5 }))
    }

    /// Each with the key that it stands under.
    pub fn selectors(&self) -> impl Iterator<Item = (&'static str, &Selector)> {
        fn under<'s>(key: &'static str, list: &'s Option<OneOrMany<Selector>>) -> Vec<(&'static str, &'s Selector)> {
            list.iter().flat_map(|list| list.iter()).map(|selector| (key, selector)).collect()
        }
        let lists = [under("id", &self.id), under("type", &self.event_type), under("entity", &self.entity)];
        let singles = [("account", &self.account), ("time", &self.time), ("sequence", &self.sequence)];
        let by_type = self.by_type.iter().flat_map(|it| {
            let singles = it.account.iter().chain(&it.time).map(|selector| ("by_type", selector));
            under("by_type", &it.id).into_iter().chain(under("by_type", &it.entity)).chain(singles)
        });
        let singles = singles.into_iter().filter_map(|(key, selector)| Some((key, selector.as_ref()?)));
        lists.into_iter().flatten().chain(singles).chain(by_type)
    }

    fn default_tolerance() -> Span {
        Span::seconds(300)
    }

    fn default_retention() -> Span {
        Span::seconds(35 * 86_400)
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ByType {
    /// Event types; * stands for anything.
    pub types: OneOrMany<String>,
    pub id: Option<OneOrMany<Selector>>,
    pub entity: Option<OneOrMany<Selector>>,
    pub account: Option<Selector>,
    pub time: Option<Selector>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Live,
    Test,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TimeUnit {
    Seconds,
    Milliseconds,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Token {
    pub header: String,
    /// Text before the secret, such as "Bearer ".
    #[serde(default)]
    pub prefix: String,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BasicAuth {
    pub user: String,
    pub password: Secret,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Signature {
    /// The header that carries the signature, or several of which any may.
    pub header: OneOrMany<String>,
    #[serde(default)]
    pub algorithm: Algorithm,
    #[serde(default)]
    pub encoding: Encoding,
    /// How the secret is written.
    #[serde(default)]
    pub key: KeyEncoding,
    /// What is signed: text with {body} and any {timestamp}, {url} and {header:Name}. Default: "{body}".
    pub signed: Option<Template>,
    /// Text before the signature, such as "sha256=".
    #[serde(default)]
    pub prefix: String,
    /// What stands between the entries of the header.
    #[serde(default = "Signature::default_separator")]
    pub separator: char,
    /// The header that carries {timestamp}, in unix seconds. It must be within the source's `tolerance`.
    pub timestamp_header: Option<String>,
    /// Or the text before it, such as "t=", in an entry beside the signature.
    pub timestamp_prefix: Option<String>,
}

impl Signature {
    fn default_separator() -> char {
        ','
    }
}

#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
pub enum Algorithm {
    #[serde(rename = "hmac-sha1")]
    HmacSha1,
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

#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum KeyEncoding {
    #[default]
    Text,
    Hex,
    Base64,
    /// Text with entities such as &amp;.
    Html,
}
