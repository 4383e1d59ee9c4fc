//! M-Pesa: C2B payments are pulled, and an STK push is asked about. Each is written as its callback would be.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::FixedOffset;
use futures_util::future::BoxFuture;
use hookonce_ingest::Request;
use hookonce_ingest::json::text_at;
use hookonce_schemas::config;
use hookonce_schemas::envelope::Event;
use hookonce_schemas::time::{self, Time};
use hookonce_schemas::value::Value;
use serde_json::json;

use super::contract::{Api, DAY, required};
use crate::Error;
use crate::client::{Access, Answer, Ask, Dialect, Reading};
use crate::poll::Poll;
use crate::reach::{Reach, lacks};

const NAIROBI: FixedOffset = FixedOffset::east_opt(3 * 3600).unwrap();
const STILL_RUNNING: &str = "4999";
/// Also for an ID that it does not know.
const NO_RESULT: &str = "500.001.1001";

struct Mpesa {
    shortcode: String,
    passkey: Option<String>,
    pulls: bool,
    pull_in_utc: bool,
}

pub fn build(api: &config::Api) -> Result<(Box<dyn Api>, Dialect), String> {
    let access = Access::OAuth {
        ask: Ask::new("/oauth/v1/generate").with("grant_type", "client_credentials"),
        id: required(&api.client_id, "client_id")?.to_owned(),
        secret: required(&api.client_secret, "client_secret")?.to_owned(),
    };
    let mpesa = Mpesa {
        shortcode: api.shortcode.clone().ok_or("api.shortcode is missing")?.0,
        passkey: api.passkey.as_ref().map(|it| it.expose().to_owned()),
        pulls: api.pull.unwrap_or(true),
        pull_in_utc: api.pull_in_utc,
    };
    Ok((Box::new(mpesa), Dialect { url: "https://api.safaricom.co.ke".to_owned(), access, rate: 4.0, read }))
}

fn read(answer: &Answer) -> Option<Reading> {
    match answer.text(&["errorCode"]).as_deref() {
        Some("404.001.03") => Some(Reading::Expired),
        Some("500.003.02" | "500.003.03") => Some(Reading::Limited(Duration::from_secs(2))),
        Some(NO_RESULT) => Some(Reading::Final),
        _ => is_empty(answer).then_some(Reading::Final),
    }
}

/// It can say so with a 500, but a 500 that does not say so may hide payments.
fn is_empty(answer: &Answer) -> bool {
    let says = |words: &str| answer.body.to_lowercase().contains(words);
    answer.text(&["ResponseCode"]).as_deref() == Some("1001")
        || answer.status == 500 && (says("no records") || says("no transactions"))
}

fn local(at: Time) -> String {
    at.with_timezone(&NAIROBI).naive_local().to_string()[..19].to_owned()
}

fn compact(at: Time) -> String {
    local(at).replace(['-', ' ', ':'], "")
}

fn callback(reach: Reach<'_>, kind: &str, body: serde_json::Value) -> Result<Event, Error> {
    let request = Request { segments: vec![kind.to_owned()], ..Request::of(body.to_string()) };
    let events = reach.source.trusted(&request, time::now(), time::now()).unwrap_or_default();
    events.into_iter().next().ok_or_else(|| lacks("an event"))
}

impl Mpesa {
    fn confirmation(&self, row: &str, reach: Reach<'_>) -> Result<Event, Error> {
        let text = |name| text_at(row, &[name]);
        let time = text("trxDate").and_then(|date| {
            let unzoned = if self.pull_in_utc { &date } else { date.trim_end_matches('Z') };
            time::parse_local(unzoned, NAIROBI).or_else(|| time::parse(&date))
        });
        let amount = text("amount").map(|it| if it.contains('.') { it } else { format!("{it}.00") });
        let body = json!({
            "TransactionType": text("transactiontype"), "TransID": text("transactionId"), "TransTime": time.map(compact),
            "TransAmount": amount, "BusinessShortCode": self.shortcode, "BillRefNumber": text("billreference"), "MSISDN": text("msisdn"),
        });
        callback(reach, "confirmation", body)
    }
}

impl Api for Mpesa {
    fn streams(&self) -> Vec<String> {
        Vec::from_iter(self.pulls.then(|| "c2b".to_owned()))
    }

    fn memory(&self) -> Option<Duration> {
        Some(DAY * 2)
    }

    fn poll<'a>(&'a self, _: &'a str, poll: &'a mut Poll<'_>) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            let (start, end, mut offset) = (local(poll.window.start), local(poll.window.end), 0);
            loop {
                let query = json!({ "ShortCode": self.shortcode, "StartDate": start, "EndDate": end, "OffSetValue": offset.to_string() });
                let answer = poll
                    .reach
                    .client
                    .insist(&Ask::new("/pulltransactions/v1/query").post("application/json", query))
                    .await?;
                if is_empty(&answer) {
                    return Ok(());
                }
                let answer = answer.success()?;
                let nested = answer.list(&["Response"])?.into_iter();
                let rows: Vec<_> = nested.flat_map(|it| Value::from_json(it).items().unwrap_or(vec![it])).collect();
                let Some(first) = rows.first() else { return Ok(()) };
                poll.note_page(first)?;
                poll.publish(rows.iter().map(|row| self.confirmation(row, poll.reach)).collect::<Result<_, _>>()?)
                    .await?;
                offset += rows.len();
            }
        })
    }

    fn fetch<'a>(&'a self, hint: &'a Event, reach: Reach<'a>) -> BoxFuture<'a, Result<Option<Event>, Error>> {
        Box::pin(async move {
            let passkey = self.passkey.as_ref().ok_or_else(|| Error::Refused("asking needs api.passkey".to_owned()))?;
            let (id, timestamp) = (&hint.envelope.entity, compact(time::now()));
            let password = BASE64_STANDARD.encode(format!("{}{passkey}{timestamp}", self.shortcode));
            let query = json!({ "BusinessShortCode": self.shortcode, "Password": password, "Timestamp": timestamp, "CheckoutRequestID": id });
            let answer =
                reach.client.send(&Ask::new("/mpesa/stkpushquery/v1/query").post("application/json", query)).await?;
            if answer.text(&["errorCode"]).as_deref() == Some(NO_RESULT) {
                // The same code stands for these.
                let message = answer.text(&["errorMessage"]).unwrap_or_default().to_lowercase();
                return match ["wrong credentials", "merchant does not exist"]
                    .into_iter()
                    .find(|it| message.contains(it))
                {
                    Some(why) => Err(Error::Refused(format!("it says \"{why}\"; check api.shortcode and api.passkey"))),
                    None => Ok(None),
                };
            }
            let Some(answer) = answer.found()? else { return Ok(None) };
            let Some(code) = answer.text(&["ResultCode"]).filter(|code| code != STILL_RUNNING) else { return Ok(None) };
            let result = json!({
                "MerchantRequestID": answer.text(&["MerchantRequestID"]), "CheckoutRequestID": id,
                "ResultCode": code.parse::<i64>().map_or(json!(code), |number| json!(number)), "ResultDesc": answer.text(&["ResultDesc"]),
            });
            callback(reach, "stk", json!({ "Body": { "stkCallback": result } })).map(Some)
        })
    }
}
