//! [`Pipeline`]: one of CubeCL's kernels, for Vulkan's own commands. CubeCL and wgpu both keep their pipelines hidden.

use std::ffi::CString;

use ash::vk;

use super::{RawDevice, failure};
use crate::backends::DeviceError;
use crate::backends::gpu::kernel_cache::Stored;

/// It must not be dropped while a command that uses it is pending.
pub(super) struct Pipeline {
    pub raw: vk::Pipeline,
    pub layout: vk::PipelineLayout,
    /// The kernel takes its buffers' addresses as push constants, and last that of its scalars.
    pub argument_bytes: usize,
    device: RawDevice,
}

impl Pipeline {
    pub fn new(device: &RawDevice, Stored { entry_point, spirv, .. }: &Stored) -> Result<Self, DeviceError> {
        let unsupported = || DeviceError::Unsupported { cause: format!("{entry_point} has too many arguments") };
        let argument_bytes = spirv.immediate_size.ok_or_else(unsupported)?;
        let name = CString::new(entry_point.as_str()).map_err(DeviceError::lost)?;
        let compute = vk::ShaderStageFlags::COMPUTE;
        let ranges = [vk::PushConstantRange::default().stage_flags(compute).size(argument_bytes as u32)];
        // As wgpu has it, so that planes have the same width, and the driver finds the pipeline in its cache.
        let flags = match device.device.features().contains(wgpu::Features::SUBGROUP) {
            true => vk::PipelineShaderStageCreateFlags::ALLOW_VARYING_SUBGROUP_SIZE,
            false => vk::PipelineShaderStageCreateFlags::empty(),
        };
        // SAFETY: CubeCL made the module for this device, and for this layout.
        unsafe {
            let info = vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&ranges);
            let layout = device.raw.create_pipeline_layout(&info, None).map_err(failure)?;
            let mut made = Self { raw: vk::Pipeline::null(), layout, argument_bytes, device: device.clone() };
            let info = vk::ShaderModuleCreateInfo::default().code(&spirv.assembled_module);
            let module = device.raw.create_shader_module(&info, None).map_err(failure)?;
            let stage = vk::PipelineShaderStageCreateInfo::default().flags(flags).stage(compute);
            let info = vk::ComputePipelineCreateInfo::default().layout(layout).stage(stage.module(module).name(&name));
            let built = device.raw.create_compute_pipelines(vk::PipelineCache::null(), &[info], None);
            device.raw.destroy_shader_module(module, None);
            made.raw = built.map_err(|(_, result)| failure(result))?[0];
            Ok(made)
        }
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        // SAFETY: no command that uses them is pending.
        unsafe {
            self.device.raw.destroy_pipeline(self.raw, None);
            self.device.raw.destroy_pipeline_layout(self.layout, None);
        }
    }
}
