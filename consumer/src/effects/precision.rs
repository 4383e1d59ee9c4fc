//! Finds the column that a parameter of a team's statement goes into, so that a value which Postgres would round
//! there can be refused.
//!
//! It reads Postgres's parse tree, because nothing else tells. A prepared statement gives `numeric` for a
//! `numeric(10,2)`. EXPLAIN leaves out `ON CONFLICT … SET`, and shows an implicit cast just like one that the team
//! wrote in order to round. A parser of our own would have to resolve names through views, aliases and
//! `search_path`. Should the tree's text change, no column is found, and the tests of rounding fail.

use hookonce_database::execute;
use sqlx::PgConnection;

use super::catalog::{Type, type_of};

/// Gives each parameter that goes straight into a column that column's precision. Postgres shows the tree of a
/// function's body, so one is made and rolled back.
pub async fn narrow(db: &mut PgConnection, sql: &str, parameters: &mut [Type]) -> sqlx::Result<()> {
    let types = parameters.iter().map(|it| it.sql.as_str()).collect::<Vec<_>>().join(", ");
    let probe =
        format!("SAVEPOINT probe; CREATE FUNCTION hookonce.probe({types}) RETURNS void BEGIN ATOMIC {sql}; END");
    execute(db, probe).await?;
    let query =
        "SELECT prosqlbody::text FROM pg_proc WHERE proname = 'probe' AND pronamespace = 'hookonce'::regnamespace";
    let tree: String = sqlx::query_scalar(query).fetch_one(&mut *db).await?;
    execute(db, "ROLLBACK TO probe").await?;
    for cast in tree.split(":funcformat 2 ").skip(1) {
        if let Some((parameter, modifier)) =
            length_cast(cast).and_then(|(number, it)| Some((parameters.get_mut(number.checked_sub(1)?)?, it)))
        {
            *parameter = type_of(db, parameter.oid, modifier).await?;
        }
    }
    Ok(())
}

/// The parameter and the modifier, if an implicit cast's arguments are `({PARAM …} {CONST …})`.
fn length_cast(cast: &str) -> Option<(usize, i32)> {
    let (parameter, rest) = cast.split_once(":args (")?.1.strip_prefix("{PARAM ")?.split_once('}')?;
    let number = parameter.split_once(":paramid ")?.1.split(' ').next()?.parse().ok()?;
    let bytes = rest.strip_prefix(" {CONST :consttype 23 ")?.split_once(":constvalue 4 [")?.1.split_whitespace();
    let bytes: Vec<u8> =
        bytes.take(4).map(|byte| byte.parse::<i16>().ok().map(|it| it as u8)).collect::<Option<_>>()?;
    Some((number, i32::from_le_bytes(bytes.try_into().ok()?)))
}
