//! The small types that settings are written in.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::net::IpAddr;
use std::time::Duration;

use chrono::FixedOffset;
use indexmap::IndexMap;
use ipnet::IpNet;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use secrecy::{ExposeSecret, SecretString};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::time::{self, Time};

/// Text that must not be printed.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Secret(#[schemars(with = "String")] SecretString);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into().into())
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.expose() == other.expose()
    }
}

/// A length of time, such as "90s", "10m" or "35d".
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "serde_json::Value")]
#[schemars(extend("type" = "string"))]
pub struct Span(pub Duration);

impl Span {
    /// A century: far enough, and safe to add to any clock.
    pub const MAX: Duration = Duration::from_secs(100 * 366 * 86_400);

    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl TryFrom<serde_json::Value> for Span {
    type Error = String;

    fn try_from(value: serde_json::Value) -> Result<Self, String> {
        value.as_str().map_or_else(|| value.to_string(), str::to_owned).try_into()
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let span = humantime::parse_duration(&text).ok().filter(|span| !span.is_zero() && *span <= Self::MAX);
        span.map(Self)
            .ok_or_else(|| format!("\"{text}\" is not a length of time; write it as \"90s\", \"10m\" or \"35d\""))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Bytes, such as 65536, "512KiB" or "5MiB".
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Deserialize, JsonSchema)]
#[serde(try_from = "serde_json::Value")]
#[schemars(extend("type" = ["string", "integer"]))]
pub struct Size(pub usize);

impl Size {
    pub const fn mebibytes(count: usize) -> Self {
        Self(count << 20)
    }
}

impl TryFrom<serde_json::Value> for Size {
    type Error = String;

    fn try_from(value: serde_json::Value) -> Result<Self, String> {
        const UNITS: [(&str, usize); 8] = [
            ("", 1),
            ("b", 1),
            ("kb", 1_000),
            ("mb", 1_000_000),
            ("gb", 1_000_000_000),
            ("kib", 1 << 10),
            ("mib", 1 << 20),
            ("gib", 1 << 30),
        ];
        let text = scalar_text(&value).unwrap_or_default();
        let (count, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let factor = UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit.trim()));
        let bytes = factor.and_then(|(_, factor)| count.parse::<usize>().ok()?.checked_mul(*factor));
        let bytes = bytes.filter(|bytes| (1..=1 << 31).contains(bytes));
        bytes.map(Self).ok_or_else(|| format!("{value} is not a size up to 2GiB; write it as \"512KiB\" or \"5MiB\""))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_multiple_of(1 << 20) { write!(f, "{}MiB", self.0 >> 20) } else { write!(f, "{} bytes", self.0) }
    }
}

/// An address, or a network such as "192.0.2.0/24".
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Network(#[schemars(with = "String")] pub IpNet);

impl TryFrom<String> for Network {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let network =
            text.trim().parse().ok().or_else(|| Some(text.trim().parse::<IpAddr>().ok()?.to_canonical().into()));
        network.map(Self).ok_or_else(|| format!("\"{text}\" is not an address or a network such as \"192.0.2.0/24\""))
    }
}

/// An offset from UTC, such as "+03:00".
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Zone(#[schemars(with = "String")] pub FixedOffset);

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map(Self).map_err(|_| format!("\"{text}\" is not an offset from UTC such as \"+03:00\""))
    }
}

/// A day in UTC, or a date and time with a zone.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "serde_json::Value")]
#[schemars(extend("type" = "string"))]
pub struct Moment(#[schemars(with = "String")] pub Time);

impl TryFrom<serde_json::Value> for Moment {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> Result<Self, Self::Error> {
        // TOML hands a date without quotes over as a table of one entry.
        let text =
            scalar_text(value.as_object().and_then(|it| it.values().next()).unwrap_or(&value)).unwrap_or_default();
        let time = time::parse(&text).or_else(|| time::parse(&format!("{text}T00:00:00Z")));
        time.map(Self).ok_or("write a day as 2026-01-31, or a time with its zone as 2026-01-31T12:00:00Z")
    }
}

/// A list, whose brackets may be left out around a single entry.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct OneOrMany<T>(pub Vec<T>);

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> std::ops::Deref for OneOrMany<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

// Not `untagged`, which would hide what is wrong with an entry.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Entries<T> {
            type Value = Vec<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string or a list")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
                T::deserialize(text.into_deserializer()).map(|one| vec![one])
            }

            fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<Vec<T>, M::Error> {
                T::deserialize(MapAccessDeserializer::new(map)).map(|one| vec![one])
            }

            fn visit_seq<S: SeqAccess<'de>>(self, list: S) -> Result<Vec<T>, S::Error> {
                let entries = Vec::deserialize(SeqAccessDeserializer::new(list))?;
                if entries.is_empty() {
                    Err(de::Error::custom("the list is empty; fill it or leave it out"))
                } else {
                    Ok(entries)
                }
            }
        }

        deserializer.deserialize_any(Entries(PhantomData)).map(Self)
    }
}

impl<T: JsonSchema> JsonSchema for OneOrMany<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("OneOrMany{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let one = generator.subschema_for::<T>();
        json_schema!({ "anyOf": [one, { "type": "array", "items": one, "minItems": 1 }] })
    }
}

pub(super) fn scalar_text(value: &serde_json::Value) -> Option<String> {
    match value {
        serde_json::Value::String(text) => Some(text.clone()),
        serde_json::Value::Number(_) | serde_json::Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// Kafka's properties. TOML reads a dotted name without quotes as nested tables; this joins it again.
pub(super) fn properties<'de, D: Deserializer<'de>>(deserializer: D) -> Result<IndexMap<String, Secret>, D::Error> {
    let mut pending: Vec<_> = serde_json::Map::deserialize(deserializer)?.into_iter().collect();
    let mut flat = IndexMap::new();
    while let Some((name, value)) = pending.pop() {
        if let serde_json::Value::Object(table) = value {
            pending.extend(table.into_iter().map(|(rest, value)| (format!("{name}.{rest}"), value)));
        } else {
            let text =
                scalar_text(&value).ok_or_else(|| de::Error::custom(format!("\"{name}\" must be text or a number")))?;
            flat.insert(name, Secret::new(text));
        }
    }
    Ok(flat)
}
