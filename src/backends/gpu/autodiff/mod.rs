//! Both passes of a [`Plan`](crate::backends::autodiff::Plan) on cooperative matrices: f16 maps and products, with f32
//! sums and parameters.

mod convolve;
mod direct;
mod epilogue;
mod geometry;
mod grid;
pub(crate) mod launch;
mod normalise;
mod pass;
mod planes;
mod pointwise;
mod resample;
mod stage;
mod tables;
mod tensors;
mod weight_gradient;
mod workspace;

pub(crate) use pass::GpuPasses;
pub(crate) use workspace::Workspace;
#[cfg(feature = "train-pictures")]
pub(crate) use {pass::MOST_CUBES, tensors::contiguous, tensors::unwritten};
