//! What the open transaction has done to the team's tables, whichever statement or trigger did it. For `try`.

use std::collections::HashMap;

use hookonce_database::execute;
use serde::Serialize;
use sqlx::{AssertSqlSafe, PgConnection};

const ROWS_SHOWN_MAX: i64 = 20;
/// The rows are found by reading the whole table.
const TABLE_BYTES_MAX: i64 = 256 << 20;

#[derive(Debug, Clone, Serialize)]
pub struct TableChange {
    pub table: String,
    pub inserted: i64,
    pub updated: i64,
    pub deleted: i64,
    /// The first 20 that were inserted or updated, each as the text of a JSON object. Absent where the table is over
    /// 256 MiB or may not be read.
    pub rows: Option<Vec<String>>,
}

/// What has been reported, by table.
#[derive(Default)]
pub struct Changes {
    counts: HashMap<String, [i64; 3]>,
    places: HashMap<String, Vec<String>>,
}

impl Changes {
    /// Since the last call. `None` on a server that keeps no counts.
    pub async fn next(&mut self, db: &mut PgConnection) -> sqlx::Result<Option<Vec<TableChange>>> {
        if !sqlx::query_scalar("SELECT current_setting('track_counts')::bool").fetch_one(&mut *db).await? {
            return Ok(None);
        }
        let query = "
            SELECT relid::regclass::text, ARRAY[n_tup_ins, n_tup_upd, n_tup_del], pg_relation_size(relid) FROM pg_stat_xact_user_tables
            WHERE schemaname <> 'hookonce' AND n_tup_ins + n_tup_upd + n_tup_del > 0 ORDER BY 1";
        let mut changes = Vec::new();
        for (table, counts, bytes) in sqlx::query_as::<_, (String, [i64; 3], i64)>(query).fetch_all(&mut *db).await? {
            let before = self.counts.insert(table.clone(), counts).unwrap_or_default();
            if counts != before {
                let [inserted, updated, deleted] = [0, 1, 2].map(|kind| counts[kind] - before[kind]);
                let rows = if bytes > TABLE_BYTES_MAX { None } else { self.new_rows(db, &table).await? };
                changes.push(TableChange { table, inserted, updated, deleted, rows });
            }
        }
        Ok(Some(changes))
    }

    /// A row that can be seen, though its transaction has not ended, is this transaction's.
    async fn new_rows(&mut self, db: &mut PgConnection, table: &str) -> sqlx::Result<Option<Vec<String>>> {
        let query = format!(
            "SELECT ctid::text, CASE WHEN row_number() OVER () <= $2 THEN row_to_json(hk_row.*)::text END FROM ONLY {table} hk_row
            WHERE CASE WHEN age(xmin) BETWEEN -100000 AND 0 THEN ctid::text <> ALL($1)
                AND pg_xact_status((pg_current_xact_id()::text::bigint - age(xmin))::text::xid8) = 'in progress' END"
        );
        let places = self.places.entry(table.to_owned()).or_default();
        execute(db, "SAVEPOINT changes").await?;
        let query = sqlx::query_as::<_, (String, Option<String>)>(AssertSqlSafe(query));
        let found = query.bind(&*places).bind(ROWS_SHOWN_MAX).fetch_all(&mut *db).await;
        execute(db, "ROLLBACK TO changes; RELEASE changes").await?;
        let Ok(found) = found else { return Ok(None) };
        let (new, rows): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        places.extend(new);
        Ok(Some(rows.into_iter().flatten().collect()))
    }
}
