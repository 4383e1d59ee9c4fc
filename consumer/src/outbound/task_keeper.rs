//! Looks after a consumer's tasks while its workers may be away. It sweeps, so that `status` stays true, and it asks
//! the `wake_url` to drain while tasks are due.

use std::time::Duration;

use hookonce_database::Link;
use hookonce_schemas::config::{Consumer, Mistakes};
use hookonce_schemas::time;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::permit::Permit;
use super::send::Sender;
use crate::decide::reply::Attempt;
use crate::decide::request::JSON;
use crate::model::call::Request;
use crate::store::tasks;

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// Between two requests that got no task done. Each is a function's run that someone pays for.
const WAKE_PAUSE_MAX: Duration = Duration::from_secs(60);

pub struct TaskKeeper {
    consumer: String,
    waker: Option<Sender>,
}

impl TaskKeeper {
    pub fn new(consumer: &str, settings: &Consumer) -> Result<Self, Mistakes> {
        let waker = settings.wake_destination().map(|it| Sender::new("wake_url", &it)).transpose()?;
        Ok(Self { consumer: consumer.to_owned(), waker })
    }

    /// Begins once the worker has prepared the database. The worker also reports any outage.
    pub async fn run(self, link: Link, mut permit: watch::Receiver<Option<Permit>>, stop: CancellationToken) {
        let work = async {
            if permit.wait_for(Option::is_some).await.is_ok() {
                tokio::join!(self.wake(link.another()), self.sweep(link));
            }
        };
        stop.run_until_cancelled(work).await;
    }

    async fn sweep(&self, mut link: Link) {
        loop {
            if let Err(error) = link.transact("", async |db| tasks::sweep(db, &self.consumer).await).await {
                tracing::debug!(consumer = self.consumer, %error, "could not sweep tasks");
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    async fn wake(&self, mut link: Link) {
        let Some(waker) = &self.waker else { return };
        let (mut pause, mut due_before) = (LOOK_EVERY, None);
        loop {
            let statuses =
                link.ask(async |db| tasks::statuses(db, &self.consumer, &[]).await).await.unwrap_or_default();
            let due_since = statuses.iter().filter_map(|it| it.due_since).min();
            let has_moved = std::mem::replace(&mut due_before, due_since) != due_since;
            pause = if has_moved || due_since.is_none() { LOOK_EVERY } else { (pause * 2).min(WAKE_PAUSE_MAX) };
            if due_since.is_some()
                && let Err(why) = post(waker).await
            {
                tracing::warn!(consumer = self.consumer, why, "the wake_url did not take the request");
            }
            tokio::time::sleep(pause).await;
        }
    }
}

async fn post(waker: &Sender) -> Result<(), String> {
    let id = format!("wake-{}", time::now().timestamp_micros());
    match waker.attempt(waker.build(&id, Request::of(JSON, String::new()), Vec::new())?).await {
        Attempt::Answered(reply) if (200..300).contains(&reply.status) => Ok(()),
        Attempt::Answered(reply) => Err(format!("it answered {}", reply.status)),
        Attempt::Unreached(why) | Attempt::Unanswered(why) => Err(why),
    }
}
