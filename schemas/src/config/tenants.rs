//! What a source's `tenants` implies, read from the config as it is written, before a process drops what it needs not.

use toml::Spanned;
use toml::de::DeValue;

use super::document::Table;

/// The providers whose API needs nothing but a token.
const TAKE_A_TOKEN: [&str; 5] = ["stripe", "shopify", "paystack", "mollie_classic", "mercado_pago"];

pub(super) fn hold_secrets(source: &Table) -> bool {
    source.contains_key("tenants") && !source.contains_key("secrets")
}

/// A query that gives tokens stands for an `api`.
pub(super) fn imply_api(source: &mut Table) {
    let text = |key: &str| source.get(key).and_then(|it| it.get_ref().as_str()).unwrap_or_default().to_lowercase();
    let gives =
        |column| text("tenants").split(|it: char| !it.is_alphanumeric() && it != '_').any(|word| word == column);
    let is_enough = TAKE_A_TOKEN.contains(&&*text("provider")) || text("provider") == "github" && gives("hook");
    if let Some(span) = source.get("tenants").map(Spanned::span).filter(|_| is_enough && gives("token"))
        && !source.contains_key("api")
    {
        source.insert(Spanned::new(span.clone(), "api".into()), Spanned::new(span, DeValue::Table(Table::new())));
    }
}
