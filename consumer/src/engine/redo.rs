//! A mended upsert, run again for the events that it has handled.

use hookonce_schemas::envelope::Event;
use sqlx::PgConnection;

use super::batch::{self, Batch, Context};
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
    let (mut jobs, count) = route::deliveries(context.program, events, Some(handler));
    ledger::keep_handled(db, &mut jobs).await?;
    batch::run(db, context, Batch { jobs, count, redo: true }).await
}
