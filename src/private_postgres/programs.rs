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
            {}. Or use one that you have, with the line database = \"postgres://user:password@host/name\" at the top of the \
            config. If its programs are in an unusual folder, name that in HOOKONCE_POSTGRES_BIN",
            how_to_install(None)
        ),
        (None, Some(major)) => bail!(
            "the private Postgres was made by PostgreSQL {major}, which is not installed. {}, \
            or name the folder of its programs in HOOKONCE_POSTGRES_BIN",
            how_to_install(Some(major))
        ),
    }
}

fn how_to_install(major: Option<&str>) -> String {
    let system =
        if cfg!(target_os = "macos") { Ok("ID=macos".to_owned()) } else { std::fs::read_to_string("/etc/os-release") };
    match install_command(&system.unwrap_or_default(), major, rustix::process::geteuid().is_root()) {
        Some(command) => format!("Install it with `{command}`"),
        None => "Get it from https://www.postgresql.org/download/".to_owned(),
    }
}

/// `None` for a system that is unknown, or whose own packages are too old.
fn install_command(os_release: &str, major: Option<&str>, is_root: bool) -> Option<String> {
    let value =
        |key: &str| os_release.lines().find_map(|it| it.strip_prefix(key)).unwrap_or_default().trim_matches('"');
    let (release, sudo) =
        (value("VERSION_ID=").split('.').next()?.parse::<u32>().ok(), if is_root { "" } else { "sudo " });
    let of_family = |family| match (family, major) {
        ("macos", _) => Some(format!("brew install postgresql@{}", major.unwrap_or("17"))),
        ("debian" | "ubuntu", Some(major)) => Some(format!("{sudo}apt-get install postgresql-{major}")),
        ("debian" | "ubuntu", None) => Some(format!("{sudo}apt-get install postgresql")),
        ("fedora", None) => Some(format!("{sudo}dnf install postgresql-server")),
        ("arch", None) => Some(format!("{sudo}pacman -S postgresql")),
        _ => None,
    };
    match (value("ID="), release) {
        ("debian", Some(..12)) | ("ubuntu", Some(..23)) => None,
        _ if value("ID_LIKE=").contains("rhel") || ["rhel", "amzn"].contains(&value("ID=")) => None,
        (id, _) => [id].into_iter().chain(value("ID_LIKE=").split(' ')).find_map(of_family),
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

#[cfg(test)]
mod tests {
    #[test]
    fn each_system_is_given_its_own_command_or_none() {
        for (os_release, is_root, command) in [
            ("ID=debian\nVERSION_ID=\"12\"", true, Some("apt-get install postgresql")),
            ("VERSION_ID=\"24.04\"\nID=ubuntu\nID_LIKE=debian", false, Some("sudo apt-get install postgresql")),
            ("ID=ubuntu\nID_LIKE=debian\nVERSION_ID=\"22.04\"", false, None),
            ("ID=manjaro\nID_LIKE=arch", false, Some("sudo pacman -S postgresql")),
            ("ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"", false, None),
            ("ID=macos", false, Some("brew install postgresql@17")),
            ("", false, None),
        ] {
            assert_eq!(super::install_command(os_release, None, is_root).as_deref(), command, "{os_release}");
        }
    }
}
