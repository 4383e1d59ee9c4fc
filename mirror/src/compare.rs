//! Whether a row shows an object as Stripe has it. Pure.

use std::collections::BTreeSet;

use hookonce_reconcile::Object;
use hookonce_schemas::decimal::Decimal;
use hookonce_schemas::envelope::{Envelope, Event};
use hookonce_schemas::extract::Extractor;
use hookonce_schemas::mirror::{Column, Kind};
use hookonce_schemas::selector::{Scope, Selector};
use hookonce_schemas::time::{self, Time};
use hookonce_schemas::value::Shape;
use serde_json::Value;

use crate::rows::Row;
use crate::verdict::Problem;

/// These may differ between two reads, or between a read and a webhook, with nothing changed.
const UNSTEADY: [&str; 8] = [
    "hosted_invoice_url",
    "invoice_pdf",
    "receipt_url",
    "pdf",
    "client_secret",
    "next_invoice_sequence",
    "webhooks_delivered_at",
    "livemode",
];

pub struct Comparer {
    kind: &'static Kind,
    own: Columns,
    of_child: Columns,
}

impl Comparer {
    pub fn new(kind: &'static Kind) -> Self {
        Self {
            kind,
            own: Columns::new(&kind.columns),
            of_child: Columns::new(kind.child.as_ref().map_or(&[], |it| &it.columns)),
        }
    }

    pub fn problem(&self, object: &Object, row: Option<&Row>) -> Option<Problem> {
        let is_deleted = row.is_some_and(|row| row.own["deleted"] == true);
        match (row, object.is_gone) {
            (Some(_), true) if !is_deleted => Some(Problem::Deleted),
            (_, true) => None,
            (None, false) => Some(Problem::Missing),
            (Some(row), false) => {
                let parts =
                    Vec::from_iter(is_deleted.then(|| "deleted".to_owned()).into_iter().chain(self.parts(object, row)));
                (!parts.is_empty()).then_some(Problem::Different(parts))
            }
        }
    }

    fn parts(&self, object: &Object, row: &Row) -> BTreeSet<String> {
        let theirs: Value = serde_json::from_str(&object.raw).unwrap_or_default();
        let parents = [&row.own["raw"], &theirs];
        let mut parts = self.own.differences(&row.own, &theirs, [&Value::Null; 2], is_of_its_version(&row.own, object));
        if let Some(child) = &self.kind.child
            && let Some(items) = theirs[&child.member]["data"].as_array()
        {
            let is_right = |item: &Value| {
                let row = row.children.iter().find(|it| it["id"] == item["id"] && it["deleted"] == false);
                row.is_some_and(|it| {
                    self.of_child.differences(it, item, parents, is_of_its_version(it, object)).is_empty()
                })
            };
            parts.extend(
                (items.len() != row.children.len() || !items.iter().all(is_right)).then(|| child.table.clone()),
            );
        }
        parts
    }
}

pub fn is_of_its_version(row: &Value, object: &Object) -> bool {
    object.api_version.as_deref().is_none_or(|it| row["api_version"] == it)
}

/// A table's typed columns, read by the selectors that fill them.
struct Columns {
    all: Vec<(&'static Column, Selector)>,
    extractor: Extractor,
}

impl Columns {
    fn new(columns: &'static [Column]) -> Self {
        let all = Vec::from_iter(columns.iter().map(|it| (it, it.selector("$.own", "$.parent"))));
        Self { extractor: Extractor::new(all.iter().flat_map(|(_, it)| it.body_paths())), all }
    }

    /// `None` where this shape has no such member.
    fn read(&self, own: &Value, parent: &Value) -> Vec<Option<Value>> {
        // Only its plain members are ever asked for, and its list may be long.
        let plain = parent.as_object().into_iter().flatten().filter(|(_, it)| !it.is_object() && !it.is_array());
        let parent = Value::from_iter(plain.map(|(name, it)| (name.as_str(), it.clone())));
        let envelope = Envelope::new("", String::new(), String::new(), Time::UNIX_EPOCH);
        let event = Event::new(envelope, [], format!(r#"{{"own":{own},"parent":{parent}}}"#).into());
        let Ok(found) = self.extractor.walk(&event.body) else { return vec![None; self.all.len()] };
        let scope = Scope::of(&event, &found);
        self.all.iter().map(|(_, it)| serde_json::from_str(&it.select(scope)?.json()).ok()).collect()
    }

    /// `parents` are the row's and Stripe's. Two API versions can be compared only in the columns that both fill.
    fn differences(&self, row: &Value, theirs: &Value, parents: [&Value; 2], is_one_version: bool) -> BTreeSet<String> {
        let values = self.read(&row["raw"], parents[0]).into_iter().zip(self.read(theirs, parents[1]));
        let wrong = self.all.iter().zip(values).filter(|((column, _), (ours, theirs))| {
            let is_comparable = is_one_version
                || ours.is_some() && theirs.is_some() && (column.shape() != Shape::Any || column.name == "metadata");
            let expected = if is_comparable && !UNSTEADY.contains(&&*column.name) { theirs } else { ours };
            !holds(column.shape(), &row[&column.name], expected.as_ref().unwrap_or(&Value::Null))
        });
        let mut names = BTreeSet::from_iter(wrong.map(|((column, _), _)| column.name.clone()));
        let members = [&row["raw"], theirs].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys());
        let differing = members.filter(|name| is_one_version && !is_same_member(name, &row["raw"], theirs));
        let unnamed = Vec::from_iter(differing.filter(|name| !names.contains(*name)).map(|name| format!("raw.{name}")));
        names.extend(unnamed);
        names
    }
}

fn holds(shape: Shape, cell: &Value, expected: &Value) -> bool {
    let text = |it: &Value| it.as_str().map_or_else(|| it.to_string(), str::to_owned);
    match shape {
        _ if cell.is_null() || expected.is_null() => cell == expected,
        Shape::Time => time::parse(&text(cell)) == time::parse(&text(expected)),
        Shape::Number => text(cell).parse::<f64>().ok() == text(expected).parse().ok(),
        _ => is_same(cell, expected),
    }
}

fn is_same_member(name: &str, ours: &Value, theirs: &Value) -> bool {
    UNSTEADY.contains(&name) || is_same(&ours[name], &theirs[name])
}

/// Another object within this one changes with no event about this one, so only its ID counts. A list within it is cut
/// short or left out as Stripe sees fit.
fn is_same(ours: &Value, theirs: &Value) -> bool {
    let reference =
        |it: &'_ Value| if it["object"].is_string() && it["id"].is_string() { it["id"].clone() } else { Value::Null };
    match (ours, theirs) {
        _ if ours["object"] == "list" || theirs["object"] == "list" => true,
        _ if !reference(ours).is_null() => reference(ours) == reference(theirs) || reference(ours) == *theirs,
        _ if !reference(theirs).is_null() => reference(theirs) == *ours,
        (Value::Object(own), Value::Object(other)) => {
            own.keys().chain(other.keys()).all(|it| is_same_member(it, ours, theirs))
        }
        (Value::Array(own), Value::Array(other)) => {
            own.len() == other.len() && own.iter().zip(other).all(|(a, b)| is_same(a, b))
        }
        (Value::Number(own), Value::Number(other)) => {
            Decimal::parse(&own.to_string()) == Decimal::parse(&other.to_string())
        }
        _ => ours == theirs,
    }
}
