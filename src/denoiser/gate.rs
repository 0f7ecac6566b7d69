//! A bound on how many callers hold a workspace at once.

use std::sync::{Condvar, Mutex, PoisonError};

#[derive(Default)]
pub(super) struct Gate {
    inside: Mutex<usize>,
    left: Condvar,
}

/// A place inside the gate, given up on drop.
pub(super) struct Turn<'a>(&'a Gate);

impl Gate {
    /// Waits until fewer than `capacity` callers are inside.
    ///
    /// A rayon worker never waits: it may have a task of a caller inside further down its stack.
    pub fn enter(&self, capacity: usize) -> Turn<'_> {
        let may_wait = rayon::current_thread_index().is_none();
        let inside = self.inside.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = self.left.wait_while(inside, |inside| may_wait && *inside >= capacity);
        *waited.unwrap_or_else(PoisonError::into_inner) += 1;
        Turn(self)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        *self.0.inside.lock().unwrap_or_else(PoisonError::into_inner) -= 1;
        self.0.left.notify_all();
    }
}
