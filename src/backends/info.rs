//! [`Info`]: what a denoiser runs on.

use std::fmt;

use serde::Serialize;

use super::{BackendKind, Precision};

/// What a denoiser runs on.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Info {
    /// The backend in use; never `Auto`.
    pub backend: BackendKind,
    /// The precision in use; never `Auto`.
    pub precision: Precision,
    /// The adapter's name, or "CPU".
    pub device: String,
    /// The kernel family or instruction set: `direct`, `tensor`, `packed`, `portable`, `avx512`, `avx2`, `neon`, `scalar` or `reference`.
    pub kernels: String,
    /// The side of the largest tile, context included.
    pub tile_cells: usize,
    /// The working memory that such tiles take.
    pub bytes_per_tile: u64,
    /// On a GPU, how many submissions the steps of such a tile take; otherwise 0.
    pub submissions_per_tile: usize,
    /// How long each GPU kernel took to build.
    pub kernel_builds: Vec<KernelBuild>,
    /// Why the denoiser gave up a device, a precision or a tile size, in order.
    pub warnings: Vec<String>,
}

/// The building of one GPU kernel.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KernelBuild {
    /// What the kernel does.
    pub name: String,
    /// CubeCL's time and the driver's together. Kernels that are built side by side share their time equally.
    pub seconds: f64,
}

impl Info {
    pub(crate) fn new(backend: BackendKind, precision: Precision, device: &str, kernels: &str) -> Self {
        Self {
            backend,
            precision,
            device: device.to_owned(),
            kernels: kernels.to_owned(),
            tile_cells: 0,
            bytes_per_tile: 0,
            submissions_per_tile: 0,
            kernel_builds: Vec::new(),
            warnings: Vec::new(),
        }
    }
}

impl fmt::Display for Info {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let precision = if self.precision == Precision::F16 { "f16" } else { "f32" };
        write!(f, "{} ({} kernels, {precision})", self.device, self.kernels)
    }
}
