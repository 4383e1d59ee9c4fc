//! Held events whose time has come.

use std::collections::BTreeMap;

use sqlx::PgConnection;

use super::batch::{self, Context};
use super::report::Committed;
use crate::decide::route;
use crate::error::Fault;
use crate::store::held;

pub async fn run(db: &mut PgConnection, context: Context<'_>, count_max: usize) -> Result<Committed, Fault> {
    let due = held::lock_due(db, &context.program.handler_ids(), count_max).await?;
    let jobs = due.iter().map(|held| route::again(context.program, held)).collect();
    batch::run(db, context, jobs, BTreeMap::new(), false).await
}
