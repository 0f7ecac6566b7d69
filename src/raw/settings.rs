//! [`Settings`]: how much of a photo to denoise, and how strongly.

use super::{
    Photo,
    error::{Result, setting},
};
use crate::Region;

/// How much of a photo to denoise, and how strongly. By default: all of it, fully.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub(crate) strength: f32,
    pub(crate) crop: Option<Region>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { strength: 1.0, crop: None }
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

    /// Denoises a part alone, counted from the corner of the visible area before any rotation. Its pixels are those of
    /// a whole run.
    pub fn crop(self, crop: Region) -> Self {
        Self { crop: Some(crop), ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if !(0.0..=1.0).contains(&self.strength) {
            return Err(setting(format!("the strength is {}; it runs from 0 to 1", self.strength)));
        }
        if self.crop.is_some_and(|crop| crop.width.min(crop.height) < 2) {
            return Err(setting("a crop needs at least 2 x 2 pixels"));
        }
        Ok(())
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
