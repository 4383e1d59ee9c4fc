//! Fills a Stripe mirror with the account's history, and proves it right. The mirror itself is only upserts; see
//! `schemas/src/mirror/`. This is the one place that has both an API key and a team's database, and it writes to no
//! mirror: whatever it finds goes through the log.
//!
//! `backfill` and `verify` each `walk` Stripe's lists. `verify` reads `rows`, has them `compare`d, and `settle`s
//! those that differ.

mod backfill;
mod compare;
mod estimate;
mod rows;
mod schedule;
mod settle;
mod verdict;
mod verify;
mod walk;

pub use backfill::{Backfill, Progress};
pub use schedule::Schedule;
pub use settle::Repair;
pub use verdict::{Difference, Problem, Skipped, Tally, Verdict};
pub use verify::Verifier;

/// Its text is safe to log: it quotes no key and no body.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] hookonce_reconcile::Error),
    #[error("Postgres: {}", hookonce_database::explain(.0))]
    Database(#[from] sqlx::Error),
    #[error(transparent)]
    Log(#[from] hookonce_broker::Error),
    #[error("{0}")]
    Unable(String),
    /// Another tenant's key may do better.
    #[error("{0}")]
    OfKey(String),
}
