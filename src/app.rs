//! From the command line to an exit status.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;

use hookonce_console::admin::WrongCall;
use hookonce_consumer::Fault;
use hookonce_consumer::rust::{Code, Handler};
use hookonce_schemas::config::{Mistakes, Needs, Secret, Which};

use crate::commands::{Cli, Context, Reported};
use crate::trial::{self, Trial};
use crate::{logging, print};

/// The `hookonce` program, with every command.
///
/// ```no_run
/// use hookonce::{App, Error, Event, Handler, Transaction, sqlx};
///
/// struct Note;
///
/// impl Handler for Note {
///     async fn handle(&self, event: &Event<'_>, transaction: &mut Transaction<'_>) -> Result<(), Error> {
///         sqlx::query("INSERT INTO notes VALUES ($1)").bind(event.id()).execute(&mut *transaction).await?;
///         Ok(())
///     }
/// }
///
/// fn main() -> std::process::ExitCode {
///     App::new().handler("note", Note).run()
/// }
/// ```
#[derive(Default)]
pub struct App {
    handlers: BTreeMap<String, Code>,
}

impl App {
    /// The program as it is installed.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a handler, for the config to name with `rust = "name"`.
    ///
    /// # Panics
    ///
    /// If the name is taken.
    #[must_use]
    pub fn handler(mut self, name: &str, handler: impl Handler) -> Self {
        let former = self.handlers.insert(name.to_owned(), Code::new(handler));
        assert!(former.is_none(), "two handlers are named \"{name}\"");
        self
    }

    /// Prepares one consumer of a config for a test, in a database that the test owns. It runs the consumer's
    /// migrations there, and needs neither Kafka nor the secrets of sources and destinations.
    pub async fn trial(self, config: impl AsRef<Path>, consumer: &str, database_url: &str) -> trial::Result<Trial> {
        let only = Needs::consumers(Which::Named(vec![consumer.to_owned()]));
        let needs = Needs { offline: true, database: Some(Secret::new(database_url)), ..only };
        let config = Context { config: config.as_ref().to_owned(), handlers: self.handlers }.read(&needs)?;
        Trial::start(config, consumer).await
    }

    /// Does what the command line says. The status is 0, 1 for a failure, or 2 for a wrong call or config.
    pub fn run(self) -> ExitCode {
        let cli = Cli::from_command_line();
        logging::start(cli.is_service());
        let result = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
            let result = runtime.block_on(cli.run(self.handlers));
            // A call to a broker that is away may still be blocking a thread.
            runtime.shutdown_background();
            result
        });
        result.map_or_else(|error| ExitCode::from(report(&error)), |()| ExitCode::SUCCESS)
    }
}

fn report(error: &anyhow::Error) -> u8 {
    if let Some(Reported(status)) = error.downcast_ref() {
        return *status;
    }
    if error.downcast_ref::<std::io::Error>().is_some_and(|it| it.kind() == std::io::ErrorKind::BrokenPipe) {
        return 0;
    }
    // Some errors quote their source themselves.
    let mut text = String::new();
    for cause in error.chain().map(ToString::to_string) {
        if !text.ends_with(&cause) {
            text += &format!("{}{cause}", if text.is_empty() { "" } else { ": " });
        }
    }
    text.lines().for_each(|line| print::note(format!("error: {line}")));
    let is_wrong =
        error.is::<Mistakes>() || error.is::<WrongCall>() || matches!(error.downcast_ref(), Some(Fault::Mistake(_)));
    if is_wrong { 2 } else { 1 }
}
