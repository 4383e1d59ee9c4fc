//! Databases that a drill makes and drops. The live one is only ever read.

use std::process::Command;
use std::time::Duration;

use hookonce_database::{Link, execute};
use hookonce_schemas::config::{Consumer, Mistakes};
use percent_encoding::percent_decode_str;
use sqlx::PgConnection;
use sqlx::postgres::PgConnectOptions;

use crate::error::Fault;
use crate::model::sql;

/// Copying a database or comparing a table takes as long as they are large.
const PATIENCE: Duration = Duration::from_secs(6 * 3600);

pub fn link(database: &PgConnectOptions) -> Link {
    Link::new(database.clone()).with_patience(PATIENCE)
}

pub struct Scratch {
    server: PgConnectOptions,
    prefix: String,
    made: Vec<String>,
}

impl Scratch {
    pub fn new(server: PgConnectOptions) -> Self {
        Self { server, prefix: format!("hookonce_drill_{:08x}", fastrand::u32(..)), made: Vec::new() }
    }

    /// The first is empty, and each later one a copy of the first.
    pub async fn create(&mut self) -> Result<PgConnectOptions, Fault> {
        let name = format!("{}_{}", self.prefix, self.made.len());
        let create =
            format!("CREATE DATABASE {name} TEMPLATE {}", self.made.first().map_or("template0", String::as_str));
        let mut server = link(&self.server);
        server.connect().await?;
        self.made.push(name.clone());
        if let Err(error) = server.ask(async |db| execute(db, create).await).await {
            self.made.pop();
            let advice = "the drill makes scratch databases; grant CREATEDB, or name another server with --scratch";
            return Err(Fault::Outage(format!("{}; {advice}", Fault::from(error))));
        }
        Ok(self.server.clone().database(&name))
    }

    pub async fn drop_all(self) {
        // Together, since each waits for a checkpoint and they can share one.
        let dropping = self.made.iter().map(|name| async {
            let drop = format!("DROP DATABASE IF EXISTS {} WITH (FORCE)", *name);
            if let Err(error) = link(&self.server).ask(async |db| execute(db, drop).await).await {
                tracing::warn!("could not drop the scratch database {}: {error}", *name);
            }
        });
        futures_util::future::join_all(dropping).await;
    }
}

/// Gives `target` the tables, types and functions of the consumer's database, without their rows.
pub async fn copy_schema(consumer: &Consumer, target: &PgConnectOptions) -> Result<(), Fault> {
    let wrong = |why: String| Fault::from(Mistakes::one(&consumer.place, why));
    let url = consumer.database.as_ref().map_or("", |url| url.expose());
    let mut url = reqwest::Url::parse(url).map_err(|error| wrong(format!("the database URL is wrong: {error}")))?;
    let mut pg_dump = Command::new("pg_dump");
    // Other users of the machine can read a command line.
    if let Some(password) = url.password() {
        pg_dump.env("PGPASSWORD", &*percent_decode_str(password).decode_utf8_lossy());
        let _ = url.set_password(None);
    }
    pg_dump.args([
        "--schema-only",
        "--exclude-schema=hookonce",
        "--no-owner",
        "--no-privileges",
        "--no-comments",
        "--no-password",
    ]);
    pg_dump.args([
        "--no-publications",
        "--no-subscriptions",
        "--no-tablespaces",
        "--no-security-labels",
        "--lock-wait-timeout=30s",
    ]);
    pg_dump.args(["--encoding=UTF8", "--dbname", url.as_str()]).env("PGCONNECT_TIMEOUT", "10");
    let output = tokio::task::spawn_blocking(move || pg_dump.output()).await.map_err(std::io::Error::other).flatten();
    let output = output.map_err(|error| {
        Fault::Outage(format!("cannot run pg_dump, which copies the schema: {error}; install postgresql-client, or give the consumer `migrations`"))
    })?;
    if !output.status.success() {
        return Err(Fault::Outage(String::from_utf8_lossy(&output.stderr).trim().to_owned()));
    }
    // psql's own commands, and a setting that a server older than pg_dump does not know.
    let is_sql = |line: &&str| {
        !["\\restrict ", "\\unrestrict ", "SET transaction_timeout "].iter().any(|it| line.starts_with(it))
    };
    let dump = String::from_utf8_lossy(&output.stdout).lines().filter(is_sql).collect::<Vec<_>>().join("\n");
    let mut target = link(target);
    target.ask(async |db| execute(db, dump).await).await?;
    Ok(target.close().await?)
}

/// One snapshot, in which rows read the same whatever each database's own settings are. It ends with the connection.
pub async fn begin_reading(db: &mut PgConnection) -> sqlx::Result<()> {
    let settings =
        [("TimeZone", "UTC"), ("IntervalStyle", "postgres"), ("bytea_output", "hex"), ("extra_float_digits", "1")];
    let settings: String =
        settings.iter().map(|(name, value)| format!("SET LOCAL {name} = {};", sql::literal(value))).collect();
    execute(db, format!("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; {settings}")).await
}
