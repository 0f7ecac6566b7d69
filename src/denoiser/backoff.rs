//! When to try again what has failed: exponential back-off, counted in pictures, a bounded number of times.

/// With waits of 0, 1, 3 and so on, the last comes 255 pictures after the fault.
pub(super) const RETRIES: u32 = 8;

/// After this many pictures in a row at full strength, a fault is a new accident and gets all the retries again.
pub(super) const FORGIVEN_AFTER: u32 = 256;

#[derive(Default)]
pub(super) struct Backoff {
    retries: u32,
    /// Pictures that pass before the next retry.
    wait: u32,
    sound_pictures: u32,
}

impl Backoff {
    /// For a fault that was met just now, with no picture under way: the first does not try again.
    pub fn after_one_picture() -> Self {
        Self { wait: 1, ..Self::default() }
    }

    /// Counts a picture that begins, and says whether to try again first.
    pub fn is_due(&mut self, degraded: bool) -> bool {
        self.sound_pictures = if degraded { 0 } else { self.sound_pictures + 1 };
        if self.sound_pictures == FORGIVEN_AFTER {
            *self = Self::default();
        }
        if !degraded || self.retries == RETRIES {
            return false;
        }
        if self.wait > 0 {
            self.wait -= 1;
            return false;
        }
        self.retries += 1;
        self.wait = (1 << self.retries) - 1;
        true
    }
}
