//! Too much, too slow and too strange, under a cap on memory.

use std::collections::HashSet;

use futures_util::StreamExt;
use serde_json::json;

use crate::rig::services::{Own, run};
use crate::rig::stalled::stall;
use crate::rig::*;

const MEBIBYTES_MAX: f64 = 256.0;

#[tokio::test(flavor = "multi_thread")]
async fn five_thousand_stalled_connections_shut_nobody_out() {
    let rig = Rig::new(EFFECTS, APPEND).await;
    let config = std::fs::read_to_string(rig.dir.path().join("hookonce.toml")).unwrap();
    // So that no time-out comes to the rescue, and with the limit on open files that most shells give.
    rig.write("hookonce.toml", format!("ingest.header_timeout = '10m'\ningest.body_timeout = '10m'\n{config}"));
    let mut limited = std::process::Command::new("bash");
    limited
        .args(["-c", "ulimit -Sn 1024; exec \"$0\" ingest --ops-listen 127.0.0.1:0"])
        .arg(&rig.program)
        .current_dir(&rig.dir);
    let ingest = Process::start(limited).ready().await;
    let url = ingest.url("ingest").await;
    let _stalled: Vec<_> =
        futures_util::stream::iter(0..5000).map(|n| stall(&url, "shop", n)).buffer_unordered(100).collect().await;

    let mut bodies = numbered(1..=200);
    bodies[0]["pad"] = json!(" ".repeat(4 << 20));
    for body in &bodies {
        assert_eq!(post(&url, body.to_string()).await.unwrap().status(), 200);
    }
    assert!(ingest.peak_mebibytes() < MEBIBYTES_MAX, "{}", ingest.peak_mebibytes());
    assert_eq!(rig.bodies().await.len(), 200);
}

#[tokio::test(flavor = "multi_thread")]
async fn more_than_the_log_takes_is_refused_and_nothing_acknowledged_is_lost() {
    let kafka = Own::new("kafka");
    let rig = Rig::on(&kafka.up(), Database::new("").await, APPEND);
    let (ingest, url) = rig.serve("ingest").await;
    deliver(&url, &numbered([0]), 1).await;
    let broker = std::fs::read_to_string(kafka.dir.path().join("kafka.pid")).unwrap();
    let signal = |name| run(std::process::Command::new("kill").args(["-s", name, broker.trim()]));

    signal("STOP");
    let send = async |number: i64| {
        let pad = " ".repeat(if number % 100 == 0 { 2 << 20 } else { 3000 });
        let answer = post(&url, format!(r#"{{"id":"e{number}","pad":"{pad}"}}"#)).await.ok()?;
        Some((number, answer.status().as_u16(), answer.text().await.ok()?))
    };
    let mut answers =
        futures_util::stream::iter(1..=6000).map(send).buffer_unordered(1500).filter_map(std::future::ready);
    let (mut acknowledged, mut refused_at_once) = (Vec::new(), 0);
    while let Some((number, status, text)) = answers.next().await {
        assert!(status == 200 || status == 503, "{status}");
        acknowledged.extend((status == 200).then_some(number));
        refused_at_once += usize::from(text.contains("in flight"));
        if refused_at_once == 1 && text.contains("in flight") {
            signal("CONT");
        }
    }
    signal("CONT");
    assert!(refused_at_once > 0 && !acknowledged.is_empty(), "{refused_at_once}, {}", acknowledged.len());
    assert!(ingest.peak_mebibytes() < MEBIBYTES_MAX, "{}", ingest.peak_mebibytes());
    let stored = rig.kcat(&["-C", "-e", "-f", "%k\n"]).await;
    let stored: HashSet<_> = stored.lines().collect();
    assert!(acknowledged.iter().all(|number| stored.contains(format!("e{number}").as_str())));
}

#[tokio::test]
async fn strange_bodies_are_applied_or_dead_and_stop_nothing() {
    let schema = "CREATE TABLE things (id text PRIMARY KEY, value text, whole jsonb)";
    let handler = "[h]\nfields = { id = '@entity', value = '$.value', whole = '$.value' }\nupsert = { table = 'things', key = 'id' }";
    let rig = Rig::new(schema, handler).await;
    let (process, url) = rig.serve("run").await;
    let (deep, long) = (format!("{}{}", "[".repeat(1 << 20), "]".repeat(1 << 20)), "x".repeat(1 << 20));
    let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(1 << 20).collect();
    let cases = [
        // The ID, the entity, the value, and whether it can be applied.
        ("deep".to_owned(), "a", deep.as_str(), false),
        ("nul".to_owned(), "b", r#""\u0000""#, false),
        ("half".to_owned(), "c", r#""\ud800""#, false),
        ("huge".to_owned(), "d", "1e999999999", false),
        ("key".to_owned(), noise.as_str(), "1", true),
        (format!("{long}1"), "e", "1", true),
        (format!("{long}2"), "f", "1", true),
        (r"with\u0000nul".to_owned(), r"g\u0000", "1", true),
        (r"\udc00".to_owned(), "h", "1", false),
        ("last".to_owned(), "i", "1", true),
    ];
    for (id, entity, value, _) in &cases {
        let body = format!(r#"{{"id":"{id}","entity":"{entity}","at":1,"value":{value}}}"#);
        assert_eq!(post(&url, body).await.unwrap().status(), 200);
    }
    // Others' records: no value, and an envelope that lies.
    let lying = [
        "ce_hookonceversion=1",
        "ce_type=t",
        "ce_subject=j",
        "ce_time=1",
        "ce_receivedat=1",
        &format!("ce_id={}", &long[..100_000]),
    ];
    rig.write("one", "k:\n");
    rig.write("other", b"\xff\x00");
    let [one, other] = ["one", "other"].map(|name| rig.dir.path().join(name).display().to_string());
    if rig.has_kafka {
        rig.kcat(&["-P", "-Z", "-K:", "-l", &one]).await;
        rig.kcat(&[&["-P"][..], &lying.map(|header| ["-H", header]).concat(), &[&other]].concat()).await;
    }
    rig.settle().await;
    let applied = cases.iter().filter(|case| case.3).count();
    assert_eq!(rig.db.rows("SELECT count(*) FROM things").await, [applied.to_string()]);
    assert_eq!(rig.held().await.len(), cases.len() - applied + if rig.has_kafka { 2 } else { 0 });
    assert!(process.peak_mebibytes() < MEBIBYTES_MAX, "{}", process.peak_mebibytes());
}

/// Some providers' bodies must be read before their signature can be checked.
#[tokio::test]
async fn no_unsigned_body_costs_much_at_any_provider() {
    let rig = Rig::new("", "").await;
    let signed = hookonce_ingest::providers()
        .filter(|name| !["gopay", "mpesa", "mollie_classic", "chargebee", "postmark"].contains(name));
    let signed: Vec<_> = signed.collect();
    let section = |name: &&str| {
        let key = if hookonce_ingest::setup(name).public_secret.is_some() { "send_key" } else { "secrets" };
        format!(
            "[sources.{name}]\nprovider = '{name}'\n{key} = 'c0ffee00c0ffee00c0ffee00c0ffee00'\npublic_url = 'https://example.com/'\n"
        )
    };
    rig.configure(&signed.iter().map(section).collect::<String>());
    let (ingest, url) = rig.serve("ingest").await;
    let keys: String = (0..400_000).map(|number| format!("\"{number}\":0,")).collect();
    let bodies = [
        format!("a={}", "&+".repeat(2_500_000)),
        format!(r#"{{"notificationItems":[{}0]}}"#, "0,".repeat(2_500_000)),
        format!(r#"{{"notificationItems":[{{"NotificationRequestItem":{{{keys}"a":0}}}}]}}"#),
        "[".repeat(5_000_000),
        format!(r#"{{"signedPayload":"e30.{}.e30"}}"#, "W1tb".repeat(1_200_000)),
    ];
    for (name, body) in signed.iter().flat_map(|name| bodies.iter().map(move |body| (name, body))) {
        let request = http().post(format!("{url}/in/{name}")).header("X-Twilio-Signature", "AAAA");
        let status = request.body(body.clone()).send().await.unwrap().status();
        assert!(status == 401 || status == 413, "{name}: {status}");
    }
    assert!(ingest.peak_mebibytes() < MEBIBYTES_MAX / 2.0, "{}", ingest.peak_mebibytes());
}

#[tokio::test]
async fn each_limit_on_a_request_has_its_own_refusal() {
    let rig = Rig::new("", "").await;
    rig.configure(&format!("{SHOP}batch = '$[*]'"));
    let (_ingest, url) = rig.serve("ingest").await;
    let send = async |items: usize, header_bytes: usize| {
        let body = format!("[{}0]", "0,".repeat(items - 1));
        let request = http().post(format!("{url}/in/shop")).header("X-Signature", hmac_hex("shop secret", &body));
        let answer = request.header("X-Long", "x".repeat(header_bytes)).body(body).send().await.unwrap();
        format!("{} {}", answer.status().as_u16(), answer.text().await.unwrap())
    };
    assert_eq!(send(1, 16_000).await, "200 ");
    assert_eq!(send(1, 17_000).await[..3].to_owned(), "431");
    assert!(send(20_001, 1).await.starts_with("413 the request holds over 20000 "));
    // Each item gets a copy of the headers.
    assert!(send(3000, 16_000).await.starts_with("413 the request holds over 2"));
}

also_on_the_built_in_log!(strange_bodies_are_applied_or_dead_and_stop_nothing);
