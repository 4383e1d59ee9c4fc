//! Finds the values of many paths in one walk over a body, and keeps each as the text that it was.
//!
//! Where an object has a name twice, the last one counts, as in Postgres.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::path::{Path, Step};
use crate::value::Value;

/// The paths, merged into a tree whose root is the first node.
#[derive(Debug, Clone)]
pub struct Extractor {
    nodes: Vec<Node>,
}

#[derive(Debug, Clone, Default)]
struct Node {
    /// The value's own text is needed: a path ends here, or goes on into a list.
    keep: bool,
    /// Sorted by `order`, since a mirror asks an object for hundreds of names.
    children: Vec<(Step, usize)>,
}

/// Lengths settle most comparisons.
fn order(step: &Step) -> Option<(usize, &[u8])> {
    if let Step::Name(name) = step { Some((name.len(), name.as_bytes())) } else { None }
}

impl Node {
    fn named(&self, name: &[u8]) -> Option<usize> {
        let at = self.children.binary_search_by_key(&Some((name.len(), name)), |(step, _)| order(step)).ok()?;
        Some(self.children[at].1)
    }
}

pub struct Found<'a> {
    extractor: &'a Extractor,
    values: Vec<Option<&'a str>>,
}

/// Says where the body went wrong and never what it holds, so that it can be logged.
#[derive(Debug, thiserror::Error)]
pub enum Unparsable {
    #[error("the body is not UTF-8")]
    NotUtf8,
    #[error("the body is not JSON: {0}")]
    NotJson(#[from] serde_json::Error),
}

impl Unparsable {
    /// What the parser said, without the claim that the body is not JSON.
    pub fn particulars(&self) -> String {
        if let Self::NotJson(error) = self { error.to_string() } else { self.to_string() }
    }
}

impl Extractor {
    /// Whether the body is JSON. A walk can fail even so: at a string or a number that a path leads into, and that
    /// no program can hold.
    pub fn check(body: &[u8]) -> Result<(), Unparsable> {
        Ok(serde_json::from_str::<IgnoredAny>(body_text(body)?).map(drop)?)
    }

    pub fn new<'p>(paths: impl IntoIterator<Item = &'p Path>) -> Self {
        let mut tree = Self { nodes: vec![Node::default()] };
        for path in paths {
            let mut at = 0;
            for step in &path.steps {
                tree.nodes[at].keep |= !matches!(step, Step::Name(_));
                at = tree.child(at, step).unwrap_or_else(|| {
                    let new = tree.nodes.len();
                    tree.nodes.push(Node::default());
                    let children = &mut tree.nodes[at].children;
                    children.insert(
                        children.partition_point(|(known, _)| order(known) <= order(step)),
                        (step.clone(), new),
                    );
                    new
                });
            }
            tree.nodes[at].keep = true;
        }
        tree
    }

    /// Also proves that the whole body is JSON.
    pub fn walk<'a>(&'a self, body: &'a [u8]) -> Result<Found<'a>, Unparsable> {
        let mut found = Found { extractor: self, values: vec![None; self.nodes.len()] };
        let mut json = serde_json::Deserializer::from_str(body_text(body)?);
        Walk { found: &mut found, at: 0 }.deserialize(&mut json)?;
        json.end()?;
        Ok(found)
    }

    fn child(&self, at: usize, step: &Step) -> Option<usize> {
        match step {
            Step::Name(name) => self.nodes[at].named(name.as_bytes()),
            _ => self.nodes[at].children.iter().find(|(known, _)| known == step).map(|(_, child)| *child),
        }
    }
}

/// A body as text, less a byte-order mark and the space around it.
pub fn body_text(body: &[u8]) -> Result<&str, Unparsable> {
    let text = std::str::from_utf8(body).map_err(|_| Unparsable::NotUtf8)?;
    Ok(text.trim_start_matches('\u{feff}').trim_ascii())
}

impl<'a> Found<'a> {
    /// `None` if the body lacks it. The path must be one that the extractor was built with.
    pub fn get(&self, path: &Path) -> Option<Value<'a>> {
        let at = path.steps.iter().try_fold(0, |at, step| self.extractor.child(at, step))?;
        self.values[at].map(Value::from_json)
    }

    fn forget(&mut self, at: usize) {
        self.values[at] = None;
        for (_, child) in &self.extractor.nodes[at].children {
            self.forget(*child);
        }
    }

    fn keep(&mut self, at: usize, raw: &'a str) -> serde_json::Result<()> {
        self.values[at] = Some(raw);
        let children = &self.extractor.nodes[at].children;
        if children.is_empty() {
            return Ok(());
        }
        if raw.starts_with('{') {
            return serde_json::Deserializer::from_str(raw).deserialize_map(Walk { found: self, at });
        }
        let items = Value::Json(raw).items().unwrap_or_default();
        for (step, child) in children {
            if let Some(item) = choose(&items, step) {
                self.keep(*child, item)?;
            }
        }
        Ok(())
    }
}

fn choose<'a>(items: &[&'a str], step: &Step) -> Option<&'a str> {
    match step {
        Step::Name(_) => None,
        Step::Index(index) => {
            let from_start = if *index < 0 { items.len() as i64 + index } else { *index };
            items.get(usize::try_from(from_start).ok()?).copied()
        }
        Step::Find { path, equals } => fitting(items, path, equals).next(),
    }
}

/// The items whose value at `path` reads as `equals`.
pub fn fitting<'a>(items: &[&'a str], path: &Path, equals: &str) -> impl Iterator<Item = &'a str> {
    let extractor = Extractor::new([path]);
    items.iter().copied().filter(move |item| {
        let found = extractor.walk(item.as_bytes());
        found.is_ok_and(|found| found.get(path).and_then(Value::text).is_some_and(|text| text == equals))
    })
}

struct Walk<'w, 'a> {
    found: &'w mut Found<'a>,
    at: usize,
}

impl<'a> DeserializeSeed<'a> for Walk<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, json: D) -> Result<(), D::Error> {
        if self.found.extractor.nodes[self.at].keep {
            let raw: &RawValue = de::Deserialize::deserialize(json)?;
            self.found.keep(self.at, raw.get()).map_err(de::Error::custom)
        } else {
            json.deserialize_any(self)
        }
    }
}

/// A path that meets anything but an object simply finds nothing.
macro_rules! ignore_scalars {
    ($($method:ident($($kind:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $kind)?) -> Result<(), E> { Ok(()) })*
    };
}

impl<'a> Visitor<'a> for Walk<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<(), M::Error> {
        let node = &self.found.extractor.nodes[self.at];
        while let Some(child) = map.next_key_seed(ChildByName(node))? {
            match child {
                Some(at) => {
                    self.found.forget(at);
                    map.next_value_seed(Walk { found: self.found, at })?;
                }
                None => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }

    fn visit_seq<S: SeqAccess<'a>>(self, list: S) -> Result<(), S::Error> {
        IgnoredAny.visit_seq(list).map(drop)
    }

    ignore_scalars!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));
}

/// Reads a name as bytes, so that one with a broken escape is passed over and spoils nothing.
struct ChildByName<'n>(&'n Node);

impl<'a> DeserializeSeed<'a> for ChildByName<'_> {
    type Value = Option<usize>;

    fn deserialize<D: Deserializer<'a>>(self, json: D) -> Result<Self::Value, D::Error> {
        json.deserialize_bytes(self)
    }
}

impl Visitor<'_> for ChildByName<'_> {
    type Value = Option<usize>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a name")
    }

    fn visit_bytes<E>(self, name: &[u8]) -> Result<Self::Value, E> {
        Ok(self.0.named(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(body: &str, paths: &[&str]) -> Vec<Option<String>> {
        let paths: Vec<_> = paths.iter().map(|path| Path::parse(path).unwrap()).collect();
        let extractor = Extractor::new(&paths);
        let found = extractor.walk(body.as_bytes()).unwrap();
        paths.iter().map(|path| found.get(path).map(|value| value.json().into_owned())).collect()
    }

    #[test]
    fn finds_each_path_alone_and_all_together() {
        let body = r#"{"id": 123456789012345678901234567890, "price": 10.10, "none": null, "a b": {"c": "\u00e9"},
            "twice": {"x": 1}, "twice": {"y": 2}, "\ud800": 1e999,
            "items": [{"name": "fee", "v": 1}, {"name": "Amount", "v": 2.50}, {"name": 7, "v": 3}]}"#;
        let cases = [
            ("$.id", Some("123456789012345678901234567890")),
            ("$.price", Some("10.10")),
            ("$.none", Some("null")),
            ("$.none.deeper", None),
            ("$.price.deeper", None),
            ("$['a b']", Some(r#"{"c": "\u00e9"}"#)),
            ("$['a b'].c", Some(r#""\u00e9""#)),
            ("$.twice.x", None),
            ("$.twice.y", Some("2")),
            ("$.items[0].v", Some("1")),
            ("$.items[-1].v", Some("3")),
            ("$.items[3]", None),
            ("$.items[-4]", None),
            ("$.items.v", None),
            ("$.items[?@.name=='Amount'].v", Some("2.50")),
            ("$.items[?(@.name == 7)].v", Some("3")),
            ("$.items[?@.name=='other'].v", None),
        ];
        let together = find(body, &cases.map(|(path, _)| path));
        for ((path, expected), found) in cases.iter().zip(together) {
            assert_eq!(found.as_deref(), *expected, "{path} among others");
            assert_eq!(find(body, &[path])[0].as_deref(), *expected, "{path} alone");
        }
    }

    #[test]
    fn survives_deep_nesting_and_a_byte_order_mark() {
        let deep = format!("\u{feff}{{\"a\": {}{}, \"id\": 1}}\r\n", "[".repeat(200_000), "]".repeat(200_000));
        assert_eq!(find(&deep, &["$.id", "$.a.b"]), [Some("1".to_owned()), None]);
    }

    #[test]
    fn refuses_a_body_that_is_not_json_to_its_end() {
        let extractor = Extractor::new(&[Path::parse("$.id").unwrap()]);
        for body in [&b"{\"id\": 1} x"[..], b"{\"id\": 1, ", b"", b"{\"id\": 1, \"b\": \"\xff\"}"] {
            assert!(extractor.walk(body).is_err());
        }
    }

    #[test]
    fn a_wrong_path_says_how_to_mend_it() {
        for (path, hint) in
            [("$.a[*]", "for_each"), ("$..a", "a name must follow"), ("$.a b", "['name']"), ("$[0", "]")]
        {
            assert!(Path::parse(path).unwrap_err().contains(hint), "{path}");
        }
    }
}
