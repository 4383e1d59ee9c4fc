//! What sets providers apart, over HTTP: guards, batches, replies, handshakes, accounts and modes.

use serde_json::{Value, json};

use crate::rig::*;

const SEEN: &str = "CREATE TABLE seen (source text, id text, type text, account text, value text)";
const ADYEN_KEY: &str = "00112233445566778899aabbccddeeff";

/// Runs these sources, with a handler that notes each event and its `value`.
pub async fn serve(sources: &str, value: &str) -> (Rig, Process, String) {
    let rig = Rig::new(SEEN, "").await;
    let names = sources.lines().filter_map(|line| line.trim().strip_prefix("sources.")?.split([' ', '.']).next());
    rig.write("sources.toml", sources);
    rig.configure(&format!(
        r#"[consumers.team.handlers.note]
        source = {:?}
        fields = {{ source = "@source", id = "@id", type = "@type", account = "@account", value = {{ path = "{value}", optional = true }} }}
        sql = "INSERT INTO seen VALUES (:source, :id, :type, :account, :value)""#,
        Vec::from_iter(names)
    ));
    let config = std::fs::read_to_string(rig.dir.path().join("hookonce.toml")).unwrap();
    rig.write("hookonce.toml", format!("include = ['sources.toml']\n{config}"));
    let (run, url) = rig.serve("run").await;
    (rig, run, url)
}

pub async fn answer(request: reqwest::RequestBuilder) -> (u16, String) {
    let answer = request.send().await.unwrap();
    (answer.status().as_u16(), answer.text().await.unwrap())
}

pub async fn send(rig: &Rig, url: &str, rest: &str, events: &[Value]) {
    rig.write("events.jsonl", events.iter().map(|event| format!("{event}\n")).collect::<String>());
    rig.cli(&format!("send --url {url} {rest} events.jsonl")).await.expect(0, &[]);
}

#[tokio::test]
async fn every_presets_sample_is_accepted_and_applied_once() {
    // Notices need an API to become events.
    let names = Vec::from_iter(hookonce_ingest::providers().filter(|name| !["gopay", "mollie_classic"].contains(name)));
    let source = |name: &&str| {
        let key = if hookonce_ingest::setup(name).public_secret.is_some() { "send_key" } else { "secrets" };
        format!(
            "sources.{name} = {{ provider = '{name}', {key} = '{ADYEN_KEY}', public_url = 'https://hooks.example.test/x' }}\n"
        )
    };
    let (rig, _run, url) = serve(&names.iter().map(source).collect::<String>(), "$.none").await;
    for name in &names {
        rig.cli(&format!("send --url {url} {name} --times 2")).await.expect(0, &[]);
    }
    assert_eq!(rig.settle().await["handlers"][0]["duplicates"], names.len());
    assert_eq!(rig.held().await, [""; 0]);
    assert_eq!(rig.db.rows("SELECT source FROM seen WHERE type <> 'event' ORDER BY source COLLATE \"C\"").await, names);
}

#[tokio::test]
async fn senders_that_try_their_url_get_the_answers_that_they_want() {
    use base64::Engine;
    let sources = "sources.xero = { provider = 'xero', secrets = 'key' }\nsources.own = { provider = 'custom', secrets = 'token', id = '@sha256' }";
    let (rig, _run, url) = serve(sources, "$.none").await;
    for (body, key, status) in
        [(r#"{"events":[]}"#, "key", 200), (r#"{"events":null}"#, "key", 200), (r#"{"events":[]}"#, "other", 401)]
    {
        let signature = base64::prelude::BASE64_STANDARD.encode(hex::decode(hmac_hex(key, body)).unwrap());
        let request = http().post(format!("{url}/in/xero")).header("x-xero-signature", signature).body(body);
        assert_eq!(answer(request).await, (status, String::new()));
    }
    for (token, status) in [("token", 200), ("wrong", 401)] {
        let url = format!("{url}/in/own/{token}");
        assert_eq!((answer(http().get(&url)).await.0, answer(http().head(&url)).await.0), (status, status));
    }
    assert_eq!(rig.settle().await["read"], 0);
}

#[tokio::test]
async fn a_file_with_an_old_time_of_sending_in_its_body_is_sent_with_a_new_one() {
    let (rig, _run, url) = serve("sources.linear = { provider = 'linear', secrets = 's' }", "$.data.id").await;
    let event = json!({ "type": "Issue", "action": "update", "createdAt": "2026-01-01T00:00:00Z", "webhookTimestamp": 1, "data": { "id": "a" } });
    send(&rig, &url, "linear --times 2 --wait", &[event]).await;
    assert_eq!(rig.db.rows("SELECT type, value FROM seen").await, ["Issue.update|a"]);
}

#[tokio::test]
async fn a_source_that_anyone_could_write_to_does_not_start() {
    let rig = Rig::new("", "").await;
    for (source, told) in [
        ("provider = 'mpesa'", "give the source secrets"),
        ("provider = 'gopay'", "give the source an api"),
        ("provider = 'custom'\nid = '$.id'", "anyone could send"),
        ("provider = 'shopify'\nallow = '192.0.2.1'", "secrets is missing"),
        ("provider = 'mpesa'\nsecrets = 'myQuery1'", "Safaricom refuses"),
        ("provider = 'adyen'\nsecrets = 'not hex'", "is hex"),
        ("provider = 'twilio'\nsecrets = 's'", "public_url"),
        ("provider = 'github'\nsecrets = 's'\nmode = 'live'", "test_when"),
        ("provider = 'shopfy'\nsecrets = 's'", "did you mean \"shopify\""),
    ] {
        rig.configure(&format!("[sources.a]\n{source}"));
        rig.cli("ingest").await.expect(2, &[told, "hookonce.toml:"]);
    }
}

#[tokio::test]
async fn adyen_signs_each_item_with_colons_as_they_are() {
    let source = format!(
        "sources.adyen = {{ provider = 'adyen', secrets = '{ADYEN_KEY}', basic_auth = {{ user = 'u', password = 'p' }} }}"
    );
    let (rig, _run, url) = serve(&source, "$.merchantReference").await;
    let item = |reference: &str, merchant: &str| {
        use hmac::{KeyInit, Mac};
        let mac = hmac::Hmac::<sha2::Sha256>::new_from_slice(&hex::decode(ADYEN_KEY).unwrap()).unwrap();
        let mac = mac.chain_update(format!("{reference}::{merchant}:ord:12:30:500:EUR:AUTHORISATION:true")).finalize();
        json!({ "NotificationRequestItem": {
            "pspReference": reference, "originalReference": "", "merchantAccountCode": merchant, "merchantReference": "ord:12:30",
            "amount": { "value": 500, "currency": "EUR" }, "eventCode": "AUTHORISATION", "success": "true",
            "additionalData": { "hmacSignature": base64::Engine::encode(&base64::prelude::BASE64_STANDARD, mac.into_bytes()) },
        } })
    };
    let post = async |items: Value, password: &str| {
        let body = json!({ "live": "true", "notificationItems": items }).to_string();
        answer(http().post(format!("{url}/in/adyen")).basic_auth("u", Some(password)).body(body)).await
    };
    assert_eq!(
        post(json!([item("P1", "A"), item("P2", "A"), item("P1", "B")]), "p").await,
        (200, "[accepted]".to_owned())
    );
    let mut changed = item("P4", "A");
    changed["NotificationRequestItem"]["amount"]["value"] = 5.into();
    for (items, password) in
        [(json!([item("P3", "A"), changed]), "p"), (json!([]), "p"), (json!([item("P3", "A")]), "q")]
    {
        let (status, text) = post(items, password).await;
        assert!(status == 401 && !text.contains("accepted"), "{status} {text}");
    }
    rig.settle().await;
    let expected =
        ["P1:AUTHORISATION:true|A|ord:12:30", "P1:AUTHORISATION:true|B|ord:12:30", "P2:AUTHORISATION:true|A|ord:12:30"];
    assert_eq!(rig.db.rows("SELECT id, account, value FROM seen ORDER BY 1, 2").await, expected);
    assert_eq!(rig.cli("trace P1 --json").await.json()["deliveries"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn each_item_of_a_batch_is_an_event_of_its_own() {
    let source = "sources.mail = { provider = 'custom', secrets = 't0ken', token = { header = 'X-Key', prefix = 'Key ' }, batch = '$[*]', id = '$.id' }";
    let (rig, _run, url) = serve(source, "$.none").await;
    let batch =
        |ids: &str| ids.chars().map(|id| if id == '?' { json!({}) } else { json!({ "id": id }) }).collect::<Value>();
    send(&rig, &url, "mail", &["ABC", "CD", "E?F", ""].map(batch)).await;
    let forged = http().post(format!("{url}/in/mail")).header("X-Key", "Key t0ke").body(batch("G").to_string());
    assert_eq!(answer(forged).await.0, 401);
    rig.settle().await;
    assert_eq!(rig.db.rows("SELECT string_agg(id, '' ORDER BY id) FROM seen").await, ["ABCDEF"]);
    assert_eq!(rig.held().await.len(), 1);
    assert!(!rig.cli("export --since start").await.out.contains("t0ken"));
}

#[tokio::test]
async fn only_a_trusted_proxy_can_say_who_sent_a_request() {
    for (proxies, forwarded, status) in [
        ("127.0.0.0/8", &["192.0.2.7:4431"][..], 200),
        ("127.0.0.0/8", &["192.0.2.7, 198.51.100.9"], 403),
        ("127.0.0.0/8", &["192.0.2.7", "198.51.100.9"], 403),
        ("127.0.0.0/8", &["junk, [::ffff:192.0.2.7]:80, 127.0.0.9"], 200),
        ("127.0.0.0/8", &["192.0.2.7, unknown"], 403),
        ("127.0.0.0/8", &[], 403),
        ("203.0.113.1", &["192.0.2.7"], 403),
    ] {
        let rig = Rig::new("", "").await;
        rig.configure("[sources.ke]\nprovider = 'mpesa'\nallow = ['192.0.2.0/24']");
        let config = std::fs::read_to_string(rig.dir.path().join("hookonce.toml")).unwrap();
        rig.write("hookonce.toml", format!("ingest.trusted_proxies = '{proxies}'\n{config}"));
        let (_ingest, url) = rig.serve("ingest").await;
        let request = http().post(format!("{url}/in/ke/confirmation")).body(r#"{"TransID":"A"}"#);
        let request = forwarded.iter().fold(request, |it, value| it.header("X-Forwarded-For", *value));
        assert_eq!(answer(request).await.0, status, "{proxies} {forwarded:?}");
    }
}

#[tokio::test]
async fn mpesa_is_read_loosely_behind_its_token() {
    let amount = "$.Body.stkCallback.CallbackMetadata.Item[?@.Name=='Amount'].Value";
    let (rig, run, url) = serve("sources.ke = { provider = 'mpesa', secrets = 'c0ffee' }", amount).await;
    let post = async |path: &str, body: Value| {
        answer(http().post(format!("{url}/in/ke/{path}")).header("X-Original-Uri", path).body(body.to_string())).await
    };
    let stk = |id: &str, code: Value, items: Value| {
        let mut callback = json!({ "CheckoutRequestID": id, "ResultCode": code });
        if !items.is_null() {
            callback["CallbackMetadata"] = json!({ "Item": items });
        }
        json!({ "Body": { "stkCallback": callback } })
    };
    let (balance, date) =
        (json!({ "Name": "Balance" }), json!({ "Name": "TransactionDate", "Value": 20260101030000_i64 }));
    for body in [
        stk("a", json!(0), json!([{ "Name": "Amount", "Value": 1 }, balance, date])),
        stk("a", json!("0"), json!([{ "Name": "Amount", "Value": 1 }])),
        stk("b", json!("SFC_IC0003"), Value::Null),
        stk("c", json!(0), json!([date, balance, { "Name": "Amount", "Value": 3.5 }])),
    ] {
        assert_eq!(post("c0ffee/stk", body).await, (200, r#"{"ResultCode":0,"ResultDesc":"Success"}"#.to_owned()));
    }
    assert!(post("c0ffee/validation", json!({ "TransID": "T" })).await.1.contains("Accepted"));
    assert_eq!(post("c0ffee/confirmation/", json!({ "TransID": "T" })).await.0, 200);
    for (path, status) in [("stk", 401), ("c0ffe/stk", 401), ("c0ffee", 404), ("c0ffee/other", 404)] {
        assert_eq!(post(path, stk("forged", json!(0), Value::Null)).await.0, status, "{path}");
    }
    rig.settle().await;
    let expected = ["c2b_confirmation:T|", "c2b_validation:T|", "stk:a:0|1", "stk:b:SFC_IC0003|", "stk:c:0|3.5"];
    assert_eq!(rig.db.rows("SELECT id, value FROM seen ORDER BY 1").await, expected);
    assert!(!(run.log() + &rig.cli("export --since start").await.out).contains("c0ffee"));
    rig.cli("check").await.expect(0, &["a question and no payment"]);
}

#[tokio::test]
async fn handshakes_are_answered_and_sign_nothing_for_a_stranger() {
    let sources = "sources.meta = { provider = 'meta', secrets = 's', verify_token = 'v' }
        sources.woo = { provider = 'woocommerce', secrets = 's' }
        sources.slack = { provider = 'slack', secrets = 's' }
        sources.zoom = { provider = 'zoom', secrets = 's' }";
    let (rig, _run, url) = serve(sources, "$.none").await;
    let subscribe =
        |token| http().get(format!("{url}/in/meta?hub.mode=subscribe&hub.verify_token={token}&hub.challenge=%3Cb%3E"));
    let subscribed = subscribe("v").send().await.unwrap();
    assert_eq!(subscribed.headers()["content-type"], "text/plain");
    assert_eq!(subscribed.text().await.unwrap(), "<b>");
    assert_eq!(answer(subscribe("w")).await.0, 403);
    for (source, body, status) in [
        ("woo", "webhook_id=12", 200),
        ("woo", "webhook_id=12&id=1", 401),
        ("slack", "ssl_check=1&token=x", 200),
        ("slack", r#"{"type":"url_verification","challenge":"c"}"#, 401),
        ("zoom", r#"{"event":"endpoint.url_validation","payload":{"plainToken":"v0:1:{}"}}"#, 401),
    ] {
        assert_eq!(answer(http().post(format!("{url}/in/{source}")).body(body)).await.0, status, "{body}");
    }
    assert_eq!(rig.cli("export --since start").await.out, "");
}

#[tokio::test]
async fn a_test_payment_reaches_no_live_handler() {
    let sources = "sources.live = { provider = 'stripe', secrets = 's', mode = 'live' }
        sources.test = { provider = 'stripe', secrets = 's', mode = 'test' }";
    let (rig, _run, url) = serve(sources, "$.livemode").await;
    let events =
        [true, false].map(|live| json!({ "id": format!("evt_{live}"), "type": "charge.succeeded", "livemode": live }));
    send(&rig, &url, "live", &events).await;
    send(&rig, &url, "test", &events).await;
    rig.settle().await;
    assert_eq!(rig.db.rows("SELECT source, value FROM seen ORDER BY 1").await, ["live|true", "test|false"]);
    rig.cli("trace evt_false").await.expect(0, &["hookonce.other_mode"]);
}

#[tokio::test]
async fn shops_share_no_identity_and_one_second_is_ordered_by_when_it_was_triggered() {
    let rig =
        Rig::new("CREATE TABLE orders (shop text, id bigint, n int CHECK (n > 0), PRIMARY KEY (shop, id))", "").await;
    rig.configure(
        "[sources.shopify]\nprovider = 'shopify'\nsecrets = 's'\n[consumers.team.handlers.orders]\nsource = 'shopify'\n\
        fields = { shop = '@account', id = '$.id', n = '$.n' }\nupsert = { table = 'orders', key = ['shop', 'id'] }",
    );
    let (_run, url) = rig.serve("run").await;
    for (shop, id, fraction, n) in [("a", "x", 2, 2), ("a", "y", 1, 1), ("b", "x", 1, 7), ("c/d", "x", 1, -1)] {
        let headers =
            format!("-H X-Shopify-Shop-Domain:{shop} -H X-Shopify-Webhook-Id:{id} -H X-Shopify-Topic:orders/updated");
        let order = json!({ "id": 9007199254740993_i64, "updated_at": "2026-01-01T00:00:00Z", "n": n });
        send(
            &rig,
            &url,
            &format!("shopify {headers} -H X-Shopify-Triggered-At:2026-01-01T00:00:00.{fraction}Z"),
            &[order],
        )
        .await;
    }
    assert_eq!(rig.settle().await["handlers"][0]["ties"], 0);
    rig.db.run("ALTER TABLE orders DROP CONSTRAINT orders_n_check").await;
    rig.cli("dlq replay --source shopify").await.expect(0, &["marked 1"]);
    rig.settle().await;
    let expected = ["a|9007199254740993|2", "b|9007199254740993|7", "c/d|9007199254740993|-1"];
    assert_eq!(rig.db.rows("SELECT * FROM orders ORDER BY 1").await, expected);
    assert_eq!(rig.db.rows("SELECT count(*) FROM hookonce.ledger WHERE outcome = 'dead'").await, ["0"]);
}

also_on_the_built_in_log!(
    every_presets_sample_is_accepted_and_applied_once,
    adyen_signs_each_item_with_colons_as_they_are,
    each_item_of_a_batch_is_an_event_of_its_own,
    only_a_trusted_proxy_can_say_who_sent_a_request,
    mpesa_is_read_loosely_behind_its_token,
    handshakes_are_answered_and_sign_nothing_for_a_stranger,
    a_test_payment_reaches_no_live_handler,
    shops_share_no_identity_and_one_second_is_ordered_by_when_it_was_triggered,
);
