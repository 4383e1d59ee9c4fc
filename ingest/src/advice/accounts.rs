//! What `check` says of a handler whose keys two of a source's accounts could share. Pure.

use hookonce_schemas::config::{self, Handler};
use hookonce_schemas::path::Step;
use hookonce_schemas::selector::{Part, Selector};

use crate::preset::Preset;

/// `source` has its preset filled in.
pub fn advice(name: &str, source: &config::Source, preset: &Preset, handler: &Handler) -> Vec<String> {
    let has_connected = source.api.as_ref().is_some_and(|api| !api.accounts.is_empty());
    let Some(account) = source.account.as_ref().filter(|_| has_connected || !preset.mostly_one_account) else {
        return Vec::new();
    };
    let tells_apart = |leaf: &Selector| match leaf {
        Selector::Envelope(Part::Account) => true,
        Selector::Envelope(Part::Id | Part::Entity) => !preset.unique_names.is_empty(),
        _ if account.leaves().contains(&leaf) => true,
        Selector::Body(path) | Selector::Item(path) => {
            matches!(path.steps.last(), Some(Step::Name(last)) if preset.unique_names.contains(last))
        }
        _ => false,
    };
    let named = |names: &mut dyn Iterator<Item = &str>| Vec::from_iter(names.filter_map(|it| handler.fields.get(it)));
    let keys = [
        ("once_per", "one effect", handler.once_per.as_ref().map(|it| named(&mut it.iter().map(String::as_str)))),
        ("upsert.key", "one row", handler.upsert.as_ref().map(|it| named(&mut it.key.iter().map(String::as_str)))),
        ("entity", "one order of events", handler.entity.as_ref().map(|it| Vec::from_iter(it.iter()))),
        ("call.key", "one call", handler.call.as_ref().and_then(|it| it.key.as_ref()).map(|it| named(&mut it.names()))),
    ];
    let is_shared = |parts: &Vec<&Selector>| !parts.iter().any(|part| part.leaves().into_iter().all(tells_apart));
    let shared = keys.into_iter().filter(|(.., parts)| parts.as_ref().is_some_and(is_shared));
    let sentence = |(key, harm, _)| {
        format!(
            "if {name} serves several accounts or shops, two with the same {key} would share {harm}; add @account to it"
        )
    };
    shared.map(sentence).collect()
}
