//! Commands and routes answer on the restored dump as the release did.

use serde_json::Value;

use super::fixture::{Fixture, json, send, text};
use super::kept::assert_kept;
use crate::rig::*;

/// The HTTP or exit status, and the answer.
async fn ask(rig: &Rig, console: &str, question: &[&str]) -> (i32, String) {
    if let [method @ ("GET" | "POST"), target, body @ ..] = question {
        let request = http().request(method.parse().unwrap(), format!("{console}{target}")).body(body.concat());
        let answer = request.bearer_auth("admin token").send().await.unwrap();
        return (answer.status().as_u16().into(), answer.text().await.unwrap());
    }
    let mut command = rig.command(question[0]);
    command.args(&question[1..]);
    let Output { status, out, err } = Output::of(command).await;
    eprint!("{err}");
    (status, out)
}

#[tokio::test]
async fn every_question_has_its_old_answer() {
    let mut old = Fixture::restored().await;
    let (run, ingest) = old.resume().await;
    let console = run.url("console").await;
    old.rig.set("HOOKONCE_INGEST_URL", &ingest);
    let answers = json("recorded/answers.json");
    assert_eq!(answers.as_array().unwrap().len(), text("questions.txt").lines().count());
    for released in answers.as_array().unwrap() {
        let question = Vec::from_iter(released["question"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()));
        let (what, (status, answer)) = (question.join(" "), ask(&old.rig, &console, &question).await);
        assert_eq!(status, released["status"], "{what}: {answer}");
        if !released["answer"].is_null() {
            assert_kept(&what, &released["answer"], &serde_json::from_str(&answer).unwrap_or(Value::String(answer)));
        }
    }
}

#[test]
fn the_questions_reach_every_released_route() {
    let questions = text("questions.txt").replace('\'', "");
    for (route, methods) in json("recorded/openapi.json")["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            let wanted = [&*method.to_uppercase(), route];
            assert!(questions.lines().any(|line| line.split([' ', '?']).take(2).eq(wanted)), "{wanted:?}");
        }
    }
}

#[tokio::test]
async fn the_forms_of_the_pages_are_where_they_were() {
    let old = Fixture::restored().await;
    let (run, _) = old.resume().await;
    let console = run.url("console").await;
    let post = async |target: &str, cookie: &str, form: String| {
        let answer =
            http().post(format!("{console}{target}")).header("cookie", cookie).body(form).send().await.unwrap();
        assert!(answer.status().is_redirection(), "{target}: {}", answer.status());
        answer
    };
    let signed_in = post("/sign-in", "", "token=admin+token".to_owned()).await;
    let cookie = signed_in.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    let change = "/change?action=discard&id=ord_2";
    let page = http().get(format!("{console}{change}")).header("cookie", cookie).send().await.unwrap();
    let page = page.text().await.unwrap();
    let key = page.split_once("name=\"key\" value=\"").unwrap().1.split('"').next().unwrap();
    post(change, cookie, format!("key={key}")).await;
    assert!(!old.rig.held().await.iter().any(|it| it.starts_with("paid_unknown_sku")));
    post("/sign-out", cookie, format!("key={key}")).await;
}

#[tokio::test]
async fn health_checks_and_metrics_are_where_they_were() {
    let old = Fixture::restored().await;
    let (run, ingest) = old.resume().await;
    let ops = run.url("ops").await;
    for url in [&ingest, &ops].into_iter().flat_map(|base| [format!("{base}/healthz"), format!("{base}/readyz")]) {
        assert_eq!(http().get(&url).send().await.unwrap().status(), 200, "{url}");
    }
    send(&ingest, "shop", "so that a request is counted").await;
    eventually(async || {
        let scraped = http().get(format!("{ops}/metrics")).send().await.unwrap().text().await.unwrap();
        let is_there = |series: &&str| {
            let (name, labels) = series.trim_end_matches('}').split_once('{').unwrap();
            let has = |line: &str, label| ['{', ','].iter().any(|before| line.contains(&format!("{before}{label}=")));
            scraped
                .lines()
                .any(|line| line.starts_with(&format!("{name}{{")) && labels.split(',').all(|it| has(line, it)))
        };
        text("recorded/metrics.txt").lines().find(|it| !is_there(it)).map_or(Ok(()), |it| Err(format!("no {it}")))
    })
    .await;
}
