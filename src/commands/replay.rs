//! `replay`: the log again, for a new handler or a mended upsert.

use anyhow::Result;
use hookonce_console::admin::Replay;
use hookonce_schemas::config::Needs;

use super::arguments::WindowArguments;
use super::context::{Context, Reported};
use super::operator::Remote;
use crate::print;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(long, value_name = "NAME")]
    consumer: String,
    #[command(flatten)]
    window: WindowArguments,
    /// Give the events to this handler alone
    #[arg(long, value_name = "NAME", conflicts_with = "redo")]
    handler: Option<String>,
    /// Run this handler's upsert again, for each entity's newest event; never its sql or call
    #[arg(long, value_name = "HANDLER")]
    redo: Option<String>,
    /// Count the events, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Arguments {
    pub async fn run(self, context: &Context) -> Result<()> {
        let operator = self.remote.open(context, std::slice::from_ref(&self.consumer), Needs::default())?;
        let replay = Replay {
            consumer: self.consumer,
            since: self.window.since.time(),
            until: self.window.until,
            redo: self.redo.is_some(),
            handler: self.redo.or(self.handler),
            dry_run: self.dry_run,
        };
        let replayed = operator.run(&replay).await?;
        if self.json {
            print::json(&replayed)?;
        } else if self.dry_run {
            print::line(format!("would replay {}", print::count(replayed.records, "record")))?;
            print::table(
                ["HANDLER", "MATCHING"],
                replayed.matched.iter().map(|(name, count)| [name.clone(), count.to_string()]),
            )?;
        } else {
            print::line(format!("replayed {}", print::count(replayed.records, "record")))?;
            print::tallies("HANDLER", replayed.handlers.iter().map(|(name, tally)| (name.clone(), tally)))?;
        }
        replayed.failures.iter().for_each(|(id, error)| print::note(format!("error: {id} was not redone: {error}")));
        if replayed.failures.is_empty() { Ok(()) } else { Err(Reported(1).into()) }
    }
}
