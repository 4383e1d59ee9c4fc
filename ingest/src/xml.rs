//! From XML as Rails writes it to JSON: an element with children is an object, and its `type` or `nil` says the rest.
//! Pure. It expands no entity that a document declares.

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use serde_json::{Map, Value};

const DEPTH_MAX: usize = 64;

#[derive(Default)]
struct Element {
    name: String,
    kind: String,
    text: String,
    children: Vec<(String, Value)>,
}

impl Element {
    /// Its name has underscores for hyphens, as in the providers' own libraries.
    fn new(tag: &BytesStart<'_>) -> Self {
        let attribute = |name: &str| Some(tag.try_get_attribute(name).ok()??.value.into_owned());
        let kind = if attribute("nil").as_deref() == Some("true") { Some("nil".to_owned()) } else { attribute("type") };
        Self { name: tag.name().0.replace('-', "_"), kind: kind.unwrap_or_default(), ..Self::default() }
    }

    fn value(self) -> Value {
        match (&*self.kind, self.text.trim()) {
            ("nil", _) => Value::Null,
            ("array", _) => self.children.into_iter().map(|(_, value)| value).collect(),
            _ if !self.children.is_empty() => object(self.children),
            ("boolean", text @ ("true" | "false")) => Value::Bool(text == "true"),
            ("integer", text) => text.parse::<i64>().map_or_else(|_| text.into(), Value::from),
            _ => self.text.into(),
        }
    }
}

/// A name that stands several times gives a list.
fn object(children: Vec<(String, Value)>) -> Value {
    let mut by_name = indexmap::IndexMap::<_, Vec<_>>::new();
    children.into_iter().for_each(|(name, value)| by_name.entry(name).or_default().push(value));
    let member =
        |(name, mut all): (String, Vec<Value>)| (name, if all.len() == 1 { all.remove(0) } else { all.into() });
    Map::from_iter(by_name.into_iter().map(member)).into()
}

/// The root element's value.
pub fn to_json(xml: &str) -> Option<Value> {
    let (mut reader, mut open) = (Reader::from_str(xml), Vec::<Element>::new());
    reader.config_mut().expand_empty_elements = true;
    loop {
        let text = match reader.read_event().ok()? {
            Event::Start(_) if open.len() == DEPTH_MAX => return None,
            Event::Start(tag) => {
                open.push(Element::new(&tag));
                continue;
            }
            Event::End(_) => {
                let mut ended = open.pop()?;
                let Some(parent) = open.last_mut() else { return Some(ended.value()) };
                parent.children.push((std::mem::take(&mut ended.name), ended.value()));
                continue;
            }
            Event::Text(text) => text.xml10_content(),
            Event::CData(text) => text.xml10_content(),
            Event::GeneralRef(name) => unescape(&format!("&{};", &*name)).ok()?.into_owned().into(),
            Event::Eof => return None,
            _ => continue,
        };
        open.last_mut().into_iter().for_each(|element| element.text += &text);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_keep_their_types_and_their_text() {
        let xml = r#"<?xml version="1.0"?><a> <first-name> Zo&#235; &amp; <![CDATA[<b>]]></first-name> <n type="integer">7</n>
            <amount>10.00</amount><gone nil="true"/><ok type="boolean">true</ok><x>1</x><x>2</x><empty/>
            <all type="array"><one><id>a</id></one></all><none type="array"/></a>"#;
        let expected = json!({
            "first_name": " Zoë & <b>", "n": 7, "amount": "10.00", "gone": null, "ok": true, "x": ["1", "2"], "empty": "",
            "all": [{ "id": "a" }], "none": [],
        });
        assert_eq!(to_json(xml), Some(expected));
    }

    #[test]
    fn what_is_broken_too_deep_or_declared_is_refused() {
        let deep = "<a>".repeat(65) + &"</a>".repeat(65);
        for xml in ["<a><b></a>", "<a>", "", &deep, "<!DOCTYPE a [<!ENTITY e 'x'>]><a>&e;</a>"] {
            assert_eq!(to_json(xml), None, "{xml}");
        }
    }
}
