//! Where mistakes are reported, and the checks that several sections share.

use crate::config::Handler;
use crate::config::document::Document;
use crate::names::suggest;

const NAME_BYTES_MAX: usize = 64;

/// Reports mistakes in one table of the config.
pub struct Section<'a> {
    pub document: &'a mut Document,
    pub keys: Vec<&'a str>,
}

impl Section<'_> {
    /// `key` may be dotted, or empty for the table itself.
    pub fn complain(&mut self, key: &str, message: impl Into<String>) {
        let keys: Vec<&str> = self.keys.iter().copied().chain(key.split('.')).collect();
        self.document.complain_at(&keys, message);
    }

    pub fn require(&mut self, holds: bool, key: &str, message: &str) {
        if !holds {
            self.complain(key, message);
        }
    }

    pub fn check_name(&mut self, name: &str) {
        let message = format!("the name \"{name}\" must be 1 to {NAME_BYTES_MAX} letters, digits, _ or -");
        self.require(is_name(name), "", &message);
    }
}

/// Names end up in topics, groups and URLs.
pub fn is_name(name: &str) -> bool {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-');
    is_plain && (1..=NAME_BYTES_MAX).contains(&name.len())
}

pub fn whole_event_field(key: &str, name: &str, handler: &Handler, at: &mut Section) {
    match handler.fields.get(name) {
        None => at.complain(key, format!("there is no field \"{name}\"; {}", suggest(name, handler.fields.keys()))),
        Some(field) => at.require(
            !field.reads_item(),
            key,
            &format!("{key} is about the whole event, but \"{name}\" reads an item"),
        ),
    }
}
