//! From the command line to an exit status.

use std::process::ExitCode;

use clap::Parser;
use hookonce_console::admin::WrongCall;
use hookonce_consumer::Fault;
use hookonce_schemas::config::Mistakes;

use crate::commands::{Cli, Reported};
use crate::{logging, print};

/// The `hookonce` program, with every command.
#[derive(Default)]
pub struct App {}

impl App {
    /// The program as it is installed.
    pub fn new() -> Self {
        Self::default()
    }

    /// Does what the command line says. The status is 0, 1 for a failure, or 2 for a wrong call or config.
    pub fn run(self) -> ExitCode {
        let cli = Cli::parse();
        logging::start(cli.is_service());
        let result = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
            let result = runtime.block_on(cli.run());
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
