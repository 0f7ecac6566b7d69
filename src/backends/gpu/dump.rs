//! Writing kernels into a folder, for bug reports and validators.

use std::cell::Cell;
use std::path::Path;

use cubecl::prelude::*;
use cubecl::wgpu::{AutoRepresentation, WgslCompiler};
use cubecl::{CompilationError, Compiler, WgpuCompilationOptions, define_kernel};
use cubecl_server::kernel::CompiledKernel;

use super::compiler::Intercepting;

thread_local! {
    static IS_TRANSLATING: Cell<bool> = const { Cell::new(false) };
}

/// Whether the kernel that is being expanded was launched for another language, and is now wanted as WGSL.
pub(super) fn is_translating() -> bool {
    IS_TRANSLATING.get()
}

pub(super) fn write(
    folder: &Path,
    kernel: &dyn CubeKernel,
    compiled: &CompiledKernel<Intercepting>,
    options: &WgpuCompilationOptions,
) -> Result<(), CompilationError> {
    let stem = format!("{}-{:08x}", kernel.id().short_name().to_lowercase(), kernel.id().stable_hash() as u32);
    let write = |extension: &str, bytes: &[u8]| {
        let path = folder.join(format!("{stem}.{extension}"));
        std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, bytes)).map_err(|error| {
            let reason = format!("cannot write {}: {error}", path.display());
            CompilationError::Generic { reason, backtrace: Default::default() }
        })
    };
    let is_wgsl = matches!(compiled.repr, Some(AutoRepresentation::Wgsl(_)));
    match &compiled.repr {
        #[cfg(not(target_os = "macos"))]
        Some(AutoRepresentation::SpirV(spirv)) => write("spv", bytemuck::cast_slice(&spirv.assembled_module))?,
        _ => write(if is_wgsl { "wgsl" } else { "metal" }, compiled.source.as_bytes())?,
    }
    // What DirectX 12 would be given, so that any machine can check it.
    let has_matrices = ["CooperativeMatrix", "simdgroup_multiply"].iter().any(|word| compiled.source.contains(word));
    if !is_wgsl && !has_matrices {
        IS_TRANSLATING.set(true);
        let definition = define_kernel(kernel);
        IS_TRANSLATING.set(false);
        write("wgsl", WgslCompiler.compile(definition?, options)?.to_string().as_bytes())?;
    }
    Ok(())
}
