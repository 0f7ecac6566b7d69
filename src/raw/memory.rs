//! Limits on size, and picture-sized allocations that fail with an error.

use bytemuck::Pod;
use rayon::prelude::*;

use super::error::{RawError, Result, damaged};

/// The most pixels in a photo. Pixel-shift composites, the largest files that cameras write, have 408 million.
const MAX_PIXELS: usize = 500_000_000;

/// The longest side of a photo. Lossless JPEG and the makers' formats cannot describe a longer one.
const MAX_SIDE: usize = 65_535;

/// Refuses a size that a header claims, before anything is allocated for it.
pub(super) fn check_size(width: usize, height: usize) -> Result<()> {
    if width > MAX_SIDE || height > MAX_SIDE || width * height > MAX_PIXELS {
        let megapixels = MAX_PIXELS / 1_000_000;
        let what = format!("{width} x {height} pixels; the limits are {megapixels} MP and {MAX_SIDE} on a side");
        return Err(RawError::TooLarge { what });
    }
    if width < 2 || height < 2 {
        return Err(damaged(format!("its picture has {width} x {height} pixels")));
    }
    Ok(())
}

pub(crate) fn zeroed<T: Pod>(len: usize) -> Result<Vec<T>> {
    crate::pages::zeroed(len).ok_or(RawError::OutOfMemory { bytes: len.saturating_mul(size_of::<T>()) })
}

/// Gives `buffer` this length and unspecified contents, keeping its memory where that is enough.
pub(crate) fn refit<T: Pod>(buffer: &mut Vec<T>, len: usize) -> Result<()> {
    if buffer.capacity() < len {
        // The old memory goes first, so that the two never add up.
        *buffer = Vec::new();
        *buffer = zeroed(len)?;
    }
    buffer.resize(len, T::zeroed());
    Ok(())
}

/// Like [`refit`], and takes the page faults of new memory now, on every core, so that the GPU never waits for them.
pub(crate) fn refit_resident(buffer: &mut Vec<u16>, len: usize) -> Result<()> {
    const PAGE: usize = 4096 / size_of::<u16>();
    let fresh = buffer.capacity() < len;
    refit(buffer, len)?;
    if fresh {
        buffer.par_chunks_mut(PAGE).with_min_len(512).for_each(|page| page[0] = 1);
    }
    Ok(())
}
