//! `trace`: one event or entity, from its deliveries to each team's outcome.

use anyhow::Result;
use hookonce_console::admin::{GetTrace, Trace};
use hookonce_schemas::config::Needs;

use super::context::{Context, Reported};
use super::operator::Remote;
use crate::print;

#[derive(clap::Args)]
pub struct Arguments {
    /// An event's ID, an entity's, or a call's key
    id: String,
    /// Only this consumer's outcomes
    #[arg(long = "consumer", value_name = "NAME")]
    consumers: Vec<String>,
    /// How many of the log's newest records to search
    #[arg(long, default_value_t = 1_000_000, value_name = "N")]
    records: u64,
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Arguments {
    pub async fn run(self, context: &Context) -> Result<()> {
        let operator = self.remote.open(context, &self.consumers, Needs::default())?;
        let trace =
            operator.run(&GetTrace { id: self.id.clone(), consumers: self.consumers, records: self.records }).await?;
        if self.json { print::json(&trace) } else { show(&trace) }?;
        if trace.records_searched < trace.records_in_log {
            print::note(format!(
                "searched the newest {} of the log's {} records; --records searches more",
                trace.records_searched, trace.records_in_log
            ));
        }
        let is_unknown = trace.deliveries.is_empty() && trace.outcomes.is_empty() && trace.calls.is_empty();
        let unknown = is_unknown.then(|| format!("found no event or entity \"{}\"", self.id));
        let errors = trace.errors.iter().chain(&unknown).inspect(|error| print::note(format!("error: {error}")));
        if errors.count() == 0 { Ok(()) } else { Err(Reported(1).into()) }
    }
}

fn show(trace: &Trace) -> std::io::Result<()> {
    if !trace.deliveries.is_empty() {
        let rows = trace.deliveries.iter().map(|it| {
            let record = format!("{}/{}@{}", it.source, it.partition, it.offset);
            [
                print::time(it.received_at),
                it.event_id.clone(),
                it.event_type.clone(),
                it.entity.clone().unwrap_or_default(),
                print::time(it.time),
                it.via.clone(),
                record,
            ]
        });
        print::table(["RECEIVED", "EVENT", "TYPE", "ENTITY", "HAPPENED", "VIA", "RECORD"], rows)?;
        print::line(if trace.outcomes.is_empty() {
            "No handler has taken it: none matches, or its consumer is behind."
        } else {
            ""
        })?;
    }
    if !trace.outcomes.is_empty() {
        let rows = trace.outcomes.iter().map(|it| {
            [
                print::time(it.decided_at),
                it.event_id.clone(),
                it.consumer.clone(),
                it.handler.clone(),
                it.outcome.clone(),
                it.why().unwrap_or_default(),
            ]
        });
        print::table(["DECIDED", "EVENT", "CONSUMER", "HANDLER", "OUTCOME", "WHY"], rows)?;
    }
    if !trace.calls.is_empty() {
        let rows = trace.calls.iter().map(|it| {
            [
                print::time(it.created_at),
                it.event_id.clone(),
                format!("{}.{}", it.consumer, it.destination),
                it.key.clone(),
                it.state.clone(),
                it.attempts.to_string(),
                it.error.clone().or(it.status.map(|status| status.to_string())).unwrap_or_default(),
            ]
        });
        print::line("")?;
        print::table(["CALLED", "EVENT", "DESTINATION", "KEY", "STATE", "ATTEMPTS", "ANSWER"], rows)?;
    }
    Ok(())
}
