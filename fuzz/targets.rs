//! Each parser that we wrote, as a function of any bytes, with good inputs to start from.

#[path = "vectors.rs"]
pub mod vectors;

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use hookonce_consumer::model::column::Kind;
use hookonce_consumer::model::sql;
use hookonce_ingest::json::text_at;
use hookonce_ingest::{Request, Source};
use hookonce_schemas::config::{self, Needs};
use hookonce_schemas::envelope::{Event, Headers};
use hookonce_schemas::extract::Extractor;
use hookonce_schemas::names::ID_BYTES_MAX;
use hookonce_schemas::selector::{Scope, Selector};
use hookonce_schemas::time::Time;
use hookonce_schemas::value::Value;
use hookonce_schemas::{export, template};
use serde_json::json;
use vectors::Vector;

pub struct Target {
    pub name: &'static str,
    /// Gives whether the input was taken as good.
    pub run: fn(&[u8]) -> bool,
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: [Target; 7] = [
    Target { name: "signatures", run: signatures, seeds: signed_requests },
    Target { name: "keys", run: keys, seeds: downloads_and_tokens },
    Target { name: "wrappers", run: wrappers, seeds: wrapped },
    Target { name: "selectors", run: selectors, seeds: selections },
    Target { name: "envelope", run: envelope, seeds: records },
    Target { name: "sql", run: statements, seeds: parameters },
    Target { name: "config", run: configuration, seeds: configs },
];

fn cut<'i>(input: &'i [u8], mark: &[u8]) -> (&'i [u8], &'i [u8]) {
    let at = input.windows(mark.len()).position(|window| window == mark);
    at.map_or((input, &[]), |at| (&input[..at], &input[at + mark.len()..]))
}

/// Lines of `name:value`, an empty line, and the body.
fn message(input: &[u8]) -> (Headers, Vec<u8>) {
    let (head, body) = cut(input, b"\n\n");
    (head.split(|byte| *byte == b'\n').map(|line| cut(line, b":")).collect(), body.to_vec())
}

/// Each vector with its source and its download.
static SOURCES: LazyLock<Vec<(Vector, Source, String)>> = LazyLock::new(|| {
    let prepare = |vector: Vector| {
        let (source, download) = (vector.source(), vector.download());
        (vector, source, download)
    };
    vectors::all().into_iter().map(prepare).collect()
});

/// A byte that chooses a vector's source and time, a line with the URL, and a message.
fn signatures(input: &[u8]) -> bool {
    let Some((choice, input)) = input.split_first() else { return false };
    let ((vector, source, download), (url, rest)) = (&SOURCES[usize::from(*choice) % SOURCES.len()], cut(input, b"\n"));
    let ((path, query), (headers, body)) = (cut(url, b"?"), message(rest));
    let segments = String::from_utf8_lossy(path).split('/').skip(5).map(str::to_owned).collect();
    let (is_get, query, now) = (body.is_empty(), String::from_utf8_lossy(query).into_owned(), vector.now());
    let request = Request { is_get, segments, query, headers, ..Request::of(body) };
    // No mutation gets past a signature, so what lies behind it is called as well.
    source.trusted(&request, now, now).iter().flatten().for_each(fits_postgres);
    let _ = source.sign(request.clone(), now);
    vectors::receive(source, request, download.as_bytes(), now).is_ok()
}

fn signed_requests() -> Vec<Vec<u8>> {
    let request = |(number, vector): (u8, Vector)| {
        let request = vector.request();
        let headers =
            Vec::from_iter(request.headers.iter().map(|(name, value)| [name, b":", value].concat())).join(&b'\n');
        [&[number], vector.text("url").as_bytes(), b"\n", &headers, b"\n\n", &request.body].concat()
    };
    (0..=u8::MAX).zip(vectors::all()).map(request).collect()
}

/// The valid vectors that need a download, or that have their certificates in a token.
fn with_public_keys() -> impl Iterator<Item = &'static (Vector, Source, String)> {
    SOURCES
        .iter()
        .filter(|(it, _, download)| it.0["valid"] == true && (!download.is_empty() || it.0["provider"] == "apple"))
}

/// Takes a token apart, so that a mutation can reach the JSON in it.
fn opened_token(vector: &Vector) -> Option<(String, [Vec<u8>; 3])> {
    let request = vector.request();
    let in_header = ["authorization", "plaid-verification"].into_iter().find_map(|name| request.headers.text(name));
    let token = in_header
        .map(|it| it.trim_start_matches("Bearer ").to_owned())
        .or(text_at(vector.text("body"), &["signedPayload"]))?;
    let parts = token.split('.').map(|part| BASE64_URL_SAFE_NO_PAD.decode(part).ok()).collect::<Option<Vec<_>>>()?;
    Some((token, parts.try_into().ok()?))
}

/// A byte that chooses a vector; then its download, and its token's header, payload and signature, between NULs.
fn keys(input: &[u8]) -> bool {
    let Some((choice, input)) = input.split_first() else { return false };
    let Some((vector, source, _)) = with_public_keys().nth(usize::from(*choice) % with_public_keys().count()) else {
        return false;
    };
    let (mut parts, mut request) = (input.splitn(4, |byte| *byte == 0), vector.request());
    let download = parts.next().unwrap_or_default();
    if let Some((old, _)) = opened_token(vector) {
        let new = Vec::from_iter(parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part))).join(".");
        let swap = |bytes: &[u8]| String::from_utf8_lossy(bytes).replace(&old, &new);
        request.headers = request.headers.iter().map(|(name, value)| (name, swap(value))).collect();
        request.body = swap(&request.body).into();
    }
    source.trusted(&request, vector.now(), vector.now()).iter().flatten().for_each(fits_postgres);
    vectors::receive(source, request, download, vector.now()).is_ok()
}

fn downloads_and_tokens() -> Vec<Vec<u8>> {
    let seed = |(number, (vector, _, download)): (u8, &(Vector, Source, String))| {
        let token = opened_token(vector).map(|(_, parts)| parts.join(&0)).unwrap_or_default();
        [&[number], download.as_bytes(), b"\0", &token].concat()
    };
    (0..).zip(with_public_keys()).map(seed).collect()
}

/// What a verified request may wrap: XML, a form, or JSON. It goes into each wrapper, and is compared with a repeat.
fn wrappers(input: &[u8]) -> bool {
    let encoded = BASE64_STANDARD.encode(input);
    let bodies = [
        ("braintree", format!("bt_payload={}", encoded.replace('+', "%2B")).into_bytes()),
        ("google_play", json!({ "message": { "messageId": "1", "data": encoded } }).to_string().into_bytes()),
        ("aws_sns", json!({ "MessageId": "1", "Message": String::from_utf8_lossy(input) }).to_string().into_bytes()),
        ("twilio", input.to_vec()),
        ("mailgun", input.to_vec()),
    ];
    let read = |(provider, body): (&str, Vec<u8>)| {
        let (vector, source, _) = SOURCES.iter().find(|it| it.0.text("provider") == provider)?;
        let events = |request: Request| source.trusted(&request, vector.now(), vector.now()).ok()?.pop();
        let (event, other) = (events(Request::of(body))?, events(vector.request())?);
        fits_postgres(&event);
        assert!(source.differences(&event, &event).is_empty() && source.differences(&other, &event).len() <= 10);
        Some(event.envelope.unreadable.is_none())
    };
    bodies.map(read).contains(&Some(true))
}

fn wrapped() -> Vec<Vec<u8>> {
    [
        r#"<?xml version="1.0"?><notification><timestamp type="datetime">2026-01-01T00:00:00Z</timestamp><kind>a&amp;&#233;</kind>
        <subject><x><id>1</id><n type="integer">2</n><l type="array"><i nil="true"/></l><![CDATA[c]]></x></subject></notification>"#,
        r#"{"eventTimeMillis":"1767225600000","subscriptionNotification":{"notificationType":2,"purchaseToken":"t"}}"#,
        r#"{"signature":{"signature":"00","parent-signature":1},"event-data":{"id":"e","timestamp":1767225600.5}}"#,
        "MessageSid=SM1&MessageStatus=sent&To=%2B1&To=Ren%C3%A9e",
        "payload=%7B%22CallSid%22%3A%22CA1%22%7D&team=a&team=b",
    ]
    .map(Vec::from)
    .into()
}

/// Text that Postgres refuses would stop the whole batch.
fn fits_postgres(event: &Event) {
    let it = &event.envelope;
    for text in [&it.id, &it.event_type].into_iter().chain(&it.entity).chain(&it.account).chain(&it.unreadable) {
        assert!(text.len() <= ID_BYTES_MAX && !text.contains('\0'));
    }
}

/// A line with selectors between semicolons, and a body.
fn selectors(input: &[u8]) -> bool {
    let (line, body) = cut(input, b"\n");
    let line = String::from_utf8_lossy(line);
    let selectors: Vec<_> = line.split(';').filter_map(|text| Selector::parse(text).ok()).collect();
    let (extractor, headers) = (Extractor::new(selectors.iter().flat_map(Selector::body_paths)), Headers::default());
    let Ok(found) = extractor.walk(body) else {
        assert!(serde_json::from_slice::<serde_json::Value>(body).is_err(), "good JSON was refused");
        return false;
    };
    let scope = Scope { body, found: &found, item: None, headers: &headers, envelope: None, hashes: None };
    let values = selectors.iter().filter_map(|selector| selector.select(scope));
    values.inspect(|value| drop((value.text(), value.json(), value.time(), value.items()))).count() > 0
}

fn selections() -> Vec<Vec<u8>> {
    let body = r#"{"a":{"b c":"\u00e9\ud800","n":-1.5e3},"at":"2026-01-01T00:00:00.5+01:00","l":[{"k":"x","v":1767225600},null]}"#;
    let lines = [
        "$.a['b c'];$.a;$.a.n",
        "$.at;@body;header:X",
        "$.l[?@.k=='x'].v;$.l[-1];item:$[0]",
        "$.l[?(@.v == 1767225600)]",
    ];
    lines.map(|line| format!("{line}\n{body}").into_bytes()).into()
}

/// A record as a message, or a line of an export.
fn envelope(input: &[u8]) -> bool {
    let (headers, body) = message(input);
    let of_line = export::from_line(&String::from_utf8_lossy(input)).ok();
    let event = of_line.unwrap_or_else(|| Event::from_record("shop", None, headers, body.into(), Time::UNIX_EPOCH));
    fits_postgres(&event);
    let exported = export::from_line(&export::to_line(&event)).expect("an export is read back");
    assert_eq!(exported.envelope, event.envelope);
    event.envelope.unreadable.is_none()
}

fn records() -> Vec<Vec<u8>> {
    let record = "ce_hookonceversion:1\nce_id:e1\nce_type:order.created\nce_subject:7\nce_time:2026-01-01T00:00:00Z\n\
        ce_receivedat:1767225600\nce_rank:created\nce_account:a\nce_sequence:3\nce_via:poll\nx-shop:b\n\n{\"n\":1}";
    let (headers, body) = message(record.as_bytes());
    let line = export::to_line(&Event::from_record("shop", None, headers, body.into(), Time::UNIX_EPOCH));
    let binary = line.replace(r#""data":{"n":1}"#, r#""data_base64":"/w==""#);
    vec![record.into(), line.into(), binary.into()]
}

/// A line with a JSON value for a parameter of every type, and SQL.
fn statements(input: &[u8]) -> bool {
    let (json, text) = cut(input, b"\n");
    if let Ok(json) = serde_json::from_slice::<&serde_json::value::RawValue>(json) {
        let plain = "int2 int8 numeric money float4 float8 bool text uuid jsonb bytea timestamp timestamptz date inet";
        let modified = [Kind::of("numeric", &[5, -2]), Kind::of("varchar", &[3]), Kind::of("timestamptz", &[0])];
        for kind in plain.split(' ').map(|name| Kind::of(name, &[])).chain(modified) {
            for kind in [Kind::List(kind.clone().into()), kind] {
                if let Ok(Some(argument)) = kind.convert(Value::from_json(json.get())) {
                    assert!(!argument.contains('\0') && !kind.identity(&argument).contains('\0'));
                }
            }
        }
    }
    let text = String::from_utf8_lossy(text);
    let _ = (sql::split(&text, false), template::Template::try_from(text.to_string()).map(|it| it.outline()));
    let statements = sql::split(&text, true).unwrap_or_default();
    statements.iter().inspect(|it| drop((it.opening(), it.gives_rows()))).any(|it| it.verb().is_some())
}

fn parameters() -> Vec<Vec<u8>> {
    let sql = r#"WITH x AS (SELECT :a::int, E'\':b', "c:", $t$:d$t$, l[1:n]) /* /* */ */ UPDATE t SET é = :é RETURNING 1; -- {e}"#;
    let values = ["-12.50e+2", r#""2026-01-31T09:00:00.123Z""#, r#"[1,null,"a\"b",[2]]"#, r#""2026-01-31""#, "true"];
    values.map(|value| format!("{value}\n{sql}").into_bytes()).into()
}

fn configuration(input: &[u8]) -> bool {
    // These would have it read the machine's files.
    if ["include", "_file", "\\"].iter().any(|word| String::from_utf8_lossy(input).contains(word)) {
        return false;
    }
    let file = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(&file, input).expect("a temporary file");
    let Ok(config) = config::load(file.path(), &Needs::everything()) else { return false };
    for consumer in config.consumers.values() {
        consumer.handlers.keys().for_each(|name| drop(hookonce_consumer::advice(name, consumer)));
    }
    config.sources.iter().all(|(name, settings)| Source::guarded(name, settings).is_ok())
}

/// The examples in the docs.
fn configs() -> Vec<Vec<u8>> {
    let pages = [
        include_str!("../docs/guides/custom-source.md"),
        include_str!("../docs/guides/count-once.md"),
        include_str!("../docs/guides/state-machine.md"),
        include_str!("../docs/operate/kafka.md"),
        include_str!("../docs/guides/call-an-api.md"),
        include_str!("../docs/reference/providers.md"),
        include_str!("../docs/operate/console.md"),
    ];
    let blocks =
        pages.into_iter().flat_map(|page| page.split("```toml\n").skip(1)).filter_map(|rest| rest.split("```").next());
    let complete = |block: &str| {
        let lacking = ["stripe", "shop"].into_iter().filter(|name| !block.contains(&format!("[sources.{name}]")));
        let sources: String =
            lacking.map(|name| format!("[sources.{name}]\nprovider = 'stripe'\nsecrets = 's'\n")).collect();
        let block = block.replace("DATABASE_URL}", "X:-postgres://x}").replace("URL}", "X:-http://x}");
        let defaults = block.split("${").map(|part| match part.split_once('}') {
            Some((name, rest)) if name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_') => {
                format!("{name}:-c0ffee}}{rest}")
            }
            _ => part.to_owned(),
        });
        (defaults.collect::<Vec<_>>().join("${") + &sources).into_bytes()
    };
    blocks.map(complete).collect()
}
