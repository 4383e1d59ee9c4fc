//! Runs a source's `tenants` query.

use std::collections::BTreeSet;

use anyhow::Result;
use hookonce_ingest::tenants_query;
use hookonce_schemas::config::Config;
use hookonce_schemas::names::excerpt;
use hookonce_schemas::tenant;

use crate::print;

const UNDEFINED_TABLE: &str = "42P01";

/// Gives the exit status.
pub async fn check(name: &str, config: &Config) -> Result<u8> {
    let Some(mut query) = tenants_query(name, config)? else { return Ok(0) };
    let rows =
        if config.sources[name].tenants_hold_secrets { query.secrets(None).await } else { query.rows(None).await };
    let code = rows.as_ref().err().and_then(|error| Some(error.as_database_error()?.code()?.into_owned()));
    let rows = match rows.map_err(|error| hookonce_database::explain(&error)) {
        Ok(rows) => rows,
        Err(why) if code.as_deref() == Some(UNDEFINED_TABLE) => {
            print::line(format!(
                "warning  the tenants of {name} could not be listed: {why}; a migration may yet make it"
            ))?;
            return Ok(0);
        }
        Err(why) => {
            print::note(format!(
                "error    the tenants query of {name} failed: {why}; it must give id and, unless the source has secrets, secret"
            ));
            return Ok(if code.is_some_and(|it| it.starts_with("42")) { 2 } else { 1 });
        }
    };
    let (fit, unfit): (BTreeSet<_>, BTreeSet<_>) = rows.iter().map(|(id, _)| id).partition(|id| tenant::is_id(id));
    if let Some(first) = unfit.first() {
        let count = print::count(unfit.len(), "tenant");
        print::line(format!(
            "warning  {name} leaves out {count}, such as \"{}\": {}",
            excerpt(first),
            tenant::ID_RULE
        ))?;
    }
    print::line(format!("ok       {name} has {}", print::count(fit.len(), "tenant")))?;
    Ok(0)
}
