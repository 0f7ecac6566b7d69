//! The way to a device through CubeCL.

use burn::tensor::StreamId;
use cubecl::prelude::*;
use cubecl::server::{IoError, LaunchError, ServerError};

use crate::backends::DeviceError;

/// A client, and the one stream that rawburn's work on it goes through, whichever thread asks for it.
#[derive(Clone)]
pub(super) struct Stream {
    client: Client,
    id: StreamId,
}

impl Stream {
    pub fn new(client: Client) -> Self {
        Self { client, id: StreamId::allocate() }
    }

    /// Runs `work` with the client, on this stream.
    pub fn with<T>(&self, work: impl FnOnce(&Client) -> T) -> T {
        self.id.executes(|| work(&self.client))
    }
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
