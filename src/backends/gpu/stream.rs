//! The way to a device through CubeCL.

use burn::tensor::StreamId;
use cubecl::client::Graph;
use cubecl::config::profiling::ProfilingLogLevel;
use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig};
use cubecl::prelude::*;
use cubecl::server::{IoError, LaunchError, ServerError};

use crate::backends::{DeviceError, contain};

/// A client, and the one stream that rawburn's work on it goes through, whichever thread asks for it.
#[derive(Clone)]
pub(super) struct Stream {
    client: Client,
    id: StreamId,
    #[cfg(not(target_os = "macos"))]
    pub recorder: Option<std::sync::Arc<super::vulkan::Recorder>>,
}

impl Stream {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            id: StreamId::allocate(),
            #[cfg(not(target_os = "macos"))]
            recorder: None,
        }
    }

    #[cfg(not(target_os = "macos"))]
    pub fn with_recorder(self, recorder: Option<super::vulkan::Recorder>) -> Self {
        Self { recorder: recorder.map(Into::into), ..self }
    }

    /// Runs `work` with the client, on this stream.
    pub fn with<T>(&self, work: impl FnOnce(&Client) -> T) -> T {
        self.id.executes(|| work(&self.client))
    }
}

/// A host may have CubeCL time or log each launch, which a recording does not allow.
pub(super) fn can_record() -> bool {
    matches!(CubeClRuntimeConfig::get().profiling.logger.level, ProfilingLogLevel::Disabled)
}

/// Records launches without running them, since CubeCL takes longer to make a launch than a fast GPU takes to run a
/// small one. The caller has the device to itself, or the recording would take in what others launch meanwhile.
pub(super) fn record(client: &Client, launch: impl FnOnce() -> Result<(), DeviceError>) -> Result<Graph, DeviceError> {
    client.graph_prepare().and_then(|()| client.start_capture()).map_err(failure)?;
    contain(launch).and(client.stop_capture().map_err(failure))
}

/// CubeCL's account of a failure, without its backtrace.
pub(crate) fn failure(error: ServerError) -> DeviceError {
    let text = error.to_string();
    let cause = text.split("Backtrace").next().unwrap_or(&text).split_whitespace().collect::<Vec<_>>().join(" ");
    match error {
        ServerError::Io(IoError::OutOfMemory { size, .. } | IoError::BufferTooBig { size, .. }) => {
            DeviceError::OutOfMemory { bytes: size }
        }
        ServerError::Launch(LaunchError::CompilationError(_) | LaunchError::TooManyResources(_)) => {
            DeviceError::Unsupported { cause }
        }
        _ => DeviceError::Lost { cause },
    }
}
