//! Kafka and Postgres, through `scripts/services`: shared by all tests, or one test's own to stop and start.

use std::net::TcpListener;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};

use tempfile::TempDir;

pub static SHARED: LazyLock<(String, String)> = LazyLock::new(|| {
    let printed = run(script().arg("up"));
    (value(&printed, "KAFKA_BROKERS"), value(&printed, "DATABASE_URL"))
});

pub fn script() -> Command {
    Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/services"))
}

pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Below the range that outgoing connections take theirs from.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| fastrand::u16(10000..19000).into());
    std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed))
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

/// Gives the paths of a self-signed certificate for 127.0.0.1, and of its key.
pub fn certificate(folder: &std::path::Path, name: &str) -> (String, String) {
    let [certificate, key] =
        ["crt", "key"].map(|kind| folder.join(format!("{name}.{kind}")).to_str().unwrap().to_owned());
    let arguments = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1";
    run(Command::new("openssl").args(arguments.split(' ')).args(["-out", &certificate, "-keyout", &key]));
    (certificate, key)
}

fn value(printed: &str, name: &str) -> String {
    printed.lines().find_map(|line| line.strip_prefix(&format!("{name}="))).unwrap().to_owned()
}

pub struct Own {
    pub dir: TempDir,
    service: &'static str,
    pub format_args: String,
    pub cluster_id: String,
}

impl Own {
    pub fn new(service: &'static str) -> Self {
        Self {
            dir: tempfile::tempdir_in("/tmp").unwrap(),
            service,
            format_args: String::new(),
            cluster_id: String::new(),
        }
    }

    /// Gives the brokers or the URL, which stay the same after a restart.
    pub fn up(&self) -> String {
        self.call("up").trim().split_once('=').unwrap().1.to_owned()
    }

    pub fn down(&self) {
        self.call("down");
    }

    fn call(&self, verb: &str) -> String {
        run(script()
            .args([verb, self.service])
            .env("HOOKONCE_SERVICES_DIR", self.dir.path())
            .env("KAFKA_CLUSTER_ID", &self.cluster_id)
            // A broker that lives for minutes gains nothing from the optimising compiler.
            .env("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")
            .env("KAFKA_FORMAT_ARGS", &self.format_args))
    }
}

impl Drop for Own {
    fn drop(&mut self) {
        self.down();
    }
}
