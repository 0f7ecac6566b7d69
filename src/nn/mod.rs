//! Burn modules on rawburn's kernels, forwards and backwards. This is the feature `nn`.
//!
//! They take a tensor or a [`Map`], and give a `Map`, which is a value that has not been computed yet. All that leads to
//! it runs as one of Burn's operations when it becomes a tensor, so nothing is converted between two of these modules.
//!
//! ```
//! use rawburn::nn::{self, ConvConfig, GatedBlockConfig, Map};
//! use rawburn::burn::tensor::Tensor;
//!
//! let device = nn::cpu_device().autodiff();
//! let first = ConvConfig::new([3, 16]).init(&device);
//! let block = GatedBlockConfig::new(16).init(&device);
//! let last = ConvConfig::new([16, 3]).init(&device);
//! let denoise = |x: Map| x.clone() + last.forward(block.forward(first.forward(x)));
//!
//! let noisy = Tensor::<4>::ones([2, 3, 32, 32], &device);
//! let gradients = denoise(noisy.into()).into_tensor().square().mean().backward();
//! assert!(first.weight.val().grad(&gradients).is_some());
//!
//! let net = nn::trace(3, denoise)?;
//! assert_eq!(net.kind(), rawburn::NetKind::Linear);
//! # Ok::<(), rawburn::ModelError>(())
//! ```
//!
//! The kernels serve [`cpu_device`] in f32, and wgpu devices that have cooperative matrices in f16, where values should
//! stay below some thousands. On any other device Burn's own operations take over, and the `log` says so once.

mod conv;
mod gated;
mod map;
mod network;
mod tape;

pub use conv::{Conv, ConvConfig};
pub use gated::{GatedBlock, GatedBlockConfig};
pub use map::{Map, trace};
#[cfg(feature = "train-pictures")]
pub(crate) use network::ConvWeights;
pub use network::Network;

/// Burn's device for tensors in host memory, which rawburn's CPU kernels serve.
pub fn cpu_device() -> burn::tensor::Device {
    crate::backends::reference::ndarray_device()
}
