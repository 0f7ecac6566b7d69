//! How far a batch has come.

use std::sync::Mutex;

use super::{Event, lock};

/// A file's share is counted in whole steps, so that a million of them add up to exactly all.
const STEPS: u16 = 10_000;

pub struct Progress<'a> {
    /// The steps of each file, and their sum.
    steps: Mutex<(Vec<u16>, u64)>,
    /// The files that are finished with, and all that need work.
    count: Mutex<(usize, usize)>,
    tell: &'a (dyn Fn(Event) + Sync),
}

impl<'a> Progress<'a> {
    pub fn new(tell: &'a (dyn Fn(Event) + Sync)) -> Self {
        Self { steps: Mutex::default(), count: Mutex::default(), tell }
    }

    /// Starts again, with this many files that need work.
    pub fn begin(&self, files: usize) {
        (*lock(&self.steps), *lock(&self.count)) = ((vec![0; files], 0), (0, files));
        if files > 0 {
            (self.tell)(Event::Count { done: 0, total: files });
        }
    }

    pub fn count_one(&self) {
        let (done, total) = &mut *lock(&self.count);
        *done += 1;
        (self.tell)(Event::Count { done: *done, total: *total });
    }

    /// A file that begins again on another device keeps the share that it had reached.
    pub fn advance(&self, file: usize, share: f64) {
        let (files, sum) = &mut *lock(&self.steps);
        let gained = ((share * f64::from(STEPS)) as u16).saturating_sub(files[file]);
        files[file] += gained;
        *sum += u64::from(gained);
        (self.tell)(Event::Progress(*sum as f64 / (files.len() as f64 * f64::from(STEPS))));
    }
}
