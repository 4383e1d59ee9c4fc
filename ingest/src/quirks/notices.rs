//! Providers whose request holds nothing but a payment's ID.

use serde_json::json;

use super::contract::{Item, Quirks};
use crate::form::is_form;
use crate::json::text_at;
use crate::request::{Request, field};
use crate::signature::Rejection;

const ID_BYTES_MAX: usize = 64;

/// Also takes `{"id": …}`, which is how `send` and a test write a notice.
fn notice(given: Option<String>, request: &Request, fits: fn(&u8) -> bool) -> Result<Option<Vec<Item>>, Rejection> {
    let id = given.or_else(|| text_at(&String::from_utf8_lossy(&request.body), &["id"]));
    let id = id.filter(|id| (1..=ID_BYTES_MAX).contains(&id.len()) && id.as_bytes().iter().all(fits));
    Ok(Some(vec![Item::of(json!({ "id": id.ok_or(Rejection::NoId)? }).to_string())]))
}

fn as_form(request: &mut Request) -> Result<String, String> {
    let id = text_at(&String::from_utf8_lossy(&std::mem::take(&mut request.body)), &["id"]);
    let id = id.ok_or("this provider sends only a payment's ID; write {\"id\": …}")?;
    Ok(form_urlencoded::Serializer::new(String::new()).append_pair("id", &id).finish())
}

pub struct Gopay;

impl Quirks for Gopay {
    fn route(&self, _: &Request, segments: &[String]) -> Result<(), Rejection> {
        if segments.is_empty() { Ok(()) } else { Err(Rejection::Path) }
    }

    fn items(&self, request: &Request) -> Result<Option<Vec<Item>>, Rejection> {
        notice(request.parameter("id"), request, u8::is_ascii_digit)
    }

    fn shape(&self, request: &mut Request) -> Result<(), String> {
        (request.query, request.is_get) = (as_form(request)?, true);
        Ok(())
    }
}

pub struct Mollie;

impl Quirks for Mollie {
    fn items(&self, request: &Request) -> Result<Option<Vec<Item>>, Rejection> {
        let given = field(&request.body, "id").filter(|_| is_form(&request.body));
        notice(given, request, |byte| byte.is_ascii_alphanumeric() || *byte == b'_')
    }

    fn shape(&self, request: &mut Request) -> Result<(), String> {
        request.body = as_form(request)?.into();
        request.default_header("content-type", "application/x-www-form-urlencoded".to_owned());
        Ok(())
    }
}
