//! XMP: what editors say of a photo, inside it or in a sidecar, and how that reaches a result.

mod darktable;
mod packet;
mod properties;
mod sidecar;

pub use sidecar::{Sidecars, write_beside};
