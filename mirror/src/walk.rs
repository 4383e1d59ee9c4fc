//! Reads all of an account's lists, several pages at a time, from a state that can be stored.
//!
//! A page needs the last ID of the one before. So a long list is cut by time of creation into *stretches*, or the time
//! that Stripe takes to answer would hold it back, and not the rate limit.

use std::collections::BTreeMap;
use std::sync::Arc;

use hookonce_reconcile::{Bounds, Error as ApiError, History, Object, Objects, Page};
use hookonce_schemas::mirror::Kind;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

use crate::Error;
use crate::verdict::Skipped;

pub const AT_ONCE: usize = 16;
/// A cut costs a read. So a short list is not cut, and a stretch keeps about so many pages for itself.
const PAGES_BEFORE_A_CUT: u32 = 3;
const PAGES_KEPT: i64 = 24;
const LOST_PLACES_MAX: u32 = 20;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Stretch {
    pub table: String,
    /// Or the path of the kind's `own`.
    pub list: String,
    bounds: Bounds,
    /// When the last object was created.
    reached: Option<i64>,
    pages: u32,
    lost_places: u32,
}

pub enum Step {
    Objects(&'static Kind, Vec<Object>),
    Skipped(Skipped),
}

type Read = Result<(Vec<Object>, Vec<Stretch>), ApiError>;

pub struct Walk {
    history: Arc<History>,
    account: String,
    waiting: Vec<Stretch>,
    /// By the number of their task.
    under_way: BTreeMap<u64, Stretch>,
    started: u64,
    // Tasks, so that requests go on while the caller is busy.
    tasks: JoinSet<(u64, Read)>,
}

/// Those that cover these kinds.
pub fn stretches(kinds: &[&'static Kind], account: &str) -> Vec<Stretch> {
    let of_kind = |kind: &'static Kind| {
        kind.lists.iter().chain(&kind.own).map(|list| Stretch {
            table: kind.table.clone(),
            list: list.clone(),
            ..Stretch::default()
        })
    };
    kinds.iter().copied().filter(|kind| is_in(kind, account)).flat_map(of_kind).collect()
}

pub fn is_in(kind: &Kind, account: &str) -> bool {
    account.is_empty() || kind.own.is_none()
}

/// Whether there can be any of this kind.
pub async fn is_used(objects: Objects<'_>, kind: &Kind) -> Result<bool, ApiError> {
    let Some(list) = &kind.only_with else { return Ok(true) };
    Ok(objects.page(list, &Bounds::default()).await?.is_some_and(|page| !page.objects.is_empty()))
}

/// When the first and the last object of a page were created, if its list can be cut.
pub fn times(kind: &Kind, page: &Page) -> Option<(i64, i64)> {
    let created = |it: &Object| it.text(kind.created_member())?.parse::<u32>().ok().map(i64::from);
    created(page.objects.first().filter(|_| !kind.is_undated)?).zip(created(page.objects.last()?))
}

impl Walk {
    pub fn new(history: Arc<History>, account: &str, mut waiting: Vec<Stretch>) -> Self {
        waiting.reverse();
        Self {
            history,
            account: account.to_owned(),
            waiting,
            under_way: BTreeMap::new(),
            started: 0,
            tasks: JoinSet::new(),
        }
    }

    /// What is left after the steps that it has given.
    pub fn open(&self) -> Vec<Stretch> {
        self.under_way.values().chain(self.waiting.iter().rev()).cloned().collect()
    }

    pub async fn next(&mut self) -> Result<Option<Step>, Error> {
        loop {
            self.start()?;
            let Some(ended) = self.tasks.join_next().await else { return Ok(None) };
            let (number, read) = ended.map_err(|error| Error::Unable(error.to_string()))?;
            let Some(stretch) = self.under_way.remove(&number) else { continue };
            let step = match read {
                Ok((objects, rest)) => {
                    self.waiting.extend(rest);
                    Step::Objects(Kind::named(&stretch.table).map_err(Error::Unable)?, objects)
                }
                Err(ApiError::Declined(why)) => {
                    self.waiting.retain(|it| (&it.table, &it.list) != (&stretch.table, &stretch.list));
                    self.under_way.retain(|_, it| (&it.table, &it.list) != (&stretch.table, &stretch.list));
                    Step::Skipped(Skipped { table: stretch.table, account: self.account.clone(), why })
                }
                Err(error) => return Err(error.into()),
            };
            return self.start().map(|()| Some(step));
        }
    }

    fn start(&mut self) -> Result<(), Error> {
        while self.tasks.len() < AT_ONCE
            && let Some(stretch) = self.waiting.pop()
        {
            let kind = Kind::named(&stretch.table).map_err(Error::Unable)?;
            let may_cut = self.tasks.len() + self.waiting.len() + 1 < AT_ONCE;
            let (history, account, number) = (self.history.clone(), self.account.clone(), self.started);
            self.started += 1;
            self.under_way.insert(number, stretch.clone());
            self.tasks.spawn(async move { (number, read(history.of(&account), kind, stretch, may_cut).await) });
        }
        Ok(())
    }
}

/// The objects of a stretch's next page, and what is left of it.
async fn read(objects: Objects<'_>, kind: &Kind, stretch: Stretch, may_cut: bool) -> Read {
    let unknown = || ApiError::Declined("Stripe has no such list for this account and API version".to_owned());
    // Further on, a refusal is about one page, and to skip the rest would lose it.
    let is_first = stretch.bounds.after.is_none() && stretch.bounds.before.is_none();
    let at_first = |error| if is_first && matches!(error, ApiError::Rejected(_)) { unknown() } else { error };
    if kind.own.as_ref() == Some(&stretch.list) {
        return Ok((vec![objects.single(&stretch.list).await.map_err(at_first)?.ok_or_else(unknown)?], Vec::new()));
    }
    if is_first && !is_used(objects, kind).await.map_err(at_first)? {
        return Ok(Default::default());
    }
    match objects.page(&stretch.list, &stretch.bounds).await.map_err(at_first)? {
        Some(page) => {
            let last = page.objects.last().filter(|_| page.has_more).map(|it| it.id.clone());
            let rest = last.map_or(Vec::new(), |id| stretch.after(id, times(kind, &page), may_cut));
            Ok((objects.expand(kind, page.objects).await?, rest))
        }
        None if stretch.bounds.after.is_none() => Err(unknown()),
        None if stretch.lost_places >= LOST_PLACES_MAX => Err(ApiError::Refused("its pages lead nowhere".to_owned())),
        None => Ok((Vec::new(), vec![stretch.without_its_place()])),
    }
}

impl Stretch {
    fn after(mut self, id: String, times: Option<(i64, i64)>, may_cut: bool) -> Vec<Self> {
        let reached = times.map(|(_, last)| last);
        let lost_places = if reached == self.reached { self.lost_places } else { 0 };
        (self.bounds.after, self.reached, self.pages, self.lost_places) =
            (Some(id), reached, self.pages + 1, lost_places);
        let is_long = may_cut && (self.pages >= PAGES_BEFORE_A_CUT || self.bounds.before.is_some());
        let Some((first, last)) = times.filter(|_| is_long) else { return vec![self] };
        let kept = (first - last).max(1) * PAGES_KEPT;
        if self.bounds.from.unwrap_or(0) > last - 2 * kept {
            return vec![self];
        }
        let bounds = Bounds { from: self.bounds.from.replace(last - kept), before: Some(last - kept), after: None };
        let older = Self { table: self.table.clone(), list: self.list.clone(), bounds, ..Self::default() };
        vec![older, self]
    }

    /// Stripe cannot go on after an object that was deleted, or has left the list. So its second is read again.
    fn without_its_place(mut self) -> Self {
        self.bounds =
            Bounds { before: self.reached.map(|it| it + 1).or(self.bounds.before), after: None, ..self.bounds };
        Self { lost_places: self.lost_places + 1, ..self }
    }
}
