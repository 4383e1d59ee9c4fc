//! The ops behind an `upsert`. `columns` fits it to its table, and `text` writes the SQL.

mod columns;
mod text;

use hookonce_database::execute;
use hookonce_schemas::config::{self, Handler, Missing, NO_STATE};
use sqlx::PgConnection;

use super::catalog::{self, Table, Type};
use super::function::{Builder, HALT, variable};
use super::unfit::Unfit;
use crate::error::database_error;
use crate::model::column::Kind;
use crate::model::program::{List, Reads, Statement, Upsert};
use crate::model::sql::{identifier, literal};
use columns::{Columns, column_type};

pub async fn prepare(
    db: &mut PgConnection,
    builder: &mut Builder,
    spec: &Handler,
    upsert: &config::Upsert,
    warnings: &mut Vec<String>,
) -> Result<Upsert, Unfit> {
    let table = catalog::table(db, &upsert.table).await?;
    let columns = columns::find(db, &table, spec, upsert).await?;
    check(db, &table, &columns, spec, upsert).await?;
    warnings.extend(columns.warnings(&table, upsert));
    let Columns { text, types, mut inputs } = columns;
    let key_count = upsert.entity_fields().len();
    let (key_types, has_key) = (&types[..key_count], text.has_key(key_count, &variable));

    let reading = match (&spec.states, &upsert.adopt_version) {
        (Some(states), _) => Some(format!("coalesce({}::text, '{NO_STATE}')", identifier(&states.column))),
        (None, Some(column)) => Some(adopted_version(column, &column_type(db, &table, column).await?)?),
        (None, None) => (upsert.missing == Missing::Wait).then(|| "''".to_owned()),
    };
    let reads = reading.map(|reading| {
        let read = format!("SELECT {reading} INTO hk_text FROM {} WHERE {has_key}", text.table);
        let expect = format!(
            "{read} FOR NO KEY UPDATE; hk_used := hk_used + 1;
            IF hk_text IS DISTINCT FROM hk_args[hk_used + {key_count}] THEN hk_seen := ARRAY[hk_text]; {HALT} END IF;"
        );
        let peek = builder.add(key_types, &format!("{read}; hk_seen := array_append(hk_seen, hk_text);"));
        Reads { peek, expect: builder.add(key_types, &expect) }
    });
    let leaves_out = table.columns.iter().any(|column| column.needs_value && !text.writes_to(&column.name));
    // An expression may read what the row before it wrote.
    let is_plain = upsert.parent.is_none() && upsert.set.is_empty() && upsert.on_insert.is_empty();
    let in_sets = is_plain && reads.is_none() && !table.is_watched && !leaves_out;
    let [insert, update, write] = text.writes().map(|code| builder.add(&types, &code));
    let key = inputs[..key_count].to_vec();
    let list = upsert.parent.as_ref().map(|_| List {
        prune: Statement { op: builder.add(key_types, &text.prune(key_count, &types)), inputs: key.clone() },
        write: Statement { op: write, inputs: std::mem::take(&mut inputs) },
        item_key: key_count..text.key_count,
    });
    Ok(Upsert {
        table: table.sql,
        key,
        rest: inputs.into_iter().skip(key_count).collect(),
        list,
        insert,
        update,
        write,
        write_many: in_sets.then(|| builder.add_bare(&text.write_many(&types))),
        delete: builder.add(key_types, &format!("DELETE FROM {} WHERE {has_key};", text.table)),
        reads,
    })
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
    table: &Table,
    Columns { text, types, .. }: &Columns,
    spec: &Handler,
    upsert: &config::Upsert,
) -> Result<(), Unfit> {
    let (parameter, null, key) = (|number| format!("${number}"), |_| "NULL".to_owned(), text.list(0..text.key_count));
    catalog::plan(db, &text.update(&parameter, &null), types).await?;
    if upsert.missing == Missing::Insert {
        // An item's ID is often unique by itself.
        let is_within_key = |index: &Vec<String>| index.iter().all(|column| upsert.key.contains(column));
        let target = if upsert.parent.is_some() && table.unique.iter().any(is_within_key) {
            String::new()
        } else {
            format!("({key})")
        };
        let insert = format!("{} ON CONFLICT {target} DO NOTHING", text.insert(&parameter, &null));
        catalog::plan(db, &insert, types).await.map_err(|error| match database_error(&error) {
            Some(it) if it.code() == "42P10" => {
                Unfit::Config(format!("the key needs a unique index: CREATE UNIQUE INDEX ON {} ({key})", text.table))
            }
            _ => error.into(),
        })?;
    }
    if !upsert.delete_on.is_empty() || upsert.parent.is_some() {
        let delete = format!("DELETE FROM {} WHERE {}", text.table, text.has_key(text.key_count, &parameter));
        catalog::plan(db, &delete, types).await?;
    }
    if let (Some(states), Some(column)) = (&spec.states, types.last()) {
        let casts: Vec<_> =
            states.transitions.iter().map(|it| format!("{}::{}", literal(&it.to), column.sql)).collect();
        execute(db, format!("SELECT {}", casts.join(", "))).await?;
    }
    Ok(())
}
