//! From `init` to a row, on the private Postgres, as a new user goes.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::json;

use crate::rig::services::run;
use crate::rig::*;

/// An empty folder that only its owner can enter.
async fn newcomer() -> Rig {
    let mut rig = Rig::new("", "").await;
    rig.dir = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o700)).tempdir_in("/tmp").unwrap();
    rig.set("INGEST_LISTEN", "127.0.0.1:0");
    rig.set("CONSOLE_LISTEN", "127.0.0.1:0");
    rig
}

fn read(rig: &Rig, name: &str) -> String {
    std::fs::read_to_string(rig.dir.path().join(name)).unwrap()
}

async fn sql(rig: &Rig, sql: &str) -> serde_json::Value {
    let mut command = rig.command("sql --json");
    command.arg(sql);
    Output::of(command).await.json()
}

#[tokio::test]
async fn what_init_writes_for_each_provider_gives_a_row() {
    for (provider, source, table) in [
        ("stripe", "stripe", "charges"),
        ("GitHub", "github", "issues"),
        ("shopify", "shopify", "orders"),
        ("adyen", "adyen", "payments"),
        ("paystack", "paystack", "charges"),
        ("mpesa", "daraja", "payments"),
    ] {
        let rig = newcomer().await;
        rig.cli(&format!("init --provider {provider}")).await.expect(0, &["hookonce run", "hookonce send", table]);
        let checked = rig.cli("check").await.expect(0, &["ok       config"]);
        assert!(!checked.out.contains("warning"), "{}", checked.out);
        let (process, url) = rig.serve("run").await;
        rig.cli(&format!("send --times 3 --url {url}")).await.expect(0, &[source]);
        rig.cli(&format!("send {source} sample-event.json --url {url}")).await.expect(0, &[]);
        assert_eq!(rig.settle().await["handlers"][0]["duplicates"], 2, "{provider}");
        assert_eq!(sql(&rig, &format!("SELECT count(*) FROM {table}")).await, json!([{ "count": "2" }]), "{provider}");
        process.stop().await;
    }
}

#[tokio::test]
async fn what_init_writes_for_stripe_orders_the_events_of_one_second() {
    let rig = newcomer().await;
    rig.cli("init --provider stripe").await.expect(0, &[]);
    let (process, url) = rig.serve("run").await;
    let event = |id: &str, kind: &str, object: &str, status: &str| {
        let object = json!({ "id": object, "customer": "cus", "status": status, "amount": 1, "amount_refunded": 0, "currency": "eur" });
        format!("{}\n", json!({ "id": id, "type": kind, "created": 1_790_000_000, "data": { "object": object } }))
    };
    let (created, updated) = ("customer.subscription.created", "customer.subscription.updated");
    let events = [
        event("evt_9", created, "sub_1", "incomplete"),
        event("evt_1", updated, "sub_1", "active"),
        event("evt_2", updated, "sub_2", "active"),
        event("evt_8", created, "sub_2", "incomplete"),
        event("evt_7", "charge.updated", "ch", "pending"),
        event("evt_3", "charge.succeeded", "ch", "succeeded"),
    ];
    rig.write("events.jsonl", events.concat());
    rig.cli(&format!("send stripe events.jsonl --url {url}")).await.expect(0, &[]);
    rig.settle().await;
    let statuses = "SELECT string_agg(status, ' ' ORDER BY id) FROM (SELECT id, status FROM subscriptions UNION SELECT id, status FROM charges) it";
    assert_eq!(sql(&rig, statuses).await, json!([{ "string_agg": "succeeded active active" }]));
    process.stop().await;
}

#[tokio::test]
async fn what_init_writes_for_gopay_keeps_a_notification_until_its_api_is_filled_in() {
    let mut rig = newcomer().await;
    rig.cli("init --provider gopay").await.expect(0, &["fill in `api`"]);
    let (process, url) = rig.serve("run").await;
    rig.write("notice.json", r#"{"id": 7}"#);
    rig.cli(&format!("send gopay notice.json --url {url}")).await.expect(0, &[]);
    process.stop().await;

    let fake = crate::fetching::Fake::start().await;
    let payment =
        json!({ "id": 7, "state": "PAID", "amount": 100, "currency": "CZK", "target": { "goid": 8123456789_u64 } });
    fake.set("/api/payments/payment/7", payment);
    let config = read(&rig, "hookonce.toml").replace("# api =", "api =");
    rig.write("hookonce.toml", config.replace("https://gw.sandbox.gopay.com", &fake.api.url));
    ["GOPAY_CLIENT_ID", "GOPAY_CLIENT_SECRET"].into_iter().for_each(|name| rig.set(name, "x"));
    let process = rig.start("run").await;
    let paid = json!([{ "state": "PAID" }]);
    eventually(async || (sql(&rig, "SELECT state FROM payments").await == paid).then_some(()).ok_or(String::new()))
        .await;
    process.stop().await;
}

#[tokio::test]
async fn init_overwrites_nothing_and_keeps_its_secrets_out_of_git() {
    let rig = newcomer().await;
    rig.write("app/migrations/001_theirs.sql", "DROP TABLE users");
    rig.write("app/.gitignore", "/node_modules");
    rig.cli("init app").await.expect(0, &["hookonce-migrations/001_charges.sql", "in app"]);
    rig.cli("init other").await.expect(0, &[]);
    let variables = read(&rig, "app/hookonce.env");
    rig.cli("init app --provider github").await.expect(2, &["exists already"]);
    rig.cli("init third --provider strip").await.expect(2, &["'stripe'"]);

    assert_eq!(read(&rig, "app/hookonce.env"), variables);
    assert_ne!(read(&rig, "other/hookonce.env"), variables);
    assert_eq!(read(&rig, "app/.gitignore"), "/node_modules\n/hookonce.env\n");
    assert_eq!(std::fs::metadata(rig.dir.path().join("app/hookonce.env")).unwrap().mode() & 0o077, 0);
    assert!(read(&rig, "app/hookonce.toml").starts_with("#:schema ./hookonce.schema.json\n"));
    assert_eq!(read(&rig, "app/hookonce.schema.json"), rig.cli("schema").await.out);
}

#[tokio::test]
async fn the_private_postgres_is_private_and_survives_any_kill() {
    let rig = newcomer().await;
    rig.cli("init").await.expect(0, &[]);
    rig.cli("status").await.expect(1, &["only while `hookonce run` is"]);
    let server = || read(&rig, ".hookonce/postgres/data/postmaster.pid").lines().next().unwrap().to_owned();
    let kill_server = || run(Command::new("kill").args(["-s", "KILL", &server()]));
    let send = async |url: &str| {
        eventually(async || {
            Some(rig.cli(&format!("send --url {url}")).await).filter(|it| it.status == 0).ok_or(String::new())
        })
        .await
    };

    let (process, url) = rig.serve("run").await;
    rig.cli("run").await.expect(2, &["another `hookonce run`", "[kafka]"]);
    let listening = "SELECT current_setting('listen_addresses') || current_setting('unix_socket_directories') AS at";
    assert_eq!(sql(&rig, listening).await, json!([{ "at": "127.0.0.1" }]));
    let open = read(&rig, ".hookonce/database-url")
        .trim()
        .replacen("postgres:", "postgresql:", 1)
        .replace("postgres:", "postgres:x");
    assert!(
        <sqlx::PgConnection as sqlx::Connection>::connect(&open).await.unwrap_err().to_string().contains("password")
    );
    send(&url).await;
    kill_server();
    send(&url).await;

    // It does not outlive a killed hookonce.
    drop(process);
    let lock = rig.dir.path().join(".hookonce/postgres/data/postmaster.pid");
    eventually(async || (!lock.exists()).then_some(()).ok_or("it is still up".to_owned())).await;
    let (process, url) = rig.serve("run").await;
    send(&url).await;

    // Both at once, as with a container, in whose next life the server's ID belongs to another process.
    process.signal("STOP");
    kill_server();
    drop(process);
    let mut stranger = Command::new("sleep");
    let owner = std::fs::metadata(&lock).unwrap();
    stranger.arg("600").uid(owner.uid());
    let stranger = Process::start(stranger);
    std::fs::write(&lock, std::fs::read_to_string(&lock).unwrap().replacen(&server(), &stranger.id().to_string(), 1))
        .unwrap();
    let process = rig.start("run").await;
    rig.settle().await;
    assert_eq!(sql(&rig, "SELECT count(*) FROM charges").await, json!([{ "count": "3" }]));
    process.stop().await;
    assert!(!lock.exists());
}

#[tokio::test]
async fn the_private_postgres_runs_for_a_plain_user_in_a_folder_of_any_name() {
    let mut rig = newcomer().await;
    let (home, is_root) = (rig.dir.path().to_owned(), rig.dir.path().metadata().unwrap().uid() == 0);
    std::fs::copy(&rig.program, home.join("hookonce")).unwrap();
    rig.program = home.join("hookonce");
    let folder = format!("é'$(x)\"{}", "long".repeat(30));
    rig.set("HOOKONCE_CONFIG", &format!("{folder}/hookonce.toml"));
    let as_user = |line: &str| {
        let mut command = rig.command(line);
        if is_root {
            std::os::unix::fs::chown(&home, Some(65534), None).unwrap();
            command.uid(65534).gid(65534);
        }
        command
    };
    // Another test's child may still hold the new file open for writing.
    eventually(async || as_user("--version").output().map_err(|error| error.to_string())).await;
    Output::of(as_user(&format!("init {folder}"))).await.expect(0, &[]);
    let process = Process::start(as_user("run")).ready().await;
    Output::of(as_user(&format!("send --url {}", process.url("ingest").await))).await.expect(0, &[]);
    assert_eq!(Output::of(as_user("status --wait --json")).await.json()["consumers"][0]["handlers"][0]["applied"], 1);
    process.stop().await;
}

#[tokio::test]
async fn without_postgres_the_message_says_how_to_install_it() {
    let mut rig = newcomer().await;
    rig.cli("run").await.expect(2, &["hookonce init"]);
    rig.cli("init").await.expect(0, &[]);
    rig.set("HOOKONCE_POSTGRES_BIN", "nowhere");
    for line in ["run", "check"] {
        rig.cli(line).await.expect(1, &["Install it with `", " install postgresql", "database = \"postgres://"]);
    }
}

#[tokio::test]
async fn the_private_postgres_moves_to_kafka_by_a_section() {
    let rig = newcomer().await;
    rig.cli("init").await.expect(0, &[]);
    for sent in 1..=2 {
        let (process, url) = rig.serve("run").await;
        rig.cli(&format!("send --url {url}")).await.expect(0, &[]);
        assert_eq!(rig.settle().await["handlers"][0]["applied"], sent);
        process.stop().await;
        let kafka = format!("[kafka]\nbrokers = '{}'\ntopic_prefix = '{}'", rig.brokers, rig.prefix);
        rig.write("hookonce.toml", read(&rig, "hookonce.toml").replace("# [kafka]", &kafka));
    }
    let mut kcat = Command::new("kcat");
    kcat.args(["-C", "-e", "-q", "-f", "x", "-b", &rig.brokers, "-t", &format!("{}.stripe", rig.prefix)]);
    assert_eq!(run(&mut kcat), "xx");
}

#[tokio::test]
async fn output_is_plain_when_asked_and_quiet_when_a_pipe_closes() {
    let rig = Rig::new(EFFECTS, APPEND).await;
    let shell = async |line: &str| {
        let mut bash = Command::new("bash");
        bash.args(["-c", line])
            .current_dir(&rig.dir)
            .env("H", &rig.program)
            .env("TERM", "xterm")
            .env_remove("NO_COLOR");
        Output::of(bash).await
    };
    rig.cli("--version").await.expect(0, &[concat!("hookonce ", env!("CARGO_PKG_VERSION"))]);
    rig.cli("dlq --help").await.expect(0, &["hookonce dlq replay --cause"]);
    let completed = r#"source <("$H" completions bash); COMP_WORDS=(hookonce dlq re); COMP_CWORD=2; _hookonce hookonce re dlq; echo $COMPREPLY"#;
    assert_eq!(shell(completed).await.out, "replay\n");
    for line in
        ["--help", "schema", "completions zsh", "check", "status", "dlq list --json", "sql 'SELECT 1'", "init new"]
    {
        let closed = shell(&format!(r#"exec 3> >(:); wait $!; "$H" {line} >&3"#)).await;
        assert_eq!((closed.status, closed.err.as_str()), (0, ""), "{line}");
    }
    if cfg!(target_os = "linux") {
        for line in ["--help", "consume --ops-listen 127.0.0.1:0"] {
            let on_terminal = format!(r#"RUST_LOG=debug script -qc 'timeout 2 "$H" {line}' /dev/null"#);
            assert!(shell(&on_terminal).await.out.contains("\x1b["), "{line}");
            let plain = shell(&format!("NO_COLOR=1 {on_terminal}")).await.out;
            assert!(!plain.is_empty() && !plain.contains('\x1b'), "{plain}");
        }
    }
}

#[tokio::test]
async fn send_waits_for_a_run_that_is_slow_to_start_and_says_so() {
    let (mut rig, address) = (newcomer().await, format!("127.0.0.1:{}", services::free_port()));
    rig.cli("init").await.expect(0, &[]);
    rig.set("INGEST_LISTEN", &address);
    let send = rig.spawn("send");
    send.logs("waiting up to 30s for ingest").await;
    let _run = rig.start("run").await;
    send.logs("stripe accepted 1 event").await;
}

#[tokio::test]
async fn a_copy_of_a_running_project_starts_with_its_data() {
    let (rig, copy) = (newcomer().await, newcomer().await);
    rig.cli("init").await.expect(0, &[]);
    let (_original, url) = rig.serve("run").await;
    rig.cli(&format!("send --wait --url {url}")).await.expect(0, &["APPLIED"]);
    run(Command::new("cp").arg("-R").arg(rig.dir.path().join(".")).arg(copy.dir.path()));
    let _copy = copy.start("run").await;
    assert_eq!(sql(&copy, "SELECT count(*) FROM charges").await, json!([{ "count": "1" }]));
}
