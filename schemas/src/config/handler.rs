//! `[consumers.<name>.handlers.<name>]`: which events a handler takes, and what it does with them.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Call, Conditions, ForEach, Format, OneOrMany, Place, Span};
use crate::envelope::{OTHER_MODE_TYPE, Rank, Via};
use crate::names::{glob_matches, globs_overlap};
use crate::selector::{Part, Selector};

/// The state of an entity that has no row.
pub const NO_STATE: &str = "none";

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Handler {
    /// The source whose events it takes, or a list of them.
    pub source: OneOrMany<String>,
    /// The event types that it takes. A `*` stands for anything, and a leading `!` leaves a type out. Default: all, or
    /// with `states` those that have a transition.
    pub types: Option<OneOrMany<String>>,
    /// Conditions on the event. Each selector must equal a value, be one of a list, or be `{ present = true }`.
    #[serde(default)]
    #[schemars(extend("default" = {}))]
    pub when: Conditions,
    /// Named values of the event. They are the columns of `upsert`, the `:parameters` of `sql`, and the `{names}` and
    /// the body of `call`. A `task` gets them too.
    #[serde(default)]
    pub fields: IndexMap<String, Selector>,
    /// Keeps a row at its newest event's values.
    pub upsert: Option<Upsert>,
    /// One or more statements, written for one event. All take effect, or none.
    pub sql: Option<String>,
    /// The same as `sql`, from a file.
    #[serde(skip_serializing)]
    pub sql_file: Option<PathBuf>,
    /// A list in the event, such as `$.order.lines[*]`. `sql`, or an `upsert` that has a `parent`, runs for each item.
    pub for_each: Option<ForEach>,
    /// What becomes of the event when a statement changes nothing. Default: dead for `UPDATE`, and ok for the rest.
    pub on_no_rows: Option<OnNoRows>,
    /// An HTTP request that is sent after the commit, with an idempotency key.
    pub call: Option<Call>,
    /// The name under which your program has added a handler in Rust.
    pub rust: Option<String>,
    /// The name of a function in your own worker, which applies the event in its own transaction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// Whether `sql`, `call`, `task` and `rust` run for every distinct event, or only for the latest of its entity. Beside an
    /// `upsert`, give this or `once_per`. Default: every.
    pub apply: Option<Apply>,
    /// The thing whose events are ordered. Default: the upsert's key, or else `@entity`.
    pub entity: Option<OneOrMany<Selector>>,
    /// The number or the time that events are ordered by. Default: `@time`.
    pub version: Option<Selector>,
    /// Orders the events of one version by a field.
    pub tie_break: Option<TieBreak>,
    /// Names of fields. `sql`, `call`, `task` and `rust` run once for their values, however many events announce them.
    pub once_per: Option<OneOrMany<String>>,
    /// Handlers that name one scope share their once keys. Default: the handler's first name.
    pub once_scope: Option<String>,
    /// A `SELECT`. If it gives a row, the event is skipped.
    pub skip_if: Option<String>,
    /// A state machine on a column of the upsert's table.
    pub states: Option<States>,
    /// How long an event may wait before it is a dead letter.
    #[serde(default = "Handler::default_wait_for")]
    pub wait_for: Span,
    /// The handler's former name. It keeps that handler's record of events.
    #[serde(skip_serializing)]
    pub renamed_from: Option<String>,
    /// Accepts a change of `once_per`, `once_scope`, `entity` or `version`, or a source's new `tenants`. The start that was refused gives the text.
    #[serde(default, skip_serializing)]
    pub changed_from: OneOrMany<String>,
    #[serde(skip)]
    pub place: Place,
    /// Those of its sources that are known to have `tenants`.
    #[serde(skip)]
    pub sources_with_tenants: Vec<String>,
    /// What `rust` names. Only the consumer knows its type.
    #[serde(skip)]
    pub code: Option<Arc<dyn Any + Send + Sync>>,
}

impl Handler {
    pub fn takes(&self, source: &str, event_type: &str) -> bool {
        let fits = |pattern: &String| glob_matches(pattern, event_type);
        self.source.iter().any(|known| known == source)
            && event_type != OTHER_MODE_TYPE
            && !self.leaves_out(event_type)
            && match (self.wanted_types(), &self.states) {
                (Some(mut types), _) => types.any(fits),
                (None, Some(states)) => states.transitions.iter().any(|transition| transition.on.iter().any(fits)),
                (None, None) => true,
            }
    }

    /// Those of `types` without a `!`. `None` where the default holds.
    pub fn wanted_types(&self) -> Option<impl Iterator<Item = &String> + Clone> {
        let types = self.types.as_ref()?;
        let wanted = types.iter().filter(|glob| !glob.starts_with('!'));
        (types.is_empty() || wanted.clone().next().is_some()).then_some(wanted)
    }

    /// Whether a `!` in `types` covers this type, or all that this pattern fits.
    pub fn leaves_out(&self, event_type: &str) -> bool {
        let left_out = self.types.iter().flat_map(|types| types.iter()).filter_map(|glob| glob.strip_prefix('!'));
        left_out.into_iter().any(|glob| glob_matches(glob, event_type))
    }

    /// Whether `types` lets any event of this pattern in.
    pub fn may_take(&self, pattern: &str) -> bool {
        !self.leaves_out(pattern)
            && self.wanted_types().is_none_or(|mut it| it.any(|glob| globs_overlap(glob, pattern)))
    }

    /// Whether it has an effect other than the upsert.
    pub fn acts(&self) -> bool {
        self.sql.is_some()
            || self.sql_file.is_some()
            || self.call.is_some()
            || self.rust.is_some()
            || self.task.is_some()
    }

    /// A snapshot announces nothing, so it must not reach a handler that acts for each event.
    pub fn sees_snapshots(&self) -> bool {
        self.upsert.is_some() || self.once_per.is_some()
    }

    /// A backfill would make the delayed webhook of a handler that acts on the latest event stale, and its effect lost.
    pub fn sees_backfills(&self) -> bool {
        self.upsert.is_some() && self.states.is_none() && self.apply != Some(Apply::Latest)
    }

    /// Why it does not see a record that no webhook brought, whatever its type.
    pub fn why_blind_to(&self, via: Via, rank: Rank) -> Option<&'static str> {
        if via == Via::Backfill && !self.sees_backfills() {
            Some("a backfill reaches only upserts that have neither states nor apply = \"latest\"")
        } else if rank == Rank::Snapshot && !self.sees_snapshots() {
            Some("a snapshot reaches only handlers with an upsert or a once_per")
        } else {
            None
        }
    }

    /// A transition, like the effect of a once key, happens once, whatever announces it.
    pub fn acts_on_snapshots(&self) -> bool {
        self.once_per.is_some() || self.states.is_some() && self.apply == Some(Apply::Latest)
    }

    /// Whether two tenants can never write one row.
    pub fn keeps_tenants_rows_apart(&self) -> bool {
        self.upsert.as_ref().is_none_or(|it| it.entity_fields().iter().any(|name| self.is_the_tenant(name)))
    }

    /// Whether it takes a webhook of Shopify's that holds such an object, as `orders/paid` holds one of `orders`.
    pub fn takes_webhooks_of(&self, source: &str, kind: &str) -> bool {
        let usual = ["create", "update", "updated", "paid", "cancelled"].map(|action| format!("{kind}/{action}"));
        let holds_one = |topic: &&String| {
            let parts = topic.split_once('/').filter(|(of, _)| *of == kind);
            parts.is_some_and(|(_, action)| !["delete", "redact", "data_request", "snapshot"].contains(&action))
        };
        usual.iter().chain(self.wanted_types().into_iter().flatten().filter(holds_one)).any(|it| self.takes(source, it))
    }

    pub fn is_the_tenant(&self, field: &str) -> bool {
        self.fields.get(field) == Some(&Selector::Envelope(Part::Tenant))
    }

    pub fn call_format(&self) -> Format {
        match &self.call {
            Some(Call { format: Some(format), .. }) => *format,
            Some(Call { body: None, .. }) if self.fields.is_empty() => Format::Original,
            _ => Format::Json,
        }
    }

    /// Whether events of one entity are compared with each other.
    pub fn is_ordered(&self) -> bool {
        self.upsert.is_some() || self.apply == Some(Apply::Latest)
    }

    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        let transitions = self.states.iter().flat_map(|states| &states.transitions);
        let conditions = transitions.map(|transition| &transition.when).chain([&self.when]);
        let conditions = conditions.chain(self.upsert.iter().map(|upsert| &upsert.is_whole_when));
        conditions
            .flat_map(Conditions::selectors)
            .chain(self.fields.values())
            .chain(self.entity.iter().flat_map(|parts| parts.iter()))
            .chain(&self.version)
            .chain(self.for_each.iter().map(|each| &each.list))
    }

    fn default_wait_for() -> Span {
        Span::seconds(86_400)
    }
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Upsert {
    /// The table, as SQL would name it or as it is written.
    pub table: String,
    /// The fields that identify a row. The table needs a unique index on them.
    pub key: OneOrMany<String>,
    /// The event types that delete the row. A table with this may have no other upsert.
    #[serde(default)]
    pub delete_on: OneOrMany<String>,
    /// What happens when there is no row yet. With `wait`, your application makes the row, and the event waits for it.
    #[serde(default)]
    pub missing: Missing,
    /// A column that says how new a row is, until this handler has applied an event to it.
    pub adopt_version: Option<String>,
    // Keys that came after version 1 stay out of the handlers' fingerprint until they are used.
    /// Columns, each with an SQL expression over the `:fields`. It replaces a field of its name.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub set: IndexMap<String, String>,
    /// The same as `set`, for a new row only.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub on_insert: IndexMap<String, String>,
    /// With `for_each`: the fields of `key` that all the items' rows share. The parent's newest event replaces its
    /// rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<OneOrMany<String>>,
    /// A mirror's. Unless this holds, the event has only a part of the list: no row is removed, and the parent is fetched.
    #[serde(skip)]
    pub is_whole_when: Conditions,
}

impl Upsert {
    /// Those that name what is ordered, unless the handler has an `entity`.
    pub fn entity_fields(&self) -> &[String] {
        self.parent.as_ref().unwrap_or(&self.key)
    }

    pub fn computes(&self, column: &str) -> bool {
        self.set.contains_key(column) || self.on_insert.contains_key(column)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Missing {
    #[default]
    Insert,
    /// The application creates the row, and the event waits for it.
    Wait,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnNoRows {
    Ok,
    Wait,
    Dead,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Apply {
    Every,
    Latest,
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TieBreak {
    /// The name of one of `fields`.
    pub field: String,
    /// Its values from earliest to latest. Any other value comes before them all.
    pub order: Vec<String>,
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct States {
    /// The column that holds the state. No row, or NULL, is the state `none`.
    pub column: String,
    /// The moves that events may make.
    pub transitions: Vec<Transition>,
    /// Applies an early event at once, where it would wait for the ones before it.
    #[serde(default)]
    pub jump: bool,
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Transition {
    /// The event types that make this move. A `*` stands for anything.
    pub on: OneOrMany<String>,
    /// The states that it may move from.
    pub from: OneOrMany<String>,
    /// The state that it moves to.
    pub to: String,
    /// Conditions on the event, written like the handler's `when`.
    #[serde(default)]
    #[schemars(extend("default" = {}))]
    pub when: Conditions,
}
