//! Adyen wraps each event of a batch in one more object.

use hookonce_schemas::extract::body_text;

use super::contract::{ITEMS_MAX, Item, Quirks};
use crate::json::{at, items_at, length};
use crate::request::Request;
use crate::signature::Rejection;

pub struct Adyen;

/// What is verified and what is stored are both these. `None` unless there are some, and each has its object.
pub fn items(body: &[u8]) -> Option<Vec<&str>> {
    let list = at(body_text(body).ok()?, &["notificationItems"]).filter(|list| length(list) <= ITEMS_MAX)?;
    let wrapped = items_at(list, &[]);
    let items: Vec<_> = wrapped.into_iter().map(|it| at(it, &["NotificationRequestItem"])).collect::<Option<_>>()?;
    (!items.is_empty()).then_some(items)
}

impl Quirks for Adyen {
    fn items(&self, request: &Request) -> Result<Option<Vec<Item>>, Rejection> {
        let item = |json: &str| Item::of(request.body.slice_ref(json.as_bytes()));
        Ok(items(&request.body).map(|items| items.into_iter().map(item).collect()))
    }
}
