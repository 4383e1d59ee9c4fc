//! M-Pesa's callbacks do not say what they are: a validation and a confirmation differ only in their URL.

use hookonce_schemas::config;

use super::contract::{Item, Quirks};
use crate::json::at;
use crate::request::{Reply, Request};
use crate::signature::Rejection;

/// The end of the path, and the event's type.
const KINDS: [(&str, &str); 4] =
    [("stk", "stk"), ("validation", "c2b_validation"), ("confirmation", "c2b_confirmation"), ("result", "result")];
/// Safaricom registers no URL that holds one of these.
const BANNED_WORDS: [&str; 7] = ["mpesa", "m-pesa", "safaricom", "exe", "cmd", "sql", "query"];

pub struct Mpesa;

impl Mpesa {
    pub fn new(source: &config::Source) -> Result<Self, String> {
        let is_banned = |token: &str| BANNED_WORDS.iter().any(|word| token.to_lowercase().contains(word));
        match source.secrets.iter().any(|secret| is_banned(secret.expose())) {
            true => {
                Err(format!("Safaricom refuses a URL with any of {}; make the secret hex", BANNED_WORDS.join(", ")))
            }
            false => Ok(Self),
        }
    }
}

fn kind(segments: &[String]) -> Option<&'static str> {
    KINDS.iter().find(|(end, _)| segments.last().is_some_and(|last| last == end)).map(|(_, kind)| *kind)
}

impl Quirks for Mpesa {
    fn route(&self, request: &Request, segments: &[String]) -> Result<(), Rejection> {
        kind(segments).filter(|_| segments.len() == 1).ok_or(Rejection::Path)?;
        if request.is_get { Err(Rejection::Method) } else { Ok(()) }
    }

    fn items(&self, request: &Request) -> Result<Option<Vec<Item>>, Rejection> {
        let mut request = request.clone();
        self.shape(&mut request).map_err(|_| Rejection::Path)?;
        Ok(Some(vec![Item::of(request.body).with("mpesa-kind", kind(&request.segments))]))
    }

    fn reply(&self, request: &Request) -> Option<Reply> {
        let is_question = kind(&request.segments) == Some("c2b_validation");
        is_question.then(|| Reply::of(r#"{"ResultCode":"0","ResultDesc":"Accepted"}"#))
    }

    fn shape(&self, request: &mut Request) -> Result<(), String> {
        if kind(&request.segments).is_none() {
            let has = |name| at(&String::from_utf8_lossy(&request.body), &[name]).is_some();
            let end = [("Body", "stk"), ("Result", "result")].into_iter().find(|(name, _)| has(*name));
            request.segments.push(end.map_or("confirmation", |(_, end)| end).to_owned());
        }
        Ok(())
    }

    fn advice(&self, takes: &dyn Fn(&str) -> bool) -> Option<&'static str> {
        (takes("c2b_validation") && takes("c2b_confirmation"))
            .then_some("it takes c2b_validation, which is a question and no payment; name the types that it wants")
    }
}
