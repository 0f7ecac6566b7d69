//! [`Net`]: a checked graph, its analysis, and its lowering into fused steps. This module knows no device.

mod analysis;
mod conv;
mod dag;
mod error;
mod file;
mod kind;
mod lifetimes;
mod limits;
mod linked;
mod lower;
mod manifest;
mod net;
mod onnx;
mod op;
mod peak;
mod program;
mod random;
mod rescale;
mod rules;
mod safetensors;
mod simplify;
mod unet;

pub(crate) use conv::{Conv, Window};
pub(crate) use dag::{Graph, NodeId};
pub use error::ModelError;
pub use kind::NetKind;
pub(crate) use kind::XTRANS_COLOURS;
pub(crate) use lifetimes::{Lifetimes, Slots};
pub(crate) use linked::{Parameters, read_linked};
pub use manifest::{ColourSpace, Manifest};
pub use net::Net;
#[cfg(feature = "nn")]
pub(crate) use op::{Alignment, Resize, Rounding};
pub(crate) use op::{Binary, Fill, Op, Reduction, Unary};
pub(crate) use peak::peak;
pub(crate) use program::{Dense, Program, Role, Step};
pub use random::RandomNet;
pub(crate) use rescale::Scales;
pub(crate) use unet::UNet;
