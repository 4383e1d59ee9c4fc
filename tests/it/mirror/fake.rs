//! A Stripe with state. It is written from Stripe's documented behaviour, and shares nothing with the catalog.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::rig::Receiver;
use crate::rig::receiver::Seen;

pub const VERSION: &str = "2026-12-16.endive";
/// Where an object has a list, and how much of that comes with it.
pub const LISTS: [(&str, &str, usize); 3] =
    [("invoice", "lines", 3), ("subscription", "items", 3), ("checkout.session", "line_items", 0)];

pub fn now() -> i64 {
    hookonce_schemas::time::now().timestamp()
}

/// It may answer in the fake's place.
type Meddler = Box<dyn FnMut(&mut World, &Seen) -> Option<Response> + Send>;

pub struct World {
    /// By account and ID.
    pub objects: BTreeMap<(String, String), Value>,
    pub page_size: usize,
    pub clock_ahead: i64,
    /// Between reading an answer and giving it.
    pub delay: Duration,
    pub at_once: usize,
    pub at_once_max: usize,
    pub meddler: Option<Meddler>,
}

#[derive(Clone)]
pub struct Stripe {
    world: Arc<Mutex<World>>,
    pub api: Arc<Receiver>,
}

impl Stripe {
    pub async fn with(objects: impl IntoIterator<Item = Value>) -> Self {
        let mut world = World {
            objects: BTreeMap::new(),
            page_size: 100,
            clock_ahead: 0,
            delay: Duration::ZERO,
            at_once: 0,
            at_once_max: 0,
            meddler: None,
        };
        objects.into_iter().for_each(|object| world.put("", object));
        let world = Arc::new(Mutex::new(world));
        let shared = world.clone();
        let answer = move |seen: Seen| {
            let (shared, mut response, delay) = {
                let mut world = shared.lock().unwrap();
                let mut meddler = world.meddler.take();
                let response =
                    meddler.as_mut().and_then(|it| it(&mut world, &seen)).unwrap_or_else(|| world.answer(&seen));
                (world.meddler, world.at_once) = (meddler, world.at_once + 1);
                world.at_once_max = world.at_once_max.max(world.at_once);
                (shared.clone(), response, world.delay)
            };
            async move {
                tokio::time::sleep(delay).await;
                let mut world = shared.lock().unwrap();
                world.at_once -= 1;
                let date = SystemTime::UNIX_EPOCH + Duration::from_secs((now() + world.clock_ahead) as u64);
                response.headers_mut().insert("date", httpdate::fmt_http_date(date).parse().unwrap());
                response.headers_mut().insert("stripe-version", VERSION.parse().unwrap());
                response
            }
        };
        Self { world, api: Arc::new(Receiver::start(answer).await) }
    }

    pub fn api(&self) -> String {
        format!("url = '{}'", self.api.url)
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    pub fn reads(&self, part: &str) -> usize {
        self.api.seen().iter().filter(|it| it.target.contains(part)).count()
    }
}

pub fn error(status: u16, error: Value) -> Response {
    (StatusCode::from_u16(status).unwrap(), [("retry-after", "0.02")], json!({ "error": error }).to_string())
        .into_response()
}

/// As a webhook or a list has it.
pub fn shown(object: &Value) -> Value {
    let mut shown = object.clone();
    for (_, member, count) in LISTS.iter().filter(|it| object["object"] == it.0 && !object[it.1].is_null()) {
        let items = object[member]["data"].as_array().unwrap();
        shown[member] =
            json!({ "object": "list", "has_more": items.len() > *count, "data": items[..items.len().min(*count)] });
        if *count == 0 {
            shown.as_object_mut().unwrap().remove(*member);
        }
    }
    shown
}

impl World {
    pub fn put(&mut self, account: &str, object: Value) {
        self.objects.insert((account.to_owned(), object["id"].as_str().unwrap().to_owned()), object);
    }

    pub fn remove(&mut self, id: &str) {
        self.objects.remove(&(String::new(), id.to_owned())).unwrap();
    }

    fn answer(&self, seen: &Seen) -> Response {
        let url = reqwest::Url::parse(&format!("http://stripe{}", seen.target)).unwrap();
        let query: HashMap<String, String> = url.query_pairs().into_owned().collect();
        let given = |name: &str| query.get(name).map_or("", String::as_str);
        let decoded = |part: &str| {
            reqwest::Url::parse(&format!("http://x?{part}")).unwrap().query_pairs().next().unwrap().0.into_owned()
        };
        let path = url
            .path()
            .replace("checkout/", "checkout.")
            .replace("entitlements/", "entitlements.")
            .replace("radar/", "radar.");
        let parts = Vec::from_iter(path.split('/').skip(2).map(decoded));
        let account = seen.header("stripe-account");
        let get = |id: &str| self.objects.get(&(account.to_owned(), id.to_owned()));
        let of_kind = |plural: &str| {
            let kind = plural.strip_suffix('s').unwrap().to_owned();
            self.objects.iter().filter(move |((of, _), it)| of == account && it["object"] == kind).map(|(_, it)| it)
        };
        let items =
            |id: &str, member: &str| get(id).map(|it| it[member]["data"].as_array().cloned().unwrap_or_default());
        let of_customer = |plural: &str, id: &str| {
            get(id).map(|_| of_kind(plural).filter(|it| it["customer"] == id).cloned().collect())
        };
        let missing = || error(404, json!({ "code": "resource_missing" }));
        let all: Option<Vec<Value>> = match Vec::from_iter(parts.iter().map(String::as_str))[..] {
            ["account"] => return json!({ "id": "acct_own", "object": "account" }).to_string().into_response(),
            ["accounts", "acct_own"] => {
                return json!({ "id": "acct_own", "object": "account" }).to_string().into_response();
            }
            ["subscription_items"] => items(given("subscription"), "items"),
            ["entitlements.active_entitlements"] => of_customer("entitlements.active_entitlements", given("customer")),
            ["customers", id, plural] => of_customer(plural, id),
            ["customers", id] if get(id).is_none() && id.starts_with("cus") => {
                return json!({ "id": id, "deleted": true }).to_string().into_response();
            }
            [_, id] | ["customers", _, _, id] => {
                return get(id).map_or_else(missing, |it| shown(it).to_string().into_response());
            }
            [_, id, member] => items(id, member),
            [plural] => {
                let time = |name| given(name).parse::<i64>().ok();
                let is_listed = |it: &&Value| {
                    let created = it["created"].as_i64().unwrap();
                    time("created[gte]").is_none_or(|from| created >= from)
                        && time("created[lt]").is_none_or(|before| created < before)
                        && match plural {
                            "subscriptions" => it["status"] != "canceled" || given("status") == "all",
                            "prices" => (it["active"] == false) == (given("active") == "false"),
                            "entitlements.features" => (it["active"] == false) == (given("archived") == "true"),
                            "reviews" => it["open"] == true,
                            _ => true,
                        }
                };
                let mut all = Vec::from_iter(of_kind(plural).filter(is_listed));
                all.sort_by_key(|it| std::cmp::Reverse(it["created"].as_i64()));
                return self.page(all, &query, shown);
            }
            _ => None,
        };
        all.map_or_else(missing, |all| self.page(all.iter().collect(), &query, Value::clone))
    }

    fn page(&self, all: Vec<&Value>, query: &HashMap<String, String>, show: fn(&Value) -> Value) -> Response {
        let start = query
            .get("starting_after")
            .map_or(Some(0), |id| all.iter().position(|it| it["id"] == **id).map(|at| at + 1));
        let Some(start) = start else {
            return error(400, json!({ "code": "resource_missing", "param": "starting_after" }));
        };
        let end = all.len().min(start + self.page_size.min(query.get("limit").map_or(10, |it| it.parse().unwrap())));
        let data = Vec::from_iter(all[start..end].iter().copied().map(show));
        json!({ "object": "list", "has_more": end < all.len(), "data": data }).to_string().into_response()
    }
}
