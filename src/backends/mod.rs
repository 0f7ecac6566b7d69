//! What runs a [`Net`](crate::Net). This module knows tiles of samples, and no photograph.

#[cfg(feature = "nn")]
pub(crate) mod autodiff;
pub(crate) mod cpu;
mod engine;
mod error;
#[cfg(feature = "nn")]
pub(crate) mod extension;
pub(crate) mod gpu;
mod host;
mod info;
mod kind;
mod planes;
pub(crate) mod reference;
mod regions;
#[cfg(feature = "remote")]
pub(crate) mod remote;
mod sample;
mod self_test;
mod speed;
mod tile;

pub(crate) use crate::graph::peak;
pub(crate) use engine::{Engine, PendingTile, Times, Watcher, within};
pub use error::DeviceError;
#[cfg(feature = "raw")]
pub(crate) use error::catch;
pub(crate) use error::{contain, zeroed};
pub(crate) use host::Host;
pub use info::{Info, KernelBuild};
pub use kind::{Auto, Backend, BackendKind, Cpu, NdArray, Precision, Wgpu};
pub(crate) use planes::Planes;
pub use sample::Sample;
pub(crate) use sample::{Encoding, Format};
pub(crate) use self_test::SelfTest;
pub(crate) use speed::seconds_per_cell;
pub(crate) use tile::{Axis, Pixels, Samples, Source, Target, Tile};
