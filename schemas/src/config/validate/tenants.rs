//! Mistakes in a handler whose source has `tenants`.

use super::section::Section;
use crate::config::{Handler, Source};
use crate::tenant::GRAPHQL;

pub(super) fn handler(handler: &Handler, name: &str, source: &Source, at: &mut Section) {
    if source.tenants_hold_secrets {
        let why = format!("the tenants of {name} hold their own secrets, so one could claim another's");
        let key = if handler.upsert.as_ref().is_some_and(|it| it.parent.is_some()) { "parent" } else { "key" };
        let message = format!("{why} row; add the field tenant = \"@tenant\", and put it in upsert.{key}");
        at.require(handler.keeps_tenants_rows_apart(), "upsert.key", &message);
        let call_key = handler.call.as_ref().and_then(|it| it.key.as_ref());
        let message =
            format!("{why} call; add the field tenant = \"@tenant\", and begin call.key with \"{{tenant}}:\"");
        at.require(call_key.is_none_or(|key| key.names().any(|it| handler.is_the_tenant(it))), "call.key", &message);
    }
    if source.provider == "shopify" && source.api.is_some() && handler.upsert.is_some() {
        let mixes = |kind: &&str| {
            handler.takes(name, &format!("{GRAPHQL}{kind}/snapshot")) && handler.takes_webhooks_of(name, kind)
        };
        if let Some(kind) = ["orders", "products", "customers"].into_iter().find(mixes) {
            let fix = format!("take [\"{GRAPHQL}{kind}/snapshot\", \"{kind}/delete\"], or only the webhooks' topics");
            at.complain("types", format!("a row would mix the shapes of GraphQL and of the webhooks; {fix}"));
        }
    }
}
