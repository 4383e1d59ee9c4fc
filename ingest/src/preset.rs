//! What is known of each provider: a file in `presets/`, in the keys of a custom source.

use hookonce_schemas::config::{self, ByType, Conditions, OneOrMany, Span};
use hookonce_schemas::names::suggest;
use hookonce_schemas::selector::Selector;
use indexmap::IndexMap;
use serde::Deserialize;

const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/presets.rs"));

/// The table `[preset]`: what a config cannot say.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Preset {
    /// For a way of signing that `signature` and `token` cannot express.
    pub scheme: Option<SchemeName>,
    /// A request says only that something has changed, and becomes a hint.
    pub only_hints: bool,
    /// The parts of its ID cannot be mistaken for each other, so the colons in them need no escaping.
    pub has_plain_id: bool,
    /// It signs nothing, and can be given a user and a password.
    pub sends_basic_auth: bool,
    /// It tries the endpoint with a wrong signature, and takes no answer that has a body.
    pub wants_no_body: bool,
    /// It wants a 204, with a content type.
    pub wants_204: bool,
    /// Only the provider has the key that signs. This says what the source's secret is instead.
    pub public_secret: Option<String>,
    /// What the source's `app_id` is, where it needs one.
    pub app_id: Option<String>,
    /// The members of a body that a retry may change, as names joined with dots; * stands for anything.
    pub changes_on_retry: Vec<String>,
    /// The types that name an object without holding it. They raise a hint if the source has an `api`.
    pub thin_types: Vec<String>,
    /// The types whose object is fetched for a tenant, since its API gives another shape than its webhooks do.
    pub fetched_for_tenants: Vec<String>,
    /// The `account` of a source that is one app with `tenants`.
    pub installation: Option<Selector>,
    /// Its events name an account only for a platform, which the source's `api.accounts` gives away.
    pub mostly_one_account: bool,
    /// Members of a body whose values no two accounts share. With any, that holds for events' and entities' IDs too.
    pub unique_names: Vec<String>,
    /// Events to which the keys above give a wrong ID. The first entry that fits counts. Those keys stay as version 1
    /// had them, since they give the ID under which it may have applied the event.
    pub mended: Vec<Mended>,
    /// The objects whose life runs one way. The first that fits an event's type counts.
    pub lives: Vec<Life>,
    /// Every path that a body can have, as names joined with dots; * stands for anything. Empty if they are not known.
    pub paths: Vec<String>,
    /// For `send`: the headers that carry the event's type and ID, and any others.
    pub type_header: Option<String>,
    pub id_header: Option<String>,
    pub headers: IndexMap<String, String>,
    /// With `<id>`, `<number>`, `<time>`, `<unix>` and `<local>`, as in `headers`.
    pub sample: Option<String>,
}

impl Preset {
    /// What it says of identity holds only where the source says nothing.
    fn yield_to(&mut self, own: &config::Source) {
        if own.id.is_some() || own.by_type.iter().any(|it| it.id.is_some()) {
            (self.has_plain_id, self.mended) = (false, Vec::new());
        }
        for it in &mut self.mended {
            it.event_type.take_if(|_| own.event_type.is_some());
            it.time.take_if(|_| own.time.is_some());
            it.account.take_if(|_| own.account.is_some());
        }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mended {
    /// Default: all.
    pub types: Option<OneOrMany<String>>,
    #[serde(default)]
    pub when: Conditions,
    pub id: OneOrMany<Selector>,
    #[serde(rename = "type")]
    pub event_type: Option<OneOrMany<Selector>>,
    pub time: Option<Selector>,
    pub account: Option<Selector>,
    /// How long the provider may send an event again. The former ID counts only that long, as other events share it.
    pub retried_for: Span,
}

impl Mended {
    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        let lists = self.event_type.iter().chain([&self.id]).flat_map(|it| it.iter());
        lists.chain(&self.time).chain(&self.account).chain(self.when.selectors())
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Life {
    pub types: Vec<String>,
    /// An event's stage is the number of the last of these that holds, and 0 if none does.
    pub stages: Vec<Conditions>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SchemeName {
    Adyen,
    Apple,
    AwsSns,
    Braintree,
    MercadoPago,
    /// Its `jwt`, whose keys are given out for the source's credentials.
    Plaid,
    /// Standard Webhooks, where an older secret is the key as it is written.
    Polar,
    StandardWebhooks,
    Twilio,
    Unsigned,
}

pub fn names() -> impl Iterator<Item = &'static str> {
    FILES.iter().map(|(name, _)| *name)
}

/// What a first config of a provider's must have.
#[derive(Default)]
pub struct Setup {
    pub has_basic_auth: bool,
    pub signs_its_url: bool,
    /// As in the preset.
    pub public_secret: Option<String>,
    pub app_id: Option<String>,
}

pub fn setup(provider: &str) -> Setup {
    let source = serde_json::from_value(serde_json::json!({ "provider": provider }));
    let Some((source, preset)) = source.ok().and_then(|it| apply(&it).ok()) else { return Setup::default() };
    let signed = source.signature.and_then(|it| it.signed);
    Setup {
        has_basic_auth: preset.sends_basic_auth,
        signs_its_url: preset.scheme == Some(SchemeName::Twilio)
            || signed.is_some_and(|it| it.names().any(|it| it == "url"))
            || source.jwt.is_some_and(|it| it.claims.contains_key("aud")),
        public_secret: preset.public_secret,
        app_id: preset.app_id,
    }
}

/// The source with its provider's preset filled in.
pub fn apply(source: &config::Source) -> Result<(config::Source, Preset), String> {
    if source.provider == config::Source::CUSTOM {
        return Ok((source.clone(), Preset::default()));
    }
    let Some((name, text)) = FILES.iter().find(|(name, _)| *name == source.provider) else {
        let advice = suggest(&source.provider, names().chain([config::Source::CUSTOM]));
        return Err(format!("unknown value \"{}\"; {advice}", source.provider));
    };
    let read = || {
        let mut table: toml::Table = text.parse()?;
        let mut preset = table.remove("preset").map(Preset::deserialize).transpose()?.unwrap_or_default();
        preset.yield_to(source);
        // For the tests and the manual.
        table.remove("facts");
        table.insert("provider".to_owned(), (*name).into());
        let mut merged = merge(source.clone(), table.try_into()?);
        let is_an_app = source.tenants.is_some() && !source.tenants_hold_secrets;
        merged.account = merged.account.or(preset.installation.clone().filter(|_| is_an_app));
        Ok::<_, toml::de::Error>((merged, preset))
    };
    read().map_err(|error| format!("the preset {name} is broken: {error}"))
}

fn merge(mut own: config::Source, preset: config::Source) -> config::Source {
    // A selector of the source's own holds for every type.
    let for_the_rest = |it: ByType| ByType {
        id: it.id.filter(|_| own.id.is_none()),
        entity: it.entity.filter(|_| own.entity.is_none()),
        account: it.account.filter(|_| own.account.is_none()),
        time: it.time.filter(|_| own.time.is_none()),
        ..it
    };
    let by_type: Vec<_> = preset.by_type.into_iter().map(for_the_rest).collect();
    own.by_type.extend(by_type);
    if own.time.is_none() {
        own.time_unit = own.time_unit.or(preset.time_unit);
    }
    macro_rules! fill {
        ($($key:ident),*) => { $(own.$key = own.$key.or(preset.$key);)* };
    }
    fill!(tolerance, jwt, handshake, mode);
    fill!(signature, token, test_when, form, batch, reply, id, event_type, entity, account, time, time_zone, sequence);
    own
}
