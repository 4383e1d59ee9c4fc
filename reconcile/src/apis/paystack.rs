//! Paystack: its log of webhook events, each with the payload that was sent.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use futures_util::future::BoxFuture;
use hookonce_ingest::json::{at, text_at};
use hookonce_schemas::config;
use hookonce_schemas::names::join;

use super::contract::{Api, bearer, iso, segment, time_at};
use crate::Error;
use crate::client::{Ask, Dialect};
use crate::poll::Poll;
use crate::reach::lacks;

const EVENTS: &str = "/integration/webhooks/events";
const REMEMBERED_MAX: usize = 100_000;

#[derive(Default)]
struct Paystack {
    /// Most rows do not show which event they are, so those that were read lately are remembered.
    read: Mutex<HashSet<String>>,
}

pub fn build(api: &config::Api) -> Result<(Box<dyn Api>, Dialect), String> {
    // 600 a minute are allowed live, and 100 in a test.
    let rate = if api.token.as_ref().is_some_and(|it| it.expose().starts_with("sk_test_")) { 1.5 } else { 8.0 };
    let dialect = Dialect { url: "https://api.paystack.co".to_owned(), access: bearer(api)?, rate, read: |_| None };
    Ok((Box::new(Paystack::default()), dialect))
}

impl Paystack {
    async fn bring(&self, row: &str, poll: &mut Poll<'_>) -> Result<(), Error> {
        let id = text_at(row, &["_id"]).filter(|id| segment(id).is_some()).ok_or_else(|| lacks("an event's _id"))?;
        let identity = text_at(row, &["event_name"]).zip(text_at(row, &["category_row_id"]));
        let read = || self.read.lock().unwrap_or_else(PoisonError::into_inner);
        if read().contains(&id) || identity.is_some_and(|(name, row_id)| poll.is_known(&join(&[name, row_id]))) {
            return Ok(());
        }
        let detail = poll.reach.client.insist(&Ask::new(format!("{EVENTS}/{id}"))).await?.found()?;
        match detail.as_ref().and_then(|it| at(&it.body, &["data", "event_payload"])).filter(|it| *it != "null") {
            Some(payload) => poll.publish(vec![poll.reach.event(payload, &[], time_at(row, &["createdAt"]))?]).await?,
            None => poll.lose(format!("Paystack no longer has the payload of the event {id}")),
        }
        let mut read = read();
        if read.len() >= REMEMBERED_MAX {
            read.clear();
        }
        read.insert(id);
        Ok(())
    }
}

impl Api for Paystack {
    fn streams(&self) -> Vec<String> {
        vec!["events".to_owned()]
    }

    fn poll<'a>(&'a self, _: &'a str, poll: &'a mut Poll<'_>) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            let first = Ask::new(EVENTS).with("limit", 50).with("from", iso(poll.window.start));
            let mut ask = first.clone();
            loop {
                let answer = poll.get(&ask).await?;
                for row in answer.list(&["data"])?.into_iter().rev() {
                    let time = time_at(row, &["createdAt"]).unwrap_or(poll.window.end);
                    if time >= poll.window.start {
                        self.bring(row, poll).await?;
                        poll.reached(time);
                    }
                }
                let Some(next) = answer.text(&["meta", "next"]).filter(|it| !it.is_empty() && it != "null") else {
                    return Ok(());
                };
                ask = poll.turn(first.clone().with("next", next))?;
            }
        })
    }
}
