//! How a source's requests show who sent them.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Conditions, OneOrMany, Secret};
use crate::selector::Selector;
use crate::template::Template;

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
    #[serde(default)]
    pub header: OneOrMany<String>,
    /// In place of `header`: the member of the body that carries it, as names joined with dots. It is blanked before the
    /// body is stored.
    #[serde(default)]
    pub member: OneOrMany<String>,
    /// How the signature is made. For any but an HMAC, the secrets are public keys. Default: hmac-sha256.
    #[serde(default)]
    pub algorithm: Algorithm,
    /// How the signature is written. Default: hex.
    #[serde(default)]
    pub encoding: Encoding,
    /// How the secret is written. `html` is text with entities, and a public key as text is PEM. Default: text.
    #[serde(default)]
    pub key: KeyEncoding,
    /// Where the public key is fetched from, for a sender that names its certificate in each request.
    pub certificate: Option<Certificate>,
    /// What is signed. It is text with any of `{body}`, `{crc32}` of the body, `{member:a.b}`, `{header:Name}`,
    /// `{timestamp}`, `{url}` and, beside a `certificate`, `{secret}`. Default: `{body}`.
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
    #[serde(rename = "rsa-sha256")]
    RsaSha256,
    #[serde(rename = "ecdsa-sha256")]
    EcdsaSha256,
    #[serde(rename = "ed25519")]
    Ed25519,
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

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Certificate {
    /// The header that has the certificate's URL.
    pub header: String,
    /// The only folders that it is fetched from. Each starts with `https://` and ends with a slash.
    pub under: OneOrMany<String>,
    /// What its common name must be. A `*` stands for anything. Default: any.
    #[serde(default)]
    pub name: OneOrMany<String>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Jwt {
    /// The header that carries the token, with or without `Bearer`.
    pub header: String,
    /// The `https://` URL of the sender's JSON Web Key Set. Its keys are for RS256, ES256 or EdDSA.
    pub key_set: String,
    /// What each of these claims must be. `{url}` stands for `public_url`, and `{secret}` for any of `secrets`.
    #[serde(default)]
    pub claims: IndexMap<String, OneOrMany<String>>,
    /// The claim that has the body's SHA-256, in hex.
    pub body_hash: Option<String>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Handshake {
    /// What marks a verified request as one. It is written like a handler's `when`.
    pub when: Option<Conditions>,
    /// The value that such a request is answered with. Default: nothing.
    pub echo: Option<Selector>,
    /// A request with this query parameter is answered with its value, signed or not.
    pub parameter: Option<String>,
}
