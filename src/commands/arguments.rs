//! Arguments that several commands take.

use clap::Args;
use hookonce_console::admin::{Since, Window, WrongCall};
use hookonce_schemas::time::Time;

#[derive(Args)]
pub struct WindowArguments {
    /// Events received since: an age (24h), a day (2026-01-31), a time with a zone, or "start"
    #[arg(long, value_name = "T")]
    pub since: Since,
    /// Events received before
    #[arg(long, value_name = "T", value_parser = moment)]
    pub until: Option<Time>,
}

impl WindowArguments {
    pub fn window(&self) -> Window {
        Window { since: self.since, until: self.until }
    }
}

pub fn moment(text: &str) -> Result<Time, &'static str> {
    text.parse::<Since>()?.time().ok_or("only --since can be \"start\"")
}

/// The name that may be left out, as there is no other.
pub fn only(kind: &str, names: impl Iterator<Item = String>) -> Result<String, WrongCall> {
    match <[_; 1]>::try_from(names.collect::<Vec<_>>()) {
        Ok([name]) => Ok(name),
        Err(names) if names.is_empty() => Err(WrongCall(format!("the config has no {}", kind.trim_start_matches('-')))),
        Err(names) => Err(WrongCall(format!("the config has several; name a {kind}: {}", names.join(", ")))),
    }
}
