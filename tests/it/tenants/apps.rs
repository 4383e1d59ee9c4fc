//! A Shopify app and a GitHub App, against fakes that are written from their docs and stand at their real hosts.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use base64::prelude::*;
use openssl::bn::BigNum;
use openssl::ec::{EcGroup, EcKey};
use openssl::ecdsa::EcdsaSig;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::rsa::Rsa;
use openssl::sign::Verifier;

use super::*;
use crate::rig::outside::Outside;
use crate::rig::receiver::Seen;

const SHOPS: [&str; 2] = ["ann.myshopify.com", "bob.myshopify.com"];
const ORDERS: &str = "CREATE TABLE orders (shop text, id bigint, status text, PRIMARY KEY (shop, id));
    CREATE TABLE rewards (shop text, id bigint); CREATE TABLE shops (id text, token text);
    INSERT INTO shops VALUES ('ann.myshopify.com'), ('bob.myshopify.com');";
const APP: &str = "[sources.shopify]\nprovider = 'shopify'\nsecrets = 'app secret'\ntenants = 'SELECT * FROM shops'\n";
const KEEP_ORDERS: &str = r#"
[consumers.team.handlers.orders]
source = "shopify"
types = ["graphql/orders/snapshot", "orders/delete"]
fields = { shop = "@tenant", id = "@entity", status = "$.displayFinancialStatus" }
upsert = { table = "orders", key = ["shop", "id"], delete_on = "orders/delete" }
[consumers.team.handlers.rewards]
source = "shopify"
types = ["graphql/orders/snapshot", "orders/paid"]
fields = { shop = "@tenant", id = "@entity" }
once_per = "id"
sql = "INSERT INTO rewards VALUES (:shop, :id)"
"#;

/// The header and the claims of a token that this key has signed.
fn verified(token: &str, key: &PKey<Private>) -> [Value; 2] {
    let (signed, signature) = token.rsplit_once('.').unwrap();
    let mut signature = BASE64_URL_SAFE_NO_PAD.decode(signature).unwrap();
    let read = |part| serde_json::from_slice::<Value>(&BASE64_URL_SAFE_NO_PAD.decode(part).unwrap()).unwrap();
    let parts = <[&str; 2]>::from(signed.split_once('.').unwrap()).map(read);
    if parts[0]["alg"] == "ES256" {
        let [r, s] = [&signature[..32], &signature[32..]].map(|it| BigNum::from_slice(it).unwrap());
        signature = EcdsaSig::from_private_components(r, s).unwrap().to_der().unwrap();
    }
    assert!(
        Verifier::new(MessageDigest::sha256(), key).unwrap().verify_oneshot(&signature, signed.as_bytes()).unwrap()
    );
    parts
}

/// Each shop has the same orders, and a bucket of its own. An order costs 25 points, and a query may ask for 1,000.
struct Shopify {
    key: PKey<Private>,
    /// By ID: its status, and when that changed.
    orders: Vec<(&'static str, i64)>,
    buckets: HashMap<String, (f64, Instant)>,
    assertions: HashSet<String>,
    /// Tokens of an earlier era have expired.
    era: u32,
    throttled: u32,
}

impl Shopify {
    const POINTS_A_SECOND: f64 = 1000.0;

    async fn start(orders: usize) -> (Arc<Mutex<Self>>, Receiver) {
        let key = EcKey::generate(&EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap()).unwrap();
        let (key, orders) = (PKey::from_ec_key(key).unwrap(), vec![("PAID", now() - 30); orders]);
        let shopify = Self { key, orders, buckets: HashMap::new(), assertions: HashSet::new(), era: 0, throttled: 0 };
        let shopify = Arc::new(Mutex::new(shopify));
        let shared = shopify.clone();
        (shopify, Receiver::start(move |seen| std::future::ready(shared.lock().unwrap().answer(&seen))).await)
    }

    fn answer(&mut self, seen: &Seen) -> Response {
        let (shop, token) = (seen.header("host"), format!("{} {}", seen.header("host"), self.era));
        if seen.target == "/admin/oauth/access_token" {
            self.check_grant(seen);
            return json!({ "access_token": token, "expires_in": 3599 }).to_string().into_response();
        }
        if seen.header("x-shopify-access-token") != token {
            return StatusCode::UNAUTHORIZED.into_response();
        }
        if seen.target.starts_with("/admin/api/2026-10/orders.json") {
            return json!({ "orders": [{ "id": 7, "updated_at": now() }] }).to_string().into_response();
        }
        assert_eq!((&*seen.method, &*seen.target), ("POST", "/admin/api/2026-10/graphql.json"));
        self.query(shop, &seen.json()["variables"]).to_string().into_response()
    }

    fn check_grant(&mut self, seen: &Seen) {
        let form: HashMap<_, _> =
            reqwest::Url::parse(&format!("http://x?{}", seen.body)).unwrap().query_pairs().into_owned().collect();
        assert_eq!((&*form["grant_type"], &*form["client_id"]), ("client_credentials", "app id"));
        let Some(assertion) = form.get("client_assertion") else {
            return assert_eq!(form["client_secret"], "app secret");
        };
        let [header, claims] = verified(assertion, &self.key);
        let audience = format!("https://{}{}", seen.header("host"), seen.target);
        assert_eq!(
            json!([header["kid"], claims["iss"], claims["sub"], claims["aud"]]),
            json!(["k1", "app id", "app id", audience])
        );
        assert!(
            (now()..=now() + 300).contains(&claims["exp"].as_i64().unwrap())
                && self.assertions.insert(claims["jti"].to_string())
        );
    }

    fn query(&mut self, shop: &str, variables: &Value) -> Value {
        let first = variables["first"].as_u64().unwrap_or(1) as usize;
        let (cost, error) = (first as f64 * 25.0, |code| json!([{ "message": code, "extensions": { "code": code } }]));
        if cost > 1000.0 {
            return json!({ "errors": error("MAX_COST_EXCEEDED") });
        }
        // The app itself has just used it up.
        let (points, at) = self.buckets.entry(shop.to_owned()).or_insert((0.0, Instant::now()));
        (*points, *at) = ((*points + at.elapsed().as_secs_f64() * Self::POINTS_A_SECOND).min(1000.0), Instant::now());
        let is_throttled = *points < cost;
        *points -= if is_throttled { 0.0 } else { cost };
        let status = json!({ "maximumAvailable": 1000, "currentlyAvailable": points.floor(), "restoreRate": Self::POINTS_A_SECOND });
        let extensions = json!({ "cost": { "requestedQueryCost": cost, "throttleStatus": status } });
        if is_throttled {
            self.throttled += 1;
            return json!({ "errors": error("THROTTLED"), "extensions": extensions });
        }
        let node = |id: usize| {
            let (status, at) = self.orders.get(id)?;
            let at = hookonce_schemas::time::Time::from_timestamp(*at, 0);
            Some(
                json!({ "id": format!("gid://shopify/Order/{id}"), "legacyResourceId": id.to_string(), "updatedAt": at, "displayFinancialStatus": status }),
            )
        };
        if let Some(id) = variables["id"].as_str() {
            return json!({ "data": { "order": node(id.strip_prefix("gid://shopify/Order/").unwrap().parse().unwrap()) }, "extensions": extensions });
        }
        assert!(variables["query"].as_str().unwrap().starts_with("updated_at:>='20"));
        let start = variables["after"].as_str().map_or(0, |it| it.parse().unwrap());
        let page =
            json!({ "hasNextPage": start + first < self.orders.len(), "endCursor": (start + first).to_string() });
        let nodes = Vec::from_iter((start..start + first).filter_map(node));
        json!({ "data": { "orders": { "nodes": nodes, "pageInfo": page } }, "extensions": extensions })
    }
}

async fn webhook(url: &str, shop: &str, topic: &str, body: Value) {
    let signature = BASE64_STANDARD.encode(hex::decode(hmac_hex("app secret", body.to_string())).unwrap());
    let headers = [("Hmac-Sha256", &*signature), ("Shop-Domain", shop), ("Topic", topic), ("Webhook-Id", &unique("w"))];
    let request = http().post(format!("{url}/in/shopify")).body(body.to_string());
    let request = headers.iter().fold(request, |it, (name, value)| it.header(format!("X-Shopify-{name}"), *value));
    assert_eq!(request.send().await.unwrap().status(), 200);
}

#[tokio::test]
async fn a_shopify_apps_missed_orders_arrive_once_through_throttling_and_expiring_tokens() {
    let ((shopify, api), mut rig) = (Shopify::start(60).await, Rig::new(ORDERS, "").await);
    rig.db.run("INSERT INTO shops VALUES ('ann.myshopify.com.example.com'), ('example.com')").await;
    let outside = Outside::start(&mut rig, &SHOPS, &api).await;
    let pem = String::from_utf8(shopify.lock().unwrap().key.private_key_to_pem_pkcs8().unwrap()).unwrap();
    rig.set("KEY", &pem.replace('\n', "\\n"));
    let settings =
        "api = { client_id = 'app id', private_key = '${KEY}', key_id = 'k1', since = '2026-01-01T00:00:00Z' }";
    rig.configure(&format!("{APP}{settings}{KEEP_ORDERS}"));
    let (_run, url) = rig.serve("run").await;
    webhook(&url, SHOPS[0], "orders/paid", json!({ "id": 5, "updated_at": now() - 30 })).await;
    let counts = |table| format!("SELECT shop, count(*), count(DISTINCT id) FROM {table} GROUP BY 1 ORDER BY 1");
    rig.db.until(&counts("orders"), &["ann.myshopify.com|60|60", "bob.myshopify.com|60|60"]).await;
    assert!(shopify.lock().unwrap().throttled > 0);

    // The next poll is ten minutes away, so only the webhook can have the order fetched.
    shopify.lock().unwrap().orders[7] = ("REFUNDED", now() - 10);
    shopify.lock().unwrap().era += 1;
    webhook(
        &url,
        SHOPS[1],
        "orders/updated",
        json!({ "id": 7, "updated_at": now() - 10, "financial_status": "refunded" }),
    )
    .await;
    webhook(&url, SHOPS[1], "orders/delete", json!({ "id": 8 })).await;
    let changed = "SELECT left(shop, 3), id, status FROM orders WHERE id IN (7, 8) ORDER BY 1, 2";
    rig.db.until(changed, &["ann|7|PAID", "ann|8|PAID", "bob|7|REFUNDED"]).await;
    assert_eq!(rig.db.rows(&counts("rewards")).await, ["ann.myshopify.com|60|60", "bob.myshopify.com|60|60"]);

    rig.cli("status")
        .await
        .expect(0, &["of which 2 failing", "example.com fails: its id, or else its column shop, must be"]);
    assert_eq!(HashSet::from_iter(outside.asked()), HashSet::from(SHOPS.map(|it| format!("CONNECT {it}:443"))));
}

#[tokio::test]
async fn a_token_from_the_apps_own_table_is_followed_and_never_refreshed() {
    let ((shopify, api), mut rig) = (Shopify::start(1).await, Rig::new(ORDERS, "").await);
    rig.db.run("UPDATE shops SET token = id || ' 0' WHERE id LIKE 'ann%'").await;
    Outside::start(&mut rig, &SHOPS, &api).await;
    rig.configure(&format!("{}{KEEP_ORDERS}", APP.replace('*', "id, token")));
    shopify.lock().unwrap().era = 1;
    rig.cli("reconcile --once --since 1h").await.expect(1, &["tenant ann.myshopify.com: orders:", "401"]);
    rig.db.run("UPDATE shops SET token = id || ' 1' WHERE id LIKE 'ann%'").await;
    rig.cli("reconcile --once --since 1h").await.expect(0, &["polled 1 event"]);
    assert!(api.seen().iter().all(|it| it.target.ends_with("graphql.json") && it.header("host") == SHOPS[0]));
}

#[tokio::test]
async fn one_shops_app_trades_its_secret_for_a_token() {
    let ((_, api), mut rig) = (Shopify::start(0).await, Rig::new("", "").await);
    Outside::start(&mut rig, &SHOPS, &api).await;
    let settings = "api = { shop = 'ann.myshopify.com', client_id = 'app id', client_secret = 'app secret' }";
    rig.configure(&format!("[sources.shopify]\nprovider = 'shopify'\nsecrets = 's'\n{settings}"));
    rig.cli("reconcile --once").await.expect(0, &["polled 1 event"]);
}

#[tokio::test]
async fn a_row_cannot_be_fed_both_of_shopifys_shapes() {
    let rig = Rig::new(ORDERS, "").await;
    for types in ["orders/*", "orders/delete\", \"orders/fulfilled"] {
        rig.configure(&format!("{}{}", APP.replace('*', "id, token"), KEEP_ORDERS.replacen("orders/delete", types, 1)));
        rig.cli("check --offline").await.expect(2, &["would mix the shapes"]);
    }
}

#[tokio::test]
async fn a_tenant_with_its_own_secret_cannot_aim_the_apps_credentials_at_a_shop() {
    let rig = Rig::new(ORDERS, "").await;
    rig.configure(&APP.replace("secrets = 'app secret'", "api = { client_id = 'a', client_secret = 'b' }"));
    rig.cli("check --offline").await.expect(2, &["an app's credentials go with an app's one webhook secret"]);
}

#[tokio::test]
async fn a_privacy_request_counts_only_with_its_own_body_and_shop() {
    let rig = Rig::new(EFFECTS, "").await;
    let note = "source = 'shopify'\nfields = { tenant = '@tenant', event = '@type' }\nsql = 'INSERT INTO effects VALUES (:tenant, :event)'";
    rig.configure(&format!("{APP}[consumers.team.handlers.note]\n{note}"));
    let (_run, url) = rig.serve("run").await;
    let bodies = [
        (
            "customers/data_request",
            json!({ "shop_domain": SHOPS[0], "customer": { "id": 1 }, "data_request": { "id": 2 } }),
        ),
        ("customers/redact", json!({ "shop_domain": SHOPS[0], "customer": { "email": "a@example.com" } })),
        ("shop/redact", json!({ "shop_domain": SHOPS[0], "shop_id": 1 })),
    ];
    for (topic, _) in &bodies {
        for body in bodies.iter().map(|it| it.1.clone()).chain([json!({ "id": 1 })]) {
            webhook(&url, SHOPS[0], topic, body.clone()).await;
            webhook(&url, SHOPS[1], topic, body).await;
        }
    }
    rig.settle().await;
    let effects = rig.db.rows("SELECT tenant, event FROM effects ORDER BY 2").await;
    assert_eq!(effects, bodies.map(|(topic, _)| format!("{}|{topic}", SHOPS[0])));
    rig.cli("dlq causes").await.expect(0, &["is not the shop in its header", "is not that of the privacy topic"]);
}

#[tokio::test]
async fn a_github_apps_missed_delivery_arrives_once_for_its_installation() {
    let rsa = Rsa::generate(2048).unwrap();
    let (pkcs1, key) = (String::from_utf8(rsa.private_key_to_pem().unwrap()).unwrap(), PKey::from_rsa(rsa).unwrap());
    let payload =
        |installation: u64| json!({ "action": "opened", "issue": { "id": 1 }, "installation": { "id": installation } });
    let api = Receiver::start(move |seen: Seen| {
        let [header, claims] = verified(seen.header("authorization").strip_prefix("Bearer ").unwrap(), &key);
        let [issued, ends] = ["iat", "exp"].map(|name| claims[name].as_i64().unwrap());
        assert!(header["alg"] == "RS256" && claims["iss"] == "Iv1" && issued <= now() - 60 && (now()..=now() + 600).contains(&ends));
        let at = hookonce_schemas::time::now();
        let attempt = |id: u64, of: u64| json!({ "id": id, "guid": format!("g{of}"), "event": "issues", "installation_id": of, "delivered_at": at });
        let answer = match seen.target.strip_prefix("/app/hook/deliveries").unwrap() {
            "?per_page=100" => json!([attempt(3, 9_007_199_254_740_993), attempt(2, 9_007_199_254_740_993), attempt(1, 11)]),
            "/2" | "/3" => json!({ "request": { "payload": payload(9_007_199_254_740_993) } }),
            other => panic!("{other} is in the log"),
        };
        std::future::ready(answer.to_string())
    })
    .await;
    let mut rig = Rig::new(EFFECTS, "").await;
    Outside::start(&mut rig, &["api.github.com"], &api).await;
    rig.set("KEY", &pkcs1);
    rig.set("NO_PROXY", "127.0.0.1");
    rig.configure(
        "[sources.github]\nprovider = 'github'\nsecrets = 's'\ntenants = 'SELECT 11 AS id'\napi = { client_id = 'Iv1', private_key = '${KEY}' }\n\
        [consumers.team.handlers.note]\nsource = 'github'\nfields = { tenant = '@tenant', event = '@id' }\n\
        sql = 'INSERT INTO effects VALUES (:tenant, :event)'",
    );
    let ((_ingest, url), _consume) = (rig.serve("ingest").await, rig.start("consume").await);
    let redeliver = async |installation: u64| {
        rig.write(
            "event.json",
            json!({ "event": "issues", "id": format!("g{installation}"), "payload": payload(installation) })
                .to_string(),
        );
        rig.cli(&format!("send github event.json --url {url}")).await.expect(0, &[]);
    };
    redeliver(11).await;
    rig.cli("reconcile --once --since 1h").await.expect(0, &["polled 1 event"]);
    redeliver(9_007_199_254_740_993).await;
    rig.settle().await;
    assert_eq!(
        rig.db.rows("SELECT tenant, event FROM effects ORDER BY 1").await,
        ["11|g11", "9007199254740993|g9007199254740993"]
    );
}
