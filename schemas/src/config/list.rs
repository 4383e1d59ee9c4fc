//! Lists in a body: a source's `batch`, and a handler's `for_each`.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use crate::extract::fitting;
use crate::path::Step;
use crate::selector::{Scope, Selector};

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

/// A list, of which a filter at its end takes the items that fit.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct ForEach {
    pub list: Selector,
    pub filter: Option<Step>,
}

impl ForEach {
    /// `None` if the event has no list there.
    pub fn items<'a>(&'a self, scope: Scope<'_, 'a>) -> Option<Vec<&'a str>> {
        let items = self.list.select(scope)?.items()?;
        Some(match &self.filter {
            Some(Step::Find { path, equals }) => fitting(&items, path, equals).collect(),
            _ => items,
        })
    }
}

impl TryFrom<String> for ForEach {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let has_star = text.ends_with("[*]");
        let ListPath(mut list) = text.try_into()?;
        let filter = match &mut list {
            Selector::Body(path) if !has_star => path.steps.pop_if(|step| matches!(step, Step::Find { .. })),
            _ => None,
        };
        Ok(Self { list, filter })
    }
}

/// As it was written, with its filter.
impl fmt::Display for ForEach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.list.fmt(f)
    }
}

impl Serialize for ForEach {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
