//! `try`: gives events to each handler in turn and notes what it does, in a transaction that is rolled back.

use hookonce_schemas::envelope::Event;
use indexmap::IndexMap;
use serde::Serialize;
use sqlx::PgConnection;

use super::batch::Context;
use super::deliver;
use crate::decide::explain;
use crate::effects::changes::{Changes, TableChange};
use crate::error::Fault;
use crate::model::program::Handler;
use crate::store::outbox::{self, Enqueued};
use crate::store::outcomes;

/// What one handler would do with one event.
#[derive(Debug, Default, Serialize)]
pub struct Tried {
    pub consumer: String,
    pub handler: String,
    /// One of the ledger's, `duplicate` or `not matched`.
    pub outcome: String,
    pub why: Option<String>,
    /// Each as the text of its JSON. Null if the event lacks it.
    pub fields: IndexMap<String, Option<String>>,
    /// Absent on a server that keeps no counts of changes.
    pub tables: Option<Vec<TableChange>>,
    pub calls: Vec<Enqueued>,
}

/// For each event, a list with each handler. An event sees what those before it did.
pub async fn run(db: &mut PgConnection, context: Context<'_>, events: &[Event]) -> Result<Vec<Vec<Tried>>, Fault> {
    let (mut changes, mut all) = (Changes::default(), Vec::new());
    // What the migrations did is no handler's.
    changes.next(db).await?;
    for event in events {
        let mut of_event = Vec::new();
        for handler in &context.program.handlers {
            of_event.push(try_one(db, context, handler, event, &mut changes).await?);
        }
        all.push(of_event);
    }
    Ok(all)
}

async fn try_one(
    db: &mut PgConnection,
    context: Context<'_>,
    Handler { consumer, name, spec, identity, .. }: &Handler,
    event: &Event,
    changes: &mut Changes,
) -> Result<Tried, Fault> {
    let mut tried =
        Tried { consumer: consumer.clone(), handler: name.clone(), tables: Some(Vec::new()), ..Tried::default() };
    if let Some(why) = explain::why_not(spec, event) {
        return Ok(Tried { outcome: "not matched".to_owned(), why: Some(why), ..tried });
    }
    tried.fields = explain::fields(spec, event).into_iter().collect();
    let committed = deliver::run(db, context, std::slice::from_ref(event), Some(name)).await?;
    // Postgres also counts what a failed statement did before it was undone.
    let (tables, envelope) = (changes.next(db).await?, &event.envelope);
    let mut rows = outcomes::traced(db, consumer, None, &[&envelope.id]).await?;
    rows.retain(|it| it.handler == *name && it.source == envelope.source && it.account == envelope.account);
    let Some(row) = rows.pop() else { return Err(Fault::Outage(format!("{name} left no outcome of {}", envelope.id))) };
    if committed.tallies.get(name).is_some_and(|it| it.duplicates > 0) {
        let why = format!("the handler has met this event before, where it is {}", row.outcome);
        return Ok(Tried { outcome: "duplicate".to_owned(), why: Some(why), ..tried });
    }
    if row.outcome == "applied" {
        (tried.tables, tried.calls) = (tables, outbox::of_event(db, identity.id, envelope).await?);
    }
    Ok(Tried { why: row.why(), outcome: row.outcome, ..tried })
}
