//! `send`: plays the provider, for trying things out.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};
use hookonce_console::admin::WrongCall;
use hookonce_ingest::Source;
use hookonce_schemas::config::{Needs, Which};
use hookonce_schemas::envelope::{Event, OTHER_MODE_TYPE};
use hookonce_schemas::names::excerpt;
use hookonce_schemas::time;
use reqwest::{Method, RequestBuilder, Response, Url};

use super::arguments::only;
use super::context::Context;
use super::event_file::{self, Headers};
use super::status;
use crate::print;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
/// A first `run` makes its Postgres, which on a busy disk takes many seconds.
const START_TIMEOUT: Duration = Duration::from_secs(30);
const SAY_WAITING_AFTER: Duration = Duration::from_secs(2);
const TRY_EVERY: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Arguments {
    /// Default: the config's only source
    source: Option<String>,
    /// One JSON event, an array of them, or one on each line; - is standard input. Default: a made-up sample
    file: Option<PathBuf>,
    /// Deliver each event this many times
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    times: u32,
    /// Then wait until the consumers have handled them, and show what came of it
    #[arg(long)]
    wait: bool,
    /// Where ingest is. Default: the config's ingest.listen
    #[arg(long, env = "HOOKONCE_INGEST_URL")]
    url: Option<Url>,
    #[command(flatten)]
    headers: Headers,
}

impl Arguments {
    pub async fn run(self, context: &Context) -> Result<()> {
        let offline = Needs { offline: true, ..Needs::default() };
        let name = match self.source {
            Some(name) => name,
            None => only("source", context.read(&offline)?.sources.into_keys())?,
        };
        let config = context.read(&Needs { secrets: Which::Named(vec![name.clone()]), ..offline })?;
        let source = Source::guarded(&name, &config.sources[&name])?;
        let events = self.headers.added_to(event_file::requests(&source, event_file::read(self.file.as_deref())?)?);
        let mut address = config.ingest.listen;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let base = self.url.as_ref().map_or(format!("http://{address}"), Url::to_string);
        let url = if base.contains("/in/") { base } else { format!("{}/in/{}", base.trim_end_matches('/'), name) };
        let client = reqwest::Client::builder().timeout(ANSWER_TIMEOUT).redirect(reqwest::redirect::Policy::none());
        let client = if self.url.is_none() { client.no_proxy() } else { client }.build()?;

        let (count, progress) = (events.len() as u64, print::progress("sending"));
        for (number, event) in (1..).zip(events) {
            for round in 0..self.times {
                let signed = source
                    .sign(event.clone(), time::now())
                    .map_err(|why| WrongCall(format!("event {number}: {why}")))?;
                let events = (round == 0).then(|| source.trusted(&signed, time::now(), time::now()).ok()).flatten();
                if let Some(fate) = events.into_iter().flatten().find_map(ill_fate) {
                    print::note(format!("warning: event {number} will be {fate}"));
                }
                let path: String = signed.segments.iter().map(|segment| format!("/{segment}")).collect();
                let query = if signed.query.is_empty() { String::new() } else { format!("?{}", signed.query) };
                let request = client
                    .request(if signed.is_get { Method::GET } else { Method::POST }, format!("{url}{path}{query}"));
                let request = signed.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
                let answer = deliver(request.body(signed.body)).await.map_err(reqwest::Error::without_url);
                let answer =
                    answer.context("cannot deliver to ingest; is `hookonce run` up, and does --url name it?")?;
                if !answer.status().is_success() {
                    bail!(
                        "event {number} of {count} was answered with {}: {}",
                        answer.status(),
                        excerpt(answer.text().await?.trim())
                    );
                }
            }
            progress(number, count);
        }
        drop(progress);
        let repeats = if self.times > 1 { format!(", {} times over", self.times) } else { String::new() };
        print::line(format!("{} accepted {}{repeats}", name, print::count(count, "event")))?;
        if self.wait { status::Arguments::waiting().run(context).await } else { Ok(()) }
    }
}

fn ill_fate(event: Event) -> Option<String> {
    let is_set_aside = event.envelope.event_type == OTHER_MODE_TYPE;
    let aside = is_set_aside.then(|| "set aside, as it is not of the source's mode".to_owned());
    event.envelope.unreadable.map(|why| format!("a dead letter: {why}")).or(aside)
}

/// Waits for a `run` that was started a moment ago.
async fn deliver(request: RequestBuilder) -> reqwest::Result<Response> {
    let (began, mut has_said) = (Instant::now(), false);
    loop {
        let result = request.try_clone().expect("its body is in memory").send().await;
        let is_starting = result.as_ref().map_or_else(reqwest::Error::is_connect, |answer| answer.status() == 503);
        if !is_starting || began.elapsed() > START_TIMEOUT {
            return result;
        }
        if began.elapsed() > SAY_WAITING_AFTER && !std::mem::replace(&mut has_said, true) {
            print::note(format!("waiting up to {START_TIMEOUT:?} for ingest; is `hookonce run` up?"));
        }
        tokio::time::sleep(TRY_EVERY).await;
    }
}
