//! Tasks: the SQL protocol by itself, each driver on top of it, and what an operator sees.

mod conformance;
mod operating;
mod projects;
mod protocol;

use std::process::Command;

use serde_json::{Value, json};

use crate::rig::*;

const SCHEMA: &str = "
    CREATE TABLE effects (id serial PRIMARY KEY, event text, entity text, pid int, note text);
    CREATE TABLE counters (entity text PRIMARY KEY, total bigint NOT NULL DEFAULT 0);
    INSERT INTO counters SELECT 'thing' || generate_series(0, 99);";

/// For `tests/workers/conformance.*`.
const EFFECT: &str = r#"
    [effect]
    task = "effect"
    fields.n = { first = ["$.n", { const = 1 }] }
    fields.does = { path = "$.does", optional = true }
    fields.sql = { path = "$.sql", optional = true }
    fields.times = { first = ["$.times", { const = 99 }] }
"#;

/// Lets each timer run out.
const HURRY: &str = "UPDATE hookonce.tasks SET due_at = now() WHERE due_at > now()";

fn doing(id: &str, entity: &str, rest: Value) -> Value {
    event(id, "happened", entity, 1_767_225_600, rest)
}

fn plain(id: &str, entity: &str) -> Value {
    doing(id, entity, json!({}))
}

fn worker_line(driver: &str) -> String {
    match driver {
        "pg" | "prisma" | "drizzle" => format!("exec node {ROOT}/tests/workers/built/conformance.js {driver}"),
        _ => format!("exec python {ROOT}/tests/workers/conformance.py {driver}"),
    }
}

fn shell(line: &str, url: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", line]).env("PATH", workers::path()).env("DATABASE_URL", url);
    command
}

fn worker(driver: &str, url: &str, lease_seconds: u32) -> Process {
    let mut command = shell(&worker_line(driver), url);
    command.env("LEASE", lease_seconds.to_string());
    Process::start(command)
}
