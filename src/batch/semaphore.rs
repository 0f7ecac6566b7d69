//! A bound on the pixels that a batch holds at once, and the memory that its photos hand on to each other.

use std::sync::{Condvar, Mutex, PoisonError};

use super::lock;

/// The two picture-sized buffers of a photo.
#[derive(Default)]
pub struct Buffers {
    pub counts: Vec<u16>,
    pub pixels: Vec<u16>,
}

#[derive(Default)]
struct State {
    held: usize,
    /// Each with the pixels of the photo that it served.
    spare: Vec<(usize, Buffers)>,
}

pub struct PixelSemaphore {
    most_pixels: usize,
    state: Mutex<State>,
    freed: Condvar,
    /// Held by whoever is next, so that small photos cannot pass a large one for ever.
    turnstile: Mutex<()>,
}

/// A photo's share of the pixels, given back on drop with whatever is in `buffers`.
pub struct Permit<'a> {
    semaphore: &'a PixelSemaphore,
    pixels: usize,
    pub buffers: Buffers,
}

impl PixelSemaphore {
    pub fn new(most_pixels: usize) -> Self {
        Self { most_pixels, state: Mutex::default(), freed: Condvar::new(), turnstile: Mutex::new(()) }
    }

    /// Waits until the photo fits, or is alone.
    pub fn acquire(&self, pixels: usize) -> Permit<'_> {
        let _next = lock(&self.turnstile);
        let state = lock(&self.state);
        let is_full = |state: &mut State| state.held > 0 && state.held + pixels > self.most_pixels;
        let mut state = self.freed.wait_while(state, is_full).unwrap_or_else(PoisonError::into_inner);
        state.held += pixels;
        state.spare.retain(|(served, _)| served.abs_diff(pixels) <= pixels / 2);
        Permit { semaphore: self, pixels, buffers: state.spare.pop().unwrap_or_default().1 }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.semaphore.state);
        state.held -= self.pixels;
        state.spare.push((self.pixels, std::mem::take(&mut self.buffers)));
        self.semaphore.freed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[test]
    fn photos_share_memory_up_to_its_bound_and_a_larger_one_goes_alone() {
        let (semaphore, inside) = (PixelSemaphore::new(10), AtomicUsize::new(0));
        std::thread::scope(|scope| {
            for pixels in [4, 4, 4, 25, 6, 25] {
                let (semaphore, inside) = (&semaphore, &inside);
                scope.spawn(move || {
                    for _ in 0..200 {
                        let _permit = semaphore.acquire(pixels);
                        let others = inside.fetch_add(pixels, SeqCst);
                        assert!(others == 0 || others + pixels <= 10);
                        std::thread::yield_now();
                        inside.fetch_sub(pixels, SeqCst);
                    }
                });
            }
        });
    }

    #[test]
    fn memory_passes_to_a_photo_of_like_size_and_is_freed_for_another() {
        let semaphore = PixelSemaphore::new(1000);
        semaphore.acquire(100).buffers.pixels = vec![0; 300];
        assert_eq!(semaphore.acquire(110).buffers.pixels.len(), 300);
        assert_eq!(semaphore.acquire(10).buffers.pixels.capacity(), 0);
    }
}
