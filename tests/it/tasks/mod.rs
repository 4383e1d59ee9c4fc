//! Tasks: the SQL protocol by itself, each driver on top of it, and what an operator sees.

mod conformance;
mod followers;
mod operating;
mod projects;
mod protocol;
mod queue;

use serde_json::{Value, json};

use crate::rig::workers::{EFFECT, SCHEMA, line as worker_line, shell, start as worker};
use crate::rig::*;

/// Lets each timer run out.
const HURRY: &str = "UPDATE hookonce.tasks SET due_at = now() WHERE due_at > now()";

fn doing(id: &str, entity: &str, rest: Value) -> Value {
    event(id, "happened", entity, 1_767_225_600, rest)
}

fn plain(id: &str, entity: &str) -> Value {
    doing(id, entity, json!({}))
}
