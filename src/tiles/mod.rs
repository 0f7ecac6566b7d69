//! Pictures in memory, and how they are cut into tiles. This module knows no file format.

mod blend;
mod frame;
mod owned;
mod pattern;
mod plan;
mod request;

pub(crate) use blend::{blend, fade};
pub use frame::Frame;
pub(crate) use owned::OwnedFrame;
pub use pattern::{Bayer, XTrans};
pub(crate) use plan::Geometry;
pub use request::{Region, Request};
