//! Traces as an OTLP receiver gets them, and metrics as a real Prometheus does.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;
use yaml_rust2::YamlLoader;

use crate::rig::services::run;
use crate::rig::*;

async fn calling(api: &Receiver, more: &str) -> Rig {
    let rig = Rig::new(EFFECTS, "").await;
    let handlers = lab::handler_sections("team", &format!("{APPEND}call.to = \"api\"\n{}", api.destination("api")));
    rig.configure(&format!("{SHOP}{handlers}{more}"));
    rig
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[tokio::test]
async fn a_trace_leads_from_the_request_through_the_commit_to_the_call() {
    let (api, collector) = (Receiver::accepting().await, Receiver::accepting().await);
    let mut rig = calling(&api, "").await;
    rig.set("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url);
    rig.set("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json");
    rig.set("OTEL_BSP_SCHEDULE_DELAY", "50");
    rig.set("OTEL_METRIC_EXPORT_INTERVAL", "200");
    let ((_ingest, url), _consumer) = (rig.serve("ingest").await, rig.start("consume").await);
    let mut body = numbered([1]);
    body[0]["card"] = "only in the body".into();
    deliver(&url, &body, 1).await;
    let call = api.wait_for(1).await.remove(0);

    let exported = |path: &str| Vec::from_iter(collector.seen().into_iter().filter(|it| it.target == path));
    let span = async |name: &str| {
        eventually(async || {
            let exports: Vec<_> = exported("/v1/traces").iter().map(|seen| seen.json()).collect();
            let scopes =
                exports.iter().flat_map(|it| items(&it["resourceSpans"])).flat_map(|it| items(&it["scopeSpans"]));
            scopes.flat_map(|it| items(&it["spans"])).find(|it| it["name"] == name).cloned().ok_or(format!("no {name}"))
        })
        .await
    };
    let (received, processed, called) =
        (span("receive shop").await, span("process shop").await, span("call api").await);
    for (parent, child) in [(&received, &processed), (&processed, &called)] {
        assert_eq!((&child["traceId"], &child["parentSpanId"]), (&parent["traceId"], &parent["spanId"]));
    }
    assert!(processed["attributes"].to_string().contains("append applied"), "{processed}");
    let [trace, parent] = ["traceId", "spanId"].map(|key| called[key].as_str().unwrap());
    assert_eq!(call.header("traceparent"), format!("00-{trace}-{parent}-01"));

    eventually(async || {
        let has_events = exported("/v1/metrics").iter().any(|seen| seen.body.contains("hookonce.events"));
        has_events.then_some(()).ok_or("no metrics were exported".to_owned())
    })
    .await;
    assert!(
        collector.seen().iter().all(|it| !it.body.contains("only in the body") && !it.body.contains("shop secret"))
    );

    rig.set("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    rig.cli("ingest").await.expect(2, &["http/protobuf"]);
}

/// From the `PATH`, or from where the scripts unpack it.
fn prometheus_tool(name: &str) -> Command {
    let mut command = Command::new("bash");
    command.args(["-ec", r#"source "$0/scripts/lib/install.sh"; need_prometheus; exec "$@""#, ROOT, name]);
    command
}

/// Those of the alert rules and of the dashboard.
fn deployed_queries() -> Vec<String> {
    let read = |name: &str| std::fs::read_to_string(format!("{ROOT}/deploy/{name}")).unwrap();
    let rules = YamlLoader::load_from_str(&read("alerts.yml")).unwrap().remove(0);
    let rules = rules["groups"][0]["rules"].as_vec().unwrap();
    let manual = read("../docs/operate/monitoring.md");
    assert!(rules.iter().all(|rule| manual.contains(rule["alert"].as_str().unwrap())), "an alert is not in the manual");
    let dashboard: Value = serde_json::from_str(&read("grafana/dashboards/hookonce.json")).unwrap();
    let panels = items(&dashboard["panels"]).flat_map(|it| items(&it["targets"])).map(|it| it["expr"].as_str());
    let queries = rules.iter().map(|rule| rule["expr"].as_str()).chain(panels);
    queries.map(|query| query.unwrap().replace("$__rate_interval", "1m")).collect()
}

#[tokio::test]
async fn prometheus_scrapes_every_metric_that_the_rules_and_the_dashboard_name() {
    let api = Receiver::start(|_| async { r#"{"data":[],"has_more":false}"# }).await;
    let polled = format!(
        "[sources.stripe]\nprovider = \"stripe\"\nsecrets = \"s\"\napi.token = \"t\"\napi.url = \"{}\"\n",
        api.url
    );
    let rig = calling(&api, &format!("{polled}{CONSOLE}")).await;
    let (process, url) = rig.serve("run").await;
    deliver(&url, &numbered([1, 1, -2]), 1).await;
    for made_up in 0..3 {
        assert_eq!(http().post(format!("{url}/in/made-up-{made_up}")).send().await.unwrap().status(), 404);
    }

    run(prometheus_tool("promtool").args(["check", "config", &format!("{ROOT}/deploy/prometheus.yml")]));
    let ops = process.url("ops").await;
    let job = format!("{{ job_name: hookonce, static_configs: [{{ targets: ['{}'] }}] }}", &ops["http://".len()..]);
    let intervals = "global: { scrape_interval: 1s, evaluation_interval: 1s }";
    rig.write(
        "prometheus.yml",
        format!("{intervals}\nrule_files: ['{ROOT}/deploy/alerts.yml']\nscrape_configs: [{job}]"),
    );
    let mut command = prometheus_tool("prometheus");
    command.current_dir(&rig.dir).args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    command.arg("--web.listen-address=127.0.0.1:0");
    let prometheus = Process::start(command);
    let port = prometheus.logged_after("Listening on\" address=127.0.0.1:").await;
    let ask = async |query: &str| {
        let url = reqwest::Url::parse_with_params(&format!("http://127.0.0.1:{port}/api/v1/query"), [("query", query)]);
        let text = http().get(url.unwrap()).send().await.unwrap().text().await.unwrap();
        let answer = serde_json::from_str::<Value>(&text).ok().filter(|it| it["status"] == "success");
        answer.map(|it| it["data"]["result"].as_array().unwrap().len()).ok_or(format!("{query}: {text}"))
    };

    let queries = deployed_queries();
    let words = queries.iter().flat_map(|query| query.split(|it: char| !it.is_alphanumeric() && it != '_'));
    let names: BTreeSet<_> = words.filter(|word| word.starts_with("hookonce_")).collect();
    assert!(names.len() >= 12, "{names:?}");
    for query in names.into_iter().chain([
        r#"hookonce_requests_total{source="shop",status="200"} == 3"#,
        r#"hookonce_events_total{consumer="team",handler="append",outcome="duplicate"} == 1"#,
        r#"hookonce_calls_total{consumer="team",destination="api",outcome="sent"} == 1"#,
        r#"ALERTS{alertname="HookonceDeadLetters",consumer="team"}"#,
    ]) {
        eventually(async || (ask(query).await? > 0).then_some(()).ok_or(format!("nothing for {query}"))).await;
    }
    for query in &queries {
        ask(query).await.unwrap();
    }
    let scraped = http().get(format!("{ops}/metrics")).send().await.unwrap().text().await.unwrap();
    assert!(scraped.contains("status=\"404\"") && !scraped.contains("made-up"), "labels must be bounded");
}
