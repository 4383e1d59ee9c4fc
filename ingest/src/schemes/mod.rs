//! Ways of signing a request, a file for each. All of it is pure.

mod adyen;
mod contract;
mod hmac;
mod sendgrid;
mod standard_webhooks;
mod token;
mod twilio;

use hookonce_schemas::config;

pub use contract::Scheme;

use crate::preset::SchemeName;

/// `None` for a source that signs nothing.
pub fn build(source: &config::Source, name: Option<SchemeName>) -> Result<Option<Box<dyn Scheme>>, String> {
    Ok(Some(match (name, &source.signature, &source.token) {
        (Some(SchemeName::Adyen), ..) => Box::new(adyen::Adyen::new(source)?),
        (Some(SchemeName::Sendgrid), ..) => Box::new(sendgrid::Sendgrid::new(source)?),
        (Some(name @ (SchemeName::StandardWebhooks | SchemeName::Polar)), ..) => {
            Box::new(standard_webhooks::StandardWebhooks::new(source, name == SchemeName::Polar)?)
        }
        (Some(SchemeName::Twilio), ..) => Box::new(twilio::Twilio::new(source)?),
        (None, Some(signature), _) => Box::new(hmac::Hmac::new(source, signature)?),
        (None, _, Some(token)) => Box::new(token::Token::new(source, token)?),
        (Some(SchemeName::Unsigned), ..) | (None, None, None) => return Ok(None),
    }))
}
