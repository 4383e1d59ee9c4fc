//! For `hookonce send`: the headers and the samples that a preset describes.

use hookonce_schemas::names::sha256_hex;
use hookonce_schemas::time::{self, Time};

use crate::json::{at, text_at};
use crate::preset::Preset;
use crate::request::Request;

pub fn add_headers(preset: &Preset, request: &mut Request, now: Time) -> Result<(), String> {
    if let Some(header) = preset.type_header.as_ref().filter(|it| request.headers.text(&it.to_lowercase()).is_none()) {
        let body = String::from_utf8_lossy(&request.body).into_owned();
        let (event, payload) = text_at(&body, &["event"]).zip(at(&body, &["payload"])).ok_or_else(|| {
            format!("this provider names the event in a header: add --header {header}:TYPE, or write {{\"event\": TYPE, \"payload\": …}}")
        })?;
        request.headers.push(header.to_lowercase(), event);
        if let (Some(header), Some(id)) = (&preset.id_header, text_at(&body, &["id"])) {
            request.default_header(&header.to_lowercase(), id);
        }
        request.body = payload.to_owned().into();
    }
    if let Some(header) = &preset.id_header {
        // The same file, sent again, is the same event.
        let parts = request.headers.iter().flat_map(|(name, value)| [name, value]).chain([&request.body[..]]);
        let id = sha256_hex(parts.collect::<Vec<_>>().join(&0))[..32].to_owned();
        request.default_header(&header.to_lowercase(), id);
    }
    for (name, value) in &preset.headers {
        request.default_header(&name.to_lowercase(), fill(value, now));
    }
    Ok(())
}

pub fn fill(text: &str, now: Time) -> String {
    let id: String = std::iter::repeat_with(fastrand::alphanumeric).take(14).collect();
    let in_nairobi = (now + std::time::Duration::from_secs(3 * 3600)).to_rfc3339();
    let values = [
        ("<id>", id),
        ("<number>", fastrand::u32(1_000_000_000..).to_string()),
        ("<time>", time::format(now)),
        ("<unix>", now.timestamp().to_string()),
        ("<local>", in_nairobi[..19].replace(['-', 'T', ':'], "")),
    ];
    values.iter().fold(text.to_owned(), |text, (name, value)| text.replace(name, value))
}
