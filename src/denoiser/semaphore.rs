//! A fair semaphore, which bounds how many callers hold a workspace at once.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

#[derive(Default)]
pub(super) struct Semaphore {
    counts: Mutex<Counts>,
    changed: Condvar,
}

#[derive(Default)]
struct Counts {
    held: usize,
    /// Callers that have joined the queue, and those of them that have left it.
    queued: u64,
    admitted: u64,
}

/// The right to a workspace, given back on drop.
pub(super) struct Permit<'a>(&'a Semaphore);

impl Semaphore {
    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until those who came first have their permits, and fewer than `capacity` are held.
    ///
    /// A rayon worker never waits: it may have a task of a holder further down its stack.
    pub fn acquire(&self, capacity: usize) -> Permit<'_> {
        let mut counts = self.counts();
        if rayon::current_thread_index().is_none() {
            let place = counts.queued;
            counts.queued += 1;
            let waited = self.changed.wait_while(counts, |counts| counts.admitted < place || counts.held >= capacity);
            counts = waited.unwrap_or_else(PoisonError::into_inner);
            counts.admitted += 1;
            if counts.admitted < counts.queued {
                self.changed.notify_all();
            }
        }
        counts.held += 1;
        Permit(self)
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.counts().held -= 1;
        self.0.changed.notify_all();
    }
}

#[cfg(test)]
impl Semaphore {
    /// Returns once this many callers are kept waiting.
    pub fn await_queue(&self, length: u64) {
        let waiting = |counts: MutexGuard<Counts>| counts.queued - counts.admitted;
        while waiting(self.counts()) < length {
            std::thread::yield_now();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn callers_enter_in_the_order_of_their_coming() {
        let (semaphore, order) = (&Semaphore::default(), Mutex::new(Vec::new()));
        let pass = &|caller| {
            let _permit = semaphore.acquire(1);
            order.lock().unwrap().push(caller);
        };
        std::thread::scope(|scope| {
            let permit = semaphore.acquire(1);
            for caller in 1..=4 {
                scope.spawn(move || pass(caller));
                semaphore.await_queue(caller);
            }
            drop(permit);
            pass(5);
        });
        assert_eq!(order.into_inner().unwrap(), [1, 2, 3, 4, 5]);
    }
}
