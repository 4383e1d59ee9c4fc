//! The only SQL on the console's own tables, in the top-level database. Every user of it works without it too.

pub mod index;
pub mod index_writes;
pub mod leases;
pub mod sessions;

use hookonce_database::{Link, parse_url};
use hookonce_schemas::config::{Config, Mistakes};
use sqlx::PgConnection;

const MIGRATIONS: [&str; 3] = [
    include_str!("../../migrations/001_console.sql"),
    include_str!("../../migrations/002_tenants.sql"),
    include_str!("../../migrations/003_eras.sql"),
];

/// `None` if this process was given no top-level database.
pub fn link(config: &Config) -> Result<Option<Link>, Mistakes> {
    let options = config.database.as_ref().map(|url| parse_url(url.expose())).transpose();
    Ok(options.map_err(|why| Mistakes::one(&config.database_place, why))?.map(Link::new))
}

async fn is_current(db: &mut PgConnection) -> sqlx::Result<bool> {
    hookonce_database::is_migrated(db, "console", &MIGRATIONS).await
}

/// Makes the tables on each new connection, since the database may have been restored meanwhile.
pub async fn prepare(link: &mut Link) -> sqlx::Result<()> {
    if link.is_open() {
        return Ok(());
    }
    // Migrating takes a lock that a starting consumer may hold for long.
    if !link.ask(is_current).await? {
        link.transact("", async |db| hookonce_database::migrate(db, "console", &MIGRATIONS).await).await?;
    }
    Ok(())
}
