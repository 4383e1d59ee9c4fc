//! Jobs that one console at a time does.

use std::time::Duration;

use sqlx::PgConnection;

/// So long after a console is killed, another takes over.
pub const LEASE: Duration = Duration::from_secs(15);

pub struct Lease {
    name: String,
    /// Names this process.
    holder: i64,
}

/// Who had a lease, and what they left.
#[derive(sqlx::FromRow)]
pub struct Found {
    pub is_mine: bool,
    pub state: Option<String>,
}

impl Lease {
    pub fn new(name: String) -> Self {
        Self { name, holder: fastrand::i64(..) }
    }

    /// Takes or renews it, unless another has it.
    pub async fn hold(&self, db: &mut PgConnection) -> sqlx::Result<bool> {
        let query = "
            INSERT INTO hookonce.console_leases AS lease VALUES ($1, $2, now() + $3)
            ON CONFLICT (name) DO UPDATE SET holder = $2, held_until = excluded.held_until
            WHERE lease.holder = $2 OR lease.held_until NOT BETWEEN now() AND now() + $3 * 2";
        Ok(sqlx::query(query).bind(&self.name).bind(self.holder).bind(LEASE).execute(db).await?.rows_affected() == 1)
    }

    pub async fn find(&self, db: &mut PgConnection) -> sqlx::Result<Option<Found>> {
        let query = sqlx::query_as("SELECT holder = $2 AS is_mine, state FROM hookonce.console_leases WHERE name = $1");
        query.bind(&self.name).bind(self.holder).fetch_optional(db).await
    }

    pub async fn save(&self, db: &mut PgConnection, state: &str) -> sqlx::Result<()> {
        let query = sqlx::query("UPDATE hookonce.console_leases SET state = $3 WHERE (name, holder) = ($1, $2)");
        query.bind(&self.name).bind(self.holder).bind(state).execute(db).await.map(drop)
    }

    pub async fn release(&self, db: &mut PgConnection) -> sqlx::Result<()> {
        let query = "UPDATE hookonce.console_leases SET held_until = '-infinity' WHERE (name, holder) = ($1, $2)";
        sqlx::query(query).bind(&self.name).bind(self.holder).execute(db).await.map(drop)
    }
}
