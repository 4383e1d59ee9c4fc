//! Logs go to standard error: for people on a terminal, and as JSON anywhere else. `RUST_LOG` sets the level.

use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;

/// A command that does one thing and ends prints its own results, so it logs only warnings.
pub fn start(is_service: bool) {
    // The server's notices, which sqlx passes on, can quote an event.
    let default = if is_service { "info,sqlx=off,opentelemetry=warn" } else { "warn,sqlx=off" };
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(default));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    // A team's own `main` may have set up logging already.
    let _ = if std::io::stderr().is_terminal() { logs.try_init() } else { logs.json().flatten_event(true).try_init() };
}
