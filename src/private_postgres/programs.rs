//! Finding the installed Postgres, and a user to run it as.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context as _, Result, bail};

const OLDEST: u32 = 15;
const NEWEST: u32 = 30;
/// Debian and Ubuntu, Red Hat, and Homebrew keep the server off the PATH.
const FOLDERS: [&str; 4] = [
    "/usr/lib/postgresql/{}/bin",
    "/usr/pgsql-{}/bin",
    "/opt/homebrew/opt/postgresql@{}/bin",
    "/usr/local/opt/postgresql@{}/bin",
];

/// The folder of the newest server, or of the one that made the data, which no other can read.
pub fn find(of_data: Option<&str>) -> Result<PathBuf> {
    let folders: Vec<PathBuf> = match std::env::var_os("HOOKONCE_POSTGRES_BIN") {
        Some(folder) => vec![std::path::absolute(folder)?],
        None => {
            let known =
                (OLDEST..=NEWEST).flat_map(|major| FOLDERS.map(|it| it.replace("{}", &major.to_string()).into()));
            known.chain(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())).collect()
        }
    };
    let found = folders.into_iter().filter_map(|folder| Some((major(&folder)?, folder)));
    let fitting = found.filter(|(major, _)| *major >= OLDEST && of_data.is_none_or(|it| it == major.to_string()));
    match (fitting.max_by_key(|(major, _)| *major), of_data) {
        (Some((_, folder)), _) => Ok(folder),
        (None, None) => bail!(
            "the config names no `database`, and no PostgreSQL server ({OLDEST} or later) is installed to run a private one. \
            Install it with `sudo apt-get install postgresql` or `brew install postgresql@17`, \
            or name the folder of its programs in HOOKONCE_POSTGRES_BIN"
        ),
        (None, Some(major)) => bail!(
            "the private Postgres was made by PostgreSQL {major}, which is not installed. \
            Install it with `sudo apt-get install postgresql-{major}` or `brew install postgresql@{major}`, \
            or name the folder of its programs in HOOKONCE_POSTGRES_BIN"
        ),
    }
}

fn major(folder: &Path) -> Option<u32> {
    let printed = folder.join("initdb").exists().then(|| output(Command::new(folder.join("postgres")).arg("-V")))??;
    printed.split(|letter: char| !letter.is_ascii_digit()).find(|word| !word.is_empty())?.parse().ok()
}

/// For root: the user and the group that own the server's folder, or else those of `postgres` or `nobody`.
pub fn user_for_root(home: &Metadata) -> Result<Option<(u32, u32)>> {
    let id = |arguments: &[&str]| output(Command::new("/usr/bin/id").args(arguments))?.trim().parse::<u32>().ok();
    if !rustix::process::geteuid().is_root() {
        return Ok(None);
    }
    let owner = (home.uid() != 0).then(|| (home.uid(), home.gid()));
    let user = owner.or_else(|| ["postgres", "nobody"].into_iter().find_map(|it| id(&["-u", it]).zip(id(&["-g", it]))));
    user.map(Some).context(
        "Postgres refuses to run as root, and there is no user postgres; add one with `useradd --system postgres`",
    )
}

fn output(command: &mut Command) -> Option<String> {
    let output = command.output().ok().filter(|output| output.status.success())?;
    String::from_utf8(output.stdout).ok()
}
