//! [`Metadata`]: what an editor needs to label a photo and to develop it.

use super::{
    Photo, Sensor,
    colour::{Colour, Matrix},
    tiff::tag,
};
use crate::Region;

/// What an editor needs to label a photo and to develop it.
///
/// For a plain rendering in linear sRGB, divide camera RGB by `neutral`, cut it at 1, apply `to_srgb`, and multiply by
/// 2 to the power of `baseline_exposure`. A DNG's gain maps for lens shading are not among these.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Metadata {
    /// The camera's maker.
    pub make: Option<String>,
    /// The camera's name.
    pub model: Option<String>,
    /// The lens's name.
    pub lens: Option<String>,
    /// When it was taken, as EXIF gives it: `2024:06:30 21:15:00`.
    pub taken: Option<String>,
    /// How long the shutter was open.
    pub exposure_seconds: Option<f64>,
    /// The aperture.
    pub f_number: Option<f64>,
    /// The sensitivity.
    pub iso: Option<f64>,
    /// Of the lens itself, not its equivalent on another sensor.
    pub focal_length_mm: Option<f64>,
    /// How to turn it upright, as EXIF's code from 1 to 8.
    pub orientation: u8,
    /// The part that the camera means to be shown, before any rotation.
    pub crop: Region,
    /// A pixel's width over its height, before any rotation.
    pub pixel_aspect: f32,
    /// What the camera recorded for white, with 1 in its strongest colour. A file that does not say gets daylight's.
    pub neutral: [f32; 3],
    /// The rows of the matrix from white-balanced camera RGB to linear sRGB. It keeps white.
    pub to_srgb: [[f32; 3]; 3],
    /// The stops by which a rendering is to be brightened.
    pub baseline_exposure: f32,
    /// The level at which each colour clips, with black at 0 and white at 1.
    pub clipping: [f32; 3],
}

impl Photo {
    /// Its camera, exposure, framing and colours.
    pub fn metadata(&self) -> Metadata {
        let (tags, is_grey) = (&self.tags, self.sensor() == Sensor::Monochrome);
        let holder = |tag| if tags.exif.has(tag) { &tags.exif } else { &tags.root };
        let text = |tag| holder(tag).text(tag).filter(|text| !text.is_empty());
        let number = |tag| holder(tag).get(tag)?.numbers().next().filter(|number| number.is_finite() && *number > 0.0);
        let (colour, clipping) = (Colour::read(&tags.root), self.clipping_levels());
        Metadata {
            make: text(tag::MAKE),
            model: text(tag::MODEL),
            lens: text(tag::LENS_MODEL),
            taken: text(tag::DATE_TIME_ORIGINAL),
            exposure_seconds: number(tag::EXPOSURE_TIME),
            f_number: number(tag::F_NUMBER),
            iso: number(tag::ISO),
            focal_length_mm: number(tag::FOCAL_LENGTH),
            orientation: tags.root.whole(tag::ORIENTATION).filter(|code| (1..=8).contains(code)).unwrap_or(1) as u8,
            crop: self.default_crop().unwrap_or(self.raster.shape.whole()),
            pixel_aspect: tags.pixel_aspect(),
            neutral: if is_grey { [1.0; 3] } else { colour.neutral },
            to_srgb: if is_grey { Matrix::diagonal([1.0; 3]) } else { colour.balanced_to_srgb() }.0,
            baseline_exposure: tags.baseline_exposure() as f32,
            clipping: if is_grey { [clipping[0]; 3] } else { clipping },
        }
    }
}
