//! Mistakes in a consumer's `mirrors`.

use super::section::Section;
use crate::config::{Config, Mirror};
use crate::mirror::Kind;
use crate::names::suggest;

pub fn mirror(name: &str, mirror: &Mirror, config: &Config, at: &mut Section) {
    let is_plain = name.starts_with(|it: char| it.is_ascii_lowercase())
        && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_');
    at.require(
        is_plain && name.len() < 64,
        "",
        "a mirror's name is its schema's: a small letter, then up to 62 of those, digits or _",
    );
    at.require(
        name != "hookonce" && !name.starts_with("pg_"),
        "",
        "this schema is not for a mirror; name it \"stripe\"",
    );
    match config.sources.get(&mirror.source) {
        None => {
            let nearest = suggest(&mirror.source, config.sources.keys());
            at.complain("source", format!("there is no source \"{}\"; {nearest}", mirror.source));
        }
        Some(source) if source.is_elsewhere => {}
        Some(source) => {
            at.require(
                source.provider == "stripe",
                "source",
                "only a source with provider = \"stripe\" can be mirrored",
            );
            let message = "verify_every needs the source's api, as in api = { token = \"${STRIPE_API_KEY}\" }";
            at.require(mirror.verify_every.is_none() || source.api.is_some(), "verify_every", message);
        }
    }
    let Some(objects) = &mirror.objects else { return };
    at.require(!objects.is_empty(), "objects", "objects is empty; leave it out to keep all");
    objects.iter().filter_map(|it| Kind::named(it).err()).for_each(|why| at.complain("objects", why));
}
