//! Which of several consoles posts the alerts, and what it leaves to the next. While the top-level database is away,
//! the one that had the turn keeps it, since that outage must be told too.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use hookonce_database::Link;
use hookonce_schemas::names::sha256_hex;
use sqlx::PgConnection;

use super::alerts::Teller;
use crate::store;
use crate::store::leases::{Holder, LEASE};

const PATIENCE: Duration = Duration::from_secs(3);
/// After so long an outage, every console posts for itself: the one whose turn it was may be gone too.
const STAND_BY_FOR: Duration = Duration::from_secs(300);

pub struct Turn {
    link: Link,
    holder: Holder,
    /// Of the lease. The names of those with the same receiver begin with the prefix.
    name: String,
    prefix: String,
    /// When another console was last seen to have it.
    others_at: Option<Instant>,
    /// When the database last failed.
    failed_at: Option<Instant>,
    /// The teller's state, as it is stored.
    saved: String,
}

impl Turn {
    /// Consoles that watch other things must not silence each other, so `watched` is part of the lease's name.
    pub fn new(link: Link, receiver: &str, watched: &BTreeSet<String>) -> Self {
        let prefix = format!("alerts {} ", sha256_hex(receiver));
        let name = format!("{prefix}{}", sha256_hex(Vec::from_iter(watched.iter().cloned()).join(" ")));
        Self { link, holder: Holder::random(), name, prefix, others_at: None, failed_at: None, saved: String::new() }
    }

    /// Whether this console is to post. The teller is given what another one has left.
    pub async fn take(&mut self, teller: &mut Teller) -> bool {
        // After an outage, the one that went on posting gets the first chance.
        let may_take = self.others_at.is_none() || self.failed_at.is_none_or(|at| at.elapsed() > LEASE);
        let Self { link, holder, name, prefix, .. } = self;
        let take = async |db: &mut PgConnection| {
            let before = holder.find(db, name, prefix).await?;
            let is_held = may_take && !holder.hold(db, std::slice::from_ref(name)).await?.is_empty();
            // Its last holder may have saved and left between the two.
            let left = match before.filter(|it| !it.is_mine) {
                Some(_) if is_held => holder.find(db, name, prefix).await?,
                others => others,
            };
            Ok::<_, sqlx::Error>((is_held, left.and_then(|it| it.state)))
        };
        let answer = tokio::time::timeout(PATIENCE, async {
            store::prepare(link).await?;
            link.ask(take).await
        })
        .await;
        let Ok(Ok((is_held, left))) = answer else {
            self.failed_at = Some(Instant::now());
            return self.others_at.is_none_or(|at| at.elapsed() > STAND_BY_FOR);
        };
        if let Some(state) = left {
            teller.resume(&state);
            self.saved.clear();
        }
        self.others_at = (!is_held).then(Instant::now);
        is_held
    }

    pub async fn save(&mut self, teller: &Teller) {
        let state = teller.state();
        if state == self.saved || !self.link.is_open() {
            return;
        }
        let save = self.link.ask(async |db| self.holder.save(db, &self.name, &state).await);
        if matches!(tokio::time::timeout(PATIENCE, save).await, Ok(Ok(()))) {
            self.saved = state;
        }
    }

    pub async fn leave(mut self) {
        let _ = tokio::time::timeout(PATIENCE / 3, self.link.ask(async |db| self.holder.release_all(db).await)).await;
    }
}
