//! Whether one role of a process can do its work, for `/readyz` and the log.

use std::sync::{Arc, Mutex, PoisonError};

#[derive(Debug, Clone)]
pub struct Health {
    role: String,
    trouble: Arc<Mutex<Option<String>>>,
}

impl Health {
    pub fn starting(role: impl Into<String>) -> Self {
        Self { role: role.into(), trouble: Arc::new(Mutex::new(Some("starting".to_owned()))) }
    }

    pub fn role(&self) -> &str {
        &self.role
    }

    pub fn ready(&self) {
        if self.set(None).is_some() {
            tracing::info!(role = self.role, "ready");
        }
    }

    /// Logs a cause once, however often it is met in a row.
    pub fn failing(&self, cause: impl std::fmt::Display) {
        let cause = cause.to_string();
        if self.set(Some(cause.clone())).as_ref() != Some(&cause) {
            tracing::error!(role = self.role, "not ready: {cause}");
        }
    }

    pub fn trouble(&self) -> Option<String> {
        let trouble = self.trouble.lock().unwrap_or_else(PoisonError::into_inner);
        trouble.as_ref().map(|cause| format!("{}: {cause}", self.role))
    }

    fn set(&self, trouble: Option<String>) -> Option<String> {
        std::mem::replace(&mut self.trouble.lock().unwrap_or_else(PoisonError::into_inner), trouble)
    }
}
