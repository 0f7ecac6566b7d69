//! [`CommandBuffer`]: launches that are encoded once. wgpu encodes them anew for each submission, and a fast GPU with
//! a small tile waits for that.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use ash::vk;
use cubecl::prelude::*;
use cubecl::wgpu::WgpuResource;
use cubecl_server::storage::ManagedResource;

use super::pipeline::Pipeline;
use super::server::{Launch, divert};
use super::{CommandPool, RawDevice, failure};
use crate::backends::DeviceError;
use crate::backends::gpu::compiler::HookedServer;
use crate::backends::gpu::device::checked;
use crate::backends::gpu::kernel_cache::KernelCache;
use crate::backends::gpu::stream;

/// Makes command buffers for a device whose kernels are cached.
pub(in crate::backends::gpu) struct Recorder {
    kernels: Arc<KernelCache>,
    pipelines: Mutex<HashMap<KernelId, Arc<Pipeline>>>,
    device: RawDevice,
}

pub(in crate::backends::gpu) struct CommandBuffer {
    /// What the commands need until they have run, which wgpu cannot see.
    commands: Arc<Commands>,
    /// CubeCL's leases, which may end sooner: whatever it then does with the memory comes later in the same queue.
    _leases: Vec<ManagedResource<WgpuResource>>,
}

struct Commands {
    pool: CommandPool,
    _pipelines: Vec<Arc<Pipeline>>,
    _buffers: Vec<wgpu::Buffer>,
}

fn unsupported(cause: &str) -> DeviceError {
    DeviceError::Unsupported { cause: cause.into() }
}

impl Recorder {
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue, kernels: Arc<KernelCache>) -> Option<Self> {
        Some(Self { kernels, pipelines: Mutex::default(), device: RawDevice::of(device, queue)? })
    }

    #[cfg(test)]
    pub fn pipelines(&self) -> usize {
        self.pipelines.lock().unwrap().len()
    }

    fn pipeline(&self, kernel: &dyn CubeKernel) -> Result<Arc<Pipeline>, DeviceError> {
        let mut pipelines = self.pipelines.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = pipelines.get(&kernel.id()) {
            return Ok(known.clone());
        }
        // Building it anew would stall the picture for longer than the recording can save.
        let stored = self.kernels.read(&kernel.id()).ok_or_else(|| unsupported("a kernel is not in the cache"))?;
        Ok(pipelines.entry(kernel.id()).or_insert(Pipeline::new(&self.device, &stored)?.into()).clone())
    }

    /// Records what `launch` launches through the device's client, without running it.
    pub fn record(
        &self,
        client: &Client,
        launch: impl FnOnce() -> Result<(), DeviceError> + Send,
    ) -> Result<CommandBuffer, DeviceError> {
        let mut launches = divert(client, launch)?;
        for Launch { buffers, info, .. } in launches.iter_mut().filter(|launch| !launch.info.is_empty()) {
            let scalars = client.create_from_slice(bytemuck::cast_slice(info));
            buffers.push(client.get_resource::<HookedServer>(scalars).map_err(stream::failure)?);
        }
        let pipelines = launches.iter().map(|launch| self.pipeline(&*launch.kernel)).collect::<Result<Vec<_>, _>>()?;
        let pool = CommandPool::new(&self.device, self.device.family, vk::CommandBufferLevel::SECONDARY, 1)?;
        encode(&pool, &launches, &pipelines)?;
        let leases: Vec<_> = launches.into_iter().flat_map(|launch| launch.buffers).collect();
        let buffers = leases.iter().map(|lease| lease.resource().buffer.clone()).collect();
        let commands = Commands { pool, _pipelines: pipelines, _buffers: buffers };
        Ok(CommandBuffer { commands: commands.into(), _leases: leases })
    }
}

/// Each launch waits for all that came before, and so does whatever comes after the last.
fn encode(pool: &CommandPool, launches: &[Launch], pipelines: &[Arc<Pipeline>]) -> Result<(), DeviceError> {
    use vk::{AccessFlags as Access, PipelineStageFlags as Stage};
    let (device, commands, inherited) = (&pool.device.raw, pool.buffers[0], Default::default());
    let anything = (Stage::ALL_COMMANDS, Access::MEMORY_READ | Access::MEMORY_WRITE);
    let kernels = (Stage::COMPUTE_SHADER, Access::SHADER_READ | Access::SHADER_WRITE);
    // SAFETY: the buffer is new and no other thread has it. Each kernel gets the arguments of its launch.
    unsafe {
        let barrier = |(before, done), (after, to_do)| {
            let memory = [vk::MemoryBarrier::default().src_access_mask(done).dst_access_mask(to_do)];
            device.cmd_pipeline_barrier(commands, before, after, Default::default(), &memory, &[], &[]);
        };
        // Tiles of one size are in flight together.
        let info = vk::CommandBufferBeginInfo::default().flags(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE);
        device.begin_command_buffer(commands, &info.inheritance_info(&inherited)).map_err(failure)?;
        for (index, (launch, pipeline)) in launches.iter().zip(pipelines).enumerate() {
            let resources = launch.buffers.iter().map(ManagedResource::resource);
            let addresses: Option<Vec<u64>> = resources.map(|it| Some(it.address?.get() + it.offset)).collect();
            let addresses = addresses.filter(|addresses| size_of_val(&addresses[..]) <= pipeline.argument_bytes);
            let (Some(addresses), CubeCount::Static(x, y, z)) = (addresses, &launch.count) else {
                return Err(unsupported("a launch is not of the usual form"));
            };
            barrier(if index == 0 { anything } else { kernels }, kernels);
            device.cmd_bind_pipeline(commands, vk::PipelineBindPoint::COMPUTE, pipeline.raw);
            let arguments = bytemuck::cast_slice(&addresses);
            device.cmd_push_constants(commands, pipeline.layout, vk::ShaderStageFlags::COMPUTE, 0, arguments);
            device.cmd_dispatch(commands, *x, *y, *z);
        }
        barrier(kernels, anything);
        device.end_command_buffer(commands).map_err(failure)
    }
}

impl CommandBuffer {
    /// Submits the launches, ahead of any that CubeCL has yet to submit.
    pub fn submit(&self) -> Result<(), DeviceError> {
        let CommandPool { device, buffers, .. } = &self.commands.pool;
        checked(&device.device, 0, |_| {
            // SAFETY: the commands, and all that they use, are held until they have run.
            let encoded = unsafe { device.encode(|primary| device.raw.cmd_execute_commands(primary, buffers)) };
            device.queue.submit([encoded]);
            device.drop_later(self.commands.clone());
        })
    }
}
