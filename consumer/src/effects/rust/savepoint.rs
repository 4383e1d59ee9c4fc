//! One event of a Rust handler, under a savepoint that makes it all or nothing.

use hookonce_database::execute;
use sqlx::PgConnection;

use super::code::Code;
use crate::effects::function::{self, Answer, Call};
use crate::error::{Failure, REHEARSED};
use crate::model::job::Occasion;
use crate::model::program::Program;

/// Runs the job's own ops, then its code. A failure of the code is told as one of an op past the last.
pub async fn run(
    db: &mut PgConnection,
    program: &Program,
    ops: &Call<'_>,
    code: &Code,
    occasion: Occasion<'_>,
    is_rehearsal: bool,
) -> sqlx::Result<Answer> {
    execute(db, "SAVEPOINT handler").await?;
    let mut answer = function::call(db, program, ops).await?;
    if answer.stopped_at.is_none() {
        let check =
            program.check_deferred.map_or("", |_| "SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED;");
        let ending = if is_rehearsal { "SELECT" } else { "RELEASE handler" };
        let failure = match code.run(db, program, occasion).await {
            Ok(()) => match execute(db, format!("{check} {ending}")).await {
                Ok(()) if is_rehearsal => Failure::new(REHEARSED, String::new()),
                Ok(()) => return Ok(answer),
                Err(error) => Failure::of(&error),
            },
            Err(failure) => failure,
        };
        (answer.stopped_at, answer.failure) = (Some(ops.len()), Some(failure));
    }
    // A statement that the handler left running may have an error still to tell.
    let undo = "ROLLBACK TO handler; RELEASE handler";
    if execute(db, undo).await.is_err() {
        execute(db, undo).await?;
    }
    Ok(answer)
}
