//! [`Download`]: a tile's way back to the host on the transfer queue.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use ash::vk::{self, AccessFlags as Access, PipelineStageFlags as Stage};
use wgpu::hal::api::Vulkan;

use super::{CommandPool, TransferQueue, failure};
use crate::backends::DeviceError;
use crate::backends::gpu::device::checked;

/// The host can read one band while the next is on its way.
const BAND_BYTES: u64 = if cfg!(test) { 4 << 10 } else { 4 << 20 };

/// A band goes in pieces with a pause between them. One long copy holds up the kernels for most of its time.
const PIECES: u64 = 16;

/// It carries one tile at a time, and may be dropped while it does.
pub(in crate::backends::gpu) struct Download {
    parts: Arc<Parts>,
    /// The semaphore's value once the latest tile's kernels have run, and once its last band has arrived.
    ready: u64,
    arrived: u64,
}

struct Parts {
    /// A timeline, which counts one for a tile's kernels and one for each of its bands.
    semaphore: vk::Semaphore,
    /// The most that it is known to have reached, which spares most lines of a tile a call to the driver.
    reached: AtomicU64,
    /// A command buffer for each band.
    bands: CommandPool,
    /// Of the pixels, from wgpu's queue to the other.
    handover: vk::BufferMemoryBarrier<'static>,
    _buffers: [wgpu::Buffer; 2],
    transfers: Arc<TransferQueue>,
}

impl Parts {
    fn wait(&self, value: u64, timeout: Duration) -> Result<(), DeviceError> {
        if self.reached.load(Ordering::Acquire) >= value {
            return Ok(());
        }
        let (semaphores, values) = ([self.semaphore], [value]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values);
        // SAFETY: it is a timeline semaphore.
        match unsafe { self.bands.device.raw.wait_semaphores(&info, timeout.as_nanos().try_into().unwrap_or(u64::MAX)) }
        {
            Err(vk::Result::TIMEOUT) => Err(DeviceError::TimedOut { seconds: timeout.as_secs_f64() }),
            Err(result) => Err(failure(result)),
            Ok(()) => {
                self.reached.fetch_max(value, Ordering::Release);
                Ok(())
            }
        }
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        // SAFETY: `Download` holds the parts until both queues have done with them.
        unsafe { self.bands.device.raw.destroy_semaphore(self.semaphore, None) };
    }
}

fn raw(buffer: &wgpu::Buffer) -> Result<vk::Buffer, DeviceError> {
    // SAFETY: the buffer is never destroyed through this.
    unsafe { buffer.as_hal::<Vulkan>().map(|hal| hal.raw_handle()) }
        .ok_or_else(|| DeviceError::lost("a buffer is gone"))
}

impl Download {
    /// From an offset in a buffer that kernels write, into a new one that the host can map. wgpu sees neither's part in
    /// this, so it may map that before a tile has arrived.
    pub fn new(
        transfers: &Arc<TransferQueue>,
        (pixels, offset): (wgpu::Buffer, u64),
        host: &wgpu::Buffer,
    ) -> Result<Self, DeviceError> {
        let (device, size, from, to) = (&transfers.device, host.size(), raw(&pixels)?, raw(host)?);
        assert!(offset + size <= pixels.size(), "the pixels fill the host's buffer");
        checked(&device.device, 0, |wgpu| {
            // Or wgpu would clear it when it is first mapped, over the pixels.
            let mut encoder = wgpu.create_command_encoder(&Default::default());
            encoder.clear_buffer(host, 0, None);
            device.queue.submit([encoder.finish()]);
        })?;
        let handover = vk::BufferMemoryBarrier::default()
            .buffer(from)
            .offset(offset)
            .size(size)
            .src_queue_family_index(device.family)
            .dst_queue_family_index(transfers.family);
        let written = vk::BufferMemoryBarrier::default().buffer(to).size(size).src_access_mask(Access::TRANSFER_WRITE);
        let bands =
            CommandPool::new(device, transfers.family, vk::CommandBufferLevel::PRIMARY, size.div_ceil(BAND_BYTES))?;
        for (start, &commands) in (0..).step_by(BAND_BYTES as usize).zip(&bands.buffers) {
            let (end, piece) = (size.min(start + BAND_BYTES), BAND_BYTES / PIECES);
            // SAFETY: the command buffer is new, and the copies lie within both buffers.
            unsafe {
                device.raw.begin_command_buffer(commands, &Default::default()).map_err(failure)?;
                if start == 0 {
                    device.barrier(commands, [Stage::TRANSFER; 2], handover.dst_access_mask(Access::TRANSFER_READ));
                }
                for at in (start..end).step_by(piece as usize) {
                    let copy = vk::BufferCopy { src_offset: offset + at, dst_offset: at, size: piece.min(end - at) };
                    device.raw.cmd_copy_buffer(commands, from, to, &[copy]);
                    device.barrier(commands, [Stage::TRANSFER; 2], written.dst_access_mask(Access::TRANSFER_READ));
                }
                device.barrier(commands, [Stage::TRANSFER, Stage::HOST], written.dst_access_mask(Access::HOST_READ));
                device.raw.end_command_buffer(commands).map_err(failure)?;
            }
        }
        let mut timeline = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let info = vk::SemaphoreCreateInfo::default().push_next(&mut timeline);
        // SAFETY: a device with a transfer queue has timeline semaphores.
        let semaphore = unsafe { device.raw.create_semaphore(&info, None) }.map_err(failure)?;
        let parts = Parts {
            semaphore,
            reached: 0.into(),
            bands,
            handover,
            _buffers: [pixels, host.clone()],
            transfers: transfers.clone(),
        };
        Ok(Self { parts: parts.into(), ready: 0, arrived: 0 })
    }

    /// Sends at least so many bytes, once wgpu's queue has done all that it has now. The last tile must have arrived.
    pub fn start(&mut self, bytes: usize) -> Result<(), DeviceError> {
        let Parts { semaphore, bands, handover, transfers, .. } = &*self.parts;
        let (device, bands) = (&bands.device, &bands.buffers[..bytes.div_ceil(BAND_BYTES as usize)]);
        self.parts.wait(self.arrived, Duration::ZERO)?;
        let (ready, semaphores) = ([self.arrived + 1], [*semaphore]);
        let arrivals: Vec<[u64; 1]> = (ready[0] + 1..).take(bands.len()).map(|value| [value]).collect();
        let timeline = |arrival| {
            vk::TimelineSemaphoreSubmitInfo::default().wait_semaphore_values(&ready).signal_semaphore_values(arrival)
        };
        let mut timelines: Vec<_> = arrivals.iter().map(|arrival| timeline(&arrival[..])).collect();
        let each = vk::SubmitInfo::default()
            .wait_semaphores(&semaphores)
            .wait_dst_stage_mask(&[Stage::TRANSFER])
            .signal_semaphores(&semaphores);
        let submissions =
            bands.chunks(1).zip(&mut timelines).map(|(band, values)| each.command_buffers(band).push_next(values));
        // SAFETY: the last tile has arrived, so nothing here is in use, and all of it is held until this one has too.
        unsafe {
            checked(&device.device, 0, |_| {
                let (stages, release) =
                    ([Stage::COMPUTE_SHADER, Stage::BOTTOM_OF_PIPE], handover.src_access_mask(Access::SHADER_WRITE));
                device.queue.submit([device.encode(|commands| device.barrier(commands, stages, release))]);
                // The next submission takes it, even another thread's. So it is staged only after the release.
                device.queue.as_hal::<Vulkan>().inspect(|queue| queue.add_signal_semaphore(*semaphore, Some(ready[0])));
                device.queue.submit([]);
            })?;
            (self.ready, self.arrived) = (ready[0], ready[0]);
            transfers.submit(&submissions.collect::<Vec<_>>())?;
        }
        self.arrived += bands.len() as u64;
        Ok(())
    }

    /// Waits until so many bytes of the latest tile have arrived, or all.
    pub fn wait(&self, bytes: usize, timeout: Duration) -> Result<(), DeviceError> {
        self.parts.wait(self.arrived.min(self.ready + (bytes as u64).div_ceil(BAND_BYTES)), timeout)
    }
}

impl Drop for Download {
    /// wgpu's queue waits for an abandoned tile, so whoever waits for that queue has waited for both.
    fn drop(&mut self) {
        let Parts { semaphore, bands: CommandPool { device, .. }, .. } = &*self.parts;
        if self.parts.wait(self.arrived, Duration::ZERO).is_err() {
            // SAFETY: this value will be signalled, and the semaphore outlives the wait.
            let queue = unsafe { device.queue.as_hal::<Vulkan>() };
            queue.inspect(|queue| queue.add_wait_semaphore(*semaphore, Some(self.arrived), Stage::ALL_COMMANDS));
            // A device that takes no submission is lost, and does no more work.
            crate::backends::contain(|| checked(&device.device, 0, |_| device.queue.submit([]))).ok();
        }
        device.drop_later(self.parts.clone());
    }
}
