//! The binary, as a command that ends or as a service that is ended.

use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::NamedTempFile;

use super::{eventually, http};

#[derive(Debug)]
pub struct Output {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Output {
    pub async fn of(mut command: Command) -> Self {
        let output = tokio::task::spawn_blocking(move || command.stdin(Stdio::null()).output()).await.unwrap().unwrap();
        let text = |bytes: Vec<u8>| String::from_utf8(bytes).unwrap();
        let (out, err) = (text(output.stdout), text(output.stderr));
        Self { status: output.status.code().unwrap_or_else(|| panic!("{}: {out}{err}", output.status)), out, err }
    }

    /// Asserts the exit status, and that each text was printed.
    #[track_caller]
    pub fn expect(self, status: i32, texts: &[&str]) -> Self {
        let printed = format!("{}{}", self.out, self.err);
        assert_eq!(self.status, status, "{printed}");
        for text in texts {
            assert!(printed.contains(text), "no \"{text}\" in:\n{printed}");
        }
        self
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.expect(0, &[]).out).unwrap()
    }
}

/// Dropping it is `kill -9`.
pub struct Process {
    child: Child,
    log: NamedTempFile,
}

impl Process {
    pub fn start(mut command: Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let shared = || log.as_file().try_clone().unwrap();
        command.stdin(Stdio::null()).stdout(shared()).stderr(shared());
        Self { child: command.spawn().unwrap(), log }
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    pub async fn logs(&self, text: &str) {
        eventually(async || self.log().contains(text).then_some(()).ok_or(format!("no \"{text}\" in the log"))).await;
    }

    /// The digits that follow this text in its log.
    pub async fn logged_after(&self, text: &str) -> String {
        self.logs(text).await;
        self.log().split_once(text).unwrap().1.chars().take_while(char::is_ascii_digit).collect()
    }

    /// Where `ingest`, `console` or `ops` listens.
    pub async fn url(&self, role: &str) -> String {
        let address = |line: &str| {
            Some(
                serde_json::from_str::<Value>(line).ok().filter(|it| it["role"] == role)?["address"]
                    .as_str()?
                    .to_owned(),
            )
        };
        format!(
            "http://{}",
            eventually(async || self.log().lines().find_map(address).ok_or(format!("{role} does not listen"))).await
        )
    }

    /// Waits until `/readyz` says this.
    pub async fn readiness(&self, status: u16, text: &str) {
        let url = self.url("ops").await + "/readyz";
        eventually(async || {
            let answer = http().get(&url).send().await.map_err(|error| error.to_string())?;
            let (found, body) = (answer.status(), answer.text().await.unwrap());
            (found == status && body.contains(text)).then_some(()).ok_or(format!("/readyz says {found} {body}"))
        })
        .await;
    }

    pub async fn ready(self) -> Self {
        self.readiness(200, "ready").await;
        self
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// The most memory that it has had. Without /proc, what it has now. Zero if it has just ended.
    pub fn peak_mebibytes(&self) -> f64 {
        let kibibytes = match std::fs::read_to_string(format!("/proc/{}/status", self.id())) {
            Ok(status) => status.split_once("VmHWM:").map_or("0", |(_, rest)| rest).to_owned(),
            Err(_) => super::services::run(Command::new("ps").args(["-o", "rss=", "-p", &self.id().to_string()])),
        };
        kibibytes.split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1024.0
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, name: &str) {
        super::services::run(Command::new("kill").args(["-s", name, &self.id().to_string()]));
    }

    /// SIGTERM, and a clean exit.
    pub async fn stop(self) {
        self.signal("TERM");
        self.ended().await;
    }

    /// Waits for a clean exit.
    pub async fn ended(mut self) {
        let status = eventually(async || self.child.try_wait().unwrap().ok_or("it is still running".to_owned())).await;
        assert!(status.success(), "{status}");
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            eprintln!("--- a process logged:\n{}", &log[log.ceil_char_boundary(log.len().saturating_sub(4000))..]);
        }
    }
}
