//! The generated function, which runs a whole batch's steps in one round trip.
//!
//! Each statement of each handler is an *op*. A call gives a list of ops and, in one flat list, their
//! arguments. The function has a single exception block, so a call costs one subtransaction however many
//! events it holds. When an op fails, the jobs before it are run again outside that block, and stay done.

use std::sync::Arc;

use hookonce_database::execute;
use hookonce_schemas::names::sha256_hex;
use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, Decode, PgConnection, Postgres, Row};

use super::catalog::Type;
use crate::error::Failure;
use crate::model::program::{Op, Program, Statement};

/// For an op's code. It ends the call and keeps what was done, so it must come before its job's writes.
pub const HALT: &str = "hk_stopped_at := hk_step; RETURN;";

/// For an op's code, right after a statement.
pub const NOTE_NO_ROWS: &str = "IF NOT FOUND THEN hk_no_rows := array_append(hk_no_rows, hk_step); END IF;";

/// A call ends between two jobs once it has taken a second, so that the batch can keep to its time. To read the clock
/// is dear in PL/pgSQL, so the more ops have been quick, the more are let pass, up to 16.
const PAUSE: &str = "IF hk_index >= hk_look_at THEN IF hk_job_starts[hk_index] = hk_index THEN
    IF clock_timestamp() > hk_until THEN hk_is_paused := true; hk_stopped_at := hk_step; RETURN; END IF;
    hk_look_at := hk_index + least(hk_index / 8, 16); END IF; END IF;";

/// The variable that holds an op's argument, from one. The prefix keeps clear of the team's column names.
pub fn variable(number: usize) -> String {
    format!("hk_{number}")
}

#[derive(Default)]
pub struct Builder {
    branches: Vec<String>,
}

impl Builder {
    /// An op that takes one argument of each type. Its code may use `hk_count`, `hk_row`, `hk_text` and `hk_seen`.
    pub(super) fn add(&mut self, types: &[Type], code: &str) -> Op {
        self.add_sharing(types, &vec![None; types.len()], code)
    }

    /// The same, but where `shared` gives a number, the value is that argument of the last `add_share` op.
    pub(super) fn add_sharing(&mut self, types: &[Type], shared: &[Option<usize>], code: &str) -> Op {
        let (mut declarations, mut taken) = (String::new(), 0);
        for ((number, it), shared) in (1..).zip(types).zip(shared) {
            taken += usize::from(shared.is_none());
            let index = shared.map_or(format!("hk_used + {taken}"), |number| format!("hk_shared + {number}"));
            declarations += &format!("{} {1} := hk_args[{index}]::{1}; ", variable(number), it.sql);
        }
        self.add_bare(&format!("DECLARE {declarations}BEGIN\n{code}\nEND; hk_used := hk_used + {taken};"))
    }

    /// An op that only takes so many arguments, for the ops after it.
    pub(super) fn add_share(&mut self, count: usize) -> Op {
        self.add_bare(&format!("hk_shared := hk_used; hk_used := hk_used + {count};"))
    }

    /// An op that hands so many texts to one of hookonce's own functions. `call` writes that, given each one's SQL.
    pub(super) fn add_own(&mut self, count: usize, call: impl Fn(&dyn Fn(usize) -> String) -> String) -> Statement {
        let call = call(&|number| format!("hk_args[hk_used + {number}]"));
        Statement { op: self.add_bare(&format!("PERFORM {call}; hk_used := hk_used + {count};")), inputs: Vec::new() }
    }

    /// An op that reads `hk_args` itself, and moves `hk_used` past what it took.
    pub(super) fn add_bare(&mut self, code: &str) -> Op {
        let op = self.branches.len() as Op + 1;
        self.branches.push(format!("WHEN {op} THEN {code}"));
        op
    }

    /// Named by its hash, so that processes with different handlers never disturb each other.
    pub async fn install(self, db: &mut PgConnection) -> sqlx::Result<Arc<str>> {
        let steps = format!(
            "FOR hk_index IN 1 .. cardinality(hk_ops) LOOP hk_step := hk_index;\n{PAUSE}\n{} END LOOP;",
            choice(&self.branches, 1)
        );
        let hash = &sha256_hex(definition("", "", &steps) + RECOVERY)[..24];
        let (plain, catching) = (format!("hookonce.run_{hash}"), format!("hookonce.try_{hash}"));
        if !sqlx::query_scalar("SELECT to_regproc($1) IS NOT NULL").bind(&catching).fetch_one(&mut *db).await? {
            execute(db, definition(&plain, hash, &steps)).await?;
            execute(db, definition(&catching, hash, &format!("{steps}\n{}", RECOVERY.replace("{plain}", &plain))))
                .await?;
        }
        Ok(format!("SELECT * FROM {catching}($1, $2, $3)").into())
    }
}

/// A CASE tries its branches in turn, and a mirror has hundreds. `first` is the op of the first branch.
fn choice(branches: &[String], first: usize) -> String {
    if branches.len() <= 16 {
        return format!("CASE hk_ops[hk_index]\n{}\nEND CASE;", branches.join("\n"));
    }
    let (low, high) = branches.split_at(branches.len() / 2);
    let middle = first + low.len();
    format!("IF hk_ops[hk_index] < {middle} THEN {} ELSE {} END IF;", choice(low, first), choice(high, middle))
}

fn definition(name: &str, tag: &str, body: &str) -> String {
    format!(
        "CREATE FUNCTION {name}(hk_ops int[], hk_args text[], hk_job_starts int[], OUT hk_stopped_at int,
            OUT hk_is_paused boolean, OUT hk_no_rows int[],
            OUT hk_seen text[], OUT hk_sqlstate text, OUT hk_message text, OUT hk_detail text, OUT hk_constraint text)
        LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $hk{tag}$
        #variable_conflict use_column
        DECLARE hk_used int := 0; hk_shared int; hk_step int := 1; hk_count bigint; hk_row record; hk_text text;
            hk_look_at int := 2; hk_until timestamptz := clock_timestamp() + interval '1s';
        BEGIN\n{body}\nEND $hk{tag}$"
    )
}

/// Variables survive an exception, so `hk_step` still names the op that failed. After a conflict the jobs before
/// it are not repeated, as they would only take their locks again.
const RECOVERY: &str = "EXCEPTION WHEN OTHERS OR query_canceled OR assert_failure THEN
    GET STACKED DIAGNOSTICS hk_sqlstate = RETURNED_SQLSTATE, hk_message = MESSAGE_TEXT,
        hk_detail = PG_EXCEPTION_DETAIL, hk_constraint = CONSTRAINT_NAME;
    hk_stopped_at := hk_step;
    IF left(hk_sqlstate, 2) = '40' AND hk_job_starts[hk_step] > 1 THEN RAISE; END IF;
    SELECT * INTO hk_row FROM {plain}(hk_ops[1 : hk_job_starts[hk_step] - 1], hk_args, NULL);
    IF hk_row.hk_stopped_at IS NOT NULL THEN
        RAISE EXCEPTION 'a row changed while the batch was repeated' USING ERRCODE = '40001';
    END IF;
    hk_no_rows := hk_row.hk_no_rows;";

/// The ops and arguments of one call.
#[derive(Default)]
pub struct Call<'a> {
    ops: Vec<Op>,
    arguments: Vec<Option<&'a str>>,
    /// For each op, the first op of its job, from one.
    job_starts: Vec<i32>,
    job_start: i32,
}

impl<'a> Call<'a> {
    pub fn len(&self) -> usize {
        self.ops.len()
    }

    pub fn begin_job(&mut self) {
        self.job_start = self.ops.len() as i32 + 1;
    }

    pub fn push(&mut self, op: Op, arguments: impl IntoIterator<Item = Option<&'a str>>) {
        self.ops.push(op);
        self.job_starts.push(self.job_start);
        self.arguments.extend(arguments);
    }
}

#[derive(Default)]
pub struct Answer {
    /// The op that halted or failed, from zero. All jobs before its own are done.
    pub stopped_at: Option<usize>,
    /// It stopped only for the time.
    pub is_paused: bool,
    /// The ops that say they changed no row, from zero and in order.
    pub no_rows: Vec<usize>,
    /// What the ops that read the user's rows found.
    pub seen: Vec<Option<String>>,
    pub failure: Option<Failure>,
}

pub async fn call(db: &mut PgConnection, program: &Program, call: &Call<'_>) -> sqlx::Result<Answer> {
    if call.ops.is_empty() {
        return Ok(Answer::default());
    }
    let query = sqlx::query(AssertSqlSafe(program.function.clone()));
    let row = query.bind(&call.ops).bind(&call.arguments).bind(&call.job_starts).fetch_one(db).await?;
    let failure = match row.try_get("hk_sqlstate")? {
        Some(sqlstate) => Some(Failure {
            detail: or_default(&row, "hk_detail")?,
            constraint: or_default(&row, "hk_constraint")?,
            ..Failure::new(sqlstate, or_default(&row, "hk_message")?)
        }),
        None => None,
    };
    Ok(Answer {
        stopped_at: row.try_get::<Option<i32>, _>("hk_stopped_at")?.map(|step| step as usize - 1),
        is_paused: or_default(&row, "hk_is_paused")?,
        no_rows: or_default::<Vec<i32>>(&row, "hk_no_rows")?.into_iter().map(|step| step as usize - 1).collect(),
        seen: or_default(&row, "hk_seen")?,
        failure,
    })
}

fn or_default<'r, T: Default + Decode<'r, Postgres> + sqlx::Type<Postgres>>(
    row: &'r PgRow,
    name: &str,
) -> sqlx::Result<T> {
    row.try_get::<Option<T>, _>(name).map(Option::unwrap_or_default)
}
