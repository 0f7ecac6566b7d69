//! A fair semaphore, which bounds how many callers hold a workspace at once.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::ThreadId;
use std::time::Duration;

#[derive(Default)]
pub(super) struct Semaphore {
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    /// Those who hold a workspace, and then those who wait for one.
    callers: VecDeque<Caller>,
    tickets: u64,
}

struct Caller {
    ticket: u64,
    thread: ThreadId,
    is_admitted: bool,
}

/// A place in the queue, and after the wait the right to a workspace. Either is given back on drop.
pub(super) struct Permit<'a> {
    semaphore: &'a Semaphore,
    ticket: u64,
}

impl Semaphore {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until fewer than `capacity` of those who came first are left.
    pub fn acquire(&self, capacity: usize) -> Permit<'_> {
        let permit = self.join();
        while !permit.wait(capacity, Duration::MAX) {}
        permit
    }

    /// Takes a place in the queue. Two callers are admitted at once, since they could be waiting for themselves: a rayon
    /// worker, which may have a task of a holder further down its stack, and a progress callback of one who is here.
    pub fn join(&self) -> Permit<'_> {
        let (mut queue, thread) = (self.queue(), std::thread::current().id());
        let is_admitted =
            rayon::current_thread_index().is_some() || queue.callers.iter().any(|caller| caller.thread == thread);
        queue.tickets += 1;
        let (ticket, place) = (queue.tickets, if is_admitted { 0 } else { queue.callers.len() });
        queue.callers.insert(place, Caller { ticket, thread, is_admitted });
        Permit { semaphore: self, ticket }
    }
}

impl Permit<'_> {
    /// Waits for at most this long, and says whether its turn has come.
    pub fn wait(&self, capacity: usize, patience: Duration) -> bool {
        let must_wait = |queue: &mut Queue| {
            let own = queue.callers.iter_mut().enumerate().find(|(_, caller)| caller.ticket == self.ticket);
            let (place, caller) = own.expect("a permit is in the queue until it is dropped");
            caller.is_admitted |= place < capacity;
            !caller.is_admitted
        };
        let waited = self.semaphore.changed.wait_timeout_while(self.semaphore.queue(), patience, must_wait);
        !must_wait(&mut waited.unwrap_or_else(PoisonError::into_inner).0)
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.semaphore.queue().callers.retain(|caller| caller.ticket != self.ticket);
        self.semaphore.changed.notify_all();
    }
}

#[cfg(test)]
impl Semaphore {
    /// Returns once this many callers are kept waiting.
    pub fn await_queue(&self, length: usize) {
        while self.queue().callers.iter().filter(|caller| !caller.is_admitted).count() < length {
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
