//! The wgpu backend: fused CubeCL kernels in two families.

mod adapters;
mod device;
mod engine;
mod layer;
mod network;
mod pixels;
mod plan;
mod portable;
mod staging;
mod taps;
mod tensor;
mod timing;
mod workspace;

pub use adapters::{AdapterInfo, Api};
pub(crate) use adapters::{Selector, list};
pub use device::Gpu;
pub(crate) use engine::GpuEngine;
#[cfg(feature = "train")]
pub(crate) use {device::failure, layer::whole, tensor::Matrices};
