//! The secret itself in a header. Nothing is signed, so it is as safe as the connection.

use hookonce_schemas::config;
use hookonce_schemas::time::Time;

use super::contract::{Scheme, header_name, signing_key};
use crate::request::Request;
use crate::signature::{self, Rejection};

pub struct Token {
    header: String,
    values: Vec<String>,
}

impl Token {
    pub fn new(source: &config::Source, token: &config::Token) -> Result<Self, String> {
        let values = source.secrets.iter().map(|secret| format!("{}{}", token.prefix, secret.expose())).collect();
        Ok(Self { header: header_name(&token.header)?, values })
    }
}

impl Scheme for Token {
    fn verify(&self, request: &Request, _: Time) -> Result<(), Rejection> {
        signature::is_one_of(request.header(&self.header)?, &self.values).then_some(()).ok_or(Rejection::Credentials)
    }

    fn sign(&self, request: &mut Request, _: Time) -> Result<(), String> {
        request.headers.push(&self.header, signing_key(&self.values)?);
        Ok(())
    }
}
