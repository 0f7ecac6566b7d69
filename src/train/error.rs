//! Why training could not start or go on.

use std::path::{Path, PathBuf};

use crate::atomic::WriteError;
#[cfg(feature = "train")]
use crate::raw::RawError;
use crate::{DeviceError, Error, ModelError};

/// Why training could not start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TrainError {
    /// A setting is unknown, out of range, or does not suit the network.
    #[error("invalid configuration: {cause}")]
    #[non_exhaustive]
    Config {
        /// Which setting, and why.
        cause: String,
    },
    /// The pictures cannot serve.
    #[error("unusable data: {cause}")]
    #[non_exhaustive]
    Data {
        /// What they lack.
        cause: String,
    },
    /// The system refused to read a file or folder.
    #[error("cannot read {}: {cause}", path.display())]
    #[non_exhaustive]
    Read {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// A checkpoint is damaged, belongs to another run, or would be lost.
    #[error("the checkpoint {} {cause}", path.display())]
    #[non_exhaustive]
    Checkpoint {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// The loss or its gradient is no longer finite. The last checkpoint is from before that.
    #[error("the loss is not finite at step {step}: {}", if *step == 0 { "the starting model overflows" } else { "lower the rate" })]
    #[non_exhaustive]
    Diverged {
        /// The steps done.
        step: u64,
    },
    /// The run was asked to stop. Its checkpoint holds the steps that were done.
    #[error("interrupted at step {step}")]
    #[non_exhaustive]
    Interrupted {
        /// The steps done.
        step: u64,
    },
    /// The network cannot be used.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// The device failed.
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// A denoiser could not be opened or run, for another reason than those two.
    #[error(transparent)]
    Denoise(Error),
    /// A raw could not be read, or a result not written.
    #[cfg(feature = "train")]
    #[error(transparent)]
    Raw(#[from] RawError),
    /// A result could not be written. With the feature `train`, that is a `Raw` error instead.
    #[error("cannot write {}: {cause}", path.display())]
    #[non_exhaustive]
    Write {
        /// The file that was not made.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
}

impl From<WriteError> for TrainError {
    #[cfg(feature = "train")]
    fn from(error: WriteError) -> Self {
        Self::Raw(error.into())
    }

    #[cfg(not(feature = "train"))]
    fn from(WriteError { path, cause }: WriteError) -> Self {
        Self::Write { path, cause }
    }
}

impl From<Error> for TrainError {
    fn from(error: Error) -> Self {
        match error {
            Error::Model(error) => Self::Model(error),
            Error::Device(error) => Self::Device(error),
            other => Self::Denoise(other),
        }
    }
}

impl TrainError {
    pub(super) fn config(cause: impl ToString) -> Self {
        Self::Config { cause: cause.to_string() }
    }

    pub(super) fn data(cause: impl ToString) -> Self {
        Self::Data { cause: cause.to_string() }
    }

    pub(super) fn read(path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |cause| Self::Read { path: path.to_owned(), cause }
    }

    pub(super) fn checkpoint(path: &Path, cause: impl ToString) -> Self {
        Self::Checkpoint { path: path.to_owned(), cause: cause.to_string() }
    }
}

pub(super) type Result<T, E = TrainError> = std::result::Result<T, E>;
