//! How each mirror last compared with its provider, and the turns of its schedule.

use std::fmt;
use std::time::Duration;

use hookonce_schemas::config::Consumer;
use hookonce_schemas::names::counted;
use hookonce_schemas::time::{self, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;

/// How long a killed process keeps its turn.
pub const TURN: Duration = Duration::from_secs(60);
/// After a failure, unless the schedule is shorter. Each try spends reads.
const RETRY_AFTER: Duration = Duration::from_secs(6 * 3600);
/// A schedule that nobody has kept for this long is overdue.
const SLACK: Duration = Duration::from_secs(300);

#[derive(Debug, Serialize, Deserialize, JsonSchema, sqlx::FromRow)]
pub struct MirrorStatus {
    pub name: String,
    /// When it was last compared with the provider.
    pub verified_at: Option<Time>,
    /// The objects that were missing, different or deleted then, and were not repaired.
    pub wrong: i64,
    /// Not everything could be compared then.
    pub is_partial: bool,
    /// Why a later try failed.
    pub error: Option<String>,
    /// It has a schedule that nobody keeps.
    pub is_overdue: bool,
}

impl fmt::Display for MirrorStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the mirror {} ", self.name)?;
        match (self.verified_at.map(time::shown), self.wrong) {
            (None, _) => f.write_str("has not been verified"),
            (Some(at), 0) => write!(f, "agreed with Stripe at {at}"),
            (Some(at), wrong) => {
                write!(f, "had {} at {at}; run `hookonce verify --repair`", counted(wrong, "wrong object"))
            }
        }?;
        if self.is_partial {
            f.write_str("; not everything could be compared")?;
        }
        if self.is_overdue {
            f.write_str("; its next turn is overdue, so see that the reconciler is running")?;
        }
        self.error.iter().try_for_each(|error| write!(f, "; the last try failed: {error}"))
    }
}

pub async fn statuses(db: &mut PgConnection, consumer: &str, settings: &Consumer) -> sqlx::Result<Vec<MirrorStatus>> {
    if settings.mirrors.is_empty() || !hookonce_database::has_table(db, "verifications").await? {
        return Ok(Vec::new());
    }
    let query = "
        SELECT name, verified_at, coalesce(wrong, 0) AS wrong, coalesce(is_partial, false) AS is_partial, error,
            coalesce(greatest(tried_at + every * interval '1s', busy_until) < now() - $4 * interval '1s' AND every IS NOT NULL, false) AS is_overdue
        FROM unnest($2::text[], $3::float8[]) AS own (name, every) LEFT JOIN hookonce.verifications ON (consumer, mirror) = ($1, name)";
    let schedules = Vec::from_iter(settings.mirrors.values().map(|it| it.verify_every.map(|it| it.0.as_secs_f64())));
    let query = sqlx::query_as(query).bind(consumer).bind(Vec::from_iter(settings.mirrors.keys().cloned()));
    query.bind(schedules).bind(SLACK.as_secs_f64()).fetch_all(db).await
}

/// Whether it is time, and this process is the one to do it. The first turn comes one period after the first start.
pub async fn take_turn(db: &mut PgConnection, consumer: &str, mirror: &str, every: Duration) -> sqlx::Result<bool> {
    if !hookonce_database::has_table(db, "verifications").await? {
        return Ok(false);
    }
    let query = "
        INSERT INTO hookonce.verifications AS last (consumer, mirror) VALUES ($1, $2)
        ON CONFLICT (consumer, mirror) DO UPDATE SET busy_until = now() + $5 * interval '1s'
        WHERE last.busy_until < now() AND last.tried_at <= now() - CASE WHEN last.error IS NULL THEN $3 ELSE $4 END * interval '1s'
        RETURNING busy_until > now()";
    let [every, retry, turn] = [every, every.min(RETRY_AFTER), TURN].map(|it| it.as_secs_f64());
    let query = sqlx::query_scalar(query).bind(consumer).bind(mirror).bind(every).bind(retry).bind(turn);
    Ok(query.fetch_optional(db).await? == Some(true))
}

pub async fn keep_turn(db: &mut PgConnection, consumer: &str, mirror: &str) -> sqlx::Result<()> {
    let query =
        "UPDATE hookonce.verifications SET busy_until = now() + $3 * interval '1s' WHERE (consumer, mirror) = ($1, $2)";
    sqlx::query(query).bind(consumer).bind(mirror).bind(TURN.as_secs_f64()).execute(db).await.map(drop)
}

pub async fn note(
    db: &mut PgConnection,
    consumer: &str,
    mirror: &str,
    wrong: u64,
    is_partial: bool,
) -> sqlx::Result<()> {
    let query = "
        INSERT INTO hookonce.verifications (consumer, mirror, verified_at, wrong, is_partial) VALUES ($1, $2, now(), $3, $4)
        ON CONFLICT (consumer, mirror) DO UPDATE
        SET tried_at = now(), verified_at = now(), busy_until = '-infinity', wrong = $3, is_partial = $4, error = NULL";
    sqlx::query(query).bind(consumer).bind(mirror).bind(wrong as i64).bind(is_partial).execute(db).await.map(drop)
}

pub async fn note_failure(db: &mut PgConnection, consumer: &str, mirror: &str, error: &str) -> sqlx::Result<()> {
    let query = "
        UPDATE hookonce.verifications SET tried_at = now(), busy_until = '-infinity', error = $3 WHERE (consumer, mirror) = ($1, $2)";
    sqlx::query(query).bind(consumer).bind(mirror).bind(error).execute(db).await.map(drop)
}
