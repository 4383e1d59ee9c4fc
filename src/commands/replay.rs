//! `replay`: the log again, for a new handler or a mended one.

use anyhow::Result;
use hookonce_console::admin::{Forecast, Replay, Replayed, Since};
use hookonce_schemas::config::Needs;
use hookonce_schemas::tenant;
use hookonce_schemas::time::Time;

use super::arguments::moment;
use super::context::{Context, Reported};
use super::operator::Remote;
use crate::{confirm, print};

#[derive(clap::Args)]
pub struct Arguments {
    /// The consumer that is given the events
    #[arg(long, value_name = "NAME")]
    consumer: String,
    /// Events received since: an age (24h), a day (2026-01-31), a time with a zone, or "start"
    #[arg(long, value_name = "T", required_unless_present = "events")]
    since: Option<Since>,
    /// Events received before
    #[arg(long, value_name = "T", value_parser = moment)]
    until: Option<Time>,
    /// Only the events with these IDs
    #[arg(long = "event", value_name = "ID", num_args = 1..)]
    events: Vec<String>,
    /// Only the events of this tenant, shop or account
    #[arg(long, value_name = "ID", value_parser = tenant::parse)]
    tenant: Option<String>,
    /// Give the events to this handler alone
    #[arg(long, value_name = "NAME", conflicts_with = "redo")]
    handler: Option<String>,
    /// Run this handler's upsert again, for each entity's newest event; its sql or call only with --force
    #[arg(long, value_name = "HANDLER")]
    redo: Option<String>,
    /// Run all of that handler again, for the events that it has met. It undoes nothing
    #[arg(long, requires = "redo")]
    force: bool,
    /// Force only the events that changed no row
    #[arg(long, requires = "force")]
    no_rows: bool,
    /// Send again, under a new key, the calls that were sent
    #[arg(long, requires = "force")]
    new_key: bool,
    /// Give up a forced redo that has not ended, and begin anew
    #[arg(long, requires = "force")]
    restart: bool,
    /// Do not ask on a terminal
    #[arg(long, short)]
    yes: bool,
    /// Count the events, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Arguments {
    pub async fn run(self, context: &Context) -> Result<()> {
        let operator = self.remote.open(context, std::slice::from_ref(&self.consumer), Needs::default())?;
        let mut replay = Replay {
            consumer: self.consumer,
            since: self.since.and_then(Since::time),
            until: self.until,
            redo: self.redo.is_some(),
            handler: self.redo.or(self.handler),
            force: self.force,
            events: self.events,
            tenant: self.tenant,
            no_rows: self.no_rows,
            new_key: self.new_key,
            restart: self.restart,
            handled_before: None,
            dry_run: self.dry_run || self.force,
        };
        let mut replayed = operator.run(&replay).await?;
        if replayed.handlers_differ {
            print::note(format!(
                "warning: the running handlers of {} differ from the config. This replay uses the config's; restart the consumer, so that new events do too",
                replay.consumer
            ));
        }
        if self.force && !self.dry_run {
            let forecast = replayed
                .forecast
                .take()
                .ok_or_else(|| anyhow::anyhow!("the console is too old for --force; upgrade it"))?;
            foretell(&forecast, &replay).iter().for_each(print::note);
            if forecast.events > 0 && !self.yes {
                confirm::ask("Run it?")?;
            }
            (replay.dry_run, replay.handled_before) = (false, Some(forecast.handled_before));
            replayed = operator.run(&replay).await?;
        }
        if self.json { print::json(&replayed) } else { show(&replayed, &replay) }?;

        let not = if replay.dry_run { "would not be" } else { "was not" };
        let failures = replayed.failures.iter().map(|(id, error)| format!("{id} {not} redone: {error}"));
        let missing =
            replayed.missing.iter().map(|id| format!("the log has no event {id} for this consumer or handler"));
        let errors = failures.chain(missing).inspect(|error| print::note(format!("error: {error}"))).count();
        if self.force && !self.dry_run && !replayed.failures.is_empty() {
            print::note("The same command tries the failed events again, and leaves out the others.");
        }
        if errors == 0 { Ok(()) } else { Err(Reported(1).into()) }
    }
}

fn foretell(forecast: &Forecast, replay: &Replay) -> Vec<String> {
    let (handler, events) = (replay.handler.as_deref().unwrap_or_default(), print::count(forecast.events, "event"));
    let resumed = forecast.resumes.then(|| {
        format!(
            "This goes on with the redo of {} that did not end, and leaves out what that has done; --restart begins anew.",
            print::time(forecast.handled_before)
        )
    });
    let again = format!(
        "{handler} would run again for {events}, of which {} had an effect before. Nothing is undone.",
        forecast.had_effect
    );
    let fate = if replay.new_key { "Each goes again, under a new key." } else { "Those go again only with --new-key." };
    let calls =
        (forecast.calls_sent > 0).then(|| format!("{} of them had a call that was sent. {fate}", forecast.calls_sent));
    [resumed, Some(again), calls].into_iter().flatten().collect()
}

fn show(replayed: &Replayed, replay: &Replay) -> std::io::Result<()> {
    let records = print::count(replayed.records, "record");
    match (&replayed.forecast, replay.dry_run) {
        (Some(forecast), true) => return foretell(forecast, replay).iter().try_for_each(print::line),
        (None, true) => {
            print::line(format!("would replay {records}"))?;
            let matched = replayed.matched.iter().map(|(name, count)| [name.clone(), count.to_string()]);
            return print::table(["HANDLER", "MATCHING"], matched);
        }
        (Some(done), false) => print::line(format!("ran again for {}", print::count(done.events, "event")))?,
        (None, false) => print::line(format!("replayed {records}"))?,
    }
    print::tallies("HANDLER", replayed.handlers.iter().map(|(name, tally)| (name.clone(), tally)))?;
    for (name, tally) in replayed.handlers.iter().filter(|(_, it)| it.no_rows > 0) {
        print::line(format!("{name} changed no row for {}", print::count(tally.no_rows, "event")))?;
    }
    Ok(())
}
