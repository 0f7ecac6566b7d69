//! The device memory that tiles take turns in. One queue runs them in order, so one set of buffers serves them all.

use std::ops::Range;

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::image::PITCH_BYTES;
use super::network::Packed;
use super::pixels::HEADER_BYTES;
use super::recorded::{Launcher, RecordedPass};
use super::stream::{Stream, can_record, failure};
use crate::backends::DeviceError;

/// A picture's tiles come in at most four sizes, and the check tile is a fifth. This leaves room for a second picture.
const RECORDED_PASSES: usize = 10;

/// The buffers before the maps' slots, in order.
pub(super) const SAMPLES: usize = 0;
pub(super) const INPUT: usize = 1;
pub(super) const ANSWER: usize = 2;
pub(super) const PIXELS: usize = 3;
pub(super) const SLOTS: usize = 4;

/// The bytes of every buffer, for an input of these sides and with these bytes of samples and pixels.
pub(super) fn sizes(packed: &Packed, sides: [usize; 2], sample_bytes: usize, pixel_bytes: usize) -> Vec<usize> {
    let ends =
        [sample_bytes, 4 * sides[0] * sides[1] * packed.net.planes(), 4 * packed.answer_values(sides), pixel_bytes];
    ends.into_iter().chain(packed.slot_bytes(sides)).collect()
}

/// The sizes for the most demanding square tile of a side: f32 in, and f32 with alpha out.
pub(super) fn largest_sizes(packed: &Packed, side: usize) -> Vec<usize> {
    let (kind, kept) = (packed.net.kind(), side.saturating_sub(2 * packed.net.context_cells()));
    let (seen, kept) = (side * kind.cell_side(), kept * kind.cell_side());
    let sample_bytes = 4 * side * side * kind.planes() + seen * PITCH_BYTES;
    sizes(packed, [side; 2], sample_bytes, HEADER_BYTES + kept * (16 * kept + 3 * PITCH_BYTES))
}

/// The most that one buffer may hold. Kernels index with 32 bits.
pub(super) fn buffer_limit(client: &Client) -> usize {
    client.properties().memory.max_page_size.min(i32::MAX as u64) as usize
}

/// A buffer that goes back to the driver when it is no longer used. A failure shows when it is checked.
pub(super) fn allocate(client: &Client, bytes: usize) -> Handle {
    client.memory_dedicated_allocation((), |()| client.empty(bytes.max(1).next_multiple_of(PITCH_BYTES)))
}

#[derive(Default)]
pub(super) struct Workspace {
    buffers: Vec<Option<Handle>>,
    /// Recorded passes over these buffers, by the input's sides, the margins left out and their first step, oldest first.
    passes: Vec<([usize; 5], RecordedPass)>,
}

impl Workspace {
    /// Buffers of at least these sizes. They grow as needed, and are all given back if the device runs out.
    pub fn reserve(&mut self, client: &Client, sizes: &[usize]) -> Result<Vec<Handle>, DeviceError> {
        if let Some(&bytes) = sizes.iter().find(|&&bytes| bytes > buffer_limit(client)) {
            return Err(DeviceError::OutOfMemory { bytes: bytes as u64 });
        }
        self.buffers.resize(sizes.len(), None);
        let mut outgrown = false;
        for (buffer, &bytes) in self.buffers.iter_mut().zip(sizes) {
            outgrown |= buffer.take_if(|handle| handle.size_in_used() < bytes as u64).is_some();
        }
        if outgrown {
            self.passes.clear();
            client.memory_cleanup().map_err(failure)?;
        }
        let missing = self.buffers.iter().any(Option::is_none);
        let handles: Vec<_> = self
            .buffers
            .iter_mut()
            .zip(sizes)
            .map(|(buffer, &bytes)| buffer.get_or_insert_with(|| allocate(client, bytes)).clone())
            .collect();
        if missing && let Err(error) = client.check(&handles) {
            drop(handles);
            self.release(client);
            log::debug!("allocation failed: {error}");
            return Err(DeviceError::OutOfMemory { bytes: sizes.iter().sum::<usize>() as u64 });
        }
        Ok(handles)
    }

    /// Queues the launches that `launch` makes on these buffers for this key. They are recorded the first
    /// time and replayed after. Each range of steps but the last is submitted by itself.
    pub fn replay(
        &mut self,
        stream: &Stream,
        key: [usize; 5],
        submissions: Vec<Range<usize>>,
        launch: impl Launcher,
    ) -> Result<(), DeviceError> {
        if !can_record() {
            let flush = || stream.with(Client::flush).map_err(failure);
            return submissions.into_iter().try_for_each(|steps| launch(steps).and(flush()));
        }
        let at = match self.passes.iter().position(|(known, _)| *known == key) {
            Some(at) => at,
            None => {
                let pass = stream.with(|client| RecordedPass::new(client, submissions, &launch))?;
                self.passes.drain(..self.passes.len().saturating_sub(RECORDED_PASSES - 1));
                self.passes.push((key, pass));
                self.passes.len() - 1
            }
        };
        // SAFETY: a recording is dropped before any of its buffers, and the weights outlive the workspace's contents.
        // Only the holder of the workspace uses the buffers, and always on one stream.
        unsafe { self.passes[at].1.replay(stream, launch) }
    }

    /// Gives the memory back to the driver.
    fn release(&mut self, client: &Client) {
        self.passes.clear();
        self.buffers.clear();
        // A device that cannot even free memory fails its next use, which is where that is reported.
        client.memory_cleanup().ok();
    }
}
