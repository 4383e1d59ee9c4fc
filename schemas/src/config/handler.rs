//! `[consumers.<name>.handlers.<name>]`: which events a handler takes, and what it does with them.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::units::scalar_text;
use super::{Call, Format, OneOrMany, Place, Span};
use crate::decimal::Decimal;
use crate::envelope::OTHER_MODE_TYPE;
use crate::names::glob_matches;
use crate::selector::{Scope, Selector};
use crate::value::Value;

/// The state of an entity that has no row.
pub const NO_STATE: &str = "none";

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Handler {
    /// A source, or a list of them.
    pub source: OneOrMany<String>,
    /// Event types; * stands for anything. Default: all, or with `states` those that have a transition.
    pub types: Option<OneOrMany<String>>,
    /// Selectors that must equal a value, be one of a list, or be { present = true }.
    #[serde(default)]
    #[schemars(!default)]
    pub when: Conditions,
    /// Named values: the columns of `upsert`, the :parameters of `sql`, and the {names} and body of `call`.
    #[serde(default)]
    pub fields: IndexMap<String, Selector>,
    /// Keeps a row at the newest event's values.
    pub upsert: Option<Upsert>,
    /// Statements written for one event, with :field parameters.
    pub sql: Option<String>,
    /// The same as `sql`, from a file.
    #[serde(skip_serializing)]
    pub sql_file: Option<PathBuf>,
    /// Runs `sql` for each item of this list, such as "$.order.lines[*]". All or nothing for the event.
    pub for_each: Option<ListPath>,
    /// What it means when a statement changes nothing. Default: dead for UPDATE, ok for the rest.
    pub on_no_rows: Option<OnNoRows>,
    /// An outbound request, sent after the commit with an idempotency key.
    pub call: Option<Call>,
    /// The name under which the program has added a handler in Rust.
    pub rust: Option<String>,
    /// Whether `sql`, `call` and `rust` run for every distinct event or only for the latest.
    pub apply: Option<Apply>,
    /// What is ordered. Default: the upsert's key, else @entity.
    pub entity: Option<OneOrMany<Selector>>,
    /// What it is ordered by: a number or a time. Default: @time.
    pub version: Option<Selector>,
    /// Orders events of one version by a field.
    pub tie_break: Option<TieBreak>,
    /// `sql`, `call` and `rust` run once for these fields' values, however many events announce them.
    pub once_per: Option<OneOrMany<String>>,
    /// Handlers that name one scope share their `once_per` keys. Default: the handler's first name.
    pub once_scope: Option<String>,
    /// A query; if it gives a row, the event is skipped.
    pub skip_if: Option<String>,
    /// A state machine on a column of the upsert's table.
    pub states: Option<States>,
    /// How long an event may wait before it is a dead letter.
    #[serde(default = "Handler::default_wait_for")]
    pub wait_for: Span,
    /// The handler's former name, whose ledger it keeps.
    #[serde(skip_serializing)]
    pub renamed_from: Option<String>,
    /// Accepts a change of `once_per`, `once_scope`, `entity` or `version`. The refused start gives the text.
    #[serde(default, skip_serializing)]
    pub changed_from: OneOrMany<String>,
    #[serde(skip)]
    pub place: Place,
    /// What `rust` names. Only the consumer knows its type.
    #[serde(skip)]
    pub code: Option<Arc<dyn Any + Send + Sync>>,
}

impl Handler {
    pub fn takes(&self, source: &str, event_type: &str) -> bool {
        let fits = |pattern: &String| glob_matches(pattern, event_type);
        self.source.iter().any(|known| known == source)
            && event_type != OTHER_MODE_TYPE
            && match (&self.types, &self.states) {
                (Some(types), _) => types.iter().any(fits),
                (None, Some(states)) => states.transitions.iter().any(|transition| transition.on.iter().any(fits)),
                (None, None) => true,
            }
    }

    /// Whether it has an effect other than the upsert.
    pub fn acts(&self) -> bool {
        self.sql.is_some() || self.sql_file.is_some() || self.call.is_some() || self.rust.is_some()
    }

    /// A snapshot announces nothing, so it must not reach a handler that acts for each event.
    pub fn sees_snapshots(&self) -> bool {
        self.upsert.is_some() || self.once_per.is_some()
    }

    /// A transition, like the effect of a once key, happens once, whatever announces it.
    pub fn acts_on_snapshots(&self) -> bool {
        self.once_per.is_some() || self.states.is_some() && self.apply == Some(Apply::Latest)
    }

    pub fn call_format(&self) -> Format {
        match &self.call {
            Some(Call { format: Some(format), .. }) => *format,
            Some(Call { body: None, .. }) if self.fields.is_empty() => Format::Original,
            _ => Format::Json,
        }
    }

    /// Whether events of one entity are compared with each other.
    pub fn is_ordered(&self) -> bool {
        self.upsert.is_some() || self.apply == Some(Apply::Latest)
    }

    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        let transitions = self.states.iter().flat_map(|states| &states.transitions);
        let conditions = transitions.map(|transition| &transition.when).chain([&self.when]);
        conditions
            .flat_map(Conditions::selectors)
            .chain(self.fields.values())
            .chain(self.entity.iter().flat_map(|parts| parts.iter()))
            .chain(&self.version)
            .chain(self.for_each.iter().map(|list| &list.0))
    }

    fn default_wait_for() -> Span {
        Span::seconds(86_400)
    }
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Upsert {
    /// The table, as SQL would name it.
    pub table: String,
    /// The fields that identify a row. The table needs a unique index on them.
    pub key: OneOrMany<String>,
    /// Event types that delete the row.
    #[serde(default)]
    pub delete_on: OneOrMany<String>,
    /// What happens when there is no row yet.
    #[serde(default)]
    pub missing: Missing,
    /// A column that gives the version of rows that are older than hookonce.
    pub adopt_version: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Missing {
    #[default]
    Insert,
    /// The application creates the row, and the event waits for it.
    Wait,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnNoRows {
    Ok,
    Wait,
    Dead,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Apply {
    Every,
    Latest,
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TieBreak {
    /// One of `fields`.
    pub field: String,
    /// Its values from earliest to latest. Any other value comes before them all.
    pub order: Vec<String>,
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct States {
    /// The column that holds the state. No row, or NULL, is the state "none".
    pub column: String,
    pub transitions: Vec<Transition>,
    /// Applies an early event at once, where it would wait for the ones before it.
    #[serde(default)]
    pub jump: bool,
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Transition {
    /// Event types; * stands for anything.
    pub on: OneOrMany<String>,
    pub from: OneOrMany<String>,
    pub to: String,
    #[serde(default)]
    #[schemars(!default)]
    pub when: Conditions,
}

/// The selector of a list.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct ListPath(pub Selector);

impl TryFrom<String> for ListPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match Selector::parse(text.strip_suffix("[*]").unwrap_or(&text))? {
            list @ Selector::Body(_) => Ok(Self(list)),
            _ => Err("give the path of a list in the body, such as \"$.order.lines[*]\"".to_owned()),
        }
    }
}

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

    pub fn hold<'a>(&'a self, scope: Scope<'_, 'a>) -> bool {
        self.0.iter().all(|(selector, condition)| {
            let value = selector.select(scope).unwrap_or(Value::Null);
            match condition {
                Condition::Present(wanted) => (value != Value::Null) == *wanted,
                Condition::OneOf(choices) => value.text().is_some_and(|text| {
                    let same_number =
                        |choice: &str| Decimal::parse(&text).is_some_and(|it| Some(it) == Decimal::parse(choice));
                    choices.iter().any(|(choice, is_number)| *choice == text || *is_number && same_number(choice))
                }),
            }
        })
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
