//! The module `rawburn._native`. The package around it, in ../rawburn, checks types and makes the arrays.

mod arrays;
mod call;
mod denoiser;
mod errors;
mod files;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{arrays::Floats, denoiser::Denoiser, files::denoise_files};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
