//! Tasks beside two job queues, their delay, and their rate behind a long queue.

use std::collections::HashMap;
use std::process::Command;
use std::time::{Duration, Instant};

use sqlx::{Connection, PgConnection};
use tokio::sync::OnceCell;

use crate::load::{Load, p99};
use crate::rig::{Process, ROOT, Rig, database, workers};
use crate::work::{self, ENTITIES};
use crate::{Figures, figures, scaled};

const EVENTS: u64 = 10_000;
/// Three runs take an eighth, so over a million are left.
const QUEUED: u64 = 1_200_000;
const SCHEMA: &str =
    "CREATE TABLE effects (event text, at timestamptz DEFAULT clock_timestamp()); CREATE TABLE bodies (body text)";
const HANDLER: &str = "[consumers.team.handlers.effect]\nsource = 'stripe'\ntask = 'effect'\n";

fn worker(rig: &Rig, program: &str, kind: &str) -> Process {
    let mut command = Command::new(if program.ends_with(".py") { "python" } else { "node" });
    command.arg(format!("{ROOT}/benches/workers/{program}")).arg(kind).env("DATABASE_URL", &rig.db.url);
    command.env("PATH", workers::path()).env("NODE_PATH", format!("{ROOT}/tests/workers/node_modules"));
    Process::start(command)
}

/// Effects a second, from the first to about the last of so many.
async fn rate(rig: &Rig, program: &str, kind: &str, effects: u64) -> f64 {
    rig.db.run("TRUNCATE effects").await;
    rig.db.run("CHECKPOINT").await;
    let running = worker(rig, program, kind);
    // Counting often would take from the worker.
    while rig.db.rows(&format!("SELECT count(*) >= {effects} FROM effects")).await != ["t"] {
        assert!(!running.log().contains("Error"), "{}", running.log());
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    running.signal("TERM");
    let query =
        "SELECT count(*) / extract(epoch FROM max(at) - min(at)) FROM effects HAVING count(*) = count(DISTINCT event)";
    let rate = rig.db.rows(query).await[0].parse().unwrap();
    if kind == "hookonce" {
        running.ended().await;
    }
    rate
}

async fn on_a_backlog(program: &str, kind: &str) -> f64 {
    let (rig, events) = (work::rig(SCHEMA, HANDLER).await, scaled(EVENTS));
    let mut consumer = None;
    if ["hookonce", "threads", "coroutines"].contains(&kind) {
        let records = work::publish(&rig, work::updates(0..events)).await;
        consumer = Some(work::drain(&rig, 0..records).await);
        rig.db.run("ANALYZE").await;
    } else {
        let fill =
            sqlx::query("INSERT INTO bodies SELECT unnest($1::text[])").bind(Vec::from_iter(work::updates(0..events)));
        fill.execute(&mut PgConnection::connect(&rig.db.url).await.unwrap()).await.unwrap();
    }
    let rate = rate(&rig, program, kind, events).await;
    drop(consumer);
    rate
}

/// From each request's scheduled time until another connection has seen its effect.
async fn delay(program: &str, kind: &str) -> f64 {
    let rig = work::rig(SCHEMA, HANDLER).await;
    let ((_run, url), _worker) = (rig.serve("run").await, worker(&rig, program, kind));
    let warm_up = Load { rate: Some(200.0), connections: 8, ..Load::flat_out(2.0, ENTITIES) };
    let load = Load { seconds: 10.0, first: 1100, ..warm_up };
    warm_up.send(&url).await;
    rig.settle().await;
    let (mut db, mut seen) = (PgConnection::connect(&rig.db.url).await.unwrap(), HashMap::new());
    let watch = async {
        database::rows(&mut db, "SET synchronous_commit = off").await.unwrap();
        loop {
            let events = database::rows(&mut db, "DELETE FROM effects RETURNING event").await.unwrap();
            seen.extend(events.into_iter().map(|event| (event, Instant::now())));
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    let send = async {
        let answers = load.send(&url).await;
        rig.settle().await;
        work::until(&rig, "SELECT count(*) = 0 FROM effects").await;
        tokio::time::sleep(Duration::from_millis(50)).await;
        answers
    };
    let answers = tokio::select! { answers = send => answers, () = watch => unreachable!() };
    p99(answers.iter().map(|it| seen[&work::event_id(it.event)].saturating_duration_since(it.due)))
}

/// Small tasks, queued by the function that the engine calls.
async fn queue_of(count: u64, entities: u64) -> Rig {
    let rig = work::rig(SCHEMA, HANDLER).await;
    rig.start("consume").await.stop().await;
    for first in (0..count).step_by(10_000) {
        let queue = format!(
            r#"SELECT count(hookonce.queue_task(id::text, consumer, name, 'sub_' || n * 7919::bigint % {entities}, 'stripe', 'evt_' || n, 'happened', now()::text, '86400',
                NULL, NULL, 'key', NULL, '{{}}', format('{{"id":"evt_%1$s","source":"stripe","type":"happened","time":"2026-01-01T00:00:00Z","headers":{{}},"data":{{"id":"evt_%1$s"}}}}', n), 'false'))
            FROM hookonce.handlers, generate_series({first}, {first} + 9999) n WHERE name = 'effect'"#
        );
        rig.db.run(&queue).await;
    }
    rig.db.run("VACUUM ANALYZE").await;
    rig
}

/// The rates on a short and a long queue: of many entities, and then of ten. A machine's speed drifts by more than
/// they differ, so they take turns, each once in each place.
async fn on_short_and_long_queues() -> [f64; 4] {
    const SPREADS: [u64; 2] = [QUEUED / 5, 10];
    // Filling them takes a minute, so the runs share them.
    static LONG: OnceCell<[Rig; 2]> = OnceCell::const_new();
    let fill = async || [queue_of(scaled(QUEUED), SPREADS[0]).await, queue_of(scaled(QUEUED), SPREADS[1]).await];
    let long = LONG.get_or_init(fill).await;
    let mut seconds_for_each = [0.0; 4];
    for turn in 0..4 {
        let short = [queue_of(2 * EVENTS, SPREADS[0]).await, queue_of(2 * EVENTS, SPREADS[1]).await];
        let queues = [&short[0], &long[0], &short[1], &long[1]];
        for case in (0..4).map(|place| (turn + place) % 4) {
            seconds_for_each[case] += 1.0 / rate(queues[case], "tasks.cjs", "hookonce", scaled(EVENTS)).await;
        }
    }
    seconds_for_each.map(|seconds| 4.0 / seconds)
}

pub async fn beside_job_queues() -> Figures {
    let (typescript, once) = (on_a_backlog("tasks.cjs", "hookonce").await, on_a_backlog("tasks.cjs", "once").await);
    let at_least_once = on_a_backlog("tasks.cjs", "at_least_once").await;
    let (threads, coroutines) =
        (on_a_backlog("tasks.py", "threads").await, on_a_backlog("tasks.py", "coroutines").await);
    let procrastinate = on_a_backlog("tasks.py", "procrastinate").await;

    let [of_short, of_long, of_short_on_ten, of_long_on_ten] = on_short_and_long_queues().await;
    let named = [
        ("typescript_per_second", typescript),
        ("pg_boss_per_second", once),
        ("typescript_to_pg_boss_ratio", typescript / once),
        ("typescript_to_pg_boss_at_least_once_ratio", typescript / at_least_once),
        ("python_threads_per_second", threads),
        ("python_async_per_second", coroutines),
        ("procrastinate_per_second", procrastinate),
        ("python_threads_to_procrastinate_ratio", threads / procrastinate),
        ("python_async_to_procrastinate_ratio", coroutines / procrastinate),
        ("million_queued_ratio", of_long / of_short),
        ("million_on_ten_entities_ratio", of_long_on_ten / of_short),
        ("million_on_ten_to_few_on_ten_ratio", of_long_on_ten / of_short_on_ten),
        ("typescript_p99_ms", delay("tasks.cjs", "hookonce").await),
        ("python_p99_ms", delay("tasks.py", "threads").await),
    ];
    figures("tasks", named)
}
