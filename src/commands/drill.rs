//! `drill`: gathers the history, runs the drill for each database, and reports so that a person can act.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Result, bail};
use hookonce_console::admin::{Since, Window, WrongCall};
use hookonce_consumer::drill::{self, Difference, History, Meter, Options, Recorder, Report};
use hookonce_database::parse_url;
use hookonce_schemas::config::{Config, Consumer, Needs, Secret, to_text};
use hookonce_schemas::envelope::Envelope;
use hookonce_schemas::export;
use hookonce_schemas::names::suggest;
use hookonce_schemas::time::Time;

use super::arguments::moment;
use super::context::{Context, Reported};
use super::export::read_log;
use crate::{print, shutdown};

#[derive(clap::Args)]
pub struct Arguments {
    /// Events received since: an age, a day (2026-01-31), a time with a zone, or "start"
    #[arg(long, value_name = "T", default_value = "24h")]
    since: Since,
    /// Events received before
    #[arg(long, value_name = "T", value_parser = moment)]
    until: Option<Time>,
    /// Take the events from a file that `hookonce export` wrote
    #[arg(long, conflicts_with_all = ["since", "until"])]
    file: Option<PathBuf>,
    /// Only this consumer
    #[arg(long = "consumer", value_name = "NAME")]
    consumers: Vec<String>,
    /// SQL that gives the scratch databases the rows that the handlers expect
    #[arg(long, value_name = "FILE.sql")]
    setup: Option<PathBuf>,
    /// Your worker, such as "python worker.py". It is run on each scratch database, which DATABASE_URL then names
    #[arg(long, value_name = "COMMAND")]
    worker: Option<String>,
    /// Repeats the orders of an earlier drill
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Also compare with the real tables, which are only read
    #[arg(long)]
    against_live: bool,
    /// Copy the live schema with pg_dump, even where the consumer has migrations
    #[arg(long)]
    live_schema: bool,
    /// A Postgres server for the scratch databases. Default: each consumer's own
    #[arg(long, env = "HOOKONCE_SCRATCH_URL", hide_env_values = true, value_name = "URL")]
    scratch: Option<String>,
    /// Leave a table or a column out of the comparison
    #[arg(long = "ignore", value_name = "TABLE[.COLUMN]")]
    ignored: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub async fn run(self, context: &Context) -> Result<()> {
        let admin = context.admin(&self.consumers, Needs { offline: self.file.is_some(), ..Needs::default() })?;
        let mut config = admin.config().clone();
        let undrilled = if self.worker.is_some() { Vec::new() } else { take_out_tasks(&mut config) };
        let config = &config;
        if !undrilled.is_empty() {
            print::note(format!("not drilled, since their tasks need --worker: {}", undrilled.join(", ")));
        }
        let handlers = || config.consumers.values().flat_map(|consumer| consumer.handlers.values());
        let wanted = |it: &Envelope| handlers().any(|handler| handler.takes(&it.source, &it.event_type));
        let history = match &self.file {
            Some(file) => read_file(file, config, wanted)?,
            None => {
                let sources =
                    config.sources.keys().filter(|name| handlers().any(|handler| handler.source.contains(name)));
                read_log(
                    &admin,
                    &sources.cloned().collect::<Vec<_>>(),
                    Window { since: self.since, until: self.until },
                    wanted,
                )
                .await?
            }
        };
        if history.count() == 0 {
            bail!("no handler takes any event of this history, so the drill would prove nothing");
        }
        let options = Options {
            seed: self.seed.unwrap_or_else(|| fastrand::u32(..).into()),
            setup: self.setup,
            scratch: self.scratch.as_deref().map(parse_url).transpose().map_err(WrongCall)?,
            scratch_url: self.scratch.map(Secret::new),
            worker: self.worker,
            live_schema: self.live_schema,
            against_live: self.against_live,
            ignored: self.ignored,
            must_exist: Vec::new(),
        };
        let (events, seed) = (history.count(), options.seed);
        if !self.json {
            print::line(format!("drilling {} with seed {seed}", print::count(events, "event")))?;
        }
        let reports = run_each_database(config, history, &options).await?;
        let passed = reports.iter().all(Report::passed);
        if self.json {
            print::json(
                &serde_json::json!({ "passed": passed, "seed": seed, "events": events, "databases": reports, "undrilled": undrilled }),
            )?;
        } else {
            reports.iter().try_for_each(show)?;
            print::line("")?;
            print::line(if passed {
                "passed: every order ends the same".to_owned()
            } else {
                format!("FAILED; repeat it with --seed {seed}")
            })?;
        }
        if passed { Ok(()) } else { Err(Reported(1).into()) }
    }
}

/// Gives the handlers that it took out.
fn take_out_tasks(config: &mut Config) -> Vec<String> {
    let mut names = Vec::new();
    for (consumer, settings) in &mut config.consumers {
        let with_task = settings.handlers.iter().filter(|(_, it)| it.task.is_some());
        names.extend(with_task.map(|(name, _)| format!("{consumer}.{name}")));
        settings.handlers.retain(|_, it| it.task.is_none());
    }
    names
}

fn read_file(file: &Path, config: &Config, wanted: impl Fn(&Envelope) -> bool) -> Result<History> {
    let opened =
        std::fs::File::open(file).map_err(|error| WrongCall(format!("cannot read {}: {error}", file.display())))?;
    let mut recorder = Recorder::new()?;
    for (number, line) in (1..).zip(BufReader::new(opened).split(b'\n')) {
        let wrong = |why: String| WrongCall(format!("{}:{number}: {why}", file.display()));
        let line = line.and_then(to_text).map_err(|error| wrong(error.to_string()))?;
        let line = line.trim();
        if line.is_empty() {
            continue;
        }
        let event = export::from_line(line).map_err(wrong)?;
        let source = &event.envelope.source;
        if !config.sources.contains_key(source) {
            return Err(
                wrong(format!("there is no source \"{source}\"; {}", suggest(source, config.sources.keys()))).into()
            );
        }
        if wanted(&event.envelope) {
            recorder.push(None, &event)?;
        }
    }
    Ok(recorder.finish()?)
}

/// Consumers that share a database are drilled together, since one may need the other's rows.
async fn run_each_database(config: &Config, history: History, options: &Options) -> Result<Vec<Report>> {
    let mut groups: Vec<Vec<(String, Consumer)>> = Vec::new();
    for (name, settings) in config.consumers.clone() {
        match groups.iter_mut().find(|group| group[0].1.database == settings.database) {
            Some(group) => group.push((name, settings)),
            None => groups.push(vec![(name, settings)]),
        }
    }
    let (history, stop, mut reports) = (Arc::new(history), shutdown::on_signal()?, Vec::new());
    let (last, mut unknown) = (groups.len(), options.ignored.clone());
    for (number, group) in (1..).zip(groups) {
        let options =
            &Options { must_exist: if number == last { unknown.clone() } else { Vec::new() }, ..options.clone() };
        let (meter, progress) = (Arc::<Meter>::default(), print::progress("delivering"));
        let mut drill = std::pin::pin!(drill::run(group, history.clone(), options, meter.clone(), &stop));
        let report = loop {
            match tokio::time::timeout(Duration::from_millis(100), &mut drill).await {
                Ok(report) => break report?,
                Err(_) => progress(meter.done.load(Ordering::Relaxed), meter.total.load(Ordering::Relaxed)),
            }
        };
        unknown.retain(|name| report.unknown.contains(name));
        reports.push(report);
    }
    Ok(reports)
}

fn show(report: &Report) -> std::io::Result<()> {
    print::line("")?;
    for run in report.runs.iter().take(2) {
        print::tallies(&run.order.to_uppercase(), run.handlers.iter().map(|(name, tally)| (name.clone(), tally)))?;
    }
    let orders: Vec<_> = report.runs[1..].iter().map(|run| run.order).collect();
    print::line(format!("compared {} after delivering twice over: {}", report.tables.join(", "), orders.join(", ")))?;
    for it in &report.left_out {
        print::line(format!("left out {}.{} ({})", it.table, it.column, it.why))?;
    }
    for (name, tally) in report.runs[0].handlers.iter().filter(|(_, it)| it.no_rows > 0) {
        print::line(format!("in order, {name} changed no row for {}", print::count(tally.no_rows, "event")))?;
    }
    for idle in &report.idle_handlers {
        let example = idle.example_error.as_ref().map_or(String::new(), |error| format!(": {error}"));
        print::line(format!("{} matched events and applied none{example}", idle.handler))?;
        print::line("  If it needs rows that your application makes, give them with --setup.")?;
    }
    report.differences.iter().try_for_each(show_difference)
}

fn show_difference(difference: &Difference) -> std::io::Result<()> {
    print::line("")?;
    print::line(format!("{} differs in {}", difference.table, print::count(difference.rows_differing, "row")))?;
    for row in &difference.rows {
        for (side, json, events) in
            [("in order", &row.in_order, &row.events_in_order), (difference.against, &row.other, &row.events_other)]
        {
            print::line(format!("  {side:<9} {}", json.as_ref().map_or("no row", |json| json.get())))?;
            if !events.is_empty() {
                print::line(format!("    after   {}", events.join(", ")))?;
            }
        }
    }
    if !difference.causes.is_empty() {
        difference.causes.iter().try_for_each(|cause| print::line(format!("  {cause}")))?;
    } else if difference.against != "live" {
        print::line(
            "  A value that the last event overwrites needs one handler to order all its events: with an upsert, apply = \"latest\" or states.",
        )?;
    } else {
        print::line("  Leave out with --ignore what the drill cannot write, such as the results of calls.")?;
    }
    Ok(())
}
