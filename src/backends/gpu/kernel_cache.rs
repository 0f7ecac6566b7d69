//! [`KernelCache`]: SPIR-V on disk, and building in parallel what is not there.
//!
//! CubeCL takes several times as long over a kernel as the driver does, and builds each on the device's one thread when it
//! is first launched. Drivers keep their own part on disk.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use cubecl::prelude::*;
use cubecl::wgpu::{AutoCompiler, AutoRepresentation, WgpuCompiler};
use cubecl::{WgpuCompilationOptions, define_kernel};
use cubecl_server::kernel::CompiledKernel;
use cubecl_spirv::SpirvKernel;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::compiler::Intercepting;
use super::{AdapterInfo, Gpu};
use crate::backends::{DeviceError, contain};

/// A file is the CRC-32 of the rest, a line of this as JSON but for the module's words, and then those. One that is damaged
/// or outdated is built anew and replaced.
#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    fingerprint: String,
    pub entry_point: String,
    pub spirv: SpirvKernel,
}

pub(super) struct KernelCache {
    /// The files' common beginning, which names the adapter.
    stem: PathBuf,
    /// All else that a kernel's code depends on: this very build of the program, the driver, and what the device offers.
    fingerprint: String,
    options: WgpuCompilationOptions,
    /// Built ahead and not yet launched. The folder may be read-only.
    ahead: Mutex<HashMap<KernelId, Stored>>,
}

fn checksum(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

impl KernelCache {
    /// `None` for a device that does not take SPIR-V, or a program whose linker gave it no identity.
    pub fn new(folder: &Path, adapter: &AdapterInfo, client: &Client, options: WgpuCompilationOptions) -> Option<Self> {
        let build = buildid::build_id().filter(|_| client.name().contains("spirv"))?;
        Some(Self {
            stem: folder.join(format!("{:08x}", checksum(adapter.name.as_bytes()))),
            fingerprint: format!("{build:02x?} {} {:x} {options:?}", adapter.driver, client.properties().checksum()),
            options,
            ahead: Mutex::default(),
        })
    }

    fn path(&self, id: &KernelId) -> PathBuf {
        self.stem.with_extension(format!("{:032x}.kernel", id.stable_hash()))
    }

    fn ahead(&self) -> MutexGuard<'_, HashMap<KernelId, Stored>> {
        self.ahead.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn read(&self, id: &KernelId) -> Option<Stored> {
        let file = std::fs::read(self.path(id)).ok()?;
        let (_, rest) = file.split_first_chunk().filter(|(sum, rest)| u32::from_le_bytes(**sum) == checksum(rest))?;
        let (json, words) = rest.split_at(rest.iter().position(|&byte| byte == b'\n')? + 1);
        let mut stored: Stored = serde_json::from_slice(json).ok()?;
        stored.spirv.assembled_module = bytemuck::pod_collect_to_vec(words);
        (stored.fingerprint == self.fingerprint).then_some(stored)
    }

    pub fn get(&self, kernel: &dyn CubeKernel) -> Option<CompiledKernel<Intercepting>> {
        let id = kernel.id();
        let Stored { entry_point, spirv, .. } = self.ahead().remove(&id).or_else(|| self.read(&id))?;
        Some(CompiledKernel {
            entrypoint_name: entry_point,
            debug_name: Some(kernel.name()),
            source: String::new(),
            io: spirv.io.clone(),
            repr: Some(AutoRepresentation::SpirV(spirv)),
            cube_dim: id.cube_dim.into(),
            debug_info: None,
        })
    }

    pub fn put(&self, id: &KernelId, entry_point: &str, code: &Option<AutoRepresentation>) -> Option<Stored> {
        let spirv = SpirvKernel { module: None, ..code.as_ref()?.as_spirv()?.clone() };
        let mut stored = Stored { fingerprint: self.fingerprint.clone(), entry_point: entry_point.into(), spirv };
        let words = std::mem::take(&mut stored.spirv.assembled_module);
        let rest = [&serde_json::to_vec(&stored).ok()?[..], b"\n", bytemuck::cast_slice(&words)].concat();
        stored.spirv.assembled_module = words;
        let (path, file) = (self.path(id), [&checksum(&rest).to_le_bytes()[..], &rest].concat());
        if let Err(error) = std::fs::create_dir_all(path.parent()?).and_then(|()| std::fs::write(&path, file)) {
            log::debug!("cannot write {}: {error}", path.display());
        }
        Some(stored)
    }

    /// Builds kernels side by side, for [`get`](Self::get) to find. One that fails is left to its launch, which says why.
    pub fn build_ahead(&self, gpu: &Gpu, kernels: Vec<Box<dyn CubeKernel>>) {
        let build = |kernel: &dyn CubeKernel| {
            let mut compiler = AutoCompiler::init(wgpu::Backend::Vulkan, &self.options);
            let built =
                CompiledKernel::compile(kernel, define_kernel(kernel).ok()?, &mut compiler, &self.options).ok()?;
            let stored = self.put(&kernel.id(), &built.entrypoint_name, &built.repr)?;
            // A software driver remembers nothing of a pipeline.
            if !gpu.info().software {
                show_to_driver(gpu, &stored, kernel.id().cube_dim.into()).ok()?;
            }
            self.ahead().insert(kernel.id(), stored);
            Some(())
        };
        kernels.into_par_iter().with_max_len(1).for_each(|kernel| drop(contain(|| Ok(build(&*kernel)))));
    }
}

/// Makes the pipeline that CubeCL will make, and drops it. The driver then has it in its cache.
fn show_to_driver(gpu: &Gpu, Stored { entry_point, spirv, .. }: &Stored, dim: CubeDim) -> Result<(), DeviceError> {
    // Arguments that are too large to be immediates would need another layout.
    let Some(immediate_size) = spirv.immediate_size.map(|bytes| bytes as u32) else { return Ok(()) };
    let entry = wgpu::PassthroughShaderEntryPoint { name: entry_point.into(), workgroup_size: dim.into() };
    let module = wgpu::ShaderModuleDescriptorPassthrough {
        spirv: Some(spirv.assembled_module.as_slice().into()),
        entry_points: vec![entry].into(),
        ..Default::default()
    };
    gpu.checked(0, |device| {
        let layout =
            device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor { immediate_size, ..Default::default() });
        device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: Some(&layout),
            // SAFETY: it is the module that CubeCL has just made for this device.
            module: &unsafe { device.create_shader_module_passthrough(module) },
            entry_point: Some(entry_point),
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        })
    })
    .map(drop)
}
