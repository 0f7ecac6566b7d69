//! [`Options`]: how a denoiser is set up.

use crate::{BackendKind, Precision};

/// How a [`Denoiser`](crate::Denoiser) is set up.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(super) backend: BackendKind,
    pub(super) precision: Precision,
    pub(super) tile_cells: Option<usize>,
    pub(super) memory_bytes: Option<u64>,
    pub(super) threads: Option<usize>,
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses the backend of a `Denoiser<Auto>`. A backend that is named reports its failures; `Auto` falls back.
    pub fn backend(self, backend: BackendKind) -> Self {
        Self { backend, ..self }
    }

    /// Chooses the number format.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Sets the side of the largest tile, context included. It is rounded down to the network's grid.
    pub fn tile(self, cells: usize) -> Self {
        Self { tile_cells: Some(cells), ..self }
    }

    /// Sets the budget for working memory, which picks the tile size. Weights and the pictures themselves come on top.
    pub fn memory(self, bytes: u64) -> Self {
        Self { memory_bytes: Some(bytes), ..self }
    }

    /// Gives the denoiser a pool of this many threads. By default it works in the caller's rayon pool.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }
}
