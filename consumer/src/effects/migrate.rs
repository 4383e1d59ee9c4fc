//! Brings a database up to date: hookonce's own schema, then the team's migrations.

use std::path::Path;

use hookonce_database::{Link, execute};
use hookonce_schemas::config::{Consumer, Mirror, Mistakes, Place, read_text};
use hookonce_schemas::mirror;
use hookonce_schemas::names::sha256_hex;
use sqlx::PgConnection;

use crate::error::{Class, Fault, classify, database_error};
use crate::model::sql;
use crate::store::migrations;

#[derive(Clone)]
pub struct Migration {
    name: String,
    place: Place,
    sql: String,
    checksum: String,
}

/// Those of its mirrors come first, so that the team's can make views on them.
pub fn read(consumer: &Consumer) -> Result<Vec<Migration>, Mistakes> {
    let of_mirror = |(schema, settings): (&String, &Mirror)| {
        let sql = mirror::tables::migration(schema, settings);
        let checksum = sha256_hex(&sql);
        // Other tables or columns make it another migration.
        let name = format!("the tables of the mirror {schema} ({})", &checksum[..8]);
        Migration { name, place: settings.place.clone(), sql, checksum }
    };
    Ok(consumer.mirrors.iter().map(of_mirror).chain(files(consumer)?).collect())
}

/// A team's `.sql` files, by their leading number and then by name. Those that undo (`.down.sql`) are left out.
fn files(consumer: &Consumer) -> Result<Vec<Migration>, Mistakes> {
    let Some(folder) = &consumer.migrations else { return Ok(Vec::new()) };
    let unreadable = |error| Mistakes::one(&consumer.place, format!("cannot read {}: {error}", folder.display()));
    let mut migrations = Vec::new();
    for entry in std::fs::read_dir(folder).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        if name.ends_with(".sql.txt") {
            let place = Place { file: entry.path(), line: 0 };
            return Err(Mistakes::one(&place, "it would never run; take the .txt off its name"));
        }
        if name.ends_with(".sql") && !name.ends_with(".down.sql") && !name.starts_with('.') {
            migrations.push(Migration::read(&entry.path())?);
        }
    }
    let number = |name: &str| {
        name.split(|c: char| !c.is_ascii_digit()).find(|it| !it.is_empty()).and_then(|it| it.parse::<u128>().ok())
    };
    migrations.sort_by_cached_key(|it| (number(&it.name).unwrap_or(u128::MAX), it.name.clone()));
    Ok(migrations)
}

impl Migration {
    pub fn read(path: &Path) -> Result<Self, Mistakes> {
        let place = Place { file: path.to_owned(), line: 0 };
        let text = read_text(path).map_err(|error| Mistakes::one(&place, format!("cannot read it: {error}")))?;
        let statements = sql::split(&text, false).map_err(|why| Mistakes::one(&place, why))?;
        // It runs in our transaction, so its own BEGIN and COMMIT go.
        let is = |statement: Option<&sql::Statement>, verbs: &[&str]| {
            statement.and_then(|it| it.words.first()).is_some_and(|word| verbs.contains(&word.as_str()))
        };
        let wrapped = statements.len() > 1
            && is(statements.first(), &["begin", "start"])
            && is(statements.last(), &["commit", "end"]);
        let kept = if wrapped { &statements[1..statements.len() - 1] } else { &statements[..] };
        let sql: String = kept.iter().map(|statement| statement.render(|_| String::new()) + ";\n").collect();
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        // Comments and layout can change without a fuss.
        Ok(Self { name, place, checksum: sha256_hex(sql.split_whitespace().collect::<Vec<_>>().join(" ")), sql })
    }

    /// Runs inside the open transaction, which the file cannot end: a DO block refuses COMMIT.
    pub async fn run(&self, db: &mut PgConnection) -> Result<(), Fault> {
        let block = format!("BEGIN EXECUTE {}; END", sql::literal(&self.sql));
        execute(db, format!("DO {}; RESET search_path", sql::literal(&block))).await.map_err(|error| {
            match database_error(&error) {
                Some(it)
                    if it.code() == "25001" || !matches!(classify(it.code(), None), Class::Outage | Class::Crowded) =>
                {
                    Mistakes::one(&self.place, it.message()).into()
                }
                _ => error.into(),
            }
        })
    }
}

/// Each of the team's files commits by itself, as the next may need what it made, such as an enum's new value.
pub async fn all(link: &mut Link, consumer: &str, migrations: &[Migration]) -> Result<(), Fault> {
    loop {
        let next = async |db: &mut PgConnection| {
            migrations::run_own(db).await?;
            next_of_team(db, consumer, migrations).await
        };
        let ran = link.transact("", next).await?;
        let Some(migration) = ran else { return Ok(()) };
        tracing::info!(consumer, migration, "migrated");
    }
}

/// Whether hookonce's own and all of these have run. It takes no lock.
pub async fn have_run(db: &mut PgConnection, mut all: impl Iterator<Item = &Migration>) -> sqlx::Result<bool> {
    if !migrations::has_run_own(db).await? {
        return Ok(false);
    }
    let done = migrations::of_teams(db).await?;
    Ok(all.all(|it| done.iter().any(|(_, name, checksum)| (name, checksum) == (&it.name, &it.checksum))))
}

/// Runs the first migration that has not run, in the open transaction, and gives its name.
pub async fn next_of_team<'m>(
    db: &mut PgConnection,
    consumer: &str,
    migrations: &'m [Migration],
) -> Result<Option<&'m str>, Fault> {
    let done = migrations::of_teams(db).await?;
    for migration in migrations {
        let mut same_name = done.iter().filter(|(_, name, _)| *name == migration.name);
        // Whoever ran it: consumers that share a database may share a folder.
        if same_name.clone().any(|(_, _, checksum)| *checksum == migration.checksum) {
            continue;
        }
        if same_name.any(|(by, _, _)| by == consumer) {
            return Err(Mistakes::one(
                &migration.place,
                "this migration has changed since it ran; restore it, and add a new file",
            )
            .into());
        }
        migration.run(db).await?;
        migrations::note(db, consumer, &migration.name, &migration.checksum).await?;
        return Ok(Some(&migration.name));
    }
    Ok(None)
}
