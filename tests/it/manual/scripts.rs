//! The commands in the manual: `sh` blocks are run, and `shell` blocks have only flags that exist.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::page::Page;
use crate::rig::*;

/// Signs with a secret of its own, and posts to where it was told to forward.
const STRIPE_CLI: &str = r#"#!/usr/bin/env bash
set -eu
case "$1 $2" in
  "listen --print-secret") echo whsec_of_the_cli ;;
  "listen --forward-to") echo "$3" >"$0.new"; mv "$0.new" "$0.forward" ;;
  trigger*)
    until [ -f "$0.forward" ]; do sleep 0.05; done
    now=$(date +%s)
    body='{"id":"evt_1","type":"'$2'","created":'$now',"data":{"object":{"id":"ch_1","customer":null,
      "status":"succeeded","amount":100,"amount_refunded":0,"currency":"usd"}}}'
    signature=$(printf %s "$now.$body" | openssl dgst -sha256 -hmac whsec_of_the_cli | sed 's/.* //')
    curl -fsS --noproxy '*' --retry 60 --retry-delay 1 --retry-all-errors -H "Stripe-Signature: t=$now,v1=$signature" -d "$body" "$(cat "$0.forward")" ;;
  *) exit 2 ;;
esac
"#;

/// The page's `sh` blocks are one script, which must print its `text` blocks, in order.
async fn run(page: &Page) {
    let mut rig = Rig::new("", "").await;
    rig.dir = tempfile::tempdir_in("/tmp").unwrap();
    rig.write("bin/stripe", STRIPE_CLI);
    std::fs::set_permissions(rig.dir.path().join("bin/stripe"), PermissionsExt::from_mode(0o755)).unwrap();
    workers::link_node_modules(rig.dir.path());
    let port = services::free_port();
    for block in page.blocks() {
        let listen = if block.language == "toml" && !block.text.contains("[ingest]") {
            format!("ingest.listen = '127.0.0.1:{port}'\n")
        } else {
            String::new()
        };
        block.file().into_iter().for_each(|name| rig.write(name, format!("{listen}{}\n", block.text)));
    }
    let script = Vec::from_iter(page.texts("sh")).join("\n").replace(":8080", &format!(":{port}"));
    if let Some(example) = script.lines().find_map(|line| line.strip_prefix("cd examples/")) {
        let folder = rig.dir.path().join("examples").join(example);
        std::fs::create_dir_all(&folder).unwrap();
        let parts = ["hookonce.toml", "migrations", "events"].map(|part| format!("{ROOT}/examples/{example}/{part}"));
        services::run(Command::new("cp").arg("-R").args(parts).arg(folder));
    }
    let folders = [rig.dir.path().join("bin"), rig.program.with_file_name("")].map(|it| it.display().to_string());
    let mut bash = Command::new("bash");
    bash.args(["-ec", &format!("trap 'kill $(jobs -p) 2>/dev/null || :; wait' EXIT\n{script}")]).current_dir(&rig.dir);
    bash.env_clear().env("PATH", format!("{}:{}:{}", folders[0], folders[1], workers::path()));
    let mailer = Receiver::accepting().await;
    bash.env("DATABASE_URL", &rig.db.url)
        .env("INGEST_LISTEN", format!("127.0.0.1:{port}"))
        .env("CONSOLE_LISTEN", "127.0.0.1:0");
    bash.envs(script.contains("cd examples/").then_some(("MAILER_URL", &mailer.url)));

    let (name, Output { status, out, err }) = (page.path.display(), Output::of(bash).await);
    assert_eq!(status, 0, "{name}:\n{out}{err}");
    assert!(page.texts("text").next().is_some(), "{name} shows no output");
    let mut rest = out.as_str();
    for part in page.texts("text").flat_map(|text| text.split('…')).map(|part| part.trim_matches('\n')) {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("{name} does not print:\n{part}\nin:\n{out}")).1;
    }
}

fn runnable(folder: &str) -> Vec<Page> {
    Page::all()
        .into_iter()
        .filter(|it| it.path.starts_with(format!("{ROOT}/docs/{folder}")) && it.texts("sh").next().is_some())
        .collect()
}

#[tokio::test]
async fn the_tutorial_runs_as_written() {
    run(&Page::at("docs/start/tutorial.md")).await;
}

#[tokio::test]
async fn every_guide_runs_as_written() {
    let guides = runnable("guides");
    assert_eq!((guides.len(), runnable("").len()), (19, 20), "only guides and the tutorial are run");
    for guide in &guides {
        run(guide).await;
    }
}

/// With no config, a right call gets as far as saying so.
#[tokio::test]
async fn every_other_command_is_a_right_call() {
    let (rig, mut count) = (Rig::new("", "").await, 0);
    for (index, page) in Page::all().iter().enumerate() {
        let lines = page.texts("shell").chain(page.texts("sh").filter(|_| index == 0)).flat_map(str::lines);
        for line in lines.filter(|it| it.starts_with("hookonce ") && !it.contains("init") && !it.contains("--version"))
        {
            let mut bash = Command::new("bash");
            bash.args(["-c", &line.replacen("hookonce", "\"$0\"", 1)]).arg(&rig.program).current_dir(&rig.dir);
            bash.env_clear().env("HOOKONCE_CONFIG", "absent.toml");
            let said = Output::of(bash).await.err;
            assert!(said.contains(".toml") && !said.contains("Usage:"), "{}: {line}\n{said}", page.path.display());
            count += 1;
        }
    }
    assert!(count >= 20, "only {count} commands were found");
}
