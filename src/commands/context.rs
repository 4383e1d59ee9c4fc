//! What every command starts from, and how one says that it has failed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use hookonce_console::admin::Admin;
use hookonce_consumer::rust::Code;
use hookonce_schemas::config::{self, Config, Mistakes, Needs, Secret, Which};

use crate::private_postgres;

/// The command has said what went wrong, and ends with this status.
#[derive(Debug, thiserror::Error)]
#[error("exit status {0}")]
pub struct Reported(pub u8);

pub struct Context {
    pub config: PathBuf,
    pub handlers: BTreeMap<String, Code>,
}

impl Context {
    /// With the private Postgres of a running `run`, where the config leaves the database to that.
    pub fn load(&self, needs: &Needs) -> Result<Config> {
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
    pub fn admin(&self, consumers: &[String], needs: Needs) -> Result<Admin> {
        Admin::new(self.load(&Needs { consumers: Which::named_or_all(consumers.to_vec()), ..needs })?)
    }
}
