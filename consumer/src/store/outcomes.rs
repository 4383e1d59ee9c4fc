//! The ledger as an operator reads it: what became of events, and why.

use hookonce_schemas::time::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, FromRow, PgConnection, Row};

use super::tasks;
use crate::model::reason;

#[derive(Debug, Serialize, Deserialize, JsonSchema, FromRow)]
#[schemars(rename = "Outcome")]
pub struct TracedOutcome {
    pub decided_at: Time,
    pub consumer: String,
    pub handler: String,
    pub source: String,
    #[serde(default)]
    pub account: Option<String>,
    pub event_id: String,
    pub outcome: String,
    pub error: Option<String>,
    /// Why it was stale or skipped.
    #[serde(default)]
    pub reason: Option<String>,
    /// The event that made it stale.
    #[serde(default)]
    #[sqlx(skip)]
    pub newer_event: Option<String>,
    /// A later event of its entity that was applied while this one waited.
    #[serde(default)]
    pub overtaken_by: Option<String>,
    /// An event of the same version with other values, from which only their IDs set this one apart.
    #[serde(default)]
    pub tied_with: Option<String>,
    /// It was applied, and each of its statements changed no row.
    #[serde(default)]
    pub no_rows: bool,
}

impl TracedOutcome {
    pub fn why(&self) -> Option<String> {
        let late = |later| format!("it waited, and was applied after the later event {later}");
        let tie = |other| {
            format!("a tie with {other}: same version, other values; the higher ID wins unless a fetch settles it")
        };
        let no_rows = self.no_rows.then(|| "it changed no row".to_owned());
        let notes =
            [self.reason.clone(), no_rows, self.overtaken_by.as_ref().map(late), self.tied_with.as_ref().map(tie)];
        self.error.clone().or(notes.into_iter().flatten().reduce(|so_far, note| format!("{so_far}; {note}")))
    }

    /// Those that `why` names.
    pub fn other_events(&self) -> impl Iterator<Item = &String> {
        let tied_with = self.tied_with.iter().filter(|it| self.newer_event.as_ref() != Some(it));
        self.newer_event.iter().chain(&self.overtaken_by).chain(tied_with)
    }

    fn read(row: PgRow) -> sqlx::Result<Self> {
        let (it, stored) = (Self::from_row(&row)?, row.try_get("reason")?);
        let newer_event = reason::newer_event(&it.outcome, stored).map(str::to_owned);
        Ok(Self { reason: reason::explain(&it.outcome, stored), newer_event, ..it })
    }
}

/// Of these events, and of those that the database itself ties to the entity, which outlive the log.
pub async fn traced(
    db: &mut PgConnection,
    consumer: &str,
    entity: Option<&str>,
    event_ids: &[&str],
) -> sqlx::Result<Vec<TracedOutcome>> {
    let query = format!(
        "SELECT decided_at, handlers.consumer, handlers.name AS handler, split_part(source, '/', 1) AS source, substring(source, '/(.*)') AS account,
               event_id, said.outcome, coalesce(held.error, CASE WHEN tasks.state IN ('waiting', 'dead') THEN tasks.error END) AS error,
               -- By name, since a consumer that has not been upgraded lacks the columns.
               CASE WHEN said.outcome = 'applied' THEN coalesce(tasks.overtaken_by, named ->> 'reason') END AS overtaken_by,
               named ->> 'tied_with' AS tied_with, named ->> 'no_rows' IS NOT NULL AS no_rows,
               CASE tasks.state WHEN 'skipped' THEN 'once:' || tasks.once_key WHEN 'stale' THEN 'newer:' || tasks.overtaken_by ELSE named ->> 'reason' END AS reason
        FROM hookonce.ledger LEFT JOIN hookonce.held USING (event_id, handler, source) LEFT JOIN {} USING (event_id, handler, source)
            JOIN hookonce.handlers ON handlers.id = handler,
            to_jsonb(ledger) named, LATERAL (SELECT coalesce(tasks.state, ledger.outcome::text) AS outcome) said
        WHERE handlers.consumer = $1 AND event_id = ANY($3 || ARRAY(
            (SELECT event_id COLLATE \"default\" FROM hookonce.held WHERE entity = $2 OR wakes_with = $2 LIMIT 1000)
            UNION SELECT event_id FROM hookonce.guards WHERE entity = $2))
        ORDER BY decided_at, event_id, handlers.id",
        tasks::table(db).await?
    );
    let query = sqlx::query(AssertSqlSafe(query)).bind(consumer).bind(entity).bind(event_ids);
    query.try_map(TracedOutcome::read).fetch_all(db).await
}
