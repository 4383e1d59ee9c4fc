//! From a form to JSON, with nothing lost. Pure.

use indexmap::IndexMap;
use percent_encoding::percent_decode;
use serde_json::Value;

use crate::quirks::Item;

/// The bytes tell a form from JSON, since the content type is not signed.
pub fn is_form(body: &[u8]) -> bool {
    body.first().is_some_and(u8::is_ascii_alphanumeric) && body.contains(&b'=')
}

/// A name that stands several times gives a list. Beside a `payload`, the other fields become headers.
pub fn open(body: &[u8]) -> Result<Item, String> {
    if percent_decode(body).decode_utf8().is_err() {
        return Err("the form is not UTF-8; have its sender use that".to_owned());
    }
    let mut fields = form_urlencoded::parse(body).peekable();
    let (payload, mut by_name) = (fields.next_if(|(name, _)| name == "payload"), IndexMap::<_, Vec<_>>::new());
    fields.for_each(|(name, value)| by_name.entry(name).or_default().push(value));
    let whole = by_name.iter().map(|(name, values)| match &values[..] {
        [one] => (&**name, Value::from(&**one)),
        _ => (&**name, values.iter().map(|it| &**it).collect()),
    });
    if let Some((_, json)) = payload {
        let header = |(name, value): (&str, Value)| {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            (format!("form-{}", name.to_lowercase()), Some(text))
        };
        return Ok(Item { context: whole.map(header).collect(), ..Item::of(json.into_owned()) });
    }
    let lasts = || Value::from_iter(by_name.iter().map(|(name, values)| (&**name, values.last().map(|it| &**it))));
    let former_body = by_name.values().any(|it| it.len() > 1).then(|| lasts().to_string());
    Ok(Item { former_body, ..Item::of(Value::from_iter(whole).to_string()) })
}
