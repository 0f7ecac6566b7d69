//! Why a model cannot be used.

use std::path::PathBuf;

use super::kind::NetKind;

/// Why a model cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ModelError {
    /// The file cannot be read.
    #[error("cannot read the model {}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system says.
        source: std::io::Error,
    },
    /// The file is not a whole, valid model.
    #[error("the model is damaged: {cause}")]
    #[non_exhaustive]
    Damaged {
        /// What is wrong with it.
        cause: String,
    },
    /// A node is not one that the backends run.
    #[error("the model is not supported: node {node:?} ({operator}) {cause}")]
    #[non_exhaustive]
    Unsupported {
        /// The node's name, or that of its output if it has none.
        node: String,
        /// The node's ONNX operator.
        operator: String,
        /// What cannot be run.
        cause: String,
    },
    /// The nodes do not fit together, or hold values that cannot be used.
    #[error("the network is not valid: {cause}")]
    #[non_exhaustive]
    Invalid {
        /// What is wrong, and in which node.
        cause: String,
    },
    /// The manifest cannot be understood.
    #[error("the model's manifest is not valid: {cause}")]
    #[non_exhaustive]
    Manifest {
        /// What is wrong with it.
        cause: String,
    },
    /// The model is past one of the stated limits.
    #[error("the model is too large: it has more than {limit} {unit}")]
    #[non_exhaustive]
    TooLarge {
        /// The most that is accepted.
        limit: u64,
        /// What is counted.
        unit: &'static str,
    },
    /// There is not enough memory to hold the file.
    #[error("there is no memory for the model's {bytes} bytes")]
    #[non_exhaustive]
    OutOfMemory {
        /// What was asked for.
        bytes: u64,
    },
    /// The file is valid, but its networks are for another kind of sensor.
    #[error("the model holds no {wanted} network, only a {found} one")]
    #[non_exhaustive]
    WrongKind {
        /// The kind that was asked for.
        wanted: NetKind,
        /// The kind that the file holds.
        found: NetKind,
    },
    /// A module's weights cannot be fetched from its Burn device.
    #[error("cannot read the weights from their device: {cause}")]
    #[non_exhaustive]
    Device {
        /// What Burn says.
        cause: String,
    },
}

impl ModelError {
    pub(crate) fn damaged(cause: impl ToString) -> Self {
        Self::Damaged { cause: cause.to_string() }
    }

    pub(crate) fn invalid(cause: impl ToString) -> Self {
        Self::Invalid { cause: cause.to_string() }
    }
}
