//! The wgpu backend: fused CubeCL kernels in four families.

mod adapters;
#[cfg(feature = "nn")]
pub(crate) mod autodiff;
mod capabilities;
mod compiler;
mod device;
mod direct;
mod dump;
mod engine;
mod family;
mod filters;
mod hollow;
mod image;
#[cfg(not(target_os = "macos"))]
mod kernel_cache;
mod launch;
mod loaded;
mod loader;
mod network;
mod nodes;
mod pace;
mod pixels;
mod plan;
mod portable;
mod recorded;
mod registration;
mod staging;
mod stream;
mod submitted;
mod tensor;
mod tensors;
#[cfg(test)]
pub(crate) mod tests;
mod timing;
#[cfg(not(target_os = "macos"))]
mod vulkan;
mod words;
mod workspace;

pub use adapters::{AdapterInfo, Api};
pub(crate) use adapters::{Found, Selector, list};
pub use capabilities::Capabilities;
pub use device::Gpu;
pub(crate) use device::KernelFolders;
pub(crate) use engine::GpuEngine;
pub(crate) use family::Family;
pub use image::GpuImage;
#[cfg(feature = "train-pictures")]
pub(crate) use stream::failure;
#[cfg(feature = "nn")]
pub(crate) use tensor::Matrices;
pub(crate) use tensors::Fused;
#[cfg(feature = "nn")]
pub(crate) use tensors::is_same;
