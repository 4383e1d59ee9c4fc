//! What `init --worker` writes, and the drill on a worker.

use super::*;

#[tokio::test]
async fn what_init_writes_gives_a_row_and_passes_the_drill() {
    for (language, line) in [("python", "python worker.py"), ("typescript", "node --import tsx worker.ts")] {
        let mut rig = Rig::new("", "").await;
        rig.dir = tempfile::tempdir_in("/tmp").unwrap();
        rig.env.extend(
            [("INGEST_LISTEN", "127.0.0.1:0"), ("CONSOLE_LISTEN", "127.0.0.1:0"), ("PATH", &workers::path())]
                .map(|it| (it.0.into(), it.1.into())),
        );
        rig.cli(&format!("init --worker {language}")).await.expect(0, &[line, "event_counts"]);
        workers::link_node_modules(rig.dir.path());
        let (run, url) = rig.serve("run").await;
        let mut command = shell(&format!("exec {line}"), "");
        command.env_remove("DATABASE_URL").current_dir(&rig.dir);
        let running = Process::start(command);
        rig.cli(&format!("send --times 3 --wait --url {url}")).await.expect(0, &[]);
        let mut sql = rig.command("sql --json");
        sql.arg("TABLE event_counts");
        assert_eq!(Output::of(sql).await.json(), json!([{ "type": "charge.succeeded", "total": "1" }]));
        running.stop().await;

        rig.cli("drill").await.expect(0, &["not drilled, since their tasks need --worker: app.count", "passed"]);
        let mut drill = rig.command("drill --worker");
        drill.arg(line);
        assert!(!Output::of(drill).await.expect(0, &["app.count", "passed"]).err.contains("not drilled"));
        run.stop().await;
    }
}

#[tokio::test]
async fn the_drill_finds_a_task_that_depends_on_the_order_and_a_worker_that_looks_elsewhere() {
    let mut rig = Rig::new(SCHEMA, EFFECT).await;
    rig.set("PATH", &workers::path());
    let drill = async |rig: &Rig, events: &[Value], worker: &str| {
        rig.write("events.jsonl", String::from_iter(events.iter().map(lab::exported)));
        rig.write("setup.sql", "INSERT INTO counters VALUES ('thing1')");
        let mut command = rig.command("drill --file events.jsonl --setup setup.sql --ignore effects --worker");
        command.arg(worker);
        Output::of(command).await
    };
    let doubling = doing("e2", "thing1", json!({ "sql": "UPDATE counters SET total = total * 2" }));
    let waiting = doing("e3", "thing1", json!({ "does": "wait" }));
    drill(&rig, &[plain("e1", "thing1"), waiting], &worker_line("pg")).await.expect(0, &["passed"]);
    drill(&rig, &[plain("e1", "thing1"), doubling], &worker_line("pg")).await.expect(1, &["counters differs"]);
    let said = ["never asked the scratch database for the task effect", "no such file"];
    drill(&rig, &[plain("e1", "thing1")], "echo no such file >&2; exit 1").await.expect(1, &said);
    assert_eq!(rig.db.rows("SELECT sum(total), to_regnamespace('hookonce') FROM counters").await, ["0|"]);
}

#[tokio::test]
async fn a_users_own_test_calls_a_task_with_a_made_up_event() {
    let rig = Rig::new("", "").await;
    workers::link_node_modules(rig.dir.path());
    rig.write(
        "own.py",
        "from hookonce import Worker\nfrom hookonce.testing import make_event\nworker = Worker('', consumer='c')\n\
        @worker.task('t')\ndef task(event, tx): event.call('api', [event.fields['id']], json=event.body)\n\
        event = make_event({'n': 1}, fields={'id': 7}); task(event, None); print(event.calls[0].path, event.calls[0].body)\n\
        async def later(event, tx): pass\n\
        try: worker.task('u')(later)\nexcept TypeError as error: print(error)",
    );
    rig.write(
        "own.mjs",
        "import { Worker } from 'hookonce'; import { makeEvent } from 'hookonce/testing';\n\
        const task = new Worker({}, { consumer: 'c' }).task('t', (event) => event.call('api', { path: [event.fields.id], json: event.body }));\n\
        const event = makeEvent({ body: { n: 2 }, fields: { id: 8 } }); task(event); console.log(event.calls[0].path[0], event.calls[0].body)",
    );
    let mut both = shell("python own.py && node own.mjs", "");
    both.current_dir(&rig.dir);
    Output::of(both)
        .await
        .expect(0, &[r#"['7'] {"n":1}"#, "later is async, which needs an AsyncWorker", r#"8 {"n":2}"#]);
}
