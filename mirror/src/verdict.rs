//! What a comparison with Stripe found. Pure.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// So many are named. All are counted.
const DIFFERENCES_MAX: usize = 1000;

#[derive(Debug, Default, Serialize)]
pub struct Verdict {
    pub consumer: String,
    pub mirror: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    /// Why this tenant could not be compared. The others still are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// By table. An object's items and lines count with it.
    pub tables: BTreeMap<String, Tally>,
    pub differences: Vec<Difference>,
    pub skipped: Vec<Skipped>,
    /// Connected accounts that have rows, and are not in `api.accounts`.
    pub other_accounts: Vec<String>,
    pub reads: u64,
}

#[derive(Debug, Default, Serialize)]
pub struct Tally {
    pub compared: u64,
    pub missing: u64,
    pub different: u64,
    pub deleted: u64,
    pub repaired: u64,
    /// Each time that Stripe was asked, their row had a still newer event.
    pub changing: u64,
    /// Their rows have the shape of another API version, so only their typed columns were compared.
    pub of_other_version: u64,
}

#[derive(Debug, Serialize)]
pub struct Difference {
    pub table: String,
    pub account: String,
    pub id: String,
    #[serde(flatten)]
    pub problem: Problem,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case", tag = "problem", content = "in")]
pub enum Problem {
    Missing,
    /// The names of columns, of members of `raw`, and of a child's table.
    Different(Vec<String>),
    Deleted,
}

/// A kind that Stripe would not give.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub table: String,
    pub account: String,
    pub why: String,
}

impl Verdict {
    pub(crate) fn tally(&mut self, table: &str) -> &mut Tally {
        self.tables.entry(table.to_owned()).or_default()
    }

    pub(crate) fn add(&mut self, difference: Difference) {
        let tally = self.tally(&difference.table);
        *match difference.problem {
            Problem::Missing => &mut tally.missing,
            Problem::Different(_) => &mut tally.different,
            Problem::Deleted => &mut tally.deleted,
        } += 1;
        if self.differences.len() < DIFFERENCES_MAX {
            self.differences.push(difference);
        }
    }

    pub fn sum(&self, count: impl Fn(&Tally) -> u64) -> u64 {
        self.tables.values().map(count).sum()
    }

    pub fn found(&self) -> u64 {
        self.sum(|it| it.missing + it.different + it.deleted)
    }

    /// Something could not be compared.
    pub fn is_partial(&self) -> bool {
        self.error.is_some()
            || !self.skipped.is_empty()
            || !self.other_accounts.is_empty()
            || self.sum(|it| it.changing) > 0
    }

    pub fn left_wrong(&self) -> u64 {
        self.found() - self.sum(|it| it.repaired)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => f.write_str("missing"),
            Self::Different(parts) => write!(f, "different in {}", parts.join(", ")),
            Self::Deleted => f.write_str("deleted at Stripe"),
        }
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let of = if self.account.is_empty() { "" } else { " of " };
        write!(f, "skipped {}{of}{}: {}", self.table, self.account, self.why)
    }
}
