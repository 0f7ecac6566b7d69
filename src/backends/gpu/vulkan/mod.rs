//! What Vulkan has and wgpu lacks: command buffers that are recorded once, and a queue for copies.

mod commands;
mod download;
mod pipeline;
mod server;
#[cfg(test)]
mod tests;
mod transfer_queue;

use ash::vk;
use wgpu::hal::api::Vulkan;

pub(super) use commands::{CommandBuffer, Recorder};
pub(super) use download::Download;
pub(super) use server::Diverting;
pub(super) use transfer_queue::TransferQueue;

use crate::backends::DeviceError;

/// A Vulkan device that lives as long as this does.
#[derive(Clone)]
struct RawDevice {
    raw: std::sync::Arc<ash::Device>,
    /// That of wgpu's queue.
    family: u32,
    queue: wgpu::Queue,
    device: wgpu::Device,
}

impl RawDevice {
    fn of(device: &wgpu::Device, queue: &wgpu::Queue) -> Option<Self> {
        // SAFETY: the device is never destroyed through this.
        let hal = unsafe { device.as_hal::<Vulkan>() }?;
        let (raw, family) = (hal.raw_device().clone().into(), hal.queue_family_index());
        Some(Self { raw, family, queue: queue.clone(), device: device.clone() })
    }

    /// Vulkan's own commands, for wgpu's queue.
    ///
    /// # Safety
    ///
    /// They are valid, and what they use outlives them.
    unsafe fn encode(&self, record: impl FnOnce(vk::CommandBuffer)) -> wgpu::CommandBuffer {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        // SAFETY: the buffer is left open. An encoder that has none is invalid, which its submission reports.
        unsafe { encoder.as_hal_mut::<Vulkan, _, _>(|hal| hal.map(|hal| record(hal.raw_handle()))) };
        encoder.finish()
    }

    /// # Safety
    ///
    /// `commands` is being recorded, and the barrier suits the stages before and after it.
    unsafe fn barrier(
        &self,
        commands: vk::CommandBuffer,
        [before, after]: [vk::PipelineStageFlags; 2],
        barrier: vk::BufferMemoryBarrier,
    ) {
        // SAFETY: the caller's promise.
        unsafe { self.raw.cmd_pipeline_barrier(commands, before, after, Default::default(), &[], &[barrier], &[]) };
    }

    /// Drops something once wgpu's queue has done all that it has now.
    fn drop_later(&self, held: impl Send + 'static) {
        self.queue.on_submitted_work_done(move || drop(held));
    }
}

/// It must not be dropped while one of its buffers is pending.
struct CommandPool {
    pool: vk::CommandPool,
    buffers: Vec<vk::CommandBuffer>,
    device: RawDevice,
}

impl CommandPool {
    fn new(device: &RawDevice, family: u32, level: vk::CommandBufferLevel, count: u64) -> Result<Self, DeviceError> {
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(family);
        // SAFETY: the device has a queue of this family.
        unsafe {
            let pool = device.raw.create_command_pool(&info, None).map_err(failure)?;
            let mut made = Self { pool, buffers: Vec::new(), device: device.clone() };
            let info = vk::CommandBufferAllocateInfo::default()
                .command_pool(pool)
                .level(level)
                .command_buffer_count(count as u32);
            made.buffers = device.raw.allocate_command_buffers(&info).map_err(failure)?;
            Ok(made)
        }
    }
}

impl Drop for CommandPool {
    fn drop(&mut self) {
        // SAFETY: none of its buffers is pending.
        unsafe { self.device.raw.destroy_command_pool(self.pool, None) };
    }
}

fn failure(result: vk::Result) -> DeviceError {
    match result {
        vk::Result::ERROR_OUT_OF_HOST_MEMORY | vk::Result::ERROR_OUT_OF_DEVICE_MEMORY => {
            DeviceError::OutOfMemory { bytes: 0 }
        }
        _ => DeviceError::lost(result),
    }
}
