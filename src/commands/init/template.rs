//! What `init` writes for each provider.

use std::borrow::Cow;

use hookonce_ingest::Setup;

pub struct Template {
    pub provider: &'static str,
    pub config: Cow<'static, str>,
    pub migration: &'static str,
    pub table: &'static str,
    /// The variable of the source's secret, and how the provider comes to share it.
    pub secret: (Cow<'static, str>, &'static str),
}

macro_rules! template {
    ($provider:literal, $table:literal, $secret:expr) => {
        Template {
            provider: $provider,
            config: Cow::Borrowed(include_str!(concat!("templates/", $provider, ".toml"))),
            migration: include_str!(concat!("templates/", $provider, ".sql")),
            table: $table,
            secret: (Cow::Borrowed($secret.0), $secret.1),
        }
    };
}

const TEMPLATES: [Template; 7] = [
    template!("stripe", "charges", ("STRIPE_WEBHOOK_SECRET", "replace it with the endpoint's signing secret")),
    template!("github", "issues", ("GITHUB_WEBHOOK_SECRET", "enter it as the webhook's secret")),
    template!("shopify", "orders", ("SHOPIFY_CLIENT_SECRET", "replace it with the app's client secret")),
    template!("adyen", "payments", ("ADYEN_HMAC_HEX", "replace it with the webhook's HMAC key")),
    template!("paystack", "charges", ("PAYSTACK_SECRET_KEY", "replace it with your secret key")),
    template!("mpesa", "payments", ("DARAJA_PATH_HEX", "put it in the URLs that you register")),
    template!("gopay", "payments", ("GOPAY_PATH_HEX", "put it in the notification URL")),
];

/// Those that `send` can make an event for, or that have a template of their own.
pub fn providers() -> impl Iterator<Item = &'static str> {
    let has_own = |name: &str| TEMPLATES.iter().any(|it| it.provider == name);
    hookonce_ingest::providers().filter(move |name| has_own(name) || hookonce_ingest::setup(name).can_send)
}

impl Template {
    pub fn of(provider: &'static str) -> Self {
        TEMPLATES.into_iter().find(|it| it.provider == provider).unwrap_or_else(|| Self::plain(provider))
    }

    pub fn mirror() -> Self {
        let (config, migration) = (include_str!("templates/mirror.toml").into(), include_str!("templates/mirror.sql"));
        Self { config, migration, table: "stripe.charges", ..Self::of("stripe") }
    }

    /// It keeps each event as it came.
    fn plain(provider: &'static str) -> Self {
        let Setup { has_basic_auth, signs_its_url, .. } = hookonce_ingest::setup(provider);
        let variable = format!("{}_WEBHOOK_SECRET", provider.to_uppercase());
        let (mut access, advice) = match has_basic_auth {
            true => (
                format!("basic_auth = {{ user = \"hookonce\", password = \"${{{variable}}}\" }}"),
                "enter it as the webhook's password",
            ),
            false => (format!("secrets = [\"${{{variable}}}\"]"), "it must be the webhook's secret"),
        };
        if signs_its_url {
            access += &format!(
                "\npublic_url = \"https://hooks.example.com/in/{provider}\"    # the URL that the provider is given, which it signs"
            );
        }
        let config = include_str!("templates/any.toml").replace("<provider>", provider).replace("<access>", &access);
        Self {
            provider,
            config: config.into(),
            migration: include_str!("templates/any.sql"),
            table: "events",
            secret: (variable.into(), advice),
        }
    }
}
