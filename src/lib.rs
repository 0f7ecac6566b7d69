//! A fast neural denoiser for camera raw photos.
//!
//! A [`Net`] describes a convolutional network. A [`Denoiser`] runs one on a backend, which its type parameter chooses: [`Wgpu`],
//! [`Cpu`], [`NdArray`], or [`Auto`] for a choice at run time.
//!
//! ```
//! use rawburn::{Bayer, Cpu, Denoiser, Frame, Net, Request};
//!
//! let counts = vec![4096_u16; 64 * 48];
//! let frame = Frame::bayer(&counts, 64, 48, Bayer::Rggb)?.with_levels([1024.0; 4], [16383.0; 4])?;
//! let denoiser = Denoiser::<Cpu>::new(&Net::shipped())?;
//! let rgb: Vec<f32> = denoiser.denoise(&frame, &Request::new())?;
//! assert!(rgb.iter().skip(1).step_by(3).all(|green| (green - 0.2).abs() < 0.01));
//! # Ok::<(), rawburn::Error>(())
//! ```

#![warn(missing_docs)]

#[cfg(any(feature = "raw", feature = "train-pictures"))]
mod atomic;
mod backends;
#[cfg(feature = "raw")]
mod batch;
#[cfg(any(feature = "raw", feature = "train-pictures"))]
mod colour;
mod denoiser;
mod error;
mod graph;
pub mod model;
#[cfg(feature = "nn")]
pub mod nn;
mod pages;
#[cfg(feature = "raw")]
pub mod raw;
#[cfg(feature = "remote")]
mod server;
mod tiles;
#[cfg(feature = "train-pictures")]
pub mod train;

pub use backends::gpu::{AdapterInfo, Api, Capabilities, Gpu, GpuImage};
pub use backends::{Auto, Backend, BackendKind, Cpu, DeviceError, Info, KernelBuild, NdArray, Precision, Sample, Wgpu};
/// The version of Burn whose tensors, devices and modules rawburn takes.
pub use burn;
pub use denoiser::{
    Check, Denoiser, DeviceReport, EngineSpeed, Job, LayerCheck, LayerTime, Options, Pending, Progress, Ranking, Timing,
};
pub use error::Error;
pub use graph::{ColourSpace, Manifest, ModelError, Net, NetKind, RandomNet};
#[cfg(feature = "remote")]
pub use server::Server;
pub use tiles::{Bayer, Frame, Region, Request, XTrans};
/// The version of wgpu whose devices, buffers and textures rawburn shares.
pub use wgpu;

/// Runs the README's example.
#[cfg(all(doctest, feature = "nn"))]
#[doc = include_str!("../README.md")]
struct Readme;
