//! Which tables a drill compares, and which of their columns cannot be the same in two runs.

use std::collections::BTreeSet;
use std::ops::Range;

use hookonce_schemas::config::{Apply, Consumer};
use hookonce_schemas::time::Time;
use serde::Serialize;
use sqlx::{AssertSqlSafe, PgConnection};

use crate::effects::catalog;
use crate::model::sql::identifier;
use crate::store::calls::{CALLS, as_compared};

pub struct Table {
    pub name: String,
    /// What follows FROM.
    pub source: String,
    pub columns: Vec<String>,
    /// Empty if no unique index lies within `columns`.
    pub key: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct LeftOut {
    pub table: String,
    pub column: String,
    pub why: &'static str,
}

#[derive(sqlx::FromRow)]
struct Column {
    table: String,
    name: String,
    is_time: bool,
    is_serial: bool,
    default: String,
    /// The table and column of each foreign key, joined with a dot.
    refers_to: Vec<String>,
}

const COLUMNS: &str = "
    SELECT attrelid::regclass::text AS table, attname::text AS name, atttypid IN ('timestamptz'::regtype, 'timestamp'::regtype) AS is_time,
           attidentity <> '' OR coalesce(pg_get_expr(adbin, adrelid) LIKE '%nextval(%', false) AS is_serial,
           lower(coalesce(pg_get_expr(adbin, adrelid), '')) AS default,
           ARRAY(SELECT confrelid::regclass || '.' || theirs.attname FROM pg_constraint, pg_attribute theirs
                 WHERE conrelid = own.attrelid AND theirs.attrelid = confrelid
                     AND theirs.attnum = confkey[array_position(conkey, own.attnum)]) AS refers_to
    FROM pg_attribute own JOIN pg_class ON pg_class.oid = attrelid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE relkind IN ('r', 'p') AND NOT relispartition AND attnum > 0 AND NOT attisdropped
        AND relnamespace::regnamespace::text NOT IN ('hookonce', 'pg_catalog', 'information_schema') AND relpersistence <> 't'
    ORDER BY 1, attnum";

const KEYS: &str = "
    SELECT indrelid::regclass::text, ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY(indkey) ORDER BY attnum)
    FROM pg_index WHERE indisunique AND indexprs IS NULL AND indpred IS NULL ORDER BY indisprimary DESC, indexrelid";

/// All that can be left out: each table as SQL spells it, and each `table.column`.
pub async fn names(db: &mut PgConnection) -> sqlx::Result<Vec<String>> {
    let columns: Vec<Column> = sqlx::query_as(COLUMNS).fetch_all(db).await?;
    let names = columns.into_iter().flat_map(|it| [format!("{}.{}", it.table, it.name), it.table]);
    Ok(Vec::from_iter(names.chain([CALLS.to_owned()]).collect::<BTreeSet<_>>()))
}

/// The one of `names` that a person means, who may leave out quotes, capitals and the default schema.
pub fn meant<'n>(written: &str, names: &'n [String]) -> Option<&'n String> {
    let plain = |name: &str| name.strip_prefix("public.").unwrap_or(name).replace('"', "");
    let alike = || names.iter().find(|name| plain(name).eq_ignore_ascii_case(&plain(written)));
    names.iter().find(|name| plain(name) == plain(written)).or_else(alike)
}

/// `running` is the time that the drill has taken, by the server's clock. `ignored` and `random` are `table` or `table.column`,
/// as `names` gives them.
pub async fn find(
    db: &mut PgConnection,
    consumers: &[&Consumer],
    running: Range<Time>,
    (ignored, random): (&[String], &[String]),
) -> sqlx::Result<(Vec<Table>, Vec<LeftOut>)> {
    let mut upserted = Vec::new();
    for handler in consumers.iter().flat_map(|consumer| consumer.handlers.values()) {
        let Some(upsert) = &handler.upsert else { continue };
        let table = catalog::resolve(db, &upsert.table).await?;
        upserted.extend(
            handler.fields.keys().filter(|field| !upsert.computes(field)).map(|field| format!("{table}.{field}")),
        );
    }
    let columns: Vec<Column> = sqlx::query_as(COLUMNS).fetch_all(&mut *db).await?;
    let mut reasons = Vec::new();
    for column in &columns {
        let path = format!("{}.{}", column.table, column.name);
        reasons.push(match () {
            () if ignored.contains(&path) || ignored.contains(&column.table) => Some("--ignore"),
            () if random.contains(&path) => Some("random: it differs between two runs in the same order"),
            () if upserted.contains(&path) => None,
            () => column.why_it_varies(db, &running).await?,
        });
    }
    let varying: Vec<_> = columns
        .iter()
        .zip(&reasons)
        .filter(|(_, why)| why.is_some())
        .map(|(it, _)| format!("{}.{}", it.table, it.name))
        .collect();

    let (mut tables, mut left_out) = (Vec::<Table>::new(), Vec::new());
    for (column, why) in columns.into_iter().zip(reasons) {
        if tables.last().is_none_or(|table| table.name != column.table) {
            tables.push(Table {
                name: column.table.clone(),
                source: column.table.clone(),
                columns: Vec::new(),
                key: Vec::new(),
            });
        }
        match why.or_else(|| {
            column
                .refers_to
                .iter()
                .any(|target| varying.contains(target))
                .then_some("refers to a column that is left out")
        }) {
            Some(why) => left_out.push(LeftOut { table: column.table, column: column.name, why }),
            None => tables.last_mut().into_iter().for_each(|table| table.columns.push(column.name.clone())),
        }
    }
    tables.retain(|table| !ignored.contains(&table.name));
    let keys: Vec<(String, Vec<String>)> = sqlx::query_as(KEYS).fetch_all(db).await?;
    for table in &mut tables {
        let fits = |(name, key): &&(String, Vec<String>)| {
            *name == table.name && key.iter().all(|part| table.columns.contains(part))
        };
        table.key = keys.iter().find(fits).map(|(_, key)| key.clone()).unwrap_or_default();
    }
    Ok((tables, left_out))
}

/// The calls, as one more table. Which calls `apply = "latest"` makes depends on the order, but not the last.
pub fn calls(consumers: &[(String, Consumer)], with_bodies: bool, ignored: &[String]) -> Option<Table> {
    if consumers.iter().all(|(_, it)| it.destinations.is_empty()) || ignored.iter().any(|name| name == CALLS) {
        return None;
    }
    let (mut all, mut latest) = (Vec::new(), Vec::new());
    for (consumer, settings) in consumers {
        for (name, handler) in &settings.handlers {
            all.push(format!("{consumer}.{name}"));
            latest.extend(all.last().filter(|_| handler.apply == Some(Apply::Latest)).cloned());
        }
    }
    let source = as_compared(&all, &latest);
    let columns =
        if with_bodies { &["destination", "key", "path", "body"][..] } else { &["destination", "key", "digest"] };
    let columns: Vec<_> = columns.iter().map(|name| (*name).to_owned()).collect();
    Some(Table { name: CALLS.to_owned(), source, key: columns[..2].to_vec(), columns })
}

impl Column {
    async fn why_it_varies(&self, db: &mut PgConnection, running: &Range<Time>) -> sqlx::Result<Option<&'static str>> {
        let defaults_to = |words: &[&str]| words.iter().any(|word| self.default.contains(word));
        let from_clock = defaults_to(&["now()", "_timestamp", "localtime", "current_date", "current_time"]);
        if self.is_serial {
            return Ok(Some("serial"));
        }
        if defaults_to(&["random", "uuid_generate", "uuidv"]) {
            return Ok(Some("random"));
        }
        if !self.is_time || defaults_to(&["interval"]) {
            return Ok(from_clock.then_some("clock"));
        }
        // The values tell, since a handler may write over the default, or call now() where there is none.
        let query =
            format!("SELECT EXISTS (SELECT FROM {} WHERE {} BETWEEN $1 AND $2)", self.table, identifier(&self.name));
        let stamped: bool =
            sqlx::query_scalar(AssertSqlSafe(query)).bind(running.start).bind(running.end).fetch_one(db).await?;
        Ok(stamped.then_some("clock"))
    }
}
