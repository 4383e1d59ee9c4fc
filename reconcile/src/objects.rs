//! Asks Stripe for objects of the mirror's kinds: a page of a list, or one by its ID, each with its own list whole.

use std::time::{Duration, SystemTime};

use chrono::SubsecRound;
use futures_util::{StreamExt, TryStreamExt, stream};
use hookonce_ingest::json::{at, text_at};
use hookonce_schemas::config;
use hookonce_schemas::mirror::{Child, Kind};
use hookonce_schemas::names::excerpt;
use hookonce_schemas::time::Time;
use hookonce_schemas::value::Value;
use indexmap::IndexMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;
use serde_json::value::RawValue;

use crate::Error;
use crate::client::{Answer, Ask, Client};
use crate::reach::lacks;

pub const PAGE_SIZE: usize = 100;
/// Of a list that belongs to one object. An invoice has at most 250 lines.
const ITEMS_MAX: usize = 20_000;
const AT_ONCE: usize = 8;
/// Products and coupons have IDs that people chose.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');

#[derive(Debug, Clone)]
pub struct Object {
    pub id: String,
    /// Its JSON. Empty if Stripe knows nothing of it.
    pub raw: String,
    /// Stripe no longer has it.
    pub is_gone: bool,
    /// By Stripe's clock, a second that was over before it was read. No event that it does not show is that old.
    pub as_of: Time,
    pub api_version: Option<String>,
}

pub struct Page {
    pub objects: Vec<Object>,
    pub has_more: bool,
}

/// A part of a list, which runs from the newest object to the oldest. The times are those of creation.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Bounds {
    pub from: Option<i64>,
    pub before: Option<i64>,
    /// The ID of the last object of the page before.
    pub after: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Objects<'a> {
    pub(crate) client: &'a Client,
    pub(crate) account: Option<&'a str>,
    /// The account is named as an organization's key needs it.
    pub(crate) is_context: bool,
    pub(crate) version: Option<&'a str>,
}

pub(crate) fn is_of_organization(api: &config::Api) -> bool {
    api.token.as_ref().is_some_and(|key| key.expose().contains("k_org_"))
}

/// Only a context can be a path, such as `acct_1/acct_2`.
pub(crate) fn account_header(account: Option<&str>, is_context: bool) -> &'static str {
    if is_context || account.is_some_and(|it| it.contains('/')) { "stripe-context" } else { "stripe-account" }
}

impl Objects<'_> {
    /// `None` if Stripe does not know the list, its owner, or the object that the page is to come after.
    pub async fn page(self, list: &str, bounds: &Bounds) -> Result<Option<Page>, Error> {
        let filters = [
            ("limit", Some(PAGE_SIZE.to_string())),
            ("created[gte]", bounds.from.map(|it| it.to_string())),
            ("created[lt]", bounds.before.map(|it| it.to_string())),
            ("starting_after", bounds.after.clone()),
        ];
        let ask = filters
            .iter()
            .fold(self.ask(list), |ask, (name, value)| value.iter().fold(ask, |it, value| it.with(name, value)));
        let Some(answer) = self.get(&ask).await? else { return Ok(None) };
        let blank = blank(&answer)?;
        let objects =
            answer.list(&["data"])?.into_iter().map(|raw| blank.holding(raw)).collect::<Result<Vec<_>, _>>()?;
        let has_more = answer.text(&["has_more"]).as_deref() == Some("true");
        if has_more && objects.last().is_none_or(|last| bounds.after.as_ref() == Some(&last.id)) {
            return Err(lacks("the objects that it says are there"));
        }
        Ok(Some(Page { objects, has_more }))
    }

    /// The objects of this kind that a page of its list stands for. One that is deleted meanwhile is left out.
    pub async fn expand(self, kind: &Kind, listed: Vec<Object>) -> Result<Vec<Object>, Error> {
        let of_one = |it: Object| async move {
            Ok::<_, Error>(match &kind.each {
                Some(each) => match each.member.as_ref().and_then(|member| whole_list(&it.raw, member)) {
                    Some(items) => items.into_iter().map(|raw| it.holding(raw)).collect::<Result<_, _>>()?,
                    None => self.all(&each.list, &it.id).await?.unwrap_or_default(),
                },
                None if kind.is_summary => Vec::from_iter(self.summary(kind, &it.id).await?),
                None => Vec::from_iter(self.complete(kind, &it.id, &it.raw).await?.map(|raw| Object { raw, ..it })),
            })
        };
        stream::iter(listed).map(of_one).buffer_unordered(AT_ONCE).try_concat().await
    }

    /// How many requests `expand` takes at least.
    pub fn reads_to_expand(kind: &Kind, listed: &[Object]) -> usize {
        let needs_one = |it: &&Object| match (&kind.each, &kind.child) {
            (Some(each), _) => each.member.as_ref().is_none_or(|member| whole_list(&it.raw, member).is_none()),
            (_, Some(child)) => kind.is_summary || is_partial(child, &it.raw),
            _ => false,
        };
        listed.iter().filter(needs_one).count()
    }

    /// The object at a path that has no ID.
    pub async fn single(self, path: &str) -> Result<Option<Object>, Error> {
        self.get(&self.ask(path)).await?.map(|answer| blank(&answer)?.holding(answer.body.trim())).transpose()
    }

    pub async fn fetch(self, kind: &Kind, id: &str, customer: Option<&str>) -> Result<Object, Error> {
        let path = match (&kind.child, kind.is_summary) {
            (Some(child), true) => child.list.clone(),
            _ => kind.fetch_path(customer.is_some()).replace("{customer}", &escaped(customer.unwrap_or_default())),
        };
        let ask = self.ask(&path.replace("{id}", &escaped(id)));
        let answer = self.client.insist(&ask).await?;
        let gone = Object { id: id.to_owned(), is_gone: true, ..blank(&answer)? };
        let Some(answer) = known(&ask, answer)? else { return Ok(gone) };
        if answer.text(&["deleted"]).as_deref() == Some("true") {
            return Ok(Object { raw: answer.body, ..gone });
        }
        let raw = match (&kind.child, kind.is_summary) {
            (Some(child), true) => summary_of(kind, child, id, answer.body.trim()),
            _ => answer.body.trim().to_owned(),
        };
        Ok(match self.complete(kind, id, &raw).await? {
            Some(raw) => Object { raw, is_gone: false, ..gone },
            None => gone,
        })
    }

    /// The object with all of its child's list. `None` if it has been deleted since.
    pub(crate) async fn complete(self, kind: &Kind, id: &str, raw: &str) -> Result<Option<String>, Error> {
        let Some(child) = kind.child.as_ref().filter(|child| is_partial(child, raw)) else {
            return Ok(Some(raw.to_owned()));
        };
        let Some(items) = self.all(&child.list, id).await? else { return Ok(None) };
        let (unread, list) = (|_| lacks("an object"), list_of(&items));
        let mut members: IndexMap<String, &RawValue> = serde_json::from_str(raw).map_err(unread)?;
        members.insert(child.member.clone(), serde_json::from_str(&list).map_err(unread)?);
        serde_json::to_string(&members).map(Some).map_err(unread)
    }

    /// `None` for a customer who has nothing.
    async fn summary(self, kind: &Kind, customer: &str) -> Result<Option<Object>, Error> {
        let Some(child) = &kind.child else { return Ok(None) };
        let items = self.all(&child.list, customer).await?.unwrap_or_default();
        let raw = summary_of(kind, child, customer, &list_of(&items));
        Ok(items.into_iter().next().map(|first| Object { id: customer.to_owned(), raw, ..first }))
    }

    /// A list that belongs to one object. `None` if that is gone.
    async fn all(self, list: &str, owner: &str) -> Result<Option<Vec<Object>>, Error> {
        let (list, mut items) = (list.replace("{id}", &escaped(owner)), Vec::<Object>::new());
        for _ in 0..ITEMS_MAX / PAGE_SIZE {
            let bounds = Bounds { after: items.last().map(|it| it.id.clone()), ..Bounds::default() };
            match self.page(&list, &bounds).await? {
                Some(page) if page.has_more => items.extend(page.objects),
                Some(page) => {
                    items.extend(page.objects);
                    return Ok(Some(items));
                }
                None if items.is_empty() => return Ok(None),
                // The last item was removed meanwhile.
                None => items.clear(),
            }
        }
        Err(Error::Refused(format!("a list of {} has over {ITEMS_MAX} items", excerpt(owner))))
    }

    pub(crate) fn ask(self, target: &str) -> Ask {
        let ask = Ask::new(target.split('?').next().unwrap_or_default()).page(target);
        ask.header(account_header(self.account, self.is_context), self.account).header("stripe-version", self.version)
    }

    async fn get(self, ask: &Ask) -> Result<Option<Answer>, Error> {
        known(ask, self.client.insist(ask).await?)
    }
}

impl Object {
    /// Another one of the same answer.
    fn holding(&self, raw: &str) -> Result<Self, Error> {
        let id = text_at(raw, &["id"]).ok_or_else(|| lacks("an object's ID"))?;
        Ok(Self { id, raw: raw.to_owned(), is_gone: false, as_of: self.as_of, api_version: self.api_version.clone() })
    }

    pub fn text(&self, member: &str) -> Option<String> {
        text_at(&self.raw, &[member])
    }
}

/// What all objects of one answer share. Its Date is that of its end, cut to the second.
fn blank(answer: &Answer) -> Result<Object, Error> {
    let date: SystemTime =
        answer.header("date").and_then(|it| httpdate::parse_http_date(it).ok()).ok_or_else(|| lacks("a Date"))?;
    let as_of = (Time::from(date) - answer.took).trunc_subsecs(0) - Duration::from_secs(1);
    let api_version = answer.header("stripe-version").map(str::to_owned);
    Ok(Object { id: String::new(), raw: String::new(), is_gone: false, as_of, api_version })
}

/// `None` if Stripe has no such thing. Its messages quote a part of the key, so only single words are taken from them.
fn known(ask: &Ask, answer: Answer) -> Result<Option<Answer>, Error> {
    let of_error = |member| answer.text(&["error", member]).unwrap_or_default();
    match answer.status {
        404 => Ok(None),
        400 if of_error("code") == "resource_missing" || of_error("param") == "starting_after" => Ok(None),
        400 => Err(Error::Rejected(ask.path.clone())),
        403 => {
            let message = of_error("message");
            let words = message.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
            let missing = Vec::from_iter(words.filter(|it| it.ends_with("_read")).take(10)).join(", ");
            Err(Error::Declined(match missing.is_empty() {
                true => "the key may not read them; give it the permission Read for them".to_owned(),
                false => format!("the key lacks the permission {missing}"),
            }))
        }
        _ => answer.success().map(Some),
    }
}

fn is_partial(child: &Child, raw: &str) -> bool {
    match at(raw, &[&child.member]).filter(|list| *list != "null") {
        Some(list) => at(list, &["has_more"]) == Some("true"),
        None => child.is_left_out,
    }
}

fn whole_list<'r>(raw: &'r str, member: &str) -> Option<Vec<&'r str>> {
    let list = at(raw, &[member]).filter(|list| at(list, &["has_more"]) == Some("false"))?;
    Value::from_json(at(list, &["data"])?).items()
}

fn list_of(items: &[Object]) -> String {
    let items = Vec::from_iter(items.iter().map(|it| it.raw.as_str())).join(",");
    format!(r#"{{"object":"list","has_more":false,"data":[{items}]}}"#)
}

fn summary_of(kind: &Kind, child: &Child, customer: &str, list: &str) -> String {
    format!(
        r#"{{"object":{},{}:{},{}:{list}}}"#,
        json!(kind.object),
        json!(kind.id_member()),
        json!(customer),
        json!(child.member)
    )
}

fn escaped(id: &str) -> String {
    // A path would swallow these two.
    if id == "." || id == ".." { format!("%20{id}") } else { utf8_percent_encode(id, ESCAPED).to_string() }
}
