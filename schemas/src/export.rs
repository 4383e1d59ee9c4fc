//! An event as one line of an export: JSON with CloudEvents' names, and the provider's headers beside them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::envelope::{Envelope, Event, Rank, Via};
use crate::extract::body_text;
use crate::names::bounded;
use crate::tenant;
use crate::time::Time;

#[derive(Serialize, Deserialize)]
struct Line<'a> {
    #[serde(default)]
    specversion: Cow<'a, str>,
    /// The function `add_call` looks for it in this place.
    #[serde(skip_serializing_if = "Option::is_none")]
    tenant: Option<Cow<'a, str>>,
    source: Cow<'a, str>,
    id: Cow<'a, str>,
    r#type: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<Cow<'a, str>>,
    time: Time,
    receivedat: Option<Time>,
    rank: Option<Rank>,
    #[serde(skip_serializing_if = "Option::is_none")]
    account: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sequence: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stage: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    via: Option<Via>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unreadable: Option<Cow<'a, str>>,
    #[serde(default)]
    headers: BTreeMap<Cow<'a, str>, Cow<'a, str>>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    data: Option<&'a RawValue>,
    /// In place of `data`, for a body that is not JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    data_base64: Option<String>,
}

/// The body keeps every digit and escape. Only the line breaks between its tokens go.
pub fn to_line(event: &Event) -> String {
    let envelope = &event.envelope;
    let data = body_text(&event.body).ok().and_then(|text| serde_json::from_str::<&RawValue>(text).ok());
    let data = data.filter(|json| json.get() != "null");
    let text = String::from_utf8_lossy;
    let line = Line {
        specversion: "1.0".into(),
        tenant: envelope.tenant.as_deref().map(Cow::from),
        source: envelope.source.as_str().into(),
        id: envelope.id.as_str().into(),
        r#type: envelope.event_type.as_str().into(),
        subject: envelope.entity.as_deref().map(Cow::from),
        time: envelope.time,
        receivedat: Some(envelope.received_at),
        rank: Some(envelope.rank),
        account: envelope.account.as_deref().map(Cow::from),
        sequence: envelope.sequence.as_deref().map(Cow::from),
        stage: envelope.stage,
        via: Some(envelope.via).filter(|via| *via != Via::Webhook),
        unreadable: envelope.unreadable.as_deref().map(Cow::from),
        headers: event.other_headers().map(|(name, value)| (text(name), text(value))).collect(),
        data,
        data_base64: data.is_none().then(|| BASE64_STANDARD.encode(&event.body)),
    };
    serde_json::to_string(&line).expect("a line has only text keys").replace(['\r', '\n'], "")
}

pub fn from_line(text: &str) -> Result<Event, String> {
    let line: Line = serde_json::from_str(text).map_err(|error| {
        let cause = error.to_string();
        format!("not a line of `hookonce export`: {}", cause.replace("at line 1 column", "at column"))
    })?;
    let body = match (line.data, line.data_base64) {
        (Some(json), _) => Bytes::copy_from_slice(json.get().as_bytes()),
        (None, Some(encoded)) => {
            BASE64_STANDARD.decode(encoded).map_err(|error| format!("data_base64: {error}"))?.into()
        }
        (None, None) => return Err("the line has neither data nor data_base64".to_owned()),
    };
    let envelope = Envelope {
        source: line.source.into_owned(),
        id: bounded(&line.id).into_owned(),
        event_type: bounded(&line.r#type).into_owned(),
        entity: line.subject.map(|entity| bounded(&entity).into_owned()),
        time: line.time,
        received_at: line.receivedat.unwrap_or(line.time),
        rank: line.rank.unwrap_or_else(|| Rank::of_type(&line.r#type)),
        account: line.account.map(|account| bounded(&account).into_owned()),
        tenant: line.tenant.as_deref().map(tenant::parse).transpose()?,
        sequence: line.sequence.map(Cow::into_owned),
        stage: line.stage,
        via: line.via.unwrap_or_default(),
        unreadable: line.unreadable.map(|why| bounded(&why).into_owned()),
    };
    Ok(Event::new(envelope, line.headers.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes())), body))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_survives_a_round_trip() {
        let line = r#"{"specversion":"1.0","tenant":"t","source":"shop","id":"e1","type":"order.paid","subject":"7","time":"2026-01-01T00:00:00.123456789Z","receivedat":"2026-01-01T00:00:05Z","rank":"other","account":"a","sequence":"3","stage":2,"via":"poll","headers":{"x-shop":"é"},"data":{"total": 10.10,"note":"a\nb"}}"#;
        let mut event = from_line(line).unwrap();
        assert_eq!(to_line(&event), line);
        event.body = Bytes::from_static(b"\xff not JSON\n");
        assert_eq!(from_line(&to_line(&event)).unwrap(), event);
    }
}
