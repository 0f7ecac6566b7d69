//! Pictures in memory, and how they are cut into tiles. This module knows no file format.

mod frame;
mod owned;
mod plan;
mod request;

pub use frame::{Bayer, Frame};
pub(crate) use owned::OwnedFrame;
pub(crate) use plan::Geometry;
pub use request::{Region, Request};
