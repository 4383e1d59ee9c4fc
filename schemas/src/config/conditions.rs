//! `when`: selectors, each with what it must be.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::units::scalar_text;
use crate::decimal::Decimal;
use crate::envelope::Event;
use crate::extract::Extractor;
use crate::names::excerpt;
use crate::selector::{Scope, Selector};
use crate::value::Value;

/// Selectors, each with what it must be.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
#[schemars(with = "IndexMap<String, serde_json::Value>")]
pub struct Conditions(Vec<(Selector, Condition)>);

#[derive(Debug, Clone, Deserialize, Serialize)]
#[serde(try_from = "serde_json::Value")]
pub enum Condition {
    /// Each as text, and whether it was written as a number.
    OneOf(Vec<(String, bool)>),
    /// There and not null.
    Present(bool),
}

impl Conditions {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        self.0.iter().map(|(selector, _)| selector)
    }

    /// The values that this selector must be one of.
    pub fn choices_of(&self, wanted: Selector) -> impl Iterator<Item = &str> {
        let conditions = self.0.iter().filter(move |(selector, _)| *selector == wanted);
        let choices =
            conditions.filter_map(|(_, it)| if let Condition::OneOf(choices) = it { Some(choices) } else { None });
        choices.flatten().map(|(choice, _)| choice.as_str())
    }

    pub fn hold<'a>(&'a self, scope: Scope<'_, 'a>) -> bool {
        self.0.iter().all(|(selector, condition)| condition.holds(selector.select(scope).unwrap_or(Value::Null)))
    }

    /// The first that does not hold, as a clause for people.
    pub fn why_not(&self, event: &Event) -> Option<String> {
        let extractor = Extractor::new(self.selectors().flat_map(Selector::body_paths));
        let body = extractor.walk(&event.body).ok()?;
        self.0.iter().find_map(|(selector, condition)| {
            let value = selector.select(Scope::of(event, &body)).unwrap_or(Value::Null);
            let found = if value == Value::Null { "absent".to_owned() } else { excerpt(&value.json()) };
            (!condition.holds(value))
                .then(|| format!("its `when` does not hold: {selector} is {found}, and must be {condition}"))
        })
    }
}

impl FromIterator<(Selector, Condition)> for Conditions {
    fn from_iter<I: IntoIterator<Item = (Selector, Condition)>>(all: I) -> Self {
        Self(all.into_iter().collect())
    }
}

impl Condition {
    fn holds(&self, value: Value<'_>) -> bool {
        match self {
            Self::Present(wanted) => (value != Value::Null) == *wanted,
            Self::OneOf(choices) => value.text().is_some_and(|text| {
                let same_number =
                    |choice: &str| Decimal::parse(&text).is_some_and(|it| Some(it) == Decimal::parse(choice));
                choices.iter().any(|(choice, is_number)| *choice == text || *is_number && same_number(choice))
            }),
        }
    }
}

impl std::fmt::Display for Condition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Present(wanted) => f.write_str(if *wanted { "present" } else { "absent" }),
            Self::OneOf(choices) => f.write_str(&Vec::from_iter(choices.iter().map(|it| it.0.as_str())).join(" or ")),
        }
    }
}

impl<'de> Deserialize<'de> for Conditions {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = IndexMap::<String, Condition>::deserialize(deserializer)?;
        let parsed = written.into_iter().map(|(selector, condition)| Ok((Selector::parse(&selector)?, condition)));
        parsed.collect::<Result<_, String>>().map(Self).map_err(serde::de::Error::custom)
    }
}

impl TryFrom<serde_json::Value> for Condition {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> Result<Self, Self::Error> {
        let choice = |value: &serde_json::Value| Some((scalar_text(value)?, value.is_number()));
        let condition = match &value {
            serde_json::Value::Object(table) if table.len() == 1 => {
                table.get("present").and_then(|wanted| wanted.as_bool()).map(Self::Present)
            }
            serde_json::Value::Array(list) if !list.is_empty() => {
                list.iter().map(choice).collect::<Option<_>>().map(Self::OneOf)
            }
            one => choice(one).map(|one| Self::OneOf(vec![one])),
        };
        condition.ok_or("a condition is a value, a list of values, or { present = true }")
    }
}
