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

pub struct Room {
    most_pixels: usize,
    state: Mutex<State>,
    freed: Condvar,
    /// Held by whoever is next, so that small photos cannot pass a large one for ever.
    door: Mutex<()>,
}

/// A photo's share of the room, given back on drop with whatever is in `buffers`.
pub struct Place<'a> {
    room: &'a Room,
    pixels: usize,
    pub buffers: Buffers,
}

impl Room {
    pub fn new(most_pixels: usize) -> Self {
        Self { most_pixels, state: Mutex::default(), freed: Condvar::new(), door: Mutex::new(()) }
    }

    /// Waits until the photo fits, or is alone.
    pub fn enter(&self, pixels: usize) -> Place<'_> {
        let _next = lock(&self.door);
        let state = lock(&self.state);
        let is_full = |state: &mut State| state.held > 0 && state.held + pixels > self.most_pixels;
        let mut state = self.freed.wait_while(state, is_full).unwrap_or_else(PoisonError::into_inner);
        state.held += pixels;
        state.spare.retain(|(served, _)| served.abs_diff(pixels) <= pixels / 2);
        Place { room: self, pixels, buffers: state.spare.pop().unwrap_or_default().1 }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.room.state);
        state.held -= self.pixels;
        state.spare.push((self.pixels, std::mem::take(&mut self.buffers)));
        self.room.freed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[test]
    fn photos_share_the_room_up_to_its_bound_and_a_larger_one_goes_alone() {
        let (room, inside) = (Room::new(10), AtomicUsize::new(0));
        std::thread::scope(|scope| {
            for pixels in [4, 4, 4, 25, 6, 25] {
                let (room, inside) = (&room, &inside);
                scope.spawn(move || {
                    for _ in 0..200 {
                        let _place = room.enter(pixels);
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
        let room = Room::new(1000);
        room.enter(100).buffers.pixels = vec![0; 300];
        assert_eq!(room.enter(110).buffers.pixels.len(), 300);
        assert_eq!(room.enter(10).buffers.pixels.capacity(), 0);
    }
}
