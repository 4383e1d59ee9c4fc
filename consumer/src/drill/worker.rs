//! The team's own worker, run on a scratch database until its tasks are done.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use hookonce_database::Link;
use hookonce_schemas::config::Secret;
use reqwest::Url;
use sqlx::postgres::PgConnectOptions;
use tempfile::NamedTempFile;

use crate::error::Fault;
use crate::store::tasks;

/// A failing task is tried once in each, and is dead after five.
const ROUNDS_MAX: usize = 50;
const ROUND_TIMEOUT: Duration = Duration::from_secs(3600);
const LOOK_EVERY: Duration = Duration::from_millis(20);
const ERROR_BYTES_SHOWN: usize = 2000;

#[derive(Clone)]
pub struct Worker {
    pub command: String,
    /// The URLs of the consumer's own database, and of the server that has the scratch ones.
    pub live: Secret,
    pub server: Secret,
}

impl Worker {
    /// Gives whether any task was done, or died.
    pub async fn work_off(&self, database: &PgConnectOptions, link: &mut Link) -> Result<bool, Fault> {
        let (at_first, _) = link.transact("", tasks::hurry).await?;
        let mut open = at_first;
        for _ in 0..ROUNDS_MAX {
            if open == 0 {
                return Ok(at_first > 0);
            }
            let ended = self.run(database).await?;
            if let Some(name) = link.ask(tasks::unasked).await? {
                return Err(Fault::Outage(format!(
                    "the worker never asked the scratch database for the task {name}. It must have that task, and connect to DATABASE_URL. {ended}"
                )));
            }
            let (left, is_any_in_line) = link.transact("", tasks::hurry).await?;
            if std::mem::replace(&mut open, left) == left && !is_any_in_line {
                return Ok(left < at_first);
            }
        }
        Err(Fault::Outage(format!("the worker has run {ROUNDS_MAX} times, and {open} tasks are still to do")))
    }

    /// Says how it ended. A task that kills it is no reason to stop.
    async fn run(&self, database: &PgConnectOptions) -> Result<String, Fault> {
        let mut url = Url::parse(self.server.expose())
            .map_err(|error| Fault::Outage(format!("the database URL is wrong: {error}")))?;
        url.set_path(database.get_database().unwrap_or_default());
        let naming_live = std::env::vars_os().filter(|(_, value)| value == self.live.expose()).map(|(name, _)| name);
        let unstarted = |error| Fault::Outage(format!("cannot run the worker: {error}"));
        let said = NamedTempFile::new().map_err(unstarted)?;
        let mut command = Command::new("sh");
        command.args(["-c", &self.command]).env("HOOKONCE_DRAIN", "1");
        command.envs(naming_live.chain(["DATABASE_URL".into()]).map(|name| (name, url.as_str())));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(said.reopen().map_err(unstarted)?);
        let (mut running, began) = (Running(command.spawn().map_err(unstarted)?), Instant::now());
        while began.elapsed() < ROUND_TIMEOUT {
            if let Some(status) = running.0.try_wait().map_err(unstarted)? {
                let said = std::fs::read(&said).map_err(unstarted)?;
                let last_words = String::from_utf8_lossy(&said[said.len().saturating_sub(ERROR_BYTES_SHOWN)..]);
                return Ok(format!("It ended with {status}.\n{}", last_words.trim()));
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
        Err(Fault::Outage("the worker did not end within an hour".to_owned()))
    }
}

/// It ends with the drill.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
