//! Verifies a mirror as often as its `verify_every` says. Any number of processes may try; one gets each turn.

use std::convert::Infallible;
use std::time::Duration;

use hookonce_broker::Log;
use hookonce_consumer::store::{self, verifications};
use hookonce_database::Link;
use hookonce_schemas::config::{Config, Mistakes, Which};
use tokio_util::sync::CancellationToken;

use crate::Error;
use crate::settle::Repair;
use crate::verdict::Verdict;
use crate::verify::Verifier;

const LOOK_EVERY: Duration = Duration::from_secs(30);

pub struct Schedule {
    verifier: Verifier,
    every: Duration,
    link: Link,
}

impl Schedule {
    /// Of the mirrors of these sources.
    pub fn all(config: &Config, sources: &Which, log: &Log) -> Result<Vec<Self>, Mistakes> {
        let is_scheduled = |source: &&String| {
            let mut mirrors = config.consumers.values().flat_map(|it| it.mirrors.values());
            sources.has(source) && mirrors.any(|it| it.source == **source && it.verify_every.is_some())
        };
        let mut all = Vec::new();
        for source in config.sources.keys().filter(is_scheduled) {
            for verifier in Verifier::all(source, config, log)? {
                let (consumer, mirror) = verifier.names();
                if let Some(every) = config.consumers[&consumer].mirrors[&mirror].verify_every {
                    all.push(Self { verifier, every: every.0, link: store::link(&config.consumers[&consumer])? });
                }
            }
        }
        Ok(all)
    }

    pub async fn run(mut self, stop: CancellationToken) {
        let keep = async {
            loop {
                if let Err(error) = self.try_once().await {
                    tracing::warn!(mirror = self.verifier.names().1, %error, "could not verify a mirror");
                }
                tokio::time::sleep(self.every.min(LOOK_EVERY)).await;
            }
        };
        let _: Option<Infallible> = stop.run_until_cancelled(keep).await;
    }

    async fn try_once(&mut self) -> Result<(), Error> {
        let ((consumer, mirror), every, link) = (self.verifier.names(), self.every, &mut self.link);
        if !link.ask(async |db| verifications::take_turn(db, &consumer, &mirror, every).await).await? {
            return Ok(());
        }
        let keep_turn = async {
            loop {
                tokio::time::sleep(verifications::TURN / 4).await;
                // If the database stays away, the comparison fails too.
                let _ = link.ask(async |db| verifications::keep_turn(db, &consumer, &mirror).await).await;
            }
        };
        let verdict = tokio::select! {
            verdict = self.verifier.run(None, Repair::Silent, &|_| ()) => verdict,
            never = keep_turn => never,
        };
        match verdict {
            Ok(all) => {
                let sum = |count: fn(&Verdict) -> u64| all.iter().map(count).sum::<u64>();
                let (wrong, refreshed, reads) =
                    (sum(Verdict::left_wrong), sum(|it| it.sum(|it| it.repaired)), sum(|it| it.reads));
                tracing::info!(consumer, mirror, wrong, refreshed, reads, "verified");
                for it in all.iter().filter(|it| it.tenant.is_some() && (it.error.is_some() || it.left_wrong() > 0)) {
                    tracing::warn!(
                        mirror,
                        tenant = it.tenant,
                        wrong = it.left_wrong(),
                        error = it.error,
                        "a tenant's rows are not proven right"
                    );
                }
                Ok(())
            }
            Err(error) => {
                let why = error.to_string();
                link.ask(async |db| verifications::note_failure(db, &consumer, &mirror, &why).await).await?;
                Err(error)
            }
        }
    }
}
