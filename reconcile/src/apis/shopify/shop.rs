//! What both of Shopify's APIs share: a shop's token, and the record of an object's state.

use hookonce_schemas::config;
use hookonce_schemas::envelope::Event;
use hookonce_schemas::names::sha256_hex;
use hookonce_schemas::time;
use serde_json::json;

use crate::Error;
use crate::apis::contract::required;
use crate::app_key::AppKey;
use crate::client::{Access, Ask};
use crate::reach::Reach;

const VERSION: &str = "2026-10";
const TOKEN_HEADER: &str = "x-shopify-access-token";
const TOKEN_PATH: &str = "/admin/oauth/access_token";
/// Shopify takes up to 300.
const ASSERTION_SECONDS: i64 = 240;

pub fn root(api: &config::Api) -> String {
    format!("/admin/api/{}", api.version.as_deref().unwrap_or(VERSION))
}

pub fn objects(api: &config::Api) -> Vec<String> {
    api.objects.as_ref().map_or(vec!["orders".to_owned()], |objects| objects.to_vec())
}

/// It never uses a refresh token: each refresh retires the one that the app itself holds.
pub fn access(api: &config::Api, key: Option<&AppKey>, shop_url: &str) -> Result<Access, String> {
    if api.token.is_some() || key.is_none() && api.client_id.is_none() {
        return Ok(Access::Header(TOKEN_HEADER, required(&api.token, "token")?.to_owned()));
    }
    let client_id = required(&api.client_id, "client_id")?.to_owned();
    let Some(key) = key.cloned() else {
        let secret = required(&api.client_secret, "client_secret")?.to_owned();
        return Ok(Access::Granted(
            TOKEN_HEADER,
            Box::new(move || Ok(grant(&client_id, &[("client_secret", &secret)]))),
        ));
    };
    let key_id = api.key_id.clone().ok_or("api.key_id is missing; it is the ID under which Shopify has the key")?;
    let audience = format!("{shop_url}{TOKEN_PATH}");
    let ask = move || {
        let now = time::now().timestamp();
        let claims = json!({
            "iss": client_id, "sub": client_id, "aud": audience, "iat": now, "exp": now + ASSERTION_SECONDS,
            "jti": format!("{:032x}", fastrand::u128(..)),
        });
        let kind = ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer");
        Ok(grant(&client_id, &[kind, ("client_assertion", &key.sign(Some(&key_id), &claims)?)]))
    };
    Ok(Access::Granted(TOKEN_HEADER, Box::new(ask)))
}

fn grant(client_id: &str, proof: &[(&str, &str)]) -> Ask {
    let mut form = form_urlencoded::Serializer::new(String::new());
    form.extend_pairs([("grant_type", "client_credentials"), ("client_id", client_id)]).extend_pairs(proof);
    Ask::new(TOKEN_PATH).post("application/x-www-form-urlencoded", form.finish())
}

/// The same state has the same ID, so overlapping polls repeat nothing.
pub fn snapshot(topic: &str, (id, object): (&str, &str), shop: Option<&str>, reach: Reach<'_>) -> Result<Event, Error> {
    let id = format!("snapshot:{id}:{}", &sha256_hex(object)[..24]);
    let mut headers = vec![("x-shopify-topic", topic), ("x-shopify-webhook-id", &id)];
    headers.extend(shop.map(|shop| ("x-shopify-shop-domain", shop)));
    reach.snapshot(object, &headers, shop)
}
