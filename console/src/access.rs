//! Who is asking, and what they may do. A sign-in is a cookie that its token has signed, so nothing is stored,
//! any console accepts it, and changing the token ends it.

use std::time::Duration;

use anyhow::Result;
use axum::http::{HeaderMap, header};
use hmac::{Hmac, KeyInit, Mac};
use hookonce_ingest::is_one_of;
use hookonce_schemas::config::{Console, Mistakes};
use hookonce_schemas::names::suggest;
use hookonce_schemas::time;
use sha2::Sha256;

use crate::admin::{Admin, Caller, Operation};

pub const COOKIE: &str = "hookonce";
pub const SIGN_IN_LASTS: Duration = Duration::from_secs(12 * 3600);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Forbidden(pub String);

pub struct User {
    pub name: String,
    pub read_only: bool,
    /// It knows only the consumers that the token may see.
    pub admin: Admin,
    is_limited: bool,
    token: String,
}

impl User {
    pub fn may<O: Operation>(&self, operation: &O) -> Result<(), Forbidden> {
        if O::CHANGES && self.read_only {
            return Err(Forbidden(format!("the token {} is read-only", self.name)));
        }
        match operation
            .consumers()
            .iter()
            .find(|name| self.is_limited && !self.admin.config().consumers.contains_key(*name))
        {
            Some(name) => Err(Forbidden(format!("the token {} is not for the consumer \"{name}\"", self.name))),
            None => Ok(()),
        }
    }

    pub async fn run<O: Operation>(&self, operation: &O) -> Result<O::Output> {
        self.may(operation)?;
        operation.run(&self.admin, Caller { actor: Some(&self.name), progress: &|_, _| () }).await
    }

    pub fn cookie(&self) -> String {
        let until = (time::now() + SIGN_IN_LASTS).timestamp();
        format!("{until}.{}", self.sign(&format!("cookie {until}")))
    }

    /// What a form must carry, and another site cannot know.
    pub fn form_key(&self) -> String {
        self.sign("form")
    }

    pub fn is_form_key(&self, given: &str) -> bool {
        is_one_of(given, [&self.form_key()])
    }

    fn sign(&self, text: &str) -> String {
        let mac = Hmac::<Sha256>::new_from_slice(self.token.as_bytes()).expect("HMAC takes a key of any length");
        hex::encode(mac.chain_update(format!("{} {text}", self.name)).finalize().into_bytes())
    }
}

pub struct Users(pub Vec<User>);

impl Users {
    pub fn new(settings: &Console, admin: &Admin) -> Result<Self, Mistakes> {
        let (mut users, known) = (Vec::<User>::new(), &admin.config().consumers);
        for (name, grant) in settings.grants() {
            let (wrong, token) =
                (|why| Mistakes::one(&settings.place, format!("token \"{name}\": {why}")), grant.token.expose().trim());
            if let Some(unknown) = grant.consumers.iter().flat_map(|it| it.iter()).find(|it| !known.contains_key(*it)) {
                return Err(wrong(format!("there is no consumer \"{unknown}\"; {}", suggest(unknown, known.keys()))));
            }
            if let Some(other) = users.iter().find(|other| other.token == token || other.name == name) {
                return Err(wrong(format!("it has the name or the value of \"{}\"; give each its own", other.name)));
            }
            users.push(User {
                name: name.to_owned(),
                read_only: grant.read_only,
                admin: grant.consumers.as_ref().map_or_else(|| admin.clone(), |names| admin.only(names)),
                is_limited: grant.consumers.is_some(),
                token: token.to_owned(),
            });
        }
        Ok(Self(users))
    }

    pub fn by_token(&self, token: &str) -> Option<&User> {
        self.0.iter().find(|user| is_one_of(token.trim(), [&user.token]))
    }

    pub fn by_bearer(&self, headers: &HeaderMap) -> Option<&User> {
        let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        self.by_token(token).filter(|_| scheme.eq_ignore_ascii_case("bearer"))
    }

    pub fn by_cookie(&self, headers: &HeaderMap) -> Option<&User> {
        let lines = headers.get_all(header::COOKIE).into_iter().filter_map(|line| line.to_str().ok());
        let (_, value) = lines
            .flat_map(|line| line.split(';'))
            .filter_map(|it| it.trim().split_once('='))
            .find(|it| it.0 == COOKIE)?;
        let (until, signature) = value.split_once('.')?;
        until.parse::<i64>().ok().filter(|until| *until > time::now().timestamp())?;
        self.0.iter().find(|user| is_one_of(signature, [&user.sign(&format!("cookie {until}"))]))
    }
}

/// Whether a browser says that another site, or another port of this host, made the request.
pub fn is_cross_site(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").map(|(_, host)| host) != text("host"),
        (None, None) => false,
    }
}
