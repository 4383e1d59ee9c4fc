//! Whether a worker is getting anywhere. One that is not is unready, and says what it is waiting for.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Well above the time of a batch, and of any wait that ends by itself.
pub const STALLED_AFTER: Duration = Duration::from_secs(15);

pub struct Pulse(Mutex<(Instant, String)>);

impl Pulse {
    pub fn new() -> Self {
        Self(Mutex::new((Instant::now(), String::new())))
    }

    /// Something was committed, found to need no work, or reported as a fault.
    pub fn beat(&self) {
        self.lock().0 = Instant::now();
    }

    /// It finishes the sentence "no progress while …".
    pub fn doing(&self, what: &str) {
        what.clone_into(&mut self.lock().1);
    }

    pub fn stall(&self) -> Option<String> {
        let (beat_at, what) = &*self.lock();
        (beat_at.elapsed() > STALLED_AFTER)
            .then(|| format!("no progress for over {} s, while {what}", STALLED_AFTER.as_secs()))
    }

    fn lock(&self) -> MutexGuard<'_, (Instant, String)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
