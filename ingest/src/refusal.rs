//! Why a request is refused: what its sender is answered, and what an operator should do about it.

use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};

use crate::server::HEADER_BYTES_MAX;
use crate::signature::Rejection;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("there is no such source")]
    UnknownSource,
    #[error("there is no such tenant")]
    UnknownTenant,
    #[error("the tenant's secret could not be looked up; try again")]
    TenantsAway,
    #[error("the tenant's secret is not of the provider's form")]
    UnfitSecret(String),
    #[error("the body is over the source's max_body of {0} bytes")]
    TooLarge(usize),
    #[error("the headers are over {HEADER_BYTES_MAX} bytes")]
    LongHeaders,
    #[error("the body did not arrive within ingest.body_timeout")]
    TooSlow,
    #[error("the body broke off")]
    Broken,
    #[error("the body is compressed with {0}; send it uncompressed")]
    Compressed(&'static str),
    #[error("the provider's keys could not be fetched; try again")]
    NoKeys(String),
    #[error("the subscription could not be confirmed; try again")]
    Unconfirmed(String),
    #[error(transparent)]
    Unverified(#[from] Rejection),
    #[error("too much is in flight; try again")]
    Busy,
    #[error("the event could not be stored; try again")]
    NotStored(#[from] hookonce_broker::Error),
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let text = format!("{self}\n");
        let status = match self {
            Self::UnknownSource | Self::UnknownTenant | Self::Unverified(Rejection::Path) => StatusCode::NOT_FOUND,
            Self::TooLarge(_) | Self::Unverified(Rejection::TooManyItems(_)) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::NotStored(hookonce_broker::Error::TooLarge) => {
                return (StatusCode::PAYLOAD_TOO_LARGE, "the body is larger than the log takes\n").into_response();
            }
            Self::Compressed(_) => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Self::LongHeaders => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Broken | Self::Unverified(Rejection::NoId) => StatusCode::BAD_REQUEST,
            Self::Unverified(Rejection::Address | Rejection::VerifyToken) => StatusCode::FORBIDDEN,
            Self::Unverified(Rejection::Method) => StatusCode::METHOD_NOT_ALLOWED,
            Self::Unverified(_) => StatusCode::UNAUTHORIZED,
            Self::Busy
            | Self::NotStored(_)
            | Self::NoKeys(_)
            | Self::Unconfirmed(_)
            | Self::TenantsAway
            | Self::UnfitSecret(_) => {
                return (StatusCode::SERVICE_UNAVAILABLE, [(header::RETRY_AFTER, "5")], text).into_response();
            }
        };
        (status, text).into_response()
    }
}

impl Refusal {
    /// Its text, less any advice. It holds nothing from the request.
    pub fn cause(&self) -> String {
        self.to_string().split("; ").next().unwrap_or_default().to_owned()
    }

    pub fn fix(&self) -> &'static str {
        match self {
            Self::UnknownSource => "check that the provider's URL ends in /in/ and a source's name",
            Self::UnknownTenant => {
                "end the URL in an id that the tenants query gives with a secret, or remove the endpoint of a tenant who has left"
            }
            Self::TenantsAway => {
                "bring the top-level database back, or mend the tenants query; ingest's own log has the error"
            }
            Self::UnfitSecret(_) => "correct it in the database; ingest's own log says what is wrong",
            Self::TooLarge(_) => "raise the source's max_body",
            Self::LongHeaders => "see which proxy adds so many",
            Self::TooSlow | Self::Broken => "check the network and any proxy in front of ingest",
            Self::Compressed(_) => "turn compression off at the sender, or have a proxy inflate the body",
            Self::NoKeys(_) | Self::Unconfirmed(_) => {
                "let ingest reach the provider by HTTPS, and for Plaid check app_id, secrets and mode; ingest's log has the error"
            }
            Self::Busy => "add ingest processes, or raise ingest.max_in_flight",
            Self::NotStored(hookonce_broker::Error::TooLarge) => "raise the topic's max.message.bytes",
            Self::NotStored(_) => "bring the log back; ingest's own log has the error",
            Self::Unverified(rejection) => match rejection {
                Rejection::Missing(_) | Rejection::Malformed(_) => {
                    "check the source's provider, and that no proxy drops or changes the header"
                }
                Rejection::Wrong => "check the source's secrets, and that no proxy changes the body",
                Rejection::Unsigned => "check the source's provider, and that no proxy changes the body",
                Rejection::ForeignCertificate => "none, if the provider's events arrive: this request was not from it",
                Rejection::Untrusted => "check this machine's clock, and any roots of the source",
                Rejection::Misdirected => "check the source's secrets and public_url against the provider's settings",
                Rejection::OutOfTime => "check this machine's clock",
                Rejection::Address => "check the source's allow; behind a proxy, set ingest.trusted_proxies",
                Rejection::Credentials => "give the provider the source's basic_auth",
                Rejection::PathToken => "end the provider's URL with one of the source's secrets",
                Rejection::VerifyToken => "give the provider the source's verify_token",
                Rejection::NoItems => "choose JSON as the webhook's method",
                Rejection::TooManyItems(_) => "have the provider send smaller batches",
                Rejection::NoId | Rejection::Path | Rejection::Method => "check the URL that the provider was given",
            },
        }
    }
}
