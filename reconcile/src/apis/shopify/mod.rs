//! Shopify keeps no log of events, so the objects that changed are listed, and published as snapshots: by `rest` for
//! one shop, and by `graphql` for tenants, since a new public app may use nothing else.

pub mod graphql;
pub mod rest;
mod shop;
