//! What a selector finds: a piece of JSON with its original text, or a part of the envelope.

use std::borrow::Cow;

use crate::decimal::Decimal;
use crate::time::{self, Time};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value<'a> {
    Null,
    /// Valid JSON other than `null`, as it was written.
    Json(&'a str),
    Text(&'a str),
    Time(Time),
}

impl<'a> Value<'a> {
    pub fn from_json(raw: &'a str) -> Self {
        if raw == "null" { Self::Null } else { Self::Json(raw) }
    }

    /// A string's characters, a number's digits, or the JSON of a list or an object.
    /// `None` for null, and for a string with half of a surrogate pair, which is no text.
    pub fn text(self) -> Option<Cow<'a, str>> {
        match self {
            Self::Null => None,
            Self::Text(text) => Some(text.into()),
            Self::Time(at) => Some(time::format(at).into()),
            Self::Json(raw) if !raw.starts_with('"') => Some(raw.into()),
            Self::Json(raw) if !raw.contains('\\') => Some(raw[1..raw.len() - 1].into()),
            Self::Json(raw) => serde_json::from_str::<String>(raw).ok().map(Cow::Owned),
        }
    }

    pub fn json(self) -> Cow<'a, str> {
        match self {
            Self::Null => "null".into(),
            Self::Json(raw) => raw.into(),
            _ => serde_json::Value::from(self.text()).to_string().into(),
        }
    }

    pub fn time(self) -> Option<Time> {
        match self {
            Self::Time(at) => Some(at),
            _ => time::parse(&self.text()?),
        }
    }

    /// The elements, if this is a list.
    pub fn items(self) -> Option<Vec<&'a str>> {
        let Self::Json(raw) = self else { return None };
        let items: Vec<&serde_json::value::RawValue> = serde_json::from_str(raw).ok()?;
        Some(items.into_iter().map(|item| item.get()).collect())
    }
}

/// What a column can hold.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shape {
    Text,
    Integer,
    /// Also as a string, in which Stripe writes decimals.
    Number,
    Boolean,
    /// Unix seconds.
    Time,
    List,
    Any,
}

impl Shape {
    /// Null has every shape.
    pub fn fits(self, value: Value<'_>) -> bool {
        let Value::Json(raw) = value else { return true };
        match self {
            Self::Text => raw.starts_with('"'),
            Self::Integer => raw.parse::<i64>().is_ok(),
            Self::Number => {
                !raw.contains(['e', 'E'])
                    && value.text().is_some_and(|it| it.len() < 64 && Decimal::parse(&it).is_some())
            }
            Self::Boolean => raw == "true" || raw == "false",
            Self::Time => raw.parse().is_ok_and(|seconds: i64| (0..=LAST_SECOND).contains(&seconds)),
            Self::List => raw.starts_with('['),
            Self::Any => true,
        }
    }
}

/// Of the year 9999.
const LAST_SECOND: i64 = 253_402_300_799;
