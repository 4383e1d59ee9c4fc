//! A source's or a preset's `handshake`. Pure.

use hookonce_schemas::config;
use hookonce_schemas::extract::Extractor;
use hookonce_schemas::selector::{Scope, Selector};

use crate::request::{Reply, Request};

pub struct Handshake {
    settings: config::Handshake,
    extractor: Extractor,
}

impl Handshake {
    pub fn new(settings: &config::Handshake) -> Result<Self, &'static str> {
        let has_when = settings.when.as_ref().is_some_and(|it| !it.is_empty());
        if !has_when && (settings.when.is_some() || settings.echo.is_some() || settings.parameter.is_none()) {
            return Err("say what marks a handshake: a condition in handshake.when, or only handshake.parameter");
        }
        let selectors = settings.when.iter().flat_map(|it| it.selectors()).chain(&settings.echo);
        Ok(Self { extractor: Extractor::new(selectors.flat_map(Selector::body_paths)), settings: settings.clone() })
    }

    pub fn of_unsigned(&self, request: &Request) -> Option<Reply> {
        request.parameter(self.settings.parameter.as_ref()?).map(Reply::echo)
    }

    pub fn of_verified(&self, request: &Request) -> Option<Reply> {
        let (when, Request { body, headers, .. }) = (self.settings.when.as_ref()?, request);
        let found = self.extractor.walk(body).ok()?;
        let scope = Scope { body, found: &found, item: None, headers, envelope: None, hashes: None };
        let echo = || self.settings.echo.as_ref()?.select(scope)?.text();
        when.hold(scope).then(|| Reply::echo(echo().unwrap_or_default().into_owned()))
    }
}
