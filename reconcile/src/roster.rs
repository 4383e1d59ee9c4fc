//! A source's tenants as they were last listed, and whose poll is due.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hookonce_schemas::time::Time;

use crate::accounts::{Account, Accounts};
use crate::known::{Hash, hash};

/// A longer one fails the poll, which gives its place to another tenant.
const PAUSE_MAX: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub enum Tenant {
    Asked(Arc<Account>),
    HasNoKey,
    /// Why its row gives no account.
    Unfit(String),
}

#[derive(Default)]
pub struct Roster(Mutex<Listed>);

#[derive(Default)]
struct Listed {
    /// Each with the hash of its row.
    tenants: HashMap<String, (Hash, Tenant)>,
    due: BTreeSet<(Time, String)>,
    /// Those that are in `due`, or being polled.
    scheduled: HashSet<String>,
}

impl Roster {
    /// A tenant whose row is as it was keeps its client, with any token and pause. A new one is due at once.
    /// Gives the accounts that it has made.
    pub fn update(&self, rows: Vec<(String, String)>, accounts: &Accounts, now: Time) -> Vec<Arc<Account>> {
        let (mut listed, mut made) = (self.listed(), Vec::new());
        let mut before = std::mem::take(&mut listed.tenants);
        for (id, row) in rows {
            let build = || match accounts.api_of(&id, &row).map(|api| accounts.of_tenant(&id, &api)) {
                Some(Ok(mut account)) => {
                    account.client.pause_max = Some(PAUSE_MAX);
                    let account = Arc::new(account);
                    made.push(account.clone());
                    Tenant::Asked(account)
                }
                Some(Err(why)) => Tenant::Unfit(why),
                None => Tenant::HasNoKey,
            };
            let digest = hash(&[&row]);
            let tenant = before.remove(&id).filter(|it| it.0 == digest).map_or_else(build, |it| it.1);
            if !matches!(tenant, Tenant::HasNoKey) && listed.scheduled.insert(id.clone()) {
                listed.due.insert((now, id.clone()));
            }
            listed.tenants.insert(id, (digest, tenant));
        }
        made
    }

    pub fn get(&self, id: &str) -> Option<Tenant> {
        self.listed().tenants.get(id).map(|(_, tenant)| tenant.clone())
    }

    /// Those that have a key.
    pub fn polled(&self) -> Vec<String> {
        let listed = self.listed();
        listed.tenants.iter().filter(|(_, it)| !matches!(it.1, Tenant::HasNoKey)).map(|(id, _)| id.clone()).collect()
    }

    /// The one that has waited longest. It must come back through `reschedule`.
    pub fn take_due(&self, now: Time) -> Option<String> {
        let mut listed = self.listed();
        listed.due.first().filter(|(at, _)| *at <= now)?;
        listed.due.pop_first().map(|(_, id)| id)
    }

    /// With no time, it is due when it is next listed with a key.
    pub fn reschedule(&self, id: String, at: Option<Time>) {
        let mut listed = self.listed();
        _ = match at {
            Some(at) => listed.due.insert((at, id)),
            None => listed.scheduled.remove(&id),
        };
    }

    fn listed(&self) -> MutexGuard<'_, Listed> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
