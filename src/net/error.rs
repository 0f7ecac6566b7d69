//! Why a model cannot be used.

/// Why a model cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ModelError {
    /// The file is not a whole, valid model.
    #[error("the model is damaged: {cause}")]
    Damaged {
        /// What is wrong with it.
        cause: String,
    },
}
