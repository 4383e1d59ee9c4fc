//! An operation as a query or a form. Its JSON Schema says which names there are, and which are not text.
//!
//! An unknown name is refused: a misspelt filter would otherwise widen a change.

use std::borrow::Cow;

use hookonce_schemas::names::suggest;
use schemars::{JsonSchema, schema_for};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::admin::WrongCall;

fn properties<T: JsonSchema>() -> Map<String, Value> {
    schema_for!(T).get("properties").and_then(Value::as_object).cloned().unwrap_or_default()
}

pub fn read<T: DeserializeOwned + JsonSchema>(query: &[u8]) -> Result<T, WrongCall> {
    from_pairs(form_urlencoded::parse(query), &properties::<T>())
}

/// For a page that changes nothing. Links pick up such parameters as `utm_source`, and forms send their empty fields.
pub fn read_known<T: DeserializeOwned + JsonSchema>(query: &[u8]) -> Result<T, WrongCall> {
    let known = properties::<T>();
    from_pairs(
        form_urlencoded::parse(query).filter(|(name, text)| known.contains_key(&**name) && !text.is_empty()),
        &known,
    )
}

fn from_pairs<'q, T: DeserializeOwned>(
    pairs: impl Iterator<Item = (Cow<'q, str>, Cow<'q, str>)>,
    known: &Map<String, Value>,
) -> Result<T, WrongCall> {
    let mut object = Map::new();
    for (name, text) in pairs {
        let kinds = known.get(&*name).map(|schema| schema["type"].to_string()).unwrap_or_default();
        let entry = object.entry(name).or_insert(json!([]));
        match entry.as_array_mut().filter(|_| kinds.contains("array")) {
            Some(list) => list.push(text.into()),
            None if ["integer", "number", "boolean"].iter().any(|kind| kinds.contains(kind)) => {
                *entry = text.parse().unwrap_or(text.into());
            }
            None => *entry = text.into(),
        }
    }
    from_object(object, known)
}

pub fn from_json<T: DeserializeOwned + JsonSchema>(body: &[u8]) -> Result<T, WrongCall> {
    from_object(
        serde_json::from_slice(body).map_err(|error| WrongCall(format!("the body is not a JSON object: {error}")))?,
        &properties::<T>(),
    )
}

fn from_object<T: DeserializeOwned>(object: Map<String, Value>, known: &Map<String, Value>) -> Result<T, WrongCall> {
    if let Some(name) = object.keys().find(|name| !known.contains_key(*name)) {
        return Err(WrongCall(format!("unknown parameter \"{name}\"; {}", suggest(name, known.keys()))));
    }
    let object = Value::Object(object);
    if object.to_string().replace("\\\\", "").contains("\\u0000") {
        return Err(WrongCall("a parameter holds a NUL, which no ID or name can".to_owned()));
    }
    serde_json::from_value(object).map_err(|error| WrongCall(format!("a parameter is wrong: {error}")))
}

pub fn write(operation: &impl Serialize) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    for (name, value) in json!(operation).as_object().into_iter().flatten() {
        for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            match value {
                Value::Null | Value::Bool(false) => continue,
                Value::String(text) => query.append_pair(name, text),
                other => query.append_pair(name, &other.to_string()),
            };
        }
    }
    query.finish()
}
