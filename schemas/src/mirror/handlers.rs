//! The ordinary upserts that a mirror stands for, one for each table.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::catalog::{Child, KINDS, Kind, OTHER_OBJECTS};
use super::columns::{Column, shaped};
use crate::config::{Condition, Conditions, Handler, Mirror};
use crate::selector::{Part, Selector};
use crate::value::Shape;

const OBJECT: &str = "$.data.object";
const ITEM: &str = "item:$";

/// Each is named as its table is, and no other handler's name has a dot.
pub fn is_its_handler(name: &str) -> bool {
    name.contains('.')
}

pub fn expand(schema: &str, mirror: &Mirror) -> IndexMap<String, Handler> {
    let draft = |table: &str, more: Value| {
        // An upcoming invoice is only a preview.
        let mut written = json!({ "source": mirror.source, "types": "!invoice.upcoming" });
        written["upsert"] = json!({ "table": format!("\"{schema}\".{table}"), "key": ["account", "id"] });
        for (key, value) in more.as_object().into_iter().flatten() {
            *(if key == "for_each" { &mut written[key] } else { &mut written["upsert"][key] }) = value.clone();
        }
        let handler: Handler = serde_json::from_value(written).expect("the draft is a handler");
        Handler { place: mirror.place.clone(), ..handler }
    };
    let mut all = Vec::new();
    for kind in mirror.kinds() {
        all.push((kind.table.as_str(), of_kind(kind, draft(&kind.table, json!({})))));
        if let Some(child) = &kind.child {
            let more = json!({
                "for_each": format!("{OBJECT}.{}.data[*]", child.member), "key": ["account", child.parent, "id"],
                "parent": ["account", child.parent], "delete_on": kind.deletion_type(),
            });
            all.push((&child.table, of_child(kind, child, draft(&child.table, more))));
        }
    }
    if mirror.objects.is_none() {
        all.push((OTHER_OBJECTS, of_others(draft(OTHER_OBJECTS, json!({ "key": ["account", "object", "id"] })))));
    }
    all.iter_mut().filter(|_| mirror.is_by_tenant).for_each(|(_, handler)| add_tenant(handler));
    all.into_iter().map(|(table, handler)| (format!("{schema}.{table}"), handler)).collect()
}

fn add_tenant(handler: &mut Handler) {
    handler.fields.insert("tenant".to_owned(), Selector::Envelope(Part::Tenant));
    let Some(upsert) = &mut handler.upsert else { return };
    for key in upsert.parent.iter_mut().chain([&mut upsert.key]) {
        key.0.insert(0, "tenant".to_owned());
    }
}

fn of_kind(kind: &Kind, draft: Handler) -> Handler {
    let deleted = fits(Selector::Envelope(Part::Type), [kind.deletion_type()]);
    let mut fields = fields(OBJECT, kind.id_member(), deleted, &kind.columns);
    if kind.own.is_some() {
        fields["account"] = own_account();
    }
    Handler { fields, when: is_of(kind).into_iter().collect(), ..draft }
}

fn of_child(kind: &Kind, child: &Child, mut draft: Handler) -> Handler {
    let mut fields = fields(ITEM, "id", Selector::Const("false".to_owned()), &child.columns);
    fields.insert(child.parent.clone(), text(kind.id_member()));
    let has_list = (shaped(Shape::List, &format!("{OBJECT}.{}.data", child.member)), Condition::Present(true));
    let has_more = fits(shaped(Shape::Boolean, &format!("{OBJECT}.{}.has_more", child.member)), ["true".to_owned()]);
    if let Some(upsert) = &mut draft.upsert {
        upsert.is_whole_when = Conditions::from_iter([has_list.clone(), (has_more, is("false"))]);
    }
    let when = is_of(kind).into_iter().chain(Some(has_list).filter(|_| !child.is_left_out)).collect();
    Handler { fields, when, ..draft }
}

fn of_others(draft: Handler) -> Handler {
    let mut fields = fields(OBJECT, "id", fits(Selector::Envelope(Part::Type), ["*.deleted".to_owned()]), &[]);
    fields.insert("object".to_owned(), text("object"));
    let is_known = fits(text("object"), KINDS.iter().map(|kind| kind.object.clone()));
    let has = |member| (text(member), Condition::Present(true));
    Handler { fields, when: Conditions::from_iter([(is_known, is("false")), has("object"), has("id")]), ..draft }
}

fn fields(root: &str, id_member: &str, deleted: Selector, columns: &[Column]) -> IndexMap<String, Selector> {
    let optional = |selector| Selector::Optional(Box::new(selector));
    let shared = [
        ("account", Selector::First(vec![Selector::Envelope(Part::Account), own_account()])),
        ("id", shaped(Shape::Text, &format!("{root}.{id_member}"))),
        ("deleted", deleted),
        ("synced_at", Selector::Envelope(Part::Time)),
        ("api_version", optional(shaped(Shape::Text, "$.api_version"))),
        ("raw", shaped(Shape::Any, root)),
    ];
    let typed = columns.iter().map(|column| (column.name.as_str(), optional(column.selector(root, OBJECT))));
    typed.chain(shared).map(|(name, selector)| (name.to_owned(), selector)).collect()
}

/// By the object and not by the type, since `charge.dispute.created` holds no charge.
fn is_of(kind: &Kind) -> [(Selector, Condition); 2] {
    [(text("object"), is(&kind.object)), (text(kind.id_member()), Condition::Present(true))]
}

/// A key cannot be NULL.
fn own_account() -> Selector {
    Selector::Const("\"\"".to_owned())
}

fn text(member: &str) -> Selector {
    shaped(Shape::Text, &format!("{OBJECT}.{member}"))
}

fn is(value: &str) -> Condition {
    Condition::OneOf(vec![(value.to_owned(), false)])
}

fn fits(selector: Selector, globs: impl IntoIterator<Item = String>) -> Selector {
    Selector::Fits(Box::new(selector), globs.into_iter().collect())
}
