//! The commands, a file for each: its arguments, the part of the config that it needs, and what it prints.

mod check;
mod dlq;
mod drill;
mod examples;
mod export;
mod init;
mod operator;
mod reconcile;
mod replay;
mod send;
mod serve;
mod sql;
mod status;
mod trace;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use hookonce_console::admin::{Admin, Since, Window, WrongCall};
use hookonce_consumer::rust::Code;
use hookonce_schemas::config::{self, Config, Mistakes, Needs, Secret, Which};
use hookonce_schemas::time::Time;

use crate::{print, private_postgres};

/// Receive webhooks, and make each one take effect once, in order, in your own Postgres.
#[derive(Parser)]
#[command(name = "hookonce", version)]
pub struct Cli {
    /// The config file
    #[arg(long, short, global = true, env = "HOOKONCE_CONFIG", default_value = "hookonce.toml", value_name = "FILE")]
    config: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a config, a migration and a sample event that run as they are
    Init(init::Arguments),
    /// Run every role in one process
    Run(serve::Arguments),
    /// Receive, verify and store webhooks
    Ingest(serve::Arguments),
    /// Apply events to the teams' databases, and send their calls
    Consume {
        /// Consumers to run; default: all
        names: Vec<String>,
        #[command(flatten)]
        arguments: serve::Arguments,
    },
    /// Ask providers for the events that never arrived
    Reconcile(reconcile::Arguments),
    /// Serve the web pages and the API, and send alerts
    Console(serve::Arguments),
    /// Validate the config, the broker, the databases and every statement; changes nothing
    Check(check::Arguments),
    /// Sign and deliver events as the provider would
    Send(send::Arguments),
    /// Show each consumer's lag and outcomes
    Status(status::Arguments),
    /// Show what happened to an event or an entity
    Trace(trace::Arguments),
    /// List, replay or discard dead letters, waiting events and failed calls
    Dlq(dlq::Arguments),
    /// Feed a stretch of the log to a consumer again, for a new or a mended handler
    Replay(replay::Arguments),
    /// Print events from the log as JSON Lines
    Export(export::Arguments),
    /// Prove on real history that repeats and disorder change nothing
    Drill(drill::Arguments),
    /// Run SQL in a consumer's database, and print the rows
    Sql(sql::Arguments),
    /// Print the JSON Schema of the config, for editors
    Schema,
    /// Print a script that completes commands in a shell
    Completions { shell: clap_complete::Shell },
}

/// The command has said what went wrong, and ends with this status.
#[derive(Debug, thiserror::Error)]
#[error("exit status {0}")]
pub struct Reported(pub u8);

/// What every command starts from.
pub struct Context {
    pub config: PathBuf,
    pub handlers: BTreeMap<String, Code>,
}

impl Context {
    /// With the private Postgres of a running `run`, where the config leaves the database to that.
    fn load(&self, needs: &Needs) -> Result<Config> {
        let mut config = self.read(needs)?;
        if let Some(folder) = &config.private_postgres {
            config.default_to(Secret::new(private_postgres::find(folder)?));
        }
        Ok(config)
    }

    pub fn read(&self, needs: &Needs) -> Result<Config, Mistakes> {
        let mut config = config::load(&self.config, needs)?;
        for handler in config.consumers.values_mut().flat_map(|consumer| consumer.handlers.values_mut()) {
            if let Some(code) = handler.rust.as_ref().and_then(|name| self.handlers.get(name)) {
                code.attach(handler);
            }
        }
        Ok(config)
    }

    /// For these consumers, or all. `needs` is what else the config must give.
    fn admin(&self, consumers: &[String], needs: Needs) -> Result<Admin> {
        Admin::new(self.load(&Needs { consumers: Which::named_or_all(consumers.to_vec()), ..needs })?)
    }
}

impl Cli {
    fn described() -> clap::Command {
        examples::add(Self::command())
    }

    /// Exits on a wrong call, and after `--help`.
    pub fn from_command_line() -> Self {
        Self::from_arg_matches(&Self::described().get_matches()).unwrap_or_else(|error| error.exit())
    }

    pub fn is_service(&self) -> bool {
        match &self.command {
            Command::Reconcile(it) => it.is_service(),
            other => {
                matches!(other, Command::Run(_) | Command::Ingest(_) | Command::Consume { .. } | Command::Console(_))
            }
        }
    }

    pub async fn run(self, handlers: BTreeMap<String, Code>) -> Result<()> {
        let context = &Context { config: self.config, handlers };
        match self.command {
            Command::Init(it) => it.run(),
            Command::Run(it) => it.run(context, Needs::everything()).await,
            Command::Ingest(it) => it.run(context, Needs { secrets: Which::All, ..Needs::default() }).await,
            Command::Consume { names, arguments } => {
                arguments.run(context, Needs { consumes: true, ..Needs::consumers(Which::named_or_all(names)) }).await
            }
            Command::Reconcile(it) => it.run(context).await,
            Command::Console(it) => {
                it.run(context, Needs { console: true, cursors: true, ..Needs::consumers(Which::All) }).await
            }
            Command::Check(it) => it.run(context).await,
            Command::Send(it) => it.run(context).await,
            Command::Status(it) => it.run(context).await,
            Command::Trace(it) => it.run(context).await,
            Command::Dlq(it) => it.run(context).await,
            Command::Replay(it) => it.run(context).await,
            Command::Export(it) => it.run(context).await,
            Command::Drill(it) => it.run(context).await,
            Command::Sql(it) => it.run(context).await,
            Command::Schema => Ok(print::body(&Config::json_schema())?),
            Command::Completions { shell } => {
                // Not straight to the output, where it would panic on a closed pipe.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "hookonce", &mut script);
                Ok(print::body(&String::from_utf8(script)?)?)
            }
        }
    }
}

#[derive(Args)]
struct WindowArguments {
    /// Events received since: an age (24h), a day (2026-01-31), a time with a zone, or "start"
    #[arg(long, value_name = "T")]
    since: Since,
    /// Events received before
    #[arg(long, value_name = "T", value_parser = moment)]
    until: Option<Time>,
}

impl WindowArguments {
    fn window(&self) -> Window {
        Window { since: self.since, until: self.until }
    }
}

fn moment(text: &str) -> Result<Time, &'static str> {
    text.parse::<Since>()?.time().ok_or("only --since can be \"start\"")
}

/// The name that may be left out, as there is no other.
fn only(kind: &str, names: impl Iterator<Item = String>) -> Result<String, WrongCall> {
    match <[_; 1]>::try_from(names.collect::<Vec<_>>()) {
        Ok([name]) => Ok(name),
        Err(names) if names.is_empty() => Err(WrongCall(format!("the config has no {kind}"))),
        Err(names) => Err(WrongCall(format!("the config has several; name a {kind}: {}", names.join(", ")))),
    }
}
