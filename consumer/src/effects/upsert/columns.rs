//! Where each column of an `upsert` gets its value: from a field, an expression, or the state machine.

use hookonce_schemas::config::{self, Handler, Missing};
use hookonce_schemas::names::suggest;
use sqlx::PgConnection;

use super::text::{Cell, Expression, Source, Text};
use crate::effects::catalog::{self, Column, Table, Type};
use crate::effects::sql::describe;
use crate::effects::unfit::Unfit;
use crate::model::program::Input;
use crate::model::sql::{self, identifier};

/// The arguments of a write are the key, with any parent first; the other fields that are columns; the expressions'
/// parameters; and the state.
pub struct Columns {
    pub text: Text,
    pub types: Vec<Type>,
    /// For all but the state.
    pub inputs: Vec<Input>,
}

pub async fn find(
    db: &mut PgConnection,
    table: &Table,
    spec: &Handler,
    upsert: &config::Upsert,
) -> Result<Columns, Unfit> {
    let mut expressions = Vec::new();
    for (key, written) in [("set", &upsert.set), ("on_insert", &upsert.on_insert)] {
        for (name, text) in written {
            let within = |why: Unfit| why.within(&format!("{key}.{name}"));
            expressions.push((key, name, parse(text).map_err(Unfit::Config).map_err(within)?));
        }
    }
    let is_only_parameter =
        |name: &String| expressions.iter().any(|(.., it)| it.parameters.contains(name)) && column(table, name).is_err();
    let parent = upsert.parent.as_deref().unwrap_or_default();
    let key = parent.iter().chain(upsert.key.iter().filter(|name| !parent.contains(name)));
    let rest = spec.fields.iter().filter(|(name, field)| {
        !(upsert.key.contains(name) || upsert.computes(name) || is_only_parameter(name))
            && (upsert.parent.is_some() || !field.reads_item())
    });
    let text = Text { table: table.sql.clone(), key_count: key.clone().count(), cells: Vec::new() };
    let mut columns = Columns { text, types: Vec::new(), inputs: Vec::new() };
    for name in key.chain(rest.map(|(name, _)| name)) {
        let it = column_type(db, table, name).await?;
        columns.inputs.push(it.input(name, &spec.fields));
        columns.add(name, it, Source::Argument);
    }
    for (key, name, text) in expressions {
        let expression = columns.expression(db, table, spec, name, text).await;
        let source = Source::Computed(expression.map_err(|why| why.within(&format!("{key}.{name}")))?);
        let cells = &mut columns.text.cells;
        match cells.iter_mut().find(|cell| cell.column == identifier(name)) {
            Some(also_set) => also_set.inserted = source,
            None => {
                let updated = (key == "set").then(|| source.clone());
                cells.push(Cell { column: identifier(name), inserted: source, updated });
            }
        }
    }
    if let Some(states) = &spec.states {
        columns.add(&states.column, column_type(db, table, &states.column).await?, Source::State);
    }
    Ok(columns)
}

impl Columns {
    fn add(&mut self, name: &str, column_type: Type, source: fn(usize) -> Source) {
        self.types.push(column_type);
        let source = source(self.types.len());
        self.text.cells.push(Cell { column: identifier(name), inserted: source.clone(), updated: Some(source) });
    }

    async fn expression(
        &mut self,
        db: &mut PgConnection,
        table: &Table,
        spec: &Handler,
        name: &str,
        text: sql::Statement,
    ) -> Result<Expression, Unfit> {
        let (wanted, is_not_null) = (column_type(db, table, name).await?, column(table, name)?.is_not_null);
        let bare = text.render(|_| String::new()).to_lowercase();
        let is_look_up =
            ["select", "with"].iter().any(|word| bare.trim_start_matches(['(', ' ', '\n']).starts_with(word));
        let query = text.wrapped("SELECT (", &format!(")::{}", wanted.sql));
        let (mut types, mut inputs) = describe(db, &query, &spec.fields).await?;
        // A field that only goes by another name is held to its column's length and precision.
        if let ("", [field]) = (bare.as_str(), &query.parameters[..]) {
            (types, inputs) = (vec![wanted.clone()], vec![wanted.input(field, &spec.fields)]);
        }
        let has_parent = spec.upsert.as_ref().is_some_and(|it| it.parent.is_some());
        if let Some(input) = inputs.iter().find(|input| input.selector.reads_item() && !has_parent) {
            return Err(Unfit::Config(format!(":{} reads an item, which needs upsert.parent", input.field)));
        }
        let before = self.types.len();
        self.types.extend(types);
        self.inputs.extend(inputs);
        Ok(Expression { query, before, type_sql: wanted.sql, is_not_null, is_look_up })
    }

    /// What will fail or be lost, though each statement can be planned.
    pub fn warnings(&self, table: &Table, upsert: &config::Upsert) -> Vec<String> {
        let lacking =
            table.columns.iter().filter(|it| it.is_not_null && !it.has_default && !self.text.writes_to(&it.name));
        let lacking =
            Vec::from_iter(lacking.filter(|_| upsert.missing == Missing::Insert).map(|it| identifier(&it.name)));
        let never_inserts = (!lacking.is_empty()).then(|| {
            format!(
                "the upsert can never insert a row{}: in {}, nothing gives a value to the NOT NULL {} {}; add a field or upsert.on_insert, or missing = \"wait\" if your application makes the rows",
                if table.is_watched { ", unless a trigger helps" } else { "" },
                table.sql,
                if lacking.len() == 1 { "column" } else { "columns" },
                lacking.join(", ")
            )
        });
        let is_final = |source: &Source| matches!(source, Source::Computed(it) if it.is_look_up && !it.is_not_null);
        let finals = self.text.cells.iter().filter(|cell| cell.updated.iter().chain([&cell.inserted]).any(is_final));
        let finals = finals.map(|cell| {
            format!("if the look-up for {} finds no row, it stays NULL and nothing tries again; with NOT NULL on the column the event would wait", cell.column)
        });
        never_inserts.into_iter().chain(finals).collect()
    }
}

fn parse(text: &str) -> Result<sql::Statement, String> {
    let [only] = sql::split(text, true)?.try_into().map_err(|_| "it must be one expression, or one SELECT")?;
    Ok(only)
}

fn column<'t>(table: &'t Table, name: &str) -> Result<&'t Column, Unfit> {
    table.columns.iter().find(|column| column.name == name).ok_or_else(|| {
        let nearest = suggest(name, table.columns.iter().map(|column| &column.name));
        Unfit::Config(format!("the table {} has no column \"{name}\"; {nearest}", table.sql))
    })
}

pub async fn column_type(db: &mut PgConnection, table: &Table, name: &str) -> Result<Type, Unfit> {
    let column = column(table, name)?;
    Ok(catalog::type_of(db, column.type_oid, column.modifier).await?)
}
