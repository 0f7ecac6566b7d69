//! Why a denoiser could not do what was asked.

use crate::backends::DeviceError;
use crate::graph::{ModelError, NetKind};

/// Why a denoiser could not do what was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The model cannot be used.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// The device failed, and nothing was allowed to take over.
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// A size, level, region or value of the input is impossible.
    #[error("invalid input: {cause}")]
    #[non_exhaustive]
    Input {
        /// What is wrong with it.
        cause: String,
    },
    /// An option is out of range, or contradicts another.
    #[error("invalid option: {cause}")]
    #[non_exhaustive]
    Option {
        /// What is wrong with it.
        cause: String,
    },
    /// The picture needs the other kind of network.
    #[error("this picture needs a {needed:?} network, but the model is a {model:?} one")]
    #[non_exhaustive]
    WrongKind {
        /// What the picture needs.
        needed: NetKind,
        /// What the denoiser has.
        model: NetKind,
    },
    /// The work was cancelled.
    #[error("cancelled")]
    Cancelled,
}

impl Error {
    pub(crate) fn input(cause: impl Into<String>) -> Self {
        Self::Input { cause: cause.into() }
    }

    pub(crate) fn option(cause: impl Into<String>) -> Self {
        Self::Option { cause: cause.into() }
    }
}
