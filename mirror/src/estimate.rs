//! How many reads a backfill will take. Stripe counts nothing, so a long list is sampled at a few ages.

use futures_util::{StreamExt, TryStreamExt, stream};
use hookonce_reconcile::{Bounds, Error, History, Objects, PAGE_SIZE};
use hookonce_schemas::mirror::Kind;

use crate::walk::{self, AT_ONCE};

/// 2011, before Stripe had any object.
const FIRST_SECOND: i64 = 1_293_840_000;
const SAMPLES_MAX: usize = 12;
/// Any further ones are taken to be like these.
const CONNECTED_ACCOUNTS_MAX: usize = 3;

pub async fn reads(history: &History, kinds: &[&'static Kind]) -> Result<u64, Error> {
    let accounts = history.accounts();
    let share = ((accounts.len() - 1) as f64 / CONNECTED_ACCOUNTS_MAX as f64).max(1.0);
    let mut total = 0.0;
    for account in accounts.iter().take(1 + CONNECTED_ACCOUNTS_MAX) {
        let own = kinds.iter().filter(|kind| walk::is_in(kind, account));
        let lists = own.flat_map(|kind| kind.lists.iter().map(|list| of_list(history.of(account), kind, list)));
        let each = stream::iter(lists).buffer_unordered(AT_ONCE).map(|reads| match reads {
            Err(Error::Declined(_) | Error::Rejected(_)) => Ok(1.0),
            other => other,
        });
        total += each.try_collect::<Vec<_>>().await?.iter().sum::<f64>() * if account.is_empty() { 1.0 } else { share };
    }
    Ok(total.ceil() as u64)
}

async fn of_list(objects: Objects<'_>, kind: &Kind, list: &str) -> Result<f64, Error> {
    if !walk::is_used(objects, kind).await? {
        return Ok(1.0);
    }
    let Some(page) = objects.page(list, &Bounds::default()).await? else { return Ok(1.0) };
    let for_each = Objects::reads_to_expand(kind, &page.objects) as f64 / page.objects.len().max(1) as f64;
    let count = match walk::times(kind, &page).filter(|_| page.has_more) {
        Some(times) => count(objects, kind, list, times, page.objects.len()).await?,
        None => page.objects.len() as f64,
    };
    Ok((count / PAGE_SIZE as f64).ceil().max(1.0) + count * for_each)
}

/// Looks four times as far back each time, until the list has ended, and then closes in on its end.
async fn count(
    objects: Objects<'_>,
    kind: &Kind,
    list: &str,
    (newest, mut reached): (i64, i64),
    size: usize,
) -> Result<f64, Error> {
    let (mut count, mut a_second) = (size as f64, size as f64 / (newest - reached).max(1) as f64);
    // A time before which less than a page was created, and how many that were.
    let mut end: Option<(i64, usize)> = None;
    let in_doubt =
        |end: Option<(i64, usize)>, reached: i64, a_second| end.map(|(at, _)| (reached - at).max(0) as f64 * a_second);
    for _ in 0..SAMPLES_MAX {
        if in_doubt(end, reached, a_second).is_some_and(|it| it < count / 5.0 + size as f64) {
            break;
        }
        let before =
            end.map_or((newest - (newest - reached).max(1) * 4).max(FIRST_SECOND), |(at, _)| at.midpoint(reached));
        let Some(page) = objects.page(list, &Bounds { before: Some(before), ..Bounds::default() }).await? else {
            break;
        };
        match walk::times(kind, &page).filter(|(_, last)| page.has_more && *last < before) {
            Some((_, last)) => {
                let there = page.objects.len() as f64 / (before - last) as f64;
                count += (reached - before).max(0) as f64 * (a_second * there).sqrt() + page.objects.len() as f64;
                (reached, a_second) = (last, there);
            }
            None => end = Some((before, page.objects.len())),
        }
    }
    Ok(count + in_doubt(end, reached, a_second).unwrap_or(0.0) / 2.0 + end.map_or(0, |(_, rest)| rest) as f64)
}
