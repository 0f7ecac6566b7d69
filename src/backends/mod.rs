//! What runs a [`Net`](crate::Net). This module knows tiles of samples, and no photograph.

pub(crate) mod cpu;
mod engine;
mod error;
mod forward;
pub(crate) mod gpu;
mod host;
mod info;
mod kind;
mod planes;
mod probe;
pub(crate) mod reference;
#[cfg(feature = "remote")]
pub(crate) mod remote;
mod sample;
mod tile;

pub(crate) use crate::net::peak;
pub(crate) use engine::{Engine, Flight, Times, within};
pub use error::DeviceError;
#[cfg(feature = "raw")]
pub(crate) use error::catch;
pub(crate) use error::{contain, zeroed};
pub(crate) use forward::{Ops, Watcher, forward};
pub(crate) use host::Host;
pub use info::{Info, KernelBuild};
pub use kind::{Auto, Backend, BackendKind, Cpu, NdArray, Precision, Wgpu};
pub(crate) use planes::Planes;
pub(crate) use probe::Probe;
pub use sample::Sample;
pub(crate) use sample::{Encoding, Format};
pub(crate) use tile::{Axis, Pixels, Samples, Source, Target, Tile};
