//! Looks at the status every few seconds: for the charts, the gauges and the alerts.

mod alerts;
mod history;
pub mod troubles;
mod turn;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use hookonce_schemas::config::{Alerts, Mistakes};
use hookonce_schemas::names::root_cause;
use hookonce_schemas::time;
use hookonce_schemas::web::http_url;
use hookonce_telemetry::metrics::{HELD, LAG, POLL_AGE, QUEUED, TASK_AGE, TROUBLES};
use reqwest::{Url, header, redirect};
use tokio_util::sync::CancellationToken;

pub use history::{History, Point};

use crate::admin::{Admin, Status};
use alerts::Teller;
use troubles::{Kind, Trouble};
use turn::Turn;

const LOOK_EVERY: Duration = Duration::from_secs(5);
const LAST_MOMENT: Duration = Duration::from_secs(2);
/// Well within the lease.
const POST_TIMEOUT: Duration = Duration::from_secs(8);

pub struct Watch {
    admin: Admin,
    history: Arc<History>,
    teller: Teller,
    every: Duration,
    receiver: Option<(reqwest::Client, Url)>,
    /// Absent without a receiver, or without a top-level database.
    turn: Option<Turn>,
}

impl Watch {
    /// `console_url` is where the links in alerts lead.
    pub fn new(admin: Admin, console_url: Option<String>, history: Arc<History>) -> Result<Self> {
        let settings = admin.config().alerts.as_ref();
        let after = settings.map_or(Alerts::default_after(), |it| it.after).0;
        let receiver = settings.filter(|it| !it.url.expose().trim().is_empty()).map(|it| {
            let url = http_url(it.url.expose())
                .ok_or_else(|| Mistakes::one(&it.place, "alerts.url must start with https:// or http://"))?;
            anyhow::Ok((
                reqwest::Client::builder().timeout(POST_TIMEOUT).redirect(redirect::Policy::none()).build()?,
                url,
            ))
        });
        let (receiver, every) = (receiver.transpose()?, LOOK_EVERY.min(after / 2));
        let config = admin.config();
        let watched = BTreeSet::from_iter(config.sources.keys().chain(config.consumers.keys()).cloned());
        let prefix = config.kafka.as_ref().map_or("", |it| &it.topic_prefix);
        let turn = |(link, (_, url)): (_, &(_, Url))| Turn::new(link, &format!("{url} {prefix}"), &watched);
        let turn = crate::store::link(config)?.zip(receiver.as_ref()).map(turn);
        Ok(Self { admin, history, teller: Teller::new(after, console_url, watched), every, receiver, turn })
    }

    pub async fn run(mut self, stop: &CancellationToken) {
        while let Some(status) = stop.run_until_cancelled(self.admin.status()).await {
            self.history.add(&status, time::now());
            let troubles = troubles::find(&status, &self.history, time::now());
            measure(&status, &troubles);
            // A stop gives a message that is under way a moment to be noted as told.
            let last_moment = async {
                stop.cancelled().await;
                tokio::time::sleep(LAST_MOMENT).await;
            };
            tokio::select! {
                () = self.tell(&status, troubles) => {}
                () = last_moment => break,
            }
            stop.run_until_cancelled(tokio::time::sleep(self.every)).await;
        }
        if let Some(turn) = self.turn {
            turn.leave().await;
        }
    }

    async fn tell(&mut self, status: &Status, troubles: Vec<Trouble>) {
        if let Some(turn) = &mut self.turn
            && !turn.take(&mut self.teller).await
        {
            return;
        }
        let unknown = troubles::unknown(status, &self.history, time::now());
        // What could not be sent is not marked as told, and is sent with the next look.
        if let Some(message) = self.teller.look(troubles, &unknown, time::now())
            && self.post(&message).await
        {
            self.teller.told(time::now());
        }
        if let Some(turn) = &mut self.turn {
            turn.save(&self.teller).await;
        }
    }

    async fn post(&self, message: &str) -> bool {
        let Some((client, url)) = &self.receiver else { return true };
        let request = client.post(url.clone()).header(header::CONTENT_TYPE, "application/json");
        let why = match request.body(serde_json::json!({ "text": message }).to_string()).send().await {
            Ok(answer) if answer.status().is_success() => return true,
            Ok(answer) => format!("it answered {}", answer.status()),
            Err(error) => root_cause(&error.without_url()),
        };
        tracing::error!(why, "could not post an alert");
        false
    }
}

fn measure(status: &Status, troubles: &[Trouble]) {
    for consumer in status.consumers.iter().filter(|it| it.error.is_none()) {
        consumer.lag.into_iter().for_each(|lag| LAG.set(lag as f64, [&consumer.name]));
        HELD.set(consumer.waiting() as f64, [&consumer.name, "waiting"]);
        HELD.set(consumer.dead() as f64, [&consumer.name, "dead"]);
        QUEUED.set(consumer.queued() as f64, [&consumer.name]);
        for task in &consumer.tasks {
            let age = task.due_since.map_or(0.0, |since| (time::now() - since).as_seconds_f64());
            TASK_AGE.set(age, [&consumer.name, &task.name]);
        }
    }
    for source in &status.sources {
        let oldest = source.polls.iter().map(|poll| poll.until).min();
        oldest.into_iter().for_each(|at| POLL_AGE.set((time::now() - at).as_seconds_f64(), [&source.name]));
    }
    for kind in Kind::ALL {
        TROUBLES.set(troubles.iter().filter(|it| it.kind == kind).count() as f64, [kind.name()]);
    }
}
