//! `[consumers.<name>.mirrors.<name>]`: all of a Stripe account in tables.

use std::num::NonZeroU16;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{OneOrMany, Place, Span};
use crate::mirror::{KINDS, Kind};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mirror {
    /// The Stripe source whose objects it keeps.
    pub source: String,
    /// The tables to keep, such as `customers` and `subscriptions`. Default: all.
    pub objects: Option<OneOrMany<String>>,
    /// How often the reconciler compares it with Stripe, and refreshes what changes with no event. Each time costs
    /// about as many reads as a backfill. Default: never.
    pub verify_every: Option<Span>,
    #[serde(skip)]
    pub place: Place,
    /// Its source's tenants hold their own secrets, so each key has a column `tenant`.
    #[serde(skip)]
    pub is_by_tenant: bool,
}

impl Mirror {
    /// It writes whole objects, so a larger batch would take much more memory and gain little.
    pub(super) const BATCH_SIZE_MAX: NonZeroU16 = NonZeroU16::new(250).unwrap();

    pub fn kinds(&self) -> Vec<&'static Kind> {
        let is_named = |kind: &Kind, name: &String| Kind::named(name).is_ok_and(|it| it.table == kind.table);
        KINDS
            .iter()
            .filter(|kind| self.objects.as_ref().is_none_or(|all| all.iter().any(|it| is_named(kind, it))))
            .collect()
    }
}
