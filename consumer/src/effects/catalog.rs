//! What Postgres knows about a team's tables, types and statements. Nothing here changes anything.

use hookonce_database::execute;
use hookonce_schemas::names::suggest;
use hookonce_schemas::selector::Selector;
use indexmap::IndexMap;
use sqlx::PgConnection;
use sqlx::postgres::types::Oid;

use crate::model::column::Kind;
use crate::model::program::Input;
use crate::model::sql::identifier;

#[derive(Debug, Clone)]
pub struct Type {
    /// For a cast. It has no length and no domain, since a cast to those cuts where an assignment refuses.
    pub sql: String,
    /// With its length or precision.
    pub shown: String,
    pub oid: Oid,
    name: String,
    is_list: bool,
}

impl Type {
    /// One of `fields`, on its way into this type.
    pub fn input(&self, field: &str, fields: &IndexMap<String, Selector>) -> Input {
        Input { field: field.to_owned(), selector: fields[field].clone(), kind: self.kind(), shown: self.shown.clone() }
    }

    pub fn kind(&self) -> Kind {
        let inside =
            self.shown.split_once('(').and_then(|(_, rest)| rest.split_once(')')).map_or("", |(inside, _)| inside);
        let modifiers: Vec<i64> = inside.split(',').filter_map(|number| number.parse().ok()).collect();
        let kind = Kind::of(&self.name, &modifiers);
        if self.is_list { Kind::List(Box::new(kind)) } else { kind }
    }
}

/// Sees through domains.
pub async fn type_of(db: &mut PgConnection, oid: Oid, modifier: i32) -> sqlx::Result<Type> {
    let query = "
        WITH RECURSIVE chain (oid, modifier) AS (
            SELECT $1::oid, $2::int
            UNION ALL
            SELECT t.typbasetype, t.typtypmod FROM chain JOIN pg_type t USING (oid) WHERE t.typtype = 'd')
        SELECT t.oid, format_type(t.oid, -1), format_type(t.oid, modifier), coalesce(e.typname, t.typname)::text, e.oid IS NOT NULL
        FROM chain JOIN pg_type t USING (oid) LEFT JOIN pg_type e ON e.typarray = t.oid
        WHERE t.typtype <> 'd'";
    let (oid, sql, shown, name, is_list) = sqlx::query_as(query).bind(oid).bind(modifier).fetch_one(db).await?;
    Ok(Type { sql, shown, oid, name, is_list })
}

pub struct Table {
    /// Quoted as SQL needs it.
    pub sql: String,
    pub columns: Vec<Column>,
    /// It has triggers, rules or row security, which can tell one statement from many.
    pub is_watched: bool,
    /// The columns of each unique index.
    pub unique: Vec<Vec<String>>,
}

#[derive(sqlx::FromRow)]
pub struct Column {
    pub name: String,
    pub type_oid: Oid,
    pub modifier: i32,
    /// An insert that leaves it out fails, or uses up a number.
    pub needs_value: bool,
    pub is_not_null: bool,
    pub has_default: bool,
}

/// A table's name as SQL needs it. What SQL makes of the name comes first, and then the name as it is written.
pub async fn resolve(db: &mut PgConnection, name: &str) -> sqlx::Result<String> {
    let in_schema = name.split_once('.').map(|(schema, table)| format!("{}.{}", identifier(schema), identifier(table)));
    let mut spellings = Vec::from_iter([name.to_owned(), identifier(name)].into_iter().chain(in_schema));
    // Postgres refuses to look for most names with a space, unless they are quoted.
    spellings.rotate_left(usize::from(name.contains(char::is_whitespace)));
    let query = "
        SELECT coalesce(to_regclass(spelling[1]), to_regclass(spelling[2]), to_regclass(spelling[3]), $2::text::regclass)::text
        FROM (SELECT $1::text[] OFFSET 0) it (spelling)";
    sqlx::query_scalar(query).bind(spellings).bind(name).fetch_one(db).await
}

/// For a message of Postgres's that a relation does not exist: which one may be meant.
pub async fn hint(db: &mut PgConnection, message: &str) -> sqlx::Result<Option<String>> {
    let wanted = message.split_once("relation \"").and_then(|(_, rest)| rest.split_once("\" does not exist"));
    let Some((wanted, _)) = wanted else { return Ok(None) };
    let query = "
        SELECT relname::text FROM pg_class
        WHERE relkind IN ('r', 'p', 'v', 'f') AND pg_table_is_visible(oid) AND relnamespace <> 'pg_catalog'::regnamespace";
    let tables: Vec<String> = sqlx::query_scalar(query).fetch_all(db).await?;
    Ok(match tables.iter().find(|table| table.eq_ignore_ascii_case(wanted)) {
        Some(table) => {
            Some(format!("the table is {}, with its capitals, and in SQL with its quotes", identifier(table)))
        }
        None => Some(suggest(wanted, tables)).filter(|nearest| nearest.ends_with('?')),
    })
}

pub async fn table(db: &mut PgConnection, name: &str) -> sqlx::Result<Table> {
    let query = "
        SELECT oid, oid::regclass::text, relkind <> 'r' OR relhasrules OR relrowsecurity
               OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = pg_class.oid AND NOT tgisinternal)
               OR EXISTS (SELECT FROM pg_constraint WHERE conrelid = pg_class.oid AND (confrelid = conrelid OR condeferrable))
        FROM pg_class WHERE oid = $1::text::regclass";
    let name = resolve(db, name).await?;
    let (oid, sql, is_watched): (Oid, _, _) = sqlx::query_as(query).bind(name).fetch_one(&mut *db).await?;
    let query = "
        SELECT ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY(indkey))
        FROM pg_index WHERE indrelid = $1 AND indisunique AND indexprs IS NULL AND indpred IS NULL";
    let unique = sqlx::query_scalar(query).bind(oid).fetch_all(&mut *db).await?;
    let query = "
        SELECT attname::text AS name, atttypid AS type_oid, atttypmod AS modifier,
               attnotnull AND NOT atthasdef OR attidentity <> ''
               OR coalesce(pg_get_expr(adbin, adrelid) LIKE '%nextval(%', false) AS needs_value,
               attnotnull OR typnotnull AS is_not_null, atthasdef OR attidentity <> '' OR typdefault IS NOT NULL AS has_default
        FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum";
    Ok(Table { sql, is_watched, unique, columns: sqlx::query_as(query).bind(oid).fetch_all(db).await? })
}

/// Plans a statement without running it, which also checks permissions and ON CONFLICT targets.
pub async fn plan(db: &mut PgConnection, sql: &str, parameters: &[Type]) -> sqlx::Result<()> {
    let list = |items: Vec<&str>| if items.is_empty() { String::new() } else { format!("({})", items.join(", ")) };
    let (types, nulls) =
        (list(parameters.iter().map(|it| it.sql.as_str()).collect()), list(vec!["NULL"; parameters.len()]));
    // A prepared statement outlives a rollback, so its name must be new.
    let name = format!("hookonce_{:x}", fastrand::u64(..));
    execute(db, format!("SET LOCAL plan_cache_mode = force_generic_plan; PREPARE {name} {types} AS {sql}")).await?;
    execute(db, format!("EXPLAIN EXECUTE {name} {nulls}; DEALLOCATE {name}")).await
}

pub async fn has_rows(db: &mut PgConnection, table_sql: &str) -> sqlx::Result<bool> {
    sqlx::query_scalar(sqlx::AssertSqlSafe(format!("SELECT EXISTS (SELECT FROM {table_sql})"))).fetch_one(db).await
}

pub async fn has_deferred_constraints(db: &mut PgConnection) -> sqlx::Result<bool> {
    let query =
        "SELECT EXISTS (SELECT FROM pg_constraint WHERE condeferrable AND connamespace <> 'hookonce'::regnamespace)";
    sqlx::query_scalar(query).fetch_one(db).await
}
