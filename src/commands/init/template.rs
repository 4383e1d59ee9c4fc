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

const TEMPLATES: [Template; 8] = [
    template!("stripe", "charges", ("STRIPE_WEBHOOK_SECRET", "replace it with the endpoint's signing secret")),
    template!("github", "issues", ("GITHUB_WEBHOOK_SECRET", "enter it as the webhook's secret")),
    template!("shopify", "orders", ("SHOPIFY_CLIENT_SECRET", "replace it with the app's client secret")),
    template!("adyen", "payments", ("ADYEN_HMAC_HEX", "replace it with the webhook's HMAC key")),
    template!("paystack", "charges", ("PAYSTACK_SECRET_KEY", "replace it with your secret key")),
    template!("mpesa", "payments", ("DARAJA_PATH_HEX", "put it in the URLs that you register")),
    template!("gopay", "payments", ("GOPAY_PATH_HEX", "put it in the notification URL")),
    template!("mollie_classic", "payments", ("MOLLIE_PATH_HEX", "put it in each payment's webhookUrl")),
];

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
        let Setup { has_basic_auth, signs_its_url, public_secret, app_id } = hookonce_ingest::setup(provider);
        let variable = format!(
            "{}_{}",
            provider.to_uppercase(),
            if public_secret.is_some() { "SEND_KEY" } else { "WEBHOOK_SECRET" }
        );
        let (mut access, advice) = match public_secret {
            Some(what) => (
                format!(
                    "# Only the provider can sign its requests. They are refused until this is filled in:\n\
                    # secrets = [\"…\"]    # {what}\nsend_key = \"${{{variable}}}\"    # lets `hookonce send` in; remove it in production"
                ),
                "fill in `secrets` in hookonce.toml",
            ),
            None if has_basic_auth => (
                format!("basic_auth = {{ user = \"hookonce\", password = \"${{{variable}}}\" }}"),
                "enter it as the webhook's password",
            ),
            None => (format!("secrets = [\"${{{variable}}}\"]"), "it must be the webhook's secret"),
        };
        access.extend(app_id.map(|what| format!("\n# app_id = \"…\"    # {what}")));
        if matches!(provider, "apple" | "plaid") {
            access += "\n# mode = \"test\"    # for the provider's sandbox";
        }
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
