//! The Postgres of a config that names no database: in `.hookonce/`, on loopback, behind a password, and up for
//! just as long as `hookonce run` is, or a `try` without it.

mod programs;

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};
use hookonce_console::admin::WrongCall;
use reqwest::Url;
use rustix::process::{Pid, test_kill_process};
use tokio_util::sync::CancellationToken;

pub use programs::find as find_programs;

use crate::secret;

const URL_FILE: &str = "database-url";
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// Another command holds the lock only for an instant, and a killed `run` until it is gone.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);
/// For the server of a killed `run` to end, and for the next to recover.
const START_TIMEOUT: Duration = Duration::from_secs(120);
const STOP_TIMEOUT: Duration = Duration::from_secs(3);
/// Errors stay out of its log, since they quote events.
const SETTINGS: [&str; 5] = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "log_min_messages=log",
    "log_min_error_statement=panic",
    "log_checkpoints=off",
];
/// Runs a program with the server's folder open as descriptor 9, and interrupts it when standard input ends,
/// which it does however hookonce ends.
const TETHER: &str =
    r#"exec 9>&1 1>&2 8<&0 </dev/null; { read -r _ <&8; kill -INT $$ || :; } 2>/dev/null & exec "$@" 8<&-"#;

pub struct PrivatePostgres {
    folder: PathBuf,
    programs: PathBuf,
    url: Url,
    /// Postgres refuses to run as root.
    user: Option<(u32, u32)>,
    server: Option<Child>,
    _lock: File,
}

/// The URL of the server that a `run` keeps in this folder now.
pub fn find(folder: &Path) -> Result<String> {
    let is_running = File::open(folder.join("lock")).is_ok_and(|lock| lock.try_lock_shared().is_err());
    match fs::read_to_string(folder.join(URL_FILE)) {
        Ok(url) if is_running => Ok(url.trim().to_owned()),
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            bail!("{} belongs to another user; run this as the one who runs `hookonce run`", folder.display())
        }
        _ => bail!("the private Postgres is up only while `hookonce run` is; start that first, or set `database`"),
    }
}

impl PrivatePostgres {
    /// Returns once the server takes connections.
    pub async fn start(folder: &Path) -> Result<Self> {
        let version = fs::read_to_string(folder.join("postgres/data/PG_VERSION")).ok();
        let programs = programs::find(version.as_deref().map(str::trim))?;
        let lock = lock(folder).await?;
        let url = choose_url(folder).with_context(|| format!("cannot write in {}", folder.display()))?;
        let home = folder.join("postgres");
        DirBuilder::new().recursive(true).mode(0o700).create(&home)?;
        let user = programs::user_for_root(&fs::metadata(&home)?)?;
        if let Some((uid, gid)) = user.filter(|_| fs::metadata(&home).is_ok_and(|it| it.uid() == 0)) {
            // It is new, or root has copied it.
            Command::new("chown").args(["-hR", &format!("{uid}:{gid}"), "--"]).arg(&home).status()?;
        }
        tracing::info!(folder = %folder.display(), "starting the private Postgres");
        let mut postgres =
            Self { folder: std::path::absolute(folder)?, programs, url, user, server: None, _lock: lock };
        File::create(postgres.log())?;
        if version.is_none() {
            postgres.initialize().await?;
        }
        postgres.serve().await?;
        tracing::info!(url_in = %folder.join(URL_FILE).display(), "the private Postgres is up");
        Ok(postgres)
    }

    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    /// Starts the server again whenever it dies, until `stop`.
    pub async fn keep(mut self, stop: CancellationToken) {
        let watch = async {
            loop {
                tokio::time::sleep(LOOK_EVERY * 10).await;
                if self.has_ended() {
                    tracing::error!("the private Postgres has ended; starting it again");
                    let _ = self.serve().await.inspect_err(|error| tracing::error!("{error:#}"));
                }
            }
        };
        stop.run_until_cancelled(watch).await;
        self.stop().await;
    }

    pub async fn stop(mut self) {
        self.server.iter_mut().for_each(|server| drop(server.stdin.take()));
        let _ = tokio::time::timeout(STOP_TIMEOUT, self.ended()).await;
    }

    /// In another folder first, so that a kill leaves nothing half made.
    async fn initialize(&mut self) -> Result<()> {
        let home = self.folder.join("postgres");
        let (staged, password) = (format!("new-{}", std::process::id()), home.join("password"));
        fs::write(&password, self.url.password().unwrap_or_default())?;
        let owner = fs::metadata(&home)?;
        chown(&password, Some(owner.uid()), None)?;
        let paths = [format!("--pgdata={}", self.path(&staged)), format!("--pwfile={}", self.path("password"))];
        let fixed = ["--username=postgres", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"];
        self.spawn("initdb", paths.into_iter().chain(fixed.map(String::from)))?;
        self.ended().await;
        fs::remove_file(password)?;
        if !self.server.take().is_some_and(|mut initdb| initdb.wait().is_ok_and(|status| status.success())) {
            bail!("could not make the private Postgres: {}", self.last_words());
        }
        Ok(fs::rename(home.join(staged), home.join("data"))?)
    }

    async fn serve(&mut self) -> Result<()> {
        let options = hookonce_database::parse_url(self.url()).map_err(anyhow::Error::msg)?;
        let (deadline, mut has_tried) = (Instant::now() + START_TIMEOUT, false);
        while Instant::now() < deadline {
            if self.has_ended() && !self.is_held_by_a_server() {
                // The sessions of a killed server take a moment to notice.
                if has_tried && !self.last_words().contains("still in use") {
                    break;
                }
                let _ = fs::remove_file(self.folder.join("postgres/data/postmaster.pid"));
                let port = format!("port={}", options.get_port());
                let settings = SETTINGS.into_iter().chain([port.as_str()]).map(|setting| format!("--{setting}"));
                self.spawn("postgres", ["-D".to_owned(), self.path("data")].into_iter().chain(settings))?;
                has_tried = true;
            }
            if !self.has_ended() && hookonce_database::Link::new(options.clone()).connect().await.is_ok() {
                return Ok(());
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
        bail!("the private Postgres did not start; {} ends: {}", self.log().display(), self.last_words())
    }

    /// Postgres itself asks only whether the ID in its lock file is in use, which it often is after a container's
    /// restart, or in a copy of the folder.
    fn is_held_by_a_server(&self) -> bool {
        let data = self.folder.join("postgres/data");
        let text = fs::read_to_string(data.join("postmaster.pid")).unwrap_or_default();
        let Some(id) = text.lines().next().and_then(|line| line.parse::<i32>().ok()).filter(|id| *id > 0) else {
            return false;
        };
        let Ok(line) = fs::read(format!("/proc/{id}/cmdline")) else {
            return Pid::from_raw(id).is_some_and(|id| test_kill_process(id).is_ok());
        };
        let identity = |path: &Path| fs::metadata(path).map(|it| (it.dev(), it.ino())).ok();
        line.split(|byte| *byte == 0).next().is_some_and(|program| program.ends_with(b"postgres"))
            && identity(Path::new(&format!("/proc/{id}/cwd"))).is_none_or(|folder| Some(folder) == identity(&data))
    }

    fn spawn(&mut self, program: &str, arguments: impl Iterator<Item = String>) -> Result<()> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", TETHER, "sh"]).arg(self.programs.join(program)).args(arguments);
        // In a group of its own, so that Ctrl-C lets the consumers finish first.
        command.env_clear().env("PATH", "/usr/bin:/bin").env("LC_ALL", "C").current_dir("/").process_group(0);
        if let Some((uid, gid)) = self.user {
            command.uid(uid).gid(gid);
        }
        let (home, log) = (File::open(self.folder.join("postgres"))?, File::options().append(true).open(self.log())?);
        self.server = Some(command.stdin(Stdio::piped()).stdout(home).stderr(log).spawn()?);
        Ok(())
    }

    /// As the server can name it. Another user may not pass through the folders above, such as /root.
    fn path(&self, name: &str) -> String {
        let is_barred = self.user.is_some() && cfg!(target_os = "linux");
        let home = if is_barred { "/proc/self/fd/9".into() } else { self.folder.join("postgres") };
        home.join(name).to_string_lossy().into_owned()
    }

    fn has_ended(&mut self) -> bool {
        self.server.as_mut().is_none_or(|server| !matches!(server.try_wait(), Ok(None)))
    }

    async fn ended(&mut self) {
        while !self.has_ended() {
            tokio::time::sleep(LOOK_EVERY / 5).await;
        }
    }

    fn log(&self) -> PathBuf {
        self.folder.join("postgres.log")
    }

    fn last_words(&self) -> String {
        let log = String::from_utf8_lossy(&fs::read(self.log()).unwrap_or_default()).into_owned();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(4)..].join("\n")
    }
}

async fn lock(folder: &Path) -> Result<File> {
    let open = || {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        fs::write(folder.join(".gitignore"), "*\n")?;
        File::create(folder.join("lock"))
    };
    let lock = open().with_context(|| format!("cannot keep a private Postgres in {}", folder.display()))?;
    let deadline = Instant::now() + LOCK_TIMEOUT;
    while lock.try_lock().is_err() {
        if Instant::now() > deadline {
            let advice = "stop that one; to run several, set `database` and add a [kafka] section";
            bail!(WrongCall(format!("another `hookonce run`, or a `try`, is using {}; {advice}", folder.display())));
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
    Ok(lock)
}

/// The same as last time, unless something else has taken its port.
fn choose_url(folder: &Path) -> Result<Url> {
    let known = fs::read_to_string(folder.join(URL_FILE)).ok().and_then(|text| Url::parse(text.trim()).ok());
    let mut url = match known {
        Some(url) => url,
        None if folder.join("postgres/data").exists() => bail!("{URL_FILE} is missing, and with it the password"),
        None => Url::parse(&format!("postgres://postgres:{}@127.0.0.1/postgres", secret::generate()?))?,
    };
    // Below the range that outgoing connections take theirs from.
    let ports = url.port().into_iter().chain(std::iter::repeat_with(|| fastrand::u16(20000..30000)).take(100));
    let is_free = |port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok();
    let _ = url.set_port(Some(ports.into_iter().find(is_free).context("no port is free")?));
    let staged = folder.join("database-url.new");
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&staged)?;
    writeln!(file, "{url}")?;
    file.sync_all()?;
    fs::rename(staged, folder.join(URL_FILE))?;
    Ok(url)
}
