//! Which of several consoles posts the alerts, and what it leaves to the next. While the top-level database is away,
//! the one that had the turn keeps it, since that outage must be told too.

use std::time::{Duration, Instant};

use hookonce_database::Link;
use sqlx::PgConnection;

use super::alerts::Teller;
use crate::store;
use crate::store::leases::{LEASE, Lease};

const PATIENCE: Duration = Duration::from_secs(3);
/// After so long an outage, every console posts for itself: the one whose turn it was may be gone too.
const STAND_BY_FOR: Duration = Duration::from_secs(300);

pub struct Turn {
    link: Link,
    lease: Lease,
    /// When another console was last seen to have it.
    others_at: Option<Instant>,
    /// When the database last failed.
    failed_at: Option<Instant>,
    /// The teller's state, as it is stored.
    saved: String,
}

impl Turn {
    pub fn new(link: Link, name: String) -> Self {
        Self { link, lease: Lease::new(name), others_at: None, failed_at: None, saved: String::new() }
    }

    /// Whether this console is to post. The teller is given what another one has left.
    pub async fn take(&mut self, teller: &mut Teller) -> bool {
        // After an outage, the one that went on posting gets the first chance.
        let may_take = self.others_at.is_none() || self.failed_at.is_none_or(|at| at.elapsed() > LEASE);
        let (link, lease) = (&mut self.link, &self.lease);
        let take = async |db: &mut PgConnection| {
            let found = lease.find(db).await?;
            let is_held = may_take && lease.hold(db).await?;
            // Its last holder may have saved and left between the two.
            let is_new = is_held && found.as_ref().is_some_and(|it| !it.is_mine);
            let left = if is_new { lease.find(db).await? } else { found.filter(|it| !it.is_mine) };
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
        left.iter().for_each(|state| teller.resume(state));
        self.others_at = (!is_held).then(Instant::now);
        is_held
    }

    pub async fn save(&mut self, teller: &Teller) {
        let state = teller.state();
        if state == self.saved || !self.link.is_open() {
            return;
        }
        let save = self.link.ask(async |db| self.lease.save(db, &state).await);
        if matches!(tokio::time::timeout(PATIENCE, save).await, Ok(Ok(()))) {
            self.saved = state;
        }
    }

    pub async fn leave(mut self) {
        let _ = tokio::time::timeout(PATIENCE / 3, self.link.ask(async |db| self.lease.release(db).await)).await;
    }
}
