//! Camera files in, DNG and pictures out. This is the feature `raw`, which brings rawler (LGPL-2.1).
//!
//! ```no_run
//! use rawburn::raw::{Format, Photo, Settings};
//! use rawburn::{Auto, Denoiser, Net};
//!
//! let denoiser = Denoiser::<Auto>::new(&Net::shipped())?;
//! let photo = Photo::open("IMG_0001.CR3")?;
//! photo.denoise(&denoiser, &Settings::new())?.save("IMG_0001-denoised.dng", Format::Dng)?;
//! # Ok::<(), rawburn::raw::RawError>(())
//! ```
//!
//! [`Batch`] does the same for folders, with decoding, the network and encoding overlapped.

mod bmff;
mod clipping;
mod colour;
mod conform;
mod dark;
mod demo;
mod demosaic;
pub(crate) mod denoise;
mod denoised;
mod dng;
pub(crate) mod error;
mod filter;
mod frame;
mod greens;
pub(crate) mod header;
mod highlights;
mod hot_pixels;
mod ljpeg;
mod maker;
pub(crate) mod memory;
mod metadata;
mod mix;
mod offsets;
pub(crate) mod output;
pub(crate) mod photo;
mod plateau;
mod progress;
pub(crate) mod provenance;
pub(crate) mod raster;
mod save;
mod sensor;
mod settings;
pub(crate) mod source;
mod statistics;
mod survey;
pub(crate) mod tags;
pub(crate) mod text;
pub(crate) mod tiff;
#[cfg(feature = "train")]
mod training;
mod trial;
pub(crate) mod xmp;

pub use crate::batch::{
    Batch, Event, Outcome, PassedOver, Report, Shard, Space, Stages, Summary, Written, serve_decoder,
};
pub use dark::DarkFrame;
#[doc(hidden)]
pub use demo::{Demo, demo};
pub use denoised::Denoised;
pub use error::RawError;
pub use frame::PhotoFrame;
pub use metadata::Metadata;
pub use output::Format;
pub use photo::Photo;
pub use sensor::Sensor;
pub use settings::Settings;
pub use trial::Trial;
#[cfg(feature = "train")]
pub(crate) use {crate::batch::is_raw, training::demosaic_mosaic};
