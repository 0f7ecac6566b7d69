//! [`Settings`]: how much of a photo to denoise, and how it is to look.

use super::{
    Format, Photo,
    error::{Result, setting},
    provenance::Look,
};
use crate::Region;

/// How much of a photo to denoise, and how it is to look. By default: all of it, fully.
///
/// Dark frames are no setting, since they are subtracted as a photo is read: see [`DarkFrame`](super::DarkFrame).
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub(crate) strength: f32,
    pub(crate) grain: f32,
    pub(crate) compact: bool,
    pub(crate) crop: Option<Region>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { strength: 1.0, grain: 0.0, compact: false, crop: None }
    }
}

impl Settings {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Mixes the result with the plainly demosaiced photo: 0 leaves all the noise, and 1 none. Above 0, the hot pixels
    /// that the network removes stay out.
    pub fn strength(self, strength: f32) -> Self {
        Self { strength, ..self }
    }

    /// Gives back this share of the photo's own noise, from 0 to 1, as luminance alone: with no colour speckle, and no
    /// hot pixels.
    pub fn grain(self, grain: f32) -> Self {
        Self { grain, ..self }
    }

    /// Whether a DNG of the result is to take at most 60% of the space, by rounding its samples to steps that grow
    /// with their square root. The samples in memory, and the other formats, stay as they are.
    pub fn compact(self, compact: bool) -> Self {
        Self { compact, ..self }
    }

    /// Denoises a part alone, counted from the corner of the visible area before any rotation. Its pixels are those of
    /// a whole run.
    pub fn crop(self, crop: Region) -> Self {
        Self { crop: Some(crop), ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if !(0.0..=1.0).contains(&self.strength) {
            return Err(setting(format!("the strength is {}; it runs from 0 to 1", self.strength)));
        }
        if !(0.0..=1.0).contains(&self.grain) {
            return Err(setting(format!("the grain is {}; it runs from 0 to 1", self.grain)));
        }
        if self.crop.is_some_and(|crop| crop.width.min(crop.height) < 2) {
            return Err(setting("a crop needs at least 2 x 2 pixels"));
        }
        Ok(())
    }

    pub(crate) fn check_format(&self, format: Format) -> Result<()> {
        if self.compact && !matches!(format, Format::Dng | Format::CfaDng) {
            return Err(setting(format!("only a DNG can be compact, and the format is {}", format.extension())));
        }
        Ok(())
    }

    /// The share of the noise in luminance that a result is without.
    pub(crate) fn removed(&self) -> f32 {
        self.strength * (1.0 - self.grain)
    }

    /// For the record of a result, with the digest of its dark frames.
    pub(crate) fn look(&self, dark: Option<&str>) -> Look {
        Look { grain: self.grain, compact: self.compact, dark: dark.map(Into::into) }
    }

    pub(crate) fn region(&self, photo: &Photo) -> Result<Region> {
        self.check()?;
        let shape = photo.raster.shape;
        let region @ Region { x, y, width, height } = self.crop.unwrap_or(shape.whole());
        if !shape.holds(region) {
            let size = format!("{} x {}", shape.width, shape.height);
            return Err(setting(format!(
                "the crop {x},{y},{width},{height} reaches outside the photo, which is {size}"
            )));
        }
        Ok(region)
    }
}
