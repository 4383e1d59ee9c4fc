//! Mistakes in calls and destinations.

use http::{HeaderName, HeaderValue};

use super::section::{Section, whole_event_field};
use crate::config::{Call, Consumer, Destination, Format, Handler};
use crate::names::suggest;

/// The dispatcher writes these itself.
const OWN_HEADERS: [&str; 7] = [
    "host",
    "content-length",
    "transfer-encoding",
    "connection",
    "webhook-id",
    "webhook-timestamp",
    "webhook-signature",
];

pub(super) fn destination(destination: &Destination, at: &mut Section) {
    let is_sane = |rate: f64| (0.001..=1e9).contains(&rate);
    at.require(destination.rate.is_none_or(is_sane), "rate", "rate is calls a second, above zero");
    header("key_header", &destination.key_header, "", "", at);
    for (name, value) in &destination.headers {
        header("headers", name, value.expose(), &destination.key_header, at);
    }
}

fn header(key: &str, name: &str, value: &str, key_header: &str, at: &mut Section) {
    at.require(HeaderName::try_from(name).is_ok(), key, &format!("\"{name}\" cannot be the name of a header"));
    let message = format!("the header {name} has a line break or another control character; remove it");
    at.require(HeaderValue::try_from(value).is_ok(), key, &message);
    let is_own = OWN_HEADERS.iter().chain([&key_header]).any(|own| own.eq_ignore_ascii_case(name));
    at.require(!is_own, key, &format!("hookonce sets the header {name} itself; remove it"));
}

pub(super) fn call(call: &Call, handler: &Handler, consumer: &Consumer, at: &mut Section) {
    let destination = consumer.destinations.get(&call.to);
    if destination.is_none() {
        let advice = suggest(&call.to, consumer.destinations.keys());
        at.complain("call.to", format!("the consumer has no destination \"{}\"; {advice}", call.to));
    }
    for (name, value) in &call.headers {
        header("call.headers", name, &value.outline(), destination.map_or("", |it| &it.key_header), at);
    }
    let path = call.path.outline();
    let is_plain = !path.contains(['#', '\\']) && !path.contains(char::is_control);
    at.require(
        is_plain && (path.is_empty() || path.starts_with(['/', '?'])),
        "call.path",
        "path must start with / or ?, and have no # or \\; the host is the destination's",
    );
    if let Some(key) = &call.key {
        at.require(key.names().next().is_some(), "call.key", "the key has no {field}, so only one call could be made");
        let is_plain = key.outline().bytes().all(|byte| byte.is_ascii_graphic());
        at.require(is_plain, "call.key", "a key goes in a header; write it in ASCII, without spaces");
    }
    let is_original = call.format == Some(Format::Original);
    at.require(!is_original || call.body.is_none(), "call.body", "the original event is sent whole; remove body");

    let templates = [&call.path].into_iter().chain(&call.key).chain(call.headers.values());
    for name in templates.flat_map(|it| it.names()).chain(call.body.iter().flatten().map(String::as_str)) {
        whole_event_field("call", name, handler, at);
    }
}
