//! [`Diverting`]: a CubeCL server whose launches can be taken from it. Nothing else shows a launch's arguments.

use std::cell::RefCell;
use std::sync::Arc;

use burn::tensor::StreamId;
use cubecl::bytes::Bytes;
use cubecl::future::DynFut;
use cubecl::prelude::*;
use cubecl::profile::ProfileDuration;
use cubecl::server::{
    BufferBinding, CopyDescriptor, KernelArguments, ProfileError, ProfilingToken, Server, ServerCommunication,
    ServerError, ServerStorage, ServerUtilities,
};
use cubecl::wgpu::{WgpuResource, WgpuStorage};
use cubecl_common::device::{DeviceId, DeviceService, ServerUtilitiesHandle};
use cubecl_server::dry_run::LaunchMode;
use cubecl_server::id::GraphId;
use cubecl_server::logging::ServerLogger;
use cubecl_server::memory_management::{ManagedMemoryHandle, MemoryAllocationMode, StreamMemoryReport};
use cubecl_server::storage::ManagedResource;

use crate::backends::gpu::stream::failure;
use crate::backends::{DeviceError, contain};

#[derive(Debug)]
pub(in crate::backends::gpu) struct Diverting<S>(pub S);

/// A launch that has not run.
pub(super) struct Launch {
    pub kernel: Box<dyn CubeKernel>,
    pub count: CubeCount,
    /// They stay in place while they are held.
    pub buffers: Vec<ManagedResource<WgpuResource>>,
    /// Its scalars, and its buffers' lengths.
    pub info: Vec<u64>,
}

thread_local! {
    /// Of the device's own thread. While there is a list, launches join it.
    static DIVERTED: RefCell<Option<Vec<Result<Launch, ServerError>>>> = const { RefCell::new(None) };
}

/// The launches that `launch` makes, through a client of such a server.
pub(super) fn divert(
    client: &Client,
    launch: impl FnOnce() -> Result<(), DeviceError> + Send,
) -> Result<Vec<Launch>, DeviceError> {
    let gather = || {
        DIVERTED.set(Some(Vec::new()));
        let launched = contain(launch);
        launched.map(|()| DIVERTED.take()).inspect_err(|_| DIVERTED.set(None))
    };
    client.exclusive(gather).map_err(failure)??.into_iter().flatten().collect::<Result<_, _>>().map_err(failure)
}

macro_rules! passed_on {
    ($(fn $name:ident(&mut self $(, $argument:ident: $type:ty)*) $(-> $result:ty)?;)*) => {
        $(fn $name(&mut self $(, $argument: $type)*) $(-> $result)? { self.0.$name($($argument),*) })*
    };
}

type Outcome<T = ()> = Result<T, ServerError>;

impl<S: ServerStorage<Storage = WgpuStorage>> Server for Diverting<S> {
    unsafe fn launch(
        &mut self,
        kernel: Box<dyn CubeKernel>,
        count: CubeCount,
        arguments: KernelArguments,
        stream: StreamId,
        mode: LaunchMode,
    ) {
        if DIVERTED.with_borrow(Option::is_none) {
            // SAFETY: the caller's promise is the same.
            return unsafe { self.0.launch(kernel, count, arguments, stream, mode) };
        }
        let buffers: Outcome<_> = arguments.buffers().map(|buffer| self.get_resource(buffer.clone(), stream)).collect();
        let launch = buffers.map(|buffers| Launch { kernel, count, buffers, info: arguments.info.data });
        DIVERTED.with_borrow_mut(|list| list.get_or_insert_default().push(launch));
    }

    fn logger(&self) -> Arc<ServerLogger> {
        self.0.logger()
    }

    fn utilities(&self) -> Arc<ServerUtilities> {
        Server::utilities(&self.0)
    }

    fn stream_ids(&self) -> Vec<StreamId> {
        self.0.stream_ids()
    }

    passed_on! {
        fn initialize_memory(&mut self, memory: ManagedMemoryHandle, size: u64, stream: StreamId) -> Outcome;
        fn staging(&mut self, sizes: &[usize], stream: StreamId) -> Outcome<Vec<Bytes>>;
        fn read(&mut self, buffers: Vec<CopyDescriptor>, stream: StreamId) -> DynFut<Outcome<Vec<Bytes>>>;
        fn write(&mut self, buffers: Vec<(CopyDescriptor, Bytes)>, stream: StreamId);
        fn sync(&mut self, buffers: Vec<BufferBinding>, stream: StreamId) -> DynFut<Outcome>;
        fn check(&mut self, buffers: Vec<BufferBinding>, stream: StreamId) -> Outcome;
        fn flush(&mut self, stream: StreamId) -> Outcome;
        fn graph_prepare(&mut self, stream: StreamId) -> Outcome;
        fn begin_capture(&mut self, stream: StreamId) -> Outcome;
        fn end_capture(&mut self, stream: StreamId) -> Outcome<GraphId>;
        fn replay(&mut self, graph: GraphId, stream: StreamId) -> Outcome;
        fn graph_destroy(&mut self, graph: GraphId, stream: StreamId);
        fn memory_report(&mut self, stream: StreamId) -> Option<StreamMemoryReport>;
        fn memory_cleanup(&mut self, stream: StreamId) -> Outcome;
        fn allocation_mode(&mut self, mode: MemoryAllocationMode, stream: StreamId);
        fn start_profile(&mut self, stream: StreamId) -> Outcome<ProfilingToken>;
        fn end_profile(&mut self, stream: StreamId, token: ProfilingToken) -> Result<ProfileDuration, ProfileError>;
        fn abandon_profile(&mut self, stream: StreamId, token: ProfilingToken);
    }
}

impl<S: ServerStorage<Storage = WgpuStorage>> ServerStorage for Diverting<S> {
    type Storage = WgpuStorage;

    passed_on! {
        fn get_resource(&mut self, buffer: BufferBinding, stream: StreamId) -> Outcome<ManagedResource<WgpuResource>>;
    }
}

impl<S> ServerCommunication for Diverting<S> {}

impl<S: DeviceService> DeviceService for Diverting<S> {
    fn init(device: DeviceId) -> Self {
        Self(S::init(device))
    }

    fn utilities(&self) -> ServerUtilitiesHandle {
        self.0.utilities()
    }
}
