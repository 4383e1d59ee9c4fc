//! A mended upsert, run again for the events that it has handled.

use std::collections::BTreeMap;

use hookonce_schemas::envelope::Event;
use sqlx::PgConnection;

use super::batch::{self, Context};
use super::report::Committed;
use crate::decide::route;
use crate::error::Fault;
use crate::store::ledger;

pub async fn run(
    db: &mut PgConnection,
    context: Context<'_>,
    events: &[Event],
    handler: &str,
) -> Result<Committed, Fault> {
    let mut jobs = route::all(context.program, events, Some(handler));
    ledger::keep_handled(db, &mut jobs).await?;
    route::complete(context.program, &mut jobs);
    batch::run(db, context, jobs, BTreeMap::new(), true).await
}
