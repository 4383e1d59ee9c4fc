//! Which connections are waiting for their sender, and since when. When connections or bytes run short, the one that
//! has waited longest is closed, so senders that stall cannot shut out those that do not.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

/// Every sender has this long, whatever the pressure.
pub const GRACE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Slots {
    /// By ticket, and so by age.
    waiting: Mutex<BTreeMap<u64, Waiting>>,
    tickets: AtomicU64,
}

struct Waiting {
    since: Instant,
    holds_body: bool,
    closed: CancellationToken,
}

/// One connection's slot.
pub struct Slot {
    slots: Arc<Slots>,
    ticket: AtomicU64,
    pub closed: CancellationToken,
}

impl Slots {
    pub fn take(self: &Arc<Self>) -> Slot {
        let slot = Slot { slots: self.clone(), ticket: AtomicU64::new(u64::MAX), closed: CancellationToken::new() };
        slot.await_request();
        slot
    }

    pub fn free_a_connection(&self) {
        self.close_oldest(|_| true);
    }

    /// Gives whether there was any, even if it is still within its grace.
    fn close_oldest(&self, fits: impl Fn(&Waiting) -> bool) -> bool {
        let mut waiting = self.waiting();
        let Some((&ticket, oldest)) = waiting.iter().find(|(_, it)| fits(it)) else { return false };
        if oldest.since.elapsed() >= GRACE {
            oldest.closed.cancel();
            waiting.remove(&ticket);
        }
        true
    }

    fn waiting(&self) -> MutexGuard<'_, BTreeMap<u64, Waiting>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Slot {
    pub fn await_request(&self) {
        self.wait(false);
    }

    /// It holds part of a body. Its time counts anew, as it may have been idle for long before this request.
    pub fn await_rest_of_body(&self) {
        self.wait(true);
    }

    /// The next move is ours.
    pub fn stop_waiting(&self) {
        self.slots.waiting().remove(&self.ticket.load(Ordering::Relaxed));
    }

    /// Closes the oldest unfinished upload. Gives whether to wait for bytes is of any use.
    pub fn free_bytes(&self) -> bool {
        self.slots.close_oldest(|it| it.holds_body && it.closed != self.closed)
    }

    fn wait(&self, holds_body: bool) {
        let (mut waiting, ticket) = (self.slots.waiting(), self.slots.tickets.fetch_add(1, Ordering::Relaxed));
        waiting.remove(&self.ticket.swap(ticket, Ordering::Relaxed));
        waiting.insert(ticket, Waiting { since: Instant::now(), holds_body, closed: self.closed.clone() });
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.stop_waiting();
    }
}
