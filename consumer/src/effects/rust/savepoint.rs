//! One event of a Rust handler, under a savepoint that makes it all or nothing.

use hookonce_database::execute;
use sqlx::PgConnection;

use super::code::Code;
use crate::effects::function::{self, Answer, Call};
use crate::error::Failure;
use crate::model::job::Occasion;
use crate::model::program::Program;

/// Runs the job's own ops, then its code. A failure of the code is told as one of an op past the last.
pub async fn run(
    db: &mut PgConnection,
    program: &Program,
    ops: &Call<'_>,
    code: &Code,
    occasion: Occasion<'_>,
) -> sqlx::Result<Answer> {
    execute(db, "SAVEPOINT handler").await?;
    let mut answer = function::call(db, program, ops).await?;
    if answer.stopped_at.is_none() {
        let release = match program.check_deferred {
            Some(_) => "SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED; RELEASE handler",
            None => "RELEASE handler",
        };
        let failure = match code.run(db, program, occasion).await {
            Ok(()) => match execute(db, release).await {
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
