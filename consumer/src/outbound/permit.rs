//! What a worker gives out before anything may be sent.

use std::sync::Arc;
use std::time::Instant;

use crate::model::program::Program;

/// The worker's word that its database has not been restored unnoticed, with the handlers that it runs.
#[derive(Clone)]
pub struct Permit {
    pub program: Arc<Program>,
    pub generation: Option<i64>,
    pub checked_at: Instant,
}
