//! What came of a replay or a discard, and what is still held.

use anyhow::Result;
use futures_util::future::join_all;
use hookonce_schemas::names::grouped;
use maud::html;

use super::change::Made;
use super::held;
use super::layout::{Page, badge, search_link};
use super::visit::Visit;
use crate::admin::{Filter, ListCauses};

pub(super) async fn page(visit: &Visit<'_>) -> Result<Page> {
    let made: Made = visit.read()?;
    let records = Vec::from_iter(made.records().take(visit.admin.config().consumers.len()));
    records.iter().try_for_each(|it| visit.user.may(it))?;
    let all = ListCauses { filter: Filter::default() };
    let (results, held) = tokio::join!(join_all(records.iter().map(|it| visit.run(it))), held::by_cause(visit, &all));
    let body = html! {
        @if records.is_empty() { p.notice { "Nothing was changed." } }
        @for (record, result) in records.iter().zip(&results) {
            @match result {
                Err(error) => (visit.errors([format!("{error:#}")])),
                Ok(counts) if counts.is_empty() => p.notice { "What came of this change in " (record.consumer) " was not recorded." },
                Ok(counts) => section.card {
                    h3 { "In " (record.consumer) ", as it stands now" }
                    @for (outcome, count) in counts { p { b { (grouped(count)) } " " (badge(outcome)) } }
                    @if counts.contains_key("under way") {
                        p.quiet { "The team's consumer has yet to try some. If it is stopped, they wait for it." }
                        p.actions { a.button href="" { "Reload" } }
                    }
                },
            }
        }
        (made.left_alone())
        @for id in &made.id { p { "See " (search_link(id)) "." } }
        h2 { "Held, by cause" }
        (held?)
    };
    Ok(Page::new("/held", "Result", body))
}
