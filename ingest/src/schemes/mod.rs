//! Ways of signing a request, a file for each. All of it is pure.

mod adyen;
mod apple;
mod aws_sns;
mod braintree;
mod contract;
mod described;
mod jwt;
mod mercado_pago;
mod send_key;
mod signed_text;
mod standard_webhooks;
mod token;
mod twilio;

use hookonce_schemas::config;

pub use contract::Scheme;

use crate::preset::SchemeName;

/// `None` for a source that signs nothing.
pub fn build(source: &config::Source, name: Option<SchemeName>) -> Result<Option<Box<dyn Scheme>>, String> {
    match (providers(source, name)?, &source.send_key) {
        (Some(scheme), Some(key)) => Ok(Some(Box::new(send_key::WithSendKey::new(source, key, scheme)?))),
        (None, Some(_)) => Err("this source signs nothing, so `send` needs no send_key; remove it".to_owned()),
        (scheme, None) => Ok(scheme),
    }
}

fn providers(source: &config::Source, name: Option<SchemeName>) -> Result<Option<Box<dyn Scheme>>, String> {
    Ok(Some(match (name, &source.signature, &source.token, &source.jwt) {
        (Some(SchemeName::Adyen), ..) => Box::new(adyen::Adyen::new(source)?),
        (Some(SchemeName::Apple), ..) => Box::new(apple::Apple::new(source)?),
        (Some(SchemeName::AwsSns), ..) => Box::new(aws_sns::AwsSns::new(source)?),
        (Some(SchemeName::Braintree), ..) => Box::new(braintree::Braintree::new(source)),
        (Some(SchemeName::MercadoPago), ..) => Box::new(mercado_pago::MercadoPago::new(source)?),
        (Some(SchemeName::Plaid), .., Some(jwt)) => Box::new(jwt::Jwt::of_plaid(source, jwt)?),
        (Some(name @ (SchemeName::StandardWebhooks | SchemeName::Polar)), ..) => {
            Box::new(standard_webhooks::StandardWebhooks::new(source, name == SchemeName::Polar)?)
        }
        (Some(SchemeName::Twilio), ..) => Box::new(twilio::Twilio::new(source)?),
        (None, Some(signature), ..) => Box::new(described::Described::new(source, signature)?),
        (None, _, Some(token), _) => Box::new(token::Token::new(source, token)?),
        (None, .., Some(jwt)) => Box::new(jwt::Jwt::new(source, jwt)?),
        (Some(SchemeName::Unsigned | SchemeName::Plaid), ..) | (None, None, None, None) => return Ok(None),
    }))
}
