//! What a preset cannot say of a provider: handshakes, and requests that are not plain events. All of it is pure.

pub(crate) mod adyen;
pub(crate) mod apple;
pub(crate) mod braintree;
mod contract;
mod handshakes;
mod messages;
mod meta;
mod mpesa;
mod notices;
mod plaid;
mod shopify;

use hookonce_schemas::config;

pub(crate) use contract::ITEMS_MAX;
pub use contract::{Item, Quirks};

struct Plain;

impl Quirks for Plain {}

pub fn of(source: &config::Source) -> Result<Box<dyn Quirks>, String> {
    Ok(match source.provider.as_str() {
        "adyen" => Box::new(adyen::Adyen),
        "apple" => Box::new(apple::Apple),
        "aws_sns" => Box::new(messages::AwsSns),
        "braintree" => Box::new(braintree::Braintree),
        "google_play" => Box::new(messages::GooglePlay),
        "gopay" => Box::new(notices::Gopay),
        "meta" => Box::new(meta::Meta::new(source)),
        "mollie_classic" => Box::new(notices::Mollie),
        "mpesa" => Box::new(mpesa::Mpesa::new(source)?),
        "plaid" => Box::new(plaid::Plaid),
        "shopify" => Box::new(shopify::Shopify),
        "slack" => Box::new(handshakes::Slack),
        "woocommerce" => Box::new(handshakes::Woocommerce),
        "zoom" => Box::new(handshakes::Zoom::new(source)?),
        _ => Box::new(Plain),
    })
}
