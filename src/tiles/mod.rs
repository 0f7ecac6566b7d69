//! Pictures in memory, and how they are cut into tiles. This module knows no file format.

mod frame;
mod plan;
mod request;

pub use frame::{Bayer, Frame};
pub(crate) use plan::Geometry;
pub use request::{Region, Request};
