//! Host-visible buffers that carry one tile to the device and back. They are pooled, since making one is slow.

use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

#[cfg(not(target_os = "macos"))]
use cubecl::server::Handle;
use rayon::prelude::*;

use super::device::Gpu;
use super::image::{PITCH_BYTES, Uploaded};
#[cfg(not(target_os = "macos"))]
use super::vulkan::Download;
use crate::backends::tile::lines_per_copy;
use crate::backends::{DeviceError, Source};

/// How long a finished submission's callbacks may take on another thread that is polling.
const CALLBACK_PATIENCE: Duration = Duration::from_secs(10);

/// One tile runs while the host delivers the one before, and then sends the one after. A third gains only where it can be
/// on its way back meanwhile, and its buffers take as long to make as a whole photo to denoise.
#[cfg_attr(target_os = "macos", expect(unused_variables))]
pub(super) fn tiles_in_flight(gpu: &Gpu) -> usize {
    #[cfg(not(target_os = "macos"))]
    if gpu.transfer_queue().is_some() {
        return 3;
    }
    2
}

/// At rest, `up` is mapped and `down` is not.
pub(super) struct Staging {
    pub up: wgpu::Buffer,
    pub down: wgpu::Buffer,
    /// With a transfer queue: pixels in place of the workspace's, which the next tile will need, and their way to `down`.
    #[cfg(not(target_os = "macos"))]
    pub transfer: Option<(Handle, Download)>,
}

impl Staging {
    fn new(gpu: &Gpu, up_bytes: usize, down_bytes: usize) -> Result<Self, DeviceError> {
        use wgpu::BufferUsages as Usage;
        let buffer = |bytes: usize, usage, mapped_at_creation| {
            let descriptor = wgpu::BufferDescriptor {
                label: Some("rawburn staging"),
                size: bytes as u64,
                usage,
                mapped_at_creation,
            };
            gpu.checked(bytes as u64, |device| device.create_buffer(&descriptor))
        };
        let up = buffer(up_bytes, Usage::MAP_WRITE | Usage::COPY_SRC, true)?;
        let down = buffer(down_bytes, Usage::MAP_READ | Usage::COPY_DST, false)?;
        #[cfg(not(target_os = "macos"))]
        let transfer = |queue| {
            let pixels = gpu.with_client(|client| super::workspace::allocate(client, down_bytes));
            let place = gpu.resolve(&pixels).map_err(|_| DeviceError::OutOfMemory { bytes: down_bytes as u64 })?;
            Ok((pixels, Download::new(queue, place, &down)?))
        };
        Ok(Self {
            #[cfg(not(target_os = "macos"))]
            transfer: gpu.transfer_queue().map(transfer).transpose()?,
            up,
            down,
        })
    }

    /// Waits until so many bytes of `down` may be read. The submission that used the pair must be done.
    #[cfg_attr(target_os = "macos", expect(unused_variables))]
    pub fn wait_for(&self, bytes: usize, timeout: Duration) -> Result<(), DeviceError> {
        #[cfg(not(target_os = "macos"))]
        self.transfer.iter().try_for_each(|(_, download)| download.wait(bytes, timeout))?;
        Ok(())
    }

    fn holds(&self, up_bytes: usize, down_bytes: usize) -> bool {
        self.up.size() >= up_bytes as u64 && self.down.size() >= down_bytes as u64
    }

    /// Copies a part of the picture into `up`.
    pub fn fill(&self, source: &Source, part: &Uploaded) -> Result<(), DeviceError> {
        let bytes = source.bytes()?;
        let mut view = self.up.get_mapped_range_mut(..part.bytes() as u64).map_err(DeviceError::lost)?;
        let (row_bytes, stride_bytes) =
            (part.columns.len() * source.pixel_bytes(), source.stride * source.format.bytes());
        let first = part.rows.start * stride_bytes + part.columns.start * source.pixel_bytes();
        let mut rest = view.slice(..);
        let rows: Vec<_> = part.rows.clone().filter_map(|_| rest.split_off(..part.pitch_bytes)).map(Row).collect();
        rows.into_par_iter().enumerate().with_min_len(lines_per_copy(row_bytes)).for_each(|(y, row)| {
            row.write(&bytes[first + y * stride_bytes..][..row_bytes]);
        });
        Ok(())
    }

    /// Asks for both buffers back, once the work that is submitted has finished with them.
    pub fn request(&self, gpu: &Gpu) -> Result<Mapping, DeviceError> {
        let (sender, receiver) = channel();
        gpu.checked(0, |_| {
            for (buffer, mode) in [(&self.up, wgpu::MapMode::Write), (&self.down, wgpu::MapMode::Read)] {
                let sender = sender.clone();
                // The receiver is gone if the tile was abandoned.
                buffer.map_async(mode, .., move |outcome| drop(sender.send(outcome)));
            }
        })?;
        Ok(Mapping(receiver))
    }
}

/// The staging pairs that are kept between tiles. Clones share them.
#[derive(Clone, Default)]
pub(super) struct Pool(Arc<Mutex<Vec<Staging>>>);

impl Pool {
    fn idle(&self) -> MutexGuard<'_, Vec<Staging>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The smallest idle pair that is large enough, or a new one.
    pub fn take(&self, gpu: &Gpu, up_bytes: usize, down_bytes: usize) -> Result<Staging, DeviceError> {
        let mut idle = self.idle();
        if let Some(at) = idle.iter().position(|staging| staging.holds(up_bytes, down_bytes)) {
            return Ok(idle.remove(at));
        }
        drop(idle);
        // A little spare lets the pair serve the picture's other tiles, whose sizes differ by a step of the grid.
        let roomy = |bytes: usize| (bytes + bytes / 16).next_multiple_of(PITCH_BYTES);
        Staging::new(gpu, roomy(up_bytes), roomy(down_bytes)).inspect_err(|_| self.idle().clear())
    }

    pub fn give_back(&self, gpu: &Gpu, staging: Staging) {
        let mut idle = self.idle();
        idle.push(staging);
        idle.sort_by_key(|staging| staging.up.size() + staging.down.size());
        // Those of one job stay, and one for its check tile.
        if idle.len() > tiles_in_flight(gpu) + 1 {
            // The smallest serves the check tile, and the largest serve every other.
            idle.remove(1);
        }
    }
}

/// One row of a mapped buffer.
struct Row<'a>(wgpu::WriteOnly<'a, [u8]>);

// SAFETY: it is an exclusive borrow of plain bytes. wgpu grants this to sized types only.
unsafe impl Send for Row<'_> {}

impl Row<'_> {
    fn write(mut self, bytes: &[u8]) {
        self.0.slice(..bytes.len()).copy_from_slice(bytes);
    }
}

/// The promise of a staging pair's return.
pub(super) struct Mapping(Receiver<Result<(), wgpu::BufferAsyncError>>);

impl Mapping {
    /// Checks that both buffers are mapped. The submission that used them must be done.
    pub fn check(&self) -> Result<(), DeviceError> {
        (0..2).try_for_each(|_| {
            self.0.recv_timeout(CALLBACK_PATIENCE).map_err(DeviceError::lost)?.map_err(DeviceError::lost)
        })
    }
}
