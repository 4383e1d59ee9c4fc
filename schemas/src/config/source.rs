//! `[sources.<name>]`: who sends webhooks, and how they are verified and identified. A provider's preset is
//! written in the same keys, and fills in those that the source leaves out.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Api, Conditions, ListPath, Network, OneOrMany, Place, Secret, Size, Span, Zone};
use crate::selector::Selector;
use crate::template::Template;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// The name of a preset, such as `stripe`, or `custom`. Any other key here overrides the preset.
    pub provider: String,
    /// Any one of these verifies a request. For a provider that signs nothing, each is a token in the path:
    /// `/in/<source>/<token>`.
    #[serde(default)]
    pub secrets: OneOrMany<Secret>,
    /// How a custom source signs its requests.
    pub signature: Option<Signature>,
    /// For a custom source that sends the secret itself in a header.
    pub token: Option<Token>,
    /// A user and a password that every request must have, beside any signature.
    pub basic_auth: Option<BasicAuth>,
    /// The addresses or networks that requests must come from. Default: any.
    #[serde(default)]
    pub allow: OneOrMany<Network>,
    /// The URL that the provider was given, if it signs that. Default: `ingest.public_url` and `/in/<source>`.
    pub public_url: Option<String>,
    /// How far a signed timestamp may be from now, in either direction. A preset may have less.
    #[schemars(with = "Span", extend("default" = "5m"))]
    #[serde(default)]
    pub tolerance: Option<Span>,
    /// The endpoint ID that Standard Webhooks' `v2a` signatures cover.
    pub endpoint_id: Option<String>,
    /// What Meta must present when it subscribes.
    pub verify_token: Option<Secret>,

    /// Handlers get only events of this mode. One of the other mode gets its 200, and is stored with the type
    /// `hookonce.other_mode`. Default: both.
    pub mode: Option<Mode>,
    /// What marks a request as a test, for `mode`. It is written like a handler's `when`.
    pub test_when: Option<Conditions>,
    /// Reads a form as the JSON in its field `payload`, or else as an object of its fields. Default: false.
    pub form: Option<bool>,
    /// The list in a request whose items are each an event, such as `$[*]`.
    pub batch: Option<ListPath>,
    /// The body that a 200 is sent with.
    pub reply: Option<String>,

    /// What stays the same when an event is sent again. A list is joined with colons. It may use `@sha256`, the hash of
    /// the body's bytes, or `@json_sha256`, that of its content.
    pub id: Option<OneOrMany<Selector>>,
    /// The event's type. A list is joined with dots.
    #[serde(rename = "type")]
    pub event_type: Option<OneOrMany<Selector>>,
    /// The ID of the thing that the event is about, such as an order. A list is joined with colons.
    pub entity: Option<OneOrMany<Selector>>,
    /// The account or shop, where one source serves several. An event's ID need only be unique within it.
    pub account: Option<Selector>,
    /// When the event happened, as unix seconds or as a date and time with a zone. Default: the time of receipt.
    pub time: Option<Selector>,
    /// What a `time` that is a number counts. Default: seconds.
    pub time_unit: Option<TimeUnit>,
    /// The zone of a `time` that names none, such as `+03:00`.
    pub time_zone: Option<Zone>,
    /// A number or a time that orders events of one version.
    pub sequence: Option<Selector>,
    /// Other selectors for the events whose bodies differ by type. The first entry that fits counts.
    #[serde(default)]
    pub by_type: Vec<ByType>,

    /// Paths or headers whose values find an event in `trace` and in the console's search.
    #[serde(default)]
    pub search_by: OneOrMany<Selector>,
    /// The provider's API. With it, hookonce asks for the events that never arrived.
    pub api: Option<Api>,
    /// The console alerts when the source has received nothing for this long.
    pub expect_every: Option<Span>,
    /// The largest body. Default: 5MiB, and 25MiB for GitHub.
    max_body: Option<Size>,
    /// How long the log keeps events. In Kafka, it counts only when hookonce creates the topic.
    #[serde(default = "Source::default_retention")]
    #[schemars(extend("default" = "35d"))]
    pub retention: Span,
    #[serde(skip)]
    pub place: Place,
    #[serde(skip)]
    pub provider_place: Place,
    /// Another config says how its events are verified and identified. This one knows only its name.
    #[serde(skip)]
    pub is_elsewhere: bool,
}

impl Source {
    pub const MAX_BODY_LIMIT: Size = Size::mebibytes(64);
    pub const CUSTOM: &str = "custom";

    pub fn max_body(&self) -> Size {
        self.max_body.unwrap_or(Size::mebibytes(if self.provider == "github" { 25 } else { 5 }))
    }

    pub fn tolerance(&self) -> Duration {
        self.tolerance.unwrap_or(Span::seconds(300)).0
    }

    /// For a log of hookonce's own, beside this source's.
    pub fn kept_for(self, retention: Duration) -> Self {
        Self { retention: Span(retention), ..self }
    }

    /// Stands for a source that a team's own config only names.
    pub(super) fn elsewhere() -> Self {
        let source = serde_json::from_value(serde_json::json!({ "provider": Self::CUSTOM }));
        Self { is_elsewhere: true, ..source.expect("only the provider has no default") }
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

    fn default_retention() -> Span {
        Span::seconds(35 * 86_400)
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ByType {
    /// The event types that this entry is for. A `*` stands for anything.
    pub types: OneOrMany<String>,
    /// Replaces the source's `id`.
    pub id: Option<OneOrMany<Selector>>,
    /// Replaces the source's `entity`.
    pub entity: Option<OneOrMany<Selector>>,
    /// Replaces the source's `account`.
    pub account: Option<Selector>,
    /// Replaces the source's `time`.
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
    /// The header that carries the secret.
    pub header: String,
    /// Text before the secret, such as `Bearer` and a space.
    #[serde(default)]
    pub prefix: String,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BasicAuth {
    /// The name that the provider was given.
    pub user: String,
    /// Its password.
    pub password: Secret,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Signature {
    /// The header that carries the signature. With a list, any of them may.
    pub header: OneOrMany<String>,
    /// How the signature is made. Default: hmac-sha256.
    #[serde(default)]
    pub algorithm: Algorithm,
    /// How the signature is written. Default: hex.
    #[serde(default)]
    pub encoding: Encoding,
    /// How the secret is written. `html` is text with entities. Default: text.
    #[serde(default)]
    pub key: KeyEncoding,
    /// What is signed. It is text with `{body}` and any of `{timestamp}`, `{url}` and `{header:Name}`. Default:
    /// `{body}`.
    pub signed: Option<Template>,
    /// Text before the signature, such as `sha256=`.
    #[serde(default)]
    pub prefix: String,
    /// What stands between the entries of the header.
    #[serde(default = "Signature::default_separator")]
    pub separator: char,
    /// The header that carries `{timestamp}`, as a unix time. It must be within the source's `tolerance`.
    pub timestamp_header: Option<String>,
    /// The text before `{timestamp}`, such as `t=`, where that stands in the signature's own header.
    pub timestamp_prefix: Option<String>,
    /// The member of the body that has the time of sending, where no header does. It too must be within `tolerance`.
    pub timestamp_member: Option<String>,
    /// What that time counts. Default: seconds.
    pub timestamp_unit: Option<TimeUnit>,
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
