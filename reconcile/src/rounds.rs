//! The fetches that are under way. They start in rounds, so that no thing is fetched twice at once. A round does not
//! wait long for a tenant: that one's fetch goes on by itself, and none of its others starts until it ends.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use hookonce_schemas::envelope::{Event, Via};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::Error;
use crate::accounts::Account;
use crate::queue::Entry;

const IN_A_ROUND: usize = 8;
const UNDER_WAY_MAX: usize = 256;
const WAIT_FOR_TENANTS: Duration = Duration::from_secs(1);

/// `None` if the provider does not know the thing.
pub type Fetched = Result<Option<Event>, Error>;

pub struct Rounds {
    has_tenants: bool,
    tasks: JoinSet<(Entry, Fetched)>,
    began_at: Instant,
    /// How many are under way for each tenant: of this round, and of earlier ones.
    own: HashMap<Option<String>, usize>,
    slow: HashMap<Option<String>, usize>,
}

impl Rounds {
    pub fn new(has_tenants: bool) -> Self {
        Self { has_tenants, tasks: JoinSet::new(), began_at: Instant::now(), own: HashMap::new(), slow: HashMap::new() }
    }

    pub fn is_full(&self) -> bool {
        self.tasks.len() >= UNDER_WAY_MAX
    }

    /// Gives how many may start.
    pub fn begin(&mut self) -> usize {
        self.slow.extend(self.own.drain());
        self.began_at = Instant::now();
        if self.is_full() { 0 } else { IN_A_ROUND }
    }

    pub fn is_slow(&self, entry: &Entry) -> bool {
        self.slow.contains_key(&entry.hint.envelope.tenant)
    }

    /// With no account, the hint is dropped.
    pub fn start(&mut self, entry: Entry, account: Result<Option<Arc<Account>>, Error>) {
        *self.own.entry(entry.hint.envelope.tenant.clone()).or_default() += 1;
        self.tasks.spawn(async move {
            let fetched = fetch(&entry.hint, account).await;
            (entry, fetched)
        });
    }

    /// `None` once the round is over.
    pub async fn next(&mut self) -> Option<(Entry, Fetched)> {
        let ended = match (self.own.is_empty(), self.has_tenants) {
            (true, _) => self.tasks.try_join_next(),
            (_, true) => {
                tokio::time::timeout_at(self.began_at + WAIT_FOR_TENANTS, self.tasks.join_next()).await.ok()?
            }
            (_, false) => self.tasks.join_next().await,
        };
        let (entry, fetched) = ended?.expect("a fetch is never aborted, and does not panic");
        let (counts, tenant) =
            (if self.is_slow(&entry) { &mut self.slow } else { &mut self.own }, &entry.hint.envelope.tenant);
        match counts.get_mut(tenant) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(counts.remove(tenant)),
        }
        Some((entry, fetched))
    }
}

async fn fetch(hint: &Event, account: Result<Option<Arc<Account>>, Error>) -> Fetched {
    let Some(account) = account? else { return Ok(None) };
    let via = if hint.envelope.via == Via::Backfill { Via::Backfill } else { Via::Fetch };
    let event = account.api.fetch(hint, account.reach()).await?;
    Ok(event.map(|it| account.source.attribute(it).amended(|envelope| envelope.via = via)))
}
