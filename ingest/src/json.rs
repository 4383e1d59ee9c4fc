//! Looking into a body whose shape is a provider's own, with every value kept as it was written.

use std::borrow::Cow;
use std::fmt;

use hookonce_schemas::names::sha256_hex;
use hookonce_schemas::value::Value;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

/// Where a name stands twice the last one counts, as it does for selectors.
pub fn at<'a>(json: &'a str, path: &[&str]) -> Option<&'a str> {
    path.iter().try_fold(json, |json, name| members(json, [name])[0])
}

/// Several members of an object in one pass. It keeps no others, since the body may not be verified yet.
pub(crate) fn members<'a, const N: usize>(json: &'a str, names: [&str; N]) -> [Option<&'a str>; N] {
    struct Members<'n, const N: usize>([&'n str; N]);
    impl<'a, const N: usize> Visitor<'a> for Members<'_, N> {
        type Value = [Option<&'a str>; N];

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
            let mut found = [None; N];
            while let Some((name, value)) = map.next_entry::<Cow<str>, &RawValue>()? {
                self.0.iter().position(|it| *it == name).into_iter().for_each(|at| found[at] = Some(value.get()));
            }
            Ok(found)
        }
    }
    let mut reader = serde_json::Deserializer::from_str(json);
    reader.deserialize_map(Members(names)).ok().filter(|_| reader.end().is_ok()).unwrap_or([None; N])
}

/// The length of a list, which takes no memory to find.
pub(crate) fn length(json: &str) -> usize {
    serde_json::from_str::<Vec<IgnoredAny>>(json).map_or(0, |items| items.len())
}

pub fn text_at(json: &str, path: &[&str]) -> Option<String> {
    Some(Value::from_json(at(json, path)?).text()?.into_owned())
}

pub fn items_at<'a>(json: &'a str, path: &[&str]) -> Vec<&'a str> {
    at(json, path).and_then(|list| Value::from_json(list).items()).unwrap_or_default()
}

/// The JSON with another value in place of the one at this path, and every other byte as it was.
pub(crate) fn replace(json: &str, path: &[&str], value: &str) -> Option<String> {
    let old = at(json, path)?;
    let start = old.as_ptr().addr() - json.as_ptr().addr();
    Some([&json[..start], value, &json[start + old.len()..]].concat())
}

pub(crate) fn is_object_or_list(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[']) && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// The same for every way of writing one JSON value.
pub(crate) fn content_hash(json: &str) -> Option<String> {
    let mut value: serde_json::Value = serde_json::from_str(json).ok()?;
    value.sort_all_objects();
    Some(sha256_hex(value.to_string()))
}
