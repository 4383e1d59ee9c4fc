//! A handler's own SQL: Postgres says what type each parameter has, and the statement becomes an op.

use hookonce_database::execute;
use hookonce_schemas::config::{Handler, OnNoRows};
use hookonce_schemas::names::suggest;
use hookonce_schemas::selector::Selector;
use indexmap::IndexMap;
use sqlx::{AssertSqlSafe, Either, Executor, PgConnection, SqlSafeStr, Statement as _};

use super::catalog::{self, Type};
use super::function::{Builder, HALT, NOTE_NO_ROWS, variable};
use super::precision;
use super::unfit::Unfit;
use crate::error::{NO_ROWS_DEAD, NO_ROWS_WAIT, database_error};
use crate::model::program::{Input, Statement};
use crate::model::sql;

/// The names that a statement may have as parameters.
pub type Fields = IndexMap<String, Selector>;

/// With `shared`, the parameters that read no item go there, and not to their statement.
pub(super) async fn prepare_effects(
    db: &mut PgConnection,
    builder: &mut Builder,
    text: Option<&str>,
    fields: &Fields,
    on_no_rows: Option<OnNoRows>,
    mut shared: Option<&mut Vec<Input>>,
) -> Result<Vec<Statement>, Unfit> {
    let Some(text) = text else { return Ok(Vec::new()) };
    let texts = sql::split(text, true).map_err(Unfit::Config)?;
    if texts.is_empty() {
        return Err(Unfit::Config("sql has no statement".to_owned()));
    }
    let mut statements = Vec::new();
    for (index, text) in texts.iter().enumerate() {
        let name = format!("statement {} ({})", index + 1, text.opening());
        if text.verb().is_none() {
            return Err(Unfit::Config(sql::VERBS_ALLOWED.to_owned()).within(&name));
        }
        let (types, inputs) = describe(db, text, fields).await.map_err(|why| why.within(&name))?;
        let code = text.render(variable);
        let mut code = match text.gives_rows() {
            true => format!("FOR hk_row IN {code}\nLOOP END LOOP;"),
            false => format!("{code};"),
        };
        let default = if text.verb() == Some("update") { OnNoRows::Dead } else { OnNoRows::Ok };
        let on_no_rows = on_no_rows.unwrap_or(default);
        // A procedure does not say what it changed.
        if on_no_rows != OnNoRows::Ok && text.verb() != Some("call") {
            let sqlstate = if on_no_rows == OnNoRows::Wait { NO_ROWS_WAIT } else { NO_ROWS_DEAD };
            let message = sql::literal(&format!("{name} changed no row"));
            code += &format!("\nIF NOT FOUND THEN RAISE USING ERRCODE = '{sqlstate}', MESSAGE = {message}; END IF;");
        } else if text.counts_its_changes() {
            code += &format!("\n{NOTE_NO_ROWS}");
        }
        let (mut own, mut places) = (Vec::new(), Vec::new());
        for input in inputs {
            places.push(match shared.as_deref_mut().filter(|_| !input.selector.reads_item()) {
                Some(shared) => {
                    shared.push(input);
                    Some(shared.len())
                }
                None => {
                    own.push(input);
                    None
                }
            });
        }
        statements.push(Statement { op: builder.add_sharing(&types, &places, &code), inputs: own });
    }
    Ok(statements)
}

pub(super) async fn prepare_skip_if(
    db: &mut PgConnection,
    builder: &mut Builder,
    spec: &Handler,
) -> Result<Option<Statement>, Unfit> {
    let Some(text) = &spec.skip_if else { return Ok(None) };
    let texts = sql::split(text, true).map_err(Unfit::Config)?;
    let Some(text) = texts.first().filter(|first| texts.len() == 1 && first.verb() == Some("select")) else {
        return Err(Unfit::Config("it must be one SELECT".to_owned()));
    };
    let (types, inputs) = describe(db, text, &spec.fields).await?;
    if let Some(input) = inputs.iter().find(|input| input.selector.reads_item()) {
        return Err(Unfit::Config(format!("it is about the whole event, but :{} reads an item", input.field)));
    }
    let code = format!("IF EXISTS ({}) THEN {HALT} END IF;", text.render(variable));
    Ok(Some(Statement { op: builder.add(&types, &code), inputs }))
}

pub(super) async fn describe(
    db: &mut PgConnection,
    text: &sql::Statement,
    fields: &Fields,
) -> Result<(Vec<Type>, Vec<Input>), Unfit> {
    if let Some(name) = text.parameters.iter().find(|name| !fields.contains_key(*name)) {
        return Err(Unfit::Config(format!("there is no field \"{name}\"; {}", suggest(name, fields.keys()))));
    }
    let mut types = parameter_types(db, text).await?;
    if text.verb() != Some("call") {
        let numbered = text.render(|number| format!("${number}"));
        catalog::plan(db, &numbered, &types).await?;
        // A function can have no more parameters.
        if text.verb().is_some_and(|verb| verb != "select") && types.len() <= 100 {
            precision::narrow(db, &numbered, &mut types).await?;
        }
    }
    let inputs = text.parameters.iter().zip(&types).map(|(field, it)| it.input(field, fields)).collect();
    Ok((types, inputs))
}

/// A parameter whose place gives it no type, as in `:note IS NULL`, is text.
async fn parameter_types(db: &mut PgConnection, text: &sql::Statement) -> Result<Vec<Type>, Unfit> {
    let mut untyped = Vec::new();
    execute(db, "SAVEPOINT statement").await?;
    let prepared = loop {
        let sql =
            text.render(
                |number| if untyped.contains(&number) { format!("(${number}::text)") } else { format!("${number}") },
            );
        let error = match db.prepare(AssertSqlSafe(sql).into_sql_str()).await {
            Ok(prepared) => break prepared,
            Err(error) => error,
        };
        let lacking = database_error(&error).filter(|it| it.code() == "42P18");
        let number = lacking
            .and_then(|it| it.message().rsplit_once('$')?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok());
        untyped.push(number.filter(|number| !untyped.contains(number)).ok_or(error)?);
        execute(db, "ROLLBACK TO statement").await?;
    };
    let mut types = Vec::new();
    if let Some(Either::Left(parameters)) = prepared.parameters() {
        for oid in parameters.iter().filter_map(|parameter| parameter.oid()) {
            types.push(catalog::type_of(db, oid, -1).await?);
        }
    }
    Ok(types)
}
