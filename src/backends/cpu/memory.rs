//! Large allocations: fallible, aligned, on huge pages, and kept from one tile to the next.

use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};

use memmap2::MmapMut;
use rayon::prelude::*;

use crate::backends::DeviceError;

/// Floats that start on a page, and are zero at first.
pub(super) struct Buffer(MmapMut);

impl Buffer {
    pub fn new(floats: usize) -> Result<Self, DeviceError> {
        let bytes = floats.max(1).saturating_mul(size_of::<f32>());
        crate::pages::mapped(bytes).map(Self).map_err(|_| out_of_memory(floats))
    }
}

impl Deref for Buffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        bytemuck::cast_slice(&self.0)
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

/// Zeros that the whole pool writes. The allocator would clear reused memory on one thread.
pub(super) fn parallel_zeros(floats: usize) -> Result<Vec<f32>, DeviceError> {
    let mut values = Vec::new();
    values.try_reserve_exact(floats).map_err(|_| out_of_memory(floats))?;
    values.par_extend(rayon::iter::repeat_n(0.0, floats).with_min_len(1 << 16));
    Ok(values)
}

fn out_of_memory(floats: usize) -> DeviceError {
    DeviceError::OutOfMemory { bytes: (floats as u64).saturating_mul(size_of::<f32>() as u64) }
}

/// The workspaces that no run is using: never more than there have been runs at once.
#[derive(Default)]
pub(super) struct Spares(Mutex<Vec<Buffer>>);

impl Spares {
    /// Lends `work` a workspace of `floats`, with whatever an earlier run left in it.
    pub fn lend<T>(&self, floats: usize, work: impl FnOnce(&mut [f32]) -> T) -> Result<T, DeviceError> {
        let spare = self.list().pop();
        // One that is too small is freed before its successor is made.
        let mut buffer = spare.filter(|spare| spare.len() >= floats).map_or_else(|| Buffer::new(floats), Ok)?;
        let result = work(&mut buffer[..floats]);
        self.list().push(buffer);
        Ok(result)
    }

    /// Held for one push or pop and never across a task, so a thread of the pool cannot deadlock on it.
    pub fn list(&self) -> MutexGuard<'_, Vec<Buffer>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
