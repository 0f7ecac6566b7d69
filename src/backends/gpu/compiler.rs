//! A client whose kernels pass through our hands on their way to the driver, to be dumped or cached.
//!
//! CubeCL has no hook for that, so this is a second server on the same device, with a compiler that wraps the usual one.

use std::any::TypeId;
use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::Arc;

use cubecl::device_handle::DeviceHandle;
use cubecl::prelude::*;
use cubecl::server::ServerUtilities;
use cubecl::wgpu::{
    AutoCompiler, AutoRepresentation, CompilerInfo, RuntimeOptions, WgpuCompiler, WgpuServer, WgpuSetup,
};
use cubecl::{CompilationError, Compiler, WgpuCompilationOptions};
use cubecl_server::allocator::ContiguousMemoryLayoutPolicy;
use cubecl_server::kernel::CompiledKernel;

use super::dump;
#[cfg(not(target_os = "macos"))]
use super::kernel_cache::KernelCache;
use super::stream::failure;
use crate::backends::DeviceError;

/// What becomes of a device's kernels.
#[derive(Clone)]
pub(super) enum Hook {
    Dump(PathBuf),
    #[cfg(not(target_os = "macos"))]
    Cache(Arc<KernelCache>),
}

/// The server of a device that has a hook.
#[cfg(not(target_os = "macos"))]
pub(super) type HookedServer = super::vulkan::Diverting<WgpuServer<Intercepting>>;
#[cfg(target_os = "macos")]
pub(super) type HookedServer = WgpuServer<Intercepting>;

thread_local! {
    /// A compiler is made anew for each kernel, from nothing of ours. But it runs on its device's own thread.
    static HOOK: RefCell<Option<Hook>> = const { RefCell::new(None) };
    /// While there is a list, a kernel that is not cached joins it, and its launch fails.
    #[cfg(not(target_os = "macos"))]
    static DEFERRED: RefCell<Option<Vec<Box<dyn CubeKernel>>>> = const { RefCell::new(None) };
}

/// What CubeCL has found out about the compiler of its own client.
pub(super) fn options_of(plain: &Client) -> Result<WgpuCompilationOptions, DeviceError> {
    let server = DeviceHandle::<WgpuServer<AutoCompiler>>::new(plain.service_id().device);
    server.submit_blocking(|server| server.compilation_options).map_err(|error| unavailable(&error))
}

fn unavailable(error: &dyn std::fmt::Debug) -> DeviceError {
    DeviceError::Unavailable { cause: format!("{error:?}") }
}

/// The kernels that `launch` needs and the cache lacks. Their launches fail, and spoil the buffers that they would write.
#[cfg(not(target_os = "macos"))]
pub(super) fn uncached(
    client: &Client,
    launch: impl FnOnce() -> Result<(), DeviceError> + Send,
) -> Result<Vec<Box<dyn CubeKernel>>, DeviceError> {
    let gather = || {
        DEFERRED.set(Some(Vec::new()));
        let launched = super::hollow::with_hollow_kernels(|| {
            let launched = crate::backends::contain(launch);
            crate::backends::contain(|| Ok(client.flush())).and(launched)
        });
        launched.and(Ok(DEFERRED.take().unwrap_or_default()))
    };
    client.exclusive(gather).map_err(failure)?
}

/// A client like `plain`, on the same device, whose kernels are made for `properties`. There can be one.
pub(super) fn client(
    plain: &Client,
    properties: &DeviceProperties,
    setup: &WgpuSetup,
    options: RuntimeOptions,
    hook: Hook,
) -> Result<Client, DeviceError> {
    let mut service = plain.service_id();
    service.service = TypeId::of::<HookedServer>();
    let id = service.device;
    let (utilities, captures) = ServerUtilities::init(
        service,
        plain.name(),
        properties.clone(),
        plain.target_properties().clone(),
        Arc::default(),
        ContiguousMemoryLayoutPolicy::new(properties.memory.alignment as usize),
    );
    let server = WgpuServer::<Intercepting>::new(
        properties.memory.clone(),
        options.memory_config,
        options_of(plain)?,
        setup.device.clone(),
        setup.queue.clone(),
        options.tasks_max,
        setup.backend,
        properties.timing_method,
        utilities,
        captures,
    );
    #[cfg(not(target_os = "macos"))]
    let server = super::vulkan::Diverting(server);
    let client = Client::try_init(id, server).map_err(|error| unavailable(&error))?;
    client.exclusive(|| HOOK.set(Some(hook))).map_err(failure)?;
    Ok(client)
}

#[derive(Clone, Debug)]
pub(super) struct Intercepting(AutoCompiler);

impl WgpuCompiler for Intercepting {
    fn init(backend: wgpu::Backend, options: &WgpuCompilationOptions) -> Self {
        Self(AutoCompiler::init(backend, options))
    }

    fn compile_kernel(
        &mut self,
        server: &mut WgpuServer<Self>,
        kernel: Box<dyn CubeKernel>,
        definition: KernelDefinition,
    ) -> Result<CompiledKernel<Self>, CompilationError> {
        let options = &server.compilation_options;
        match HOOK.with_borrow(Clone::clone).expect("the client has set it") {
            Hook::Dump(folder) => {
                let compiled = CompiledKernel::compile(&*kernel, definition, self, options)?;
                dump::write(&folder, &*kernel, &compiled, options)?;
                #[cfg(all(test, feature = "raw", not(target_os = "macos")))]
                let compiled = super::tensor::tests::mended_for_lavapipe(compiled);
                Ok(compiled)
            }
            #[cfg(not(target_os = "macos"))]
            Hook::Cache(cache) => {
                if let Some(compiled) = cache.get(&*kernel) {
                    return Ok(compiled);
                } else if DEFERRED.with_borrow(Option::is_some) {
                    DEFERRED.with_borrow_mut(|list| list.get_or_insert_default().push(kernel));
                    return Err(CompilationError::Generic { reason: "deferred".into(), backtrace: Default::default() });
                }
                let compiled = CompiledKernel::compile(&*kernel, definition, self, options)?;
                cache.put(&kernel.id(), &compiled.entrypoint_name, &compiled.repr);
                Ok(compiled)
            }
        }
    }

    fn validate_ir(&self, repr: &Option<AutoRepresentation>, properties: &DeviceProperties) -> Result<(), LaunchError> {
        self.0.validate_ir(repr, properties)
    }

    fn normalize_repr(&self, repr: Option<AutoRepresentation>) -> (CompilerInfo, Option<AutoRepresentation>) {
        self.0.normalize_repr(repr)
    }
}

impl Compiler for Intercepting {
    type Representation = AutoRepresentation;
    type CompilationOptions = WgpuCompilationOptions;

    fn compile(
        &mut self,
        kernel: KernelDefinition,
        options: &WgpuCompilationOptions,
    ) -> Result<AutoRepresentation, CompilationError> {
        self.0.compile(kernel, options)
    }

    fn buffer_io(repr: &AutoRepresentation) -> Option<Vec<BufferIOAttr>> {
        AutoCompiler::buffer_io(repr)
    }

    fn extension(&self) -> &'static str {
        self.0.extension()
    }

    fn lang_tag(&self) -> &'static str {
        self.0.lang_tag()
    }
}
