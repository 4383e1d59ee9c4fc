//! What holds for every preset, by the `[facts]` in its file.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::StreamExt;
use hookonce_ingest::Source;
use hookonce_schemas::envelope::{Event, Headers};
use hookonce_schemas::time::Time;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::rig::receiver::Seen;
use crate::rig::*;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Facts {
    pub identity: String,
    /// Absent if its sample has no time of its own.
    pub time: Option<String>,
    /// The least changes that make the sample another event, each by JSON pointers and `header:` names.
    another: Vec<BTreeMap<String, Value>>,
    #[serde(default)]
    pub by_sdk: String,
    #[serde(default)]
    pub by_docs: String,
    #[serde(default)]
    pub unconfirmed: String,
    /// What its API answers, for a provider whose notifications hold only an ID.
    fetched: Option<String>,
}

fn file(provider: &str) -> Value {
    toml::from_str(&std::fs::read_to_string(format!("{ROOT}/ingest/presets/{provider}.toml")).unwrap()).unwrap()
}

pub fn facts(provider: &str) -> Facts {
    serde_json::from_value(file(provider)["facts"].take()).unwrap_or_else(|why| panic!("{provider}: {why}"))
}

pub fn source(provider: &str) -> Source {
    Source::new("shop", &serde_json::from_value(json!({ "provider": provider })).unwrap()).unwrap()
}

fn sent_at() -> Time {
    Time::from_timestamp(1_767_225_600, 0).unwrap()
}

/// As it is received, 37 seconds after it happened.
fn sample(source: &Source) -> Event {
    let (request, later) =
        (source.shape(source.sample(sent_at()).unwrap(), sent_at()).unwrap(), sent_at() + Duration::from_secs(37));
    let event = source.trusted(&request, later, later).unwrap().remove(0);
    assert_eq!(event.envelope.unreadable, None);
    event
}

fn changed(source: &Source, event: &Event, changes: &BTreeMap<String, Value>) -> Event {
    let (mut body, mut headers) = (serde_json::from_slice::<Value>(&event.body).unwrap(), Headers::default());
    for (place, value) in changes {
        match place.strip_prefix("header:") {
            Some(name) => headers.push(name, value.as_str().unwrap()),
            None => *place.split('/').skip(1).fold(&mut body, |json, name| &mut json[name]) = value.clone(),
        }
    }
    event.headers.iter().for_each(|(name, value)| headers.push(name, value));
    source.identify_anew(&Event { headers, body: body.to_string().into(), ..event.clone() }).unwrap()
}

fn identity(event: &Event) -> (String, String) {
    (event.envelope.scope().into_owned(), event.envelope.id.clone())
}

#[test]
fn no_distinct_event_shares_the_samples_identity() {
    for provider in hookonce_ingest::providers() {
        let (source, others) = (source(provider), facts(provider).another);
        // Written anew, as the others are.
        let event = changed(&source, &sample(&source), &BTreeMap::new());
        assert!(!others.is_empty(), "{provider}");
        for changes in others {
            assert_ne!(identity(&changed(&source, &event, &changes)), identity(&event), "{provider}: {changes:?}");
        }
    }
}

#[test]
fn a_retry_changes_no_identity_and_shows_as_no_difference() {
    for provider in hookonce_ingest::providers() {
        let source = source(provider);
        let (event, changing) =
            (changed(&source, &sample(&source), &BTreeMap::new()), &file(provider)["preset"]["changes_on_retry"]);
        let plain =
            changing.as_array().into_iter().flatten().filter_map(|it| it.as_str().filter(|it| !it.contains('*')));
        let is_there = |pointer: &String| {
            serde_json::from_slice::<Value>(&event.body)
                .unwrap()
                .pointer(&pointer[..pointer.rfind('/').unwrap()])
                .is_some()
        };
        let pointers = plain.map(|path| format!("/{}", path.replace('.', "/"))).filter(is_there);
        let of_attempt = ["header:webhook-timestamp", "header:x-request-id"].map(str::to_owned);
        let retry =
            changed(&source, &event, &pointers.chain(of_attempt).map(|it| (it, json!("1767225999000"))).collect());
        assert_eq!(
            (identity(&retry), source.differences(&event, &retry)),
            (identity(&event), Vec::new()),
            "{provider}"
        );
    }
}

#[test]
fn the_time_is_the_events_own_in_the_right_unit_or_is_known_to_be_missing() {
    for provider in hookonce_ingest::providers() {
        let envelope = sample(&source(provider)).envelope;
        let own = (!envelope.is_untimed()).then_some(envelope.time);
        assert_eq!(own, facts(provider).time.map(|_| sent_at()), "{provider}");
    }
}

async fn goes_from_init_to_one_row(provider: &str) {
    let mut rig = Rig::new("", "").await;
    rig.dir = tempfile::tempdir().unwrap();
    ["INGEST_LISTEN", "CONSOLE_LISTEN"].into_iter().for_each(|name| rig.set(name, "127.0.0.1:0"));
    rig.cli(&format!("init --provider {provider}")).await.expect(0, &[]);
    let (mut config, fetched) =
        (std::fs::read_to_string(rig.dir.path().join("hookonce.toml")).unwrap(), facts(provider).fetched);
    if let Some(object) = fetched.clone() {
        let answer =
            move |seen: Seen| if seen.method == "POST" { r#"{"access_token":"t"}"#.to_owned() } else { object.clone() };
        let url = Receiver::start(move |seen| std::future::ready(answer(seen))).await.url;
        config = config.replace(
            "# api = ",
            &format!("api = {{ url = '{url}', token = 't', client_id = 'i', client_secret = 's' }} # "),
        );
    }
    rig.write("hookonce.toml", format!("database = '{}'\n{config}", rig.db.url));
    let (_run, url) = rig.serve("run").await;
    rig.cli(&format!("send --times 3 --wait --url {url}")).await.expect(0, &[]);
    if fetched.is_some() {
        rig.cli("reconcile --once").await.expect(0, &[]);
    }
    let handlers = rig.settle().await["handlers"].take();
    let sum = |name: &str| handlers.as_array().unwrap().iter().map(|it| it[name].as_u64().unwrap()).sum::<u64>();
    assert_eq!((sum("applied"), sum("dead")), (1, 0), "{provider}");
    // Hints about one thing merge.
    assert!(sum("duplicates") == 2 || fetched.is_some(), "{provider}");
    let migration = std::fs::read_dir(rig.dir.path().join("migrations")).unwrap().next().unwrap().unwrap().file_name();
    let table = migration.to_str().unwrap().trim_start_matches("001_").trim_end_matches(".sql");
    assert_eq!(rig.db.rows(&format!("SELECT count(*) FROM {table}")).await, ["1"], "{provider}");
}

#[tokio::test]
async fn what_init_writes_for_any_preset_gives_one_row_for_three_deliveries() {
    futures_util::stream::iter(hookonce_ingest::providers()).for_each_concurrent(2, goes_from_init_to_one_row).await;
}
