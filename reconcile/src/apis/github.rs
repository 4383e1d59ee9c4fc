//! GitHub: the deliveries of a hook, or of an App to all its installations. All are listed, as its own idea of a failure leaves some out.

use std::time::Duration;

use futures_util::future::BoxFuture;
use hookonce_ingest::json::{at, text_at};
use hookonce_schemas::{config, time};
use serde_json::json;

use super::contract::{Api, DAY, bearer, required, segment, time_at};
use crate::Error;
use crate::app_key::AppKey;
use crate::client::{Access, Answer, Ask, Dialect, Reading};
use crate::poll::Poll;
use crate::reach::lacks;

struct Github {
    deliveries: String,
}

pub fn build(api: &config::Api, key: Option<&AppKey>) -> Result<(Box<dyn Api>, Dialect), String> {
    let (hook, access) = match key.cloned() {
        Some(key) => {
            let issuer = required(&api.client_id, "client_id")?.to_owned();
            let sign = move || {
                // GitHub asks for a minute of room for its clock, and takes no token of over ten.
                let now = time::now().timestamp();
                key.sign(None, &json!({ "iss": issuer, "iat": now - 60, "exp": now + 480 }))
            };
            ("app/hook", Access::Signed(Box::new(sign)))
        }
        None => {
            let hook = api.hook.as_deref().map(|hook| hook.trim_matches('/')).filter(|hook| hook.contains("/hooks/"));
            let lack = "api.hook must name the hook, as \"repos/OWNER/NAME/hooks/ID\" or \"orgs/NAME/hooks/ID\"; an App has client_id and private_key instead";
            (hook.ok_or(lack)?, bearer(api)?)
        }
    };
    let dialect = Dialect { url: "https://api.github.com".to_owned(), access, rate: 10.0, read };
    Ok((Box::new(Github { deliveries: format!("/{hook}/deliveries") }), dialect))
}

fn read(answer: &Answer) -> Option<Reading> {
    let says_so = answer.header("retry-after").is_some()
        || answer.header("x-ratelimit-remaining") == Some("0")
        || answer.body.contains("rate limit");
    (answer.status == 429 || answer.status == 403 && says_so).then_some(Reading::Limited(Duration::from_secs(60)))
}

impl Github {
    fn ask(&self, rest: &str) -> Ask {
        Ask::new(format!("{}{rest}", self.deliveries)).header("x-github-api-version", Some("2022-11-28"))
    }

    async fn bring(&self, attempt: &str, poll: &mut Poll<'_>) -> Result<(), Error> {
        let text = |name| text_at(attempt, &[name]).ok_or_else(|| lacks("a delivery's id, guid or event"));
        let (id, guid, event) = (text("id")?, text("guid")?, text("event")?);
        if poll.is_known(&guid) || text("installation_id").is_ok_and(|it| poll.is_known_of(&it, &guid)) {
            return Ok(());
        }
        let ask = self.ask(&format!("/{}", segment(&id).ok_or_else(|| lacks("a delivery's id"))?));
        let detail = poll.reach.client.insist(&ask).await?.found()?;
        let Some(payload) =
            detail.as_ref().and_then(|it| at(&it.body, &["request", "payload"])).filter(|it| *it != "null")
        else {
            poll.lose(format!("GitHub no longer has the payload of the delivery {guid}"));
            return Ok(());
        };
        let headers = [("x-github-delivery", &*guid), ("x-github-event", &event)];
        poll.publish(vec![poll.reach.event(payload, &headers, time_at(attempt, &["delivered_at"]))?]).await
    }
}

impl Api for Github {
    fn streams(&self) -> Vec<String> {
        vec!["deliveries".to_owned()]
    }

    fn memory(&self) -> Option<Duration> {
        Some(DAY * 3)
    }

    fn poll<'a>(&'a self, _: &'a str, poll: &'a mut Poll<'_>) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            let (mut ask, start) = (self.ask("").with("per_page", 100), poll.window.start);
            loop {
                let answer = poll.get(&ask).await?;
                let attempts = answer.list(&[])?;
                let times: Vec<_> =
                    attempts.iter().map(|it| time_at(it, &["delivered_at"]).unwrap_or(poll.window.end)).collect();
                for (attempt, time) in attempts.iter().zip(&times).rev().filter(|(_, time)| **time >= start) {
                    self.bring(attempt, poll).await?;
                    poll.reached(*time);
                }
                // It does not promise the newest first, so only a page that shows that order ends the list early.
                let is_past =
                    times.first().zip(times.last()).is_some_and(|(first, last)| last < first && *last < start);
                let Some(link) = answer.next_link().filter(|_| !is_past) else { return Ok(()) };
                ask = poll.turn(ask.page(link))?;
            }
        })
    }
}
