//! Which sign-ins have not ended. The top-level database says, so that all consoles agree and a restart changes
//! nothing. But the console is needed most while a database is away, so it then goes by what it remembers.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hookonce_database::Link;
use hookonce_schemas::names::sha256_hex;
use hookonce_schemas::time::{self, Time};
use sqlx::PgConnection;

use crate::store::{self, sessions};

pub const SESSION_LASTS: Duration = Duration::from_secs(12 * 3600);
const PATIENCE: Duration = Duration::from_secs(2);
/// For a session that is remembered.
const PATIENCE_IF_KNOWN: Duration = Duration::from_millis(500);
const COMPARE_EVERY: Duration = Duration::from_secs(5);
/// Past it, the oldest is forgotten.
const REMEMBERED_MAX: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Stored,
    /// It began while the database was away, and is valid on this console alone.
    Local,
    /// The database has yet to be told.
    Ended,
}

pub struct Sessions {
    link: Option<tokio::sync::Mutex<Link>>,
    /// By hash, each with its end.
    remembered: Mutex<HashMap<String, (Standing, Time)>>,
}

impl Sessions {
    pub fn new(link: Option<Link>) -> Self {
        Self { link: link.map(Into::into), remembered: Mutex::default() }
    }

    /// Gives its ID.
    pub async fn begin(&self) -> Result<String, getrandom::Error> {
        let mut random = [0; 24];
        getrandom::fill(&mut random)?;
        let (session, ends_at) = (hex::encode(random), time::now() + SESSION_LASTS);
        let hash = sha256_hex(&session);
        let is_stored = self.ask(PATIENCE, async |db| sessions::add(db, &hash, ends_at).await).await.is_some();
        self.remember(hash, if is_stored { Standing::Stored } else { Standing::Local }, ends_at);
        Ok(session)
    }

    pub async fn is_live(&self, session: &str) -> bool {
        let hash = sha256_hex(session);
        let standing = self.remembered().get(&hash).map(|it| it.0);
        match standing {
            None => self.compare(std::slice::from_ref(&hash), PATIENCE).await,
            Some(Standing::Stored) => self.compare(std::slice::from_ref(&hash), PATIENCE_IF_KNOWN).await,
            Some(_) => {}
        }
        self.remembered().get(&hash).is_some_and(|it| it.0 != Standing::Ended)
    }

    /// Whether it has ended on every console. If not, the database is told once it answers.
    pub async fn end(&self, session: &str) -> bool {
        self.remember(sha256_hex(session), Standing::Ended, time::now() + SESSION_LASTS);
        self.link.is_none() || self.tell_of_ended().await
    }

    /// Never ends. Without it, an outage would revive here what had been ended on another console.
    pub async fn keep(&self) {
        loop {
            tokio::time::sleep(COMPARE_EVERY).await;
            self.tell_of_ended().await;
            self.compare(&self.all(Standing::Stored), PATIENCE).await;
        }
    }

    async fn tell_of_ended(&self) -> bool {
        let ended = self.all(Standing::Ended);
        // They stay in memory as ended, since an answer that is under way may still say otherwise.
        let told =
            ended.is_empty() || self.ask(PATIENCE, async |db| sessions::remove(db, &ended).await).await.is_some();
        let soon = time::now() + PATIENCE;
        self.remembered()
            .iter_mut()
            .filter(|it| told && ended.contains(it.0))
            .for_each(|(_, it)| it.1 = it.1.min(soon));
        told
    }

    /// Takes the database's word on these, if it answers.
    async fn compare(&self, hashes: &[String], patience: Duration) {
        if hashes.is_empty() {
            return;
        }
        let Some(found) = self.ask(patience, async |db| sessions::find(db, hashes).await).await else { return };
        let found = HashMap::<_, _>::from_iter(found);
        self.remembered()
            .retain(|hash, it| it.0 != Standing::Stored || found.contains_key(hash) || !hashes.contains(hash));
        for (hash, ends_at) in found {
            if !self.remembered().contains_key(&hash) {
                self.remember(hash, Standing::Stored, ends_at);
            }
        }
    }

    async fn ask<T>(
        &self,
        patience: Duration,
        ask: impl AsyncFnOnce(&mut PgConnection) -> sqlx::Result<T>,
    ) -> Option<T> {
        let asking = async {
            let mut link = self.link.as_ref()?.lock().await;
            store::prepare(&mut link).await.ok()?;
            link.ask(ask).await.ok()
        };
        tokio::time::timeout(patience, asking).await.ok()?
    }

    fn remember(&self, hash: String, standing: Standing, ends_at: Time) {
        let mut all = self.remembered();
        let oldest =
            all.iter().filter(|_| all.len() >= REMEMBERED_MAX).min_by_key(|(_, it)| it.1).map(|it| it.0.clone());
        oldest.into_iter().for_each(|oldest| _ = all.remove(&oldest));
        all.insert(hash, (standing, ends_at));
    }

    fn all(&self, standing: Standing) -> Vec<String> {
        self.remembered().iter().filter(|(_, it)| it.0 == standing).map(|(hash, _)| hash.clone()).collect()
    }

    /// Less those that have run out.
    fn remembered(&self) -> MutexGuard<'_, HashMap<String, (Standing, Time)>> {
        let (mut all, now) = (self.remembered.lock().unwrap_or_else(PoisonError::into_inner), time::now());
        all.retain(|_, it| it.1 > now);
        all
    }
}
