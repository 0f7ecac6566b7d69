//! Why a photo cannot be read, denoised or saved.

use std::{io, path::PathBuf};

use crate::atomic::WriteError;

/// Why a photo cannot be read, denoised or saved.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RawError {
    /// The system refused to read a file or folder.
    #[error("cannot read it: {0}")]
    Read(io::Error),
    /// The system refused to write a result.
    #[error("cannot write {}: {cause}", path.display())]
    #[non_exhaustive]
    Write {
        /// The result that was not made.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The stream that a result was written to refused it.
    #[error("cannot write the result: {0}")]
    Stream(io::Error),
    /// The file is in no raw format that is known.
    #[error("it is not a camera raw file")]
    NotRaw,
    /// The file is cut short or contradicts itself.
    #[error("the file is damaged: {cause}")]
    #[non_exhaustive]
    Damaged {
        /// What is wrong with it.
        cause: String,
    },
    /// The file is sound, but of a kind that cannot be denoised.
    #[error("not supported: {what}")]
    #[non_exhaustive]
    Unsupported {
        /// The sensor, compression or camera.
        what: String,
    },
    /// The file passes a stated limit.
    #[error("too large: {what}")]
    #[non_exhaustive]
    TooLarge {
        /// The size and its limit.
        what: String,
    },
    /// A picture does not fit in memory.
    #[error("out of memory: cannot allocate {} MB", bytes.div_ceil(1_000_000))]
    #[non_exhaustive]
    OutOfMemory {
        /// The size of the allocation that failed.
        bytes: usize,
    },
    /// The model has no network for this kind of photo.
    #[error("{sensor} files need a {} network and the model has none: pass one with --model", kinds(*sensor))]
    #[non_exhaustive]
    NoNetwork {
        /// The photo's sensor.
        sensor: super::Sensor,
    },
    /// A setting does not suit this photo or batch.
    #[error("{cause}")]
    #[non_exhaustive]
    Setting {
        /// Which setting, and why.
        cause: String,
    },
    /// The network could not be run.
    #[error(transparent)]
    Denoise(#[from] crate::Error),
    /// The batch was asked to stop.
    #[error("interrupted")]
    Interrupted,
}

impl From<WriteError> for RawError {
    fn from(WriteError { path, cause }: WriteError) -> Self {
        Self::Write { path, cause }
    }
}

pub(crate) type Result<T, E = RawError> = std::result::Result<T, E>;

pub(crate) fn damaged(cause: impl Into<String>) -> RawError {
    RawError::Damaged { cause: cause.into() }
}

pub(super) fn unsupported(what: impl Into<String>) -> RawError {
    RawError::Unsupported { what: what.into() }
}

pub(crate) fn setting(cause: impl Into<String>) -> RawError {
    RawError::Setting { cause: cause.into() }
}

/// Such as "linear or X-Trans".
fn kinds(sensor: super::Sensor) -> String {
    sensor.networks().iter().rev().map(ToString::to_string).collect::<Vec<_>>().join(" or ")
}
