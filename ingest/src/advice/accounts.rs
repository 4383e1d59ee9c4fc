//! What `check` says of a handler whose keys two of a source's accounts could share. Pure.

use hookonce_schemas::config::{self, Handler};
use hookonce_schemas::path::Step;
use hookonce_schemas::selector::{Part, Selector};

use crate::preset::Preset;

/// `source` has its preset filled in.
pub fn advice(name: &str, source: &config::Source, preset: &Preset, handler: &Handler) -> Vec<String> {
    if source.tenants.is_some() {
        return Vec::from_iter(of_tenants(name, source, preset, handler));
    }
    let has_connected = source.api.as_ref().is_some_and(|api| !api.accounts.is_empty());
    if source.account.is_none() || preset.mostly_one_account && !has_connected {
        return Vec::new();
    }
    let tells_apart = |leaf: &Selector| tells_apart(leaf, source, preset);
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

/// Order, once keys and call keys are within a tenant by themselves. The team's own tables are not.
fn of_tenants(name: &str, source: &config::Source, preset: &Preset, handler: &Handler) -> Option<String> {
    if source.tenants_hold_secrets {
        let uses_it =
            |sql: &String| handler.fields.keys().any(|it| handler.is_the_tenant(it) && sql.contains(&format!(":{it}")));
        let why = format!(
            "a tenant of {name} can sign any ID, and this sql does not use @tenant, so it may reach another's rows"
        );
        return handler.sql.as_ref().filter(|sql| !uses_it(sql)).map(|_| why);
    }
    let mut key = handler.upsert.as_ref()?.key.iter().filter_map(|it| handler.fields.get(it));
    let is_shared = !key.any(|part| part.leaves().into_iter().all(|leaf| tells_apart(leaf, source, preset)));
    is_shared.then(|| format!("two tenants of {name} with the same upsert.key would share one row; add @tenant to it"))
}

fn tells_apart(leaf: &Selector, source: &config::Source, preset: &Preset) -> bool {
    match leaf {
        Selector::Envelope(Part::Account | Part::Tenant) => true,
        Selector::Envelope(Part::Id | Part::Entity) => !preset.unique_names.is_empty(),
        _ if source.account.as_ref().is_some_and(|it| it.leaves().contains(&leaf)) => true,
        Selector::Body(path) | Selector::Item(path) => {
            matches!(path.steps.last(), Some(Step::Name(last)) if preset.unique_names.contains(last))
        }
        _ => false,
    }
}
