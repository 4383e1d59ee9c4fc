//! Where an operation runs: here, from the config, or on a console.

use anyhow::Result;
use hookonce_console::admin::{Admin, Caller, Operation, WrongCall};
use hookonce_console::api::Client;
use hookonce_schemas::config::Needs;
use hookonce_schemas::web::http_url;
use reqwest::Url;

use super::context::Context;
use crate::print;

#[derive(clap::Args, Default)]
pub struct Remote {
    /// Ask this console, with the token in HOOKONCE_TOKEN; no config is then needed
    #[arg(long, global = true, env = "HOOKONCE_URL", value_parser = url)]
    url: Option<Url>,
}

fn url(text: &str) -> Result<Url, &'static str> {
    http_url(text).ok_or("it must start with https:// or http://")
}

pub enum Operator {
    Local(Box<Admin>),
    Remote(Client),
}

impl Remote {
    /// For these consumers, or all. `needs` is what else the config must give.
    pub fn open(&self, context: &Context, consumers: &[String], needs: Needs) -> Result<Operator> {
        let Some(url) = &self.url else {
            return Ok(Operator::Local(Box::new(context.admin(consumers, needs)?)));
        };
        let token = std::env::var("HOOKONCE_TOKEN")
            .map_err(|_| WrongCall("--url needs a token in HOOKONCE_TOKEN".to_owned()))?;
        Ok(Operator::Remote(Client::new(url.clone(), &token)?))
    }
}

impl Operator {
    pub async fn run<O: Operation>(&self, operation: &O) -> Result<O::Output> {
        match self {
            Self::Remote(client) => client.run(operation).await,
            Self::Local(admin) => {
                let actor = ["HOOKONCE_ACTOR", "SUDO_USER", "USER"]
                    .into_iter()
                    .find_map(|it| std::env::var(it).ok().filter(|it| !it.is_empty()));
                operation
                    .run(admin, Caller { actor: actor.as_deref(), progress: &print::progress("reading the log") })
                    .await
            }
        }
    }
}
