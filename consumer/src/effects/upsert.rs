//! The statements behind an `upsert`. Their arguments are the key, then the other columns, then the state.

use hookonce_database::execute;
use hookonce_schemas::config::{self, Handler, Missing, NO_STATE};
use hookonce_schemas::names::suggest;
use sqlx::PgConnection;

use super::catalog::{self, Table, Type};
use super::function::{Builder, HALT, variable};
use super::unfit::Unfit;
use crate::error::database_error;
use crate::model::column::Kind;
use crate::model::program::{Input, Reads, Upsert};
use crate::model::sql::{identifier, literal};

/// Writes the SQL. `value` gives the expression for an argument, from one.
struct Text {
    table: String,
    columns: Vec<String>,
    key_count: usize,
    has_state: bool,
}

type Values<'v> = &'v dyn Fn(usize) -> String;

impl Text {
    fn is_key(&self, value: Values) -> String {
        let parts = (1..=self.key_count).map(|number| format!("{} = {}", self.columns[number - 1], value(number)));
        parts.collect::<Vec<_>>().join(" AND ")
    }

    fn assignments(&self, value: Values) -> String {
        // With nothing but a key, the key is set to itself.
        let first = if self.key_count < self.columns.len() { self.key_count + 1 } else { 1 };
        let parts = (first..=self.columns.len()).map(|number| match &self.columns[number - 1] {
            // A redo leaves the state alone.
            column if self.has_state && number == self.columns.len() => {
                format!("{column} = coalesce({}, {column})", value(number))
            }
            column => format!("{column} = {}", value(number)),
        });
        parts.collect::<Vec<_>>().join(", ")
    }

    fn update(&self, value: Values) -> String {
        format!("UPDATE {} SET {} WHERE {}", self.table, self.assignments(value), self.is_key(value))
    }

    fn insert(&self, value: Values) -> String {
        let values: Vec<_> = (1..=self.columns.len()).map(value).collect();
        format!("INSERT INTO {} ({}) SELECT {}", self.table, self.columns.join(", "), values.join(", "))
    }

    fn delete(&self, value: Values) -> String {
        format!("DELETE FROM {} WHERE {}", self.table, self.is_key(value))
    }

    fn key_list(&self) -> String {
        self.columns[..self.key_count].join(", ")
    }

    fn write_many(&self, types: &[Type]) -> String {
        let width = types.len();
        let insert = self.insert(&|number| format!("hk_args[hk_at + {number}]::{}", types[number - 1].sql));
        let assignments = self.assignments(&|number| format!("excluded.{}", self.columns[number - 1]));
        format!(
            "hk_count := hk_args[hk_used + 1]::int * {width};
            {insert} FROM generate_series(hk_used + 1, hk_used + hk_count::int, {width}) hk_at
            ON CONFLICT ({}) DO UPDATE SET {assignments};
            hk_used := hk_used + 1 + hk_count;",
            self.key_list()
        )
    }
}

pub async fn prepare(
    db: &mut PgConnection,
    builder: &mut Builder,
    spec: &Handler,
    upsert: &config::Upsert,
) -> Result<Upsert, Unfit> {
    let table = catalog::table(db, &upsert.table).await?;
    let rest = spec.fields.iter().filter(|(name, field)| !upsert.key.contains(name) && !field.reads_item());
    let fields: Vec<_> = upsert.key.iter().chain(rest.map(|(name, _)| name)).collect();
    let state = spec.states.as_ref().map(|states| &states.column);
    let names: Vec<_> = fields.iter().copied().chain(state).collect();
    let mut types = Vec::new();
    for name in &names {
        types.push(column_type(db, &table, name).await?);
    }
    let (key_count, columns) = (upsert.key.len(), names.iter().map(|name| identifier(name)).collect());
    let text = Text { table: table.sql.clone(), columns, key_count, has_state: state.is_some() };
    check(db, &text, &types, spec, upsert).await?;

    let reading = match (state, &upsert.adopt_version) {
        (Some(column), _) => Some(format!("coalesce({}::text, '{NO_STATE}')", identifier(column))),
        (None, Some(column)) => Some(adopted_version(column, &column_type(db, &table, column).await?)?),
        (None, None) => (upsert.missing == Missing::Wait).then(|| "''".to_owned()),
    };
    let reads = reading.map(|reading| {
            let read = format!("SELECT {reading} INTO hk_text FROM {} WHERE {}", text.table, text.is_key(&variable));
            let expect = format!(
                "{read} FOR NO KEY UPDATE; hk_used := hk_used + 1;
                IF hk_text IS DISTINCT FROM hk_args[hk_used + {key_count}] THEN hk_seen := ARRAY[hk_text]; {HALT} END IF;"
            );
            let peek = builder.add(&types[..key_count], &format!("{read}; hk_seen := array_append(hk_seen, hk_text);"));
            Reads { peek, expect: builder.add(&types[..key_count], &expect) }
        });
    let leaves_out = table.columns.iter().any(|column| column.needs_value && !names.contains(&&column.name));
    let in_sets = reads.is_none() && !table.is_watched && !leaves_out;
    let (update, insert) = (text.update(&variable), text.insert(&variable));
    let mut inputs = fields.iter().zip(&types).map(|(field, it)| Input {
        field: (*field).clone(),
        selector: spec.fields[*field].clone(),
        kind: it.kind(),
        shown: it.shown.clone(),
    });
    Ok(Upsert {
        key: inputs.by_ref().take(key_count).collect(),
        rest: inputs.collect(),
        insert: builder.add(&types, &format!("{insert};")),
        update: builder.add(&types, &format!("{update};")),
        write: builder.add(&types, &format!("{update}; IF NOT FOUND THEN {insert}; END IF;")),
        write_many: in_sets.then(|| builder.add_bare(&text.write_many(&types))),
        delete: builder.add(&types[..key_count], &format!("{};", text.delete(&variable))),
        reads,
    })
}

async fn column_type(db: &mut PgConnection, table: &Table, name: &str) -> Result<Type, Unfit> {
    let Some(column) = table.columns.iter().find(|column| column.name == name) else {
        let nearest = suggest(name, table.columns.iter().map(|column| &column.name));
        return Err(Unfit::Config(format!("the table {} has no column \"{name}\"; {nearest}", table.sql)));
    };
    Ok(catalog::type_of(db, column.type_oid, column.modifier).await?)
}

fn adopted_version(column: &str, column_type: &Type) -> Result<String, Unfit> {
    match column_type.kind() {
        Kind::Timestamp { .. } | Kind::Date => {
            Ok(format!("coalesce(extract(epoch FROM {})::text, '')", identifier(column)))
        }
        Kind::Integer { .. } | Kind::Numeric(_) | Kind::Text { .. } => {
            Ok(format!("coalesce({}::text, '')", identifier(column)))
        }
        _ => Err(Unfit::Config(format!(
            "adopt_version must name a time or a number, and \"{column}\" is {}",
            column_type.shown
        ))),
    }
}

/// Plans each statement that the handler will run, so that its mistakes show now.
async fn check(
    db: &mut PgConnection,
    text: &Text,
    types: &[Type],
    spec: &Handler,
    upsert: &config::Upsert,
) -> Result<(), Unfit> {
    let parameter = |number| format!("${number}");
    catalog::plan(db, &text.update(&parameter), types).await?;
    if upsert.missing == Missing::Insert {
        let insert = format!("{} ON CONFLICT ({}) DO NOTHING", text.insert(&parameter), text.key_list());
        catalog::plan(db, &insert, types).await.map_err(|error| match database_error(&error) {
            Some(it) if it.code() == "42P10" => Unfit::Config(format!(
                "the key needs a unique index: CREATE UNIQUE INDEX ON {} ({})",
                text.table,
                text.key_list()
            )),
            _ => error.into(),
        })?;
    }
    if !upsert.delete_on.is_empty() {
        catalog::plan(db, &text.delete(&parameter), types).await?;
    }
    if let (Some(states), Some(column)) = (&spec.states, types.last()) {
        let casts: Vec<_> =
            states.transitions.iter().map(|it| format!("{}::{}", literal(&it.to), column.sql)).collect();
        execute(db, format!("SELECT {}", casts.join(", "))).await?;
    }
    Ok(())
}
