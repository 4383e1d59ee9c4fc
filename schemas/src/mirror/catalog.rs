//! The kinds of object in `stripe.toml`.

use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Deserialize;

use super::columns::{self, Column};
use crate::names::suggest;

/// The table of the objects whose kind is not in the catalog.
pub const OTHER_OBJECTS: &str = "other_objects";

pub static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| {
    let kinds: IndexMap<String, Kind> = toml::from_str(include_str!("stripe.toml")).expect("the catalog is valid");
    kinds.into_iter().map(|(table, kind)| Kind { table, ..kind }).collect()
});

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kind {
    #[serde(skip)]
    pub table: String,
    /// The value of its member `object`.
    pub object: String,
    /// What its events' types begin with. Default: `object`.
    events: Option<String>,
    /// The member that identifies it. Default: `id`.
    id: Option<String>,
    /// The member that its lists are sorted by. Default: `created`.
    created: Option<String>,
    /// Together they hold every object of the kind; with `each` or `is_summary`, every customer.
    pub lists: Vec<String>,
    /// Each customer's own list of them.
    pub each: Option<Sublist>,
    /// The path of one more, which is in no list. The kind then belongs to the platform, whoever announces it.
    pub own: Option<String>,
    /// While this list is empty there are none, which saves a read for each customer.
    pub only_with: Option<String>,
    /// The path of one. Default: that of the first list, and the ID.
    fetch: Option<String>,
    fetch_of_customer: Option<String>,
    /// Its lists cannot be filtered by time.
    #[serde(default)]
    pub is_undated: bool,
    /// Its event `deleted` means that it is gone.
    #[serde(default)]
    is_deletable: bool,
    /// People may choose its IDs, so two accounts can have the same.
    #[serde(default)]
    pub has_chosen_ids: bool,
    /// It can change with no event.
    #[serde(default)]
    pub is_silent: bool,
    /// It is nothing but its child's list, for one customer.
    #[serde(default)]
    pub is_summary: bool,
    #[serde(default, deserialize_with = "columns::read")]
    pub columns: Vec<Column>,
    pub child: Option<Child>,
}

/// A list that belongs to an object.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sublist {
    pub list: String,
    /// The member that holds its beginning.
    pub member: Option<String>,
}

/// A list inside an object, with a table of its own.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Child {
    pub table: String,
    /// The column with the parent's ID.
    pub parent: String,
    pub member: String,
    pub list: String,
    /// No webhook has it.
    #[serde(default)]
    pub is_left_out: bool,
    #[serde(deserialize_with = "columns::read")]
    pub columns: Vec<Column>,
}

impl Kind {
    /// By its table's name, or its child's. The error names the nearest.
    pub fn named(name: &str) -> Result<&'static Self, String> {
        let found = KINDS.iter().find(|kind| kind.tables().any(|it| it.eq_ignore_ascii_case(name.trim())));
        found.ok_or_else(|| {
            format!("there is no kind \"{name}\"; {}", suggest(name, KINDS.iter().flat_map(Self::tables)))
        })
    }

    pub fn of_object(object: &str) -> Option<&'static Self> {
        KINDS.iter().find(|kind| kind.object == object)
    }

    pub fn tables(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.table).chain(self.child.iter().map(|child| &child.table))
    }

    pub fn id_member(&self) -> &str {
        self.id.as_deref().unwrap_or("id")
    }

    pub fn created_member(&self) -> &str {
        self.created.as_deref().unwrap_or("created")
    }

    pub fn snapshot_type(&self) -> String {
        self.event_type("snapshot")
    }

    /// Stripe's own type where it has one. A sandbox can lose any object, so the others have one of ours.
    pub fn deletion_type(&self) -> String {
        self.event_type(if self.is_deletable { "deleted" } else { "gone" })
    }

    /// With `{id}`, and perhaps `{customer}`.
    pub fn fetch_path(&self, has_customer: bool) -> String {
        let given = self.fetch_of_customer.clone().filter(|_| has_customer).or(self.fetch.clone());
        given.unwrap_or_else(|| format!("{}/{{id}}", self.lists[0].split('?').next().unwrap_or_default()))
    }

    fn event_type(&self, last_word: &str) -> String {
        format!("{}.{last_word}", self.events.as_ref().unwrap_or(&self.object))
    }
}
