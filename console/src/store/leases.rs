//! Jobs that one console at a time does.

use std::time::Duration;

use sqlx::PgConnection;

/// So long after a console is killed, another takes over.
pub const LEASE: Duration = Duration::from_secs(15);

/// Names this process.
#[derive(Clone, Copy)]
pub struct Holder(i64);

/// Who had a lease, and what they left.
#[derive(sqlx::FromRow)]
pub struct Found {
    pub is_mine: bool,
    pub state: Option<String>,
}

impl Holder {
    pub fn random() -> Self {
        Self(fastrand::i64(..))
    }

    /// Takes or renews those of these leases that no other has, and gives their names.
    pub async fn hold(self, db: &mut PgConnection, names: &[String]) -> sqlx::Result<Vec<String>> {
        let query = "
            INSERT INTO hookonce.console_leases AS lease SELECT name, $2, now() + $3 FROM unnest($1::text[]) name ORDER BY name
            ON CONFLICT (name) DO UPDATE SET holder = $2, held_until = excluded.held_until
            WHERE lease.holder = $2 OR lease.held_until NOT BETWEEN now() AND now() + $3 * 2 RETURNING name";
        sqlx::query_scalar(query).bind(names).bind(self.0).bind(LEASE).fetch_all(db).await
    }

    /// The lease of this name. Where that has no state yet, the one that was held last among those with the prefix.
    pub async fn find(self, db: &mut PgConnection, name: &str, prefix: &str) -> sqlx::Result<Option<Found>> {
        let query = "
            SELECT holder = $3 AS is_mine, state FROM hookonce.console_leases WHERE starts_with(name, $2) AND state IS NOT NULL
            ORDER BY name = $1 DESC, held_until DESC LIMIT 1";
        sqlx::query_as(query).bind(name).bind(prefix).bind(self.0).fetch_optional(db).await
    }

    pub async fn save(self, db: &mut PgConnection, name: &str, state: &str) -> sqlx::Result<()> {
        let query = sqlx::query("UPDATE hookonce.console_leases SET state = $3 WHERE (name, holder) = ($1, $2)");
        query.bind(name).bind(self.0).bind(state).execute(db).await.map(drop)
    }

    pub async fn release_all(self, db: &mut PgConnection) -> sqlx::Result<()> {
        let query = "UPDATE hookonce.console_leases SET held_until = now() - interval '1s' WHERE holder = $1";
        sqlx::query(query).bind(self.0).execute(db).await.map(drop)
    }
}
