//! Takes out what a sensor adds to its sites whatever the light: banding, glow, a fixed pattern and hot pixels.

mod dark;
mod glow;
mod master;
mod sites;

pub use dark::{Camera, Dark, Exposure};
pub use master::Master;
pub use sites::Sites;
