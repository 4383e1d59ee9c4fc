//! Meta subscribes with a GET, and nests its events three lists deep.

use hookonce_schemas::config;
use hookonce_schemas::extract::body_text;

use super::contract::{Item, Quirks};
use crate::json::{at, items_at, text_at};
use crate::request::{Reply, Request};
use crate::signature::{self, Rejection};

pub struct Meta {
    verify_token: Option<String>,
}

impl Meta {
    pub fn new(source: &config::Source) -> Self {
        Self { verify_token: source.verify_token.as_ref().map(|token| token.expose().to_owned()) }
    }
}

impl Quirks for Meta {
    fn greet(&self, request: &Request) -> Result<Option<Reply>, Rejection> {
        let Some(challenge) = request.parameter("hub.challenge").filter(|_| request.is_get) else { return Ok(None) };
        if !request.parameter("hub.verify_token").is_some_and(|given| signature::is_one_of(&given, &self.verify_token))
        {
            return Err(Rejection::VerifyToken);
        }
        Ok(Some(Reply::echo(challenge)))
    }

    /// Each message and each status; or else each change; or else each entry.
    fn items(&self, request: &Request) -> Result<Option<Vec<Item>>, Rejection> {
        let (body, mut items) = (body_text(&request.body).unwrap_or_default(), Vec::new());
        for entry in items_at(body, &["entry"]) {
            let account = text_at(entry, &["id"]);
            let mut add = |json: &str, kind: Option<String>, phone: Option<String>, time: Option<String>| {
                let context = [
                    ("meta-kind", kind),
                    ("meta-account", account.clone()),
                    ("meta-phone-number-id", phone),
                    ("meta-time", time),
                ];
                let item = Item::of(request.body.slice_ref(json.as_bytes()));
                items.push(context.into_iter().fold(item, |item, (name, value)| item.with(name, value)));
            };
            let changes = items_at(entry, &["changes"]);
            if changes.is_empty() {
                add(entry, Some("entry".to_owned()), None, None);
            }
            for change in changes {
                let value = at(change, &["value"]).unwrap_or_default();
                let phone = text_at(value, &["metadata", "phone_number_id"]);
                let of_kind = |(kind, list)| items_at(value, &[list]).into_iter().map(move |json| (kind, json));
                let found: Vec<_> =
                    [("message", "messages"), ("status", "statuses")].into_iter().flat_map(of_kind).collect();
                if found.is_empty() {
                    add(change, text_at(change, &["field"]), phone.clone(), text_at(entry, &["time"]));
                }
                found
                    .into_iter()
                    .for_each(|(kind, json): (&str, _)| add(json, Some(kind.to_owned()), phone.clone(), None));
            }
        }
        Ok((!items.is_empty()).then_some(items))
    }
}
