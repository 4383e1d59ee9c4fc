//! From fields to the parts of a request. Each value is escaped for the place where it lands. Pure.

use std::borrow::Cow;

use hookonce_schemas::config::{Call, Format, Handler};
use hookonce_schemas::envelope::Event;
use hookonce_schemas::selector::Scope;
use hookonce_schemas::template::Template;
use hookonce_schemas::time;
use hookonce_schemas::value::Value;
use indexmap::IndexMap;
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::value::RawValue;

use super::values::field;
use crate::model::call::Request;
use crate::model::outcome::Outcome;

const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const IN_HEADER: &AsciiSet = &CONTROLS.add(b'%').add(b'"');
/// As CloudEvents asks. It also keeps a space at either end, which HTTP would drop.
const IN_TOKEN: &AsciiSet = &IN_HEADER.add(b' ');
/// Servers commonly refuse more.
const LINE_BYTES_MAX: usize = 8000;

pub const JSON: &str = "application/json";
pub const FORM: &str = "application/x-www-form-urlencoded";

/// A handler's values for one event. Stored as a JSON object, in which a number keeps its digits.
#[derive(Default)]
pub struct Fields<'a>(pub IndexMap<Cow<'a, str>, Value<'a>>);

impl<'a> Fields<'a> {
    /// All but those of an item.
    pub fn of_event(handler: &'a Handler, scope: Scope<'_, 'a>) -> Result<Self, Outcome> {
        let own = handler.fields.iter().filter(|(_, selector)| !selector.reads_item());
        own.map(|(name, selector)| Ok((name.into(), field(name, selector, scope)?))).collect::<Result<_, _>>().map(Self)
    }

    pub fn from_json(stored: &'a str) -> Self {
        let raw: IndexMap<String, &RawValue> = serde_json::from_str(stored).unwrap_or_default();
        Self(raw.into_iter().map(|(name, value)| (name.into(), Value::from_json(value.get()))).collect())
    }

    pub fn to_json(&self) -> String {
        let member = |(name, value): (&Cow<str>, &Value)| format!("{}:{}", Value::Text(name).json(), value.json());
        format!("{{{}}}", self.0.iter().map(member).collect::<Vec<_>>().join(","))
    }

    pub fn get(&self, name: &str) -> Result<Value<'a>, String> {
        self.0
            .get(name)
            .copied()
            .ok_or_else(|| format!("the call was made before its handler had the field \"{name}\""))
    }

    fn fill(&self, template: &Template, place: &str, escaped: &'static AsciiSet) -> Result<String, String> {
        template.fill(|name| match self.get(name)?.text().filter(|text| !text.is_empty()) {
            Some(text) => Ok(utf8_percent_encode(&text, escaped).to_string()),
            None => Err(format!("the call's {place} needs the field \"{name}\", which is null or empty")),
        })
    }

    pub fn key(&self, template: &Template) -> Result<String, String> {
        self.fill(template, "key", IN_TOKEN)
    }

    /// A header whose field is null or empty is left out.
    pub fn headers(&self, call: &Call) -> Result<Vec<(String, String)>, String> {
        let mut headers = Vec::new();
        for (name, template) in &call.headers {
            template.names().try_for_each(|name| self.get(name).map(drop))?;
            headers.extend(self.fill(template, "header", IN_HEADER).map(|value| (name.clone(), value)));
        }
        check_lengths(&headers).map(|()| headers)
    }

    /// `original` gives the request that carries the event itself.
    pub fn request(
        &self,
        handler: &Handler,
        call: &Call,
        original: impl FnOnce() -> Result<Request, String>,
    ) -> Result<Request, String> {
        let chosen = |names: &[String]| {
            let pairs = names.iter().map(|name| Ok((Cow::Owned(name.clone()), self.get(name)?)));
            pairs.collect::<Result<_, String>>().map(Self)
        };
        let chosen = call.body.as_deref().map(chosen).transpose()?;
        let chosen = chosen.as_ref().unwrap_or(self);
        let request = match handler.call_format() {
            Format::Original => original()?,
            Format::Json => Request::of(JSON, chosen.to_json()),
            Format::Form => Request::of(FORM, form(chosen.0.iter().map(|(name, value)| (&**name, *value)))?),
        };
        Ok(Request { method: call.method.name().to_owned(), path: self.fill(&call.path, "path", IN_URL)?, ..request })
    }
}

impl Request {
    pub fn of(content_type: &str, body: String) -> Self {
        let headers = vec![("content-type".to_owned(), content_type.to_owned())];
        Self { method: "POST".to_owned(), path: String::new(), headers, body }
    }

    /// The event in CloudEvents' binary mode, since some providers name its type only in a header.
    pub fn original(event: &Event) -> Result<Self, String> {
        let body = String::from_utf8(event.body.to_vec()).map_err(|_| "the event's body is not UTF-8")?;
        let (envelope, mut request) = (&event.envelope, Self::of(JSON, body));
        let time = time::format(envelope.time);
        let parts =
            [("id", &envelope.id), ("source", &envelope.source), ("type", &envelope.event_type), ("time", &time)];
        let parts = parts.into_iter().chain(envelope.entity.iter().map(|entity| ("subject", entity)));
        let parts = parts.chain(envelope.account.iter().map(|account| ("account", account)));
        let parts = parts.chain(envelope.tenant.iter().map(|tenant| ("tenant", tenant)));
        request.headers.push(("ce-specversion".to_owned(), "1.0".to_owned()));
        request.headers.extend(parts.map(|(name, value)| (format!("ce-{name}"), token(value))));
        Ok(request)
    }

    /// Refuses what no escaping can carry.
    pub fn check(&self) -> Result<(), String> {
        let mut segments = self.path.split('?').next().unwrap_or_default().split('/');
        if segments.any(|segment| segment == "." || segment == "..") {
            return Err("a part of the call's path is \".\" or \"..\", which would lead elsewhere".to_owned());
        }
        if self.path.len() > LINE_BYTES_MAX {
            return Err(format!("the call's path is over {LINE_BYTES_MAX} bytes"));
        }
        check_lengths(&self.headers)
    }
}

fn check_lengths(headers: &[(String, String)]) -> Result<(), String> {
    match headers.iter().find(|(_, value)| value.len() > LINE_BYTES_MAX) {
        Some((name, _)) => Err(format!("the call's header {name} is over {LINE_BYTES_MAX} bytes")),
        None => Ok(()),
    }
}

pub fn in_url(text: &str) -> String {
    utf8_percent_encode(text, IN_URL).to_string()
}

pub fn in_header(text: &str) -> String {
    utf8_percent_encode(text, IN_HEADER).to_string()
}

pub fn token(text: &str) -> String {
    utf8_percent_encode(text, IN_TOKEN).to_string()
}

/// A null is left out. A list or an object goes as its JSON, so that a payload cannot add a parameter.
pub fn form<'v>(pairs: impl Iterator<Item = (&'v str, Value<'v>)>) -> Result<String, String> {
    let mut form = form_urlencoded::Serializer::new(String::new());
    for (name, value) in pairs.filter(|(_, value)| *value != Value::Null) {
        form.append_pair(name, &value.text().ok_or_else(|| format!("the field \"{name}\" is not text"))?);
    }
    Ok(form.finish())
}
