//! Who did what.

use anyhow::Result;
use maud::html;

use super::layout::{Page, ago, number, search_link};
use super::visit::{Visit, by_team};
use crate::admin::ListRecords;
use crate::api::query;

const RECORDS_SHOWN: u16 = 200;

pub(super) async fn page(visit: Visit<'_>) -> Result<Page> {
    let asked: ListRecords = query::read(visit.query)?;
    visit.user.may(&asked)?;
    let limit = asked.limit.or(Some(RECORDS_SHOWN));
    let of_team = |name| async move { visit.user.run(&ListRecords { consumers: vec![name], limit }).await };
    let (mut records, errors) = by_team(visit, &asked.consumers, of_team).await;
    records.sort_by_key(|record| std::cmp::Reverse(record.done_at));
    let body = html! {
        (errors)
        @if records.is_empty() { p.notice { "Nobody has replayed or discarded anything." } } @else {
            div.card.scroll { table {
                tr { @for name in ["When", "Who", "Did", "Count", "Team", "Selection", "First event"] { th { (name) } } }
                @for it in &records {
                    tr {
                        td { (ago(it.done_at)) } td { (it.actor) } td { (it.action) } td { (number(it.count)) } td { (it.consumer) }
                        td { code { (it.selection) } } td { @if let Some(id) = it.event_ids.first() { (search_link(id)) } }
                    }
                }
            } }
        }
    };
    Ok(Page::new("/history", "History", body))
}
