//! `trace`: one event or entity, from its deliveries to each team's outcome.

use anyhow::Result;
use hookonce_console::admin::{GetTrace, Trace};
use hookonce_schemas::config::Needs;
use hookonce_schemas::tenant;

use super::context::{Context, Reported};
use super::operator::Remote;
use crate::print;

#[derive(clap::Args)]
pub struct Arguments {
    /// An event's ID, an entity's, a call's key, or a value of a search_by or a once_per
    id: String,
    /// Only this consumer's outcomes
    #[arg(long = "consumer", value_name = "NAME")]
    consumers: Vec<String>,
    /// Only this tenant's, shop's or account's
    #[arg(long, value_name = "ID", value_parser = tenant::parse)]
    tenant: Option<String>,
    /// How many to read of the newest records that the console's index lacks
    #[arg(long, default_value_t = 1_000_000, value_name = "N")]
    records: u64,
    /// Print only the event's body, from the log
    #[arg(long, conflicts_with = "json")]
    body: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Arguments {
    pub async fn run(self, context: &Context) -> Result<()> {
        let operator = self.remote.open(context, &self.consumers, Needs { index: true, ..Needs::default() })?;
        let (id, payload) = (&self.id, self.body.then_some(1));
        let asked = GetTrace {
            consumers: self.consumers,
            tenant: self.tenant,
            records: self.records,
            payload,
            ..GetTrace::of(id)
        };
        let trace = operator.run(&asked).await?;
        match &trace.payload {
            Some(payload) => print::body(&payload.body),
            None if self.json => print::json(&trace),
            None if self.body => Ok(()),
            None => show(&trace),
        }?;
        trace.reach.caveat().into_iter().for_each(|caveat| print::note(format!("{caveat}; --records searches more")));
        if trace.has_more_deliveries {
            print::note(format!("these are its newest {}", print::count(trace.deliveries.len(), "record")));
        }
        let lack = match (trace.is_empty(), trace.is_whole()) {
            (true, true) => {
                Some(format!("found no event or entity \"{id}\"; a source's search_by adds values to find one by"))
            }
            (true, false) => Some(format!("the part that could be searched has no \"{id}\"")),
            _ if !self.body || trace.payload.is_some() => None,
            _ if trace.deliveries.is_empty() => Some("no delivery of it was found in the log".to_owned()),
            _ => trace
                .only_event()
                .is_none()
                .then(|| format!("\"{id}\" has several events; give the ID of one, or its --tenant")),
        };
        let errors = trace.errors.iter().chain(&lack).inspect(|error| print::note(format!("error: {error}")));
        if errors.count() == 0 { Ok(()) } else { Err(Reported(1).into()) }
    }
}

fn show(trace: &Trace) -> std::io::Result<()> {
    if !trace.deliveries.is_empty() {
        let rows = trace.deliveries.iter().map(|it| {
            let record = format!("{}/{}@{}", it.source, it.partition, it.offset);
            [
                print::time(it.received_at),
                print::of_tenant(&it.event_id, it.account.as_deref()),
                it.event_type.clone(),
                it.entity.clone().unwrap_or_default(),
                print::time(it.time),
                it.via.clone(),
                record,
            ]
        });
        print::table(["RECEIVED", "EVENT", "TYPE", "ENTITY", "HAPPENED", "VIA", "RECORD"], rows)?;
        print::line("")?;
    }
    if !trace.outcomes.is_empty() || !trace.unhandled.is_empty() {
        let unhandled = trace.unhandled.iter().map(|it| {
            let [handler, why] = [&it.handler, &it.why].map(|text| text.clone().unwrap_or_default());
            [String::new(), it.event_id.clone(), it.consumer.clone(), handler, it.outcome.clone(), why]
        });
        let rows = trace.outcomes.iter().map(|it| {
            [
                print::time(it.decided_at),
                print::of_tenant(&it.event_id, it.account.as_deref()),
                it.consumer.clone(),
                it.handler.clone(),
                it.outcome.clone(),
                it.why().unwrap_or_default(),
            ]
        });
        print::table(["DECIDED", "EVENT", "CONSUMER", "HANDLER", "OUTCOME", "WHY"], rows.chain(unhandled))?;
    }
    if !trace.calls.is_empty() {
        let rows = trace.calls.iter().map(|it| {
            [
                print::time(it.created_at),
                print::of_tenant(&it.event_id, it.account.as_deref()),
                format!("{}.{}", it.consumer, it.destination),
                it.key.clone(),
                if it.is_under_way { "under way".to_owned() } else { it.state.clone() },
                it.attempts.to_string(),
                it.error.clone().or(it.status.map(|status| status.to_string())).unwrap_or_default(),
            ]
        });
        print::line("")?;
        print::table(["CALLED", "EVENT", "DESTINATION", "KEY", "STATE", "ATTEMPTS", "ANSWER"], rows)?;
    }
    trace.repeats.warnings().try_for_each(|it| print::line(format!("warning: {it}")))?;
    for it in &trace.changes {
        print::line(format!("{}  {} by {} in {}", print::time(it.done_at), it.action, it.actor, it.consumer))?;
    }
    Ok(())
}
