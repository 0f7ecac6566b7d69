//! [`Denoised`]: a clean picture in the camera's own colours.

use std::fmt;

use super::{
    Photo, Settings,
    dng::Shading,
    filter::Filter,
    raster::{Count, Dimensions, Samples},
    tags::Tags,
    tiff::tag,
};
use crate::Region;

/// Where black and white lie among a result's 16-bit counts.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scale {
    pub black: u16,
    pub white: u16,
}

impl Scale {
    /// The room under black, for a source with none of its own, for a clean picture, and for one with all its noise.
    /// It is kept small because LibRaw leaves it in the range of a LinearRaw file, and so renders that much darker.
    const ROOM: [f32; 3] = [256.0, 1024.0, 4096.0];

    /// The least range that may be chosen for being exact: it gives up less than half a bit.
    const LEAST_RANGE: f32 = 48_000.0;

    /// Where it can be, the range is a whole multiple of the source's, so that the darkest counts stay exact.
    /// `removed` is the share of the noise that the result is without.
    pub fn of(photo: &Photo, removed: f32) -> Self {
        let ([least, clean, noisy], top) = (Self::ROOM, f32::from(u16::MAX));
        let most = (noisy + (clean - noisy) * removed).round();
        if let Samples::Float(_) = photo.raster.samples {
            return Self { black: most as u16, white: u16::MAX };
        }
        let (black, range) = (photo.levels.black[0], photo.levels.white[0] - photo.levels.black[0]);
        let black = (black / range * top).round().clamp(least, most);
        let exact = ((top - black) / range).floor() * range;
        Self { black: black as u16, white: u16::nearest(if exact >= Self::LEAST_RANGE { black + exact } else { top }) }
    }

    #[inline]
    pub fn count(self, share: f32) -> u16 {
        u16::nearest(f32::from(self.black) + share * f32::from(self.white - self.black))
    }

    /// With black at 0 and white at 1.
    #[inline]
    pub fn share(self, count: u16) -> f32 {
        (f32::from(count) - f32::from(self.black)) / f32::from(self.white - self.black)
    }
}

/// A denoised photo: linear camera RGB with no white balance, or one channel for a monochrome sensor.
pub struct Denoised {
    pub(super) shape: Dimensions,
    pub(crate) samples: Vec<u16>,
    pub(super) scale: Scale,
    /// The part of the photo that it covers.
    pub(super) region: Region,
    /// The part of it that the camera means to be shown.
    pub(super) shown: Region,
    pub(super) filter: Filter,
    pub(super) tags: Tags,
    /// Whether a DNG of it is to be compact.
    pub(super) compact: bool,
}

impl Denoised {
    pub(super) fn new(photo: &Photo, region: Region, samples: Vec<u16>, scale: Scale, settings: &Settings) -> Self {
        let Region { x, y, width, height } = region;
        let shape = Dimensions { width, height, channels: samples.len() / (width * height) };
        let (mut tags, mut shown) = (photo.tags.clone(), photo.default_crop());
        if region != photo.raster.shape.whole() {
            let whole = Dimensions { channels: shape.channels, ..photo.raster.shape };
            let gains = Shading::read(&tags.raw, whole).unwrap_or_default().for_crop(region, shape.channels);
            tags.forget_places();
            tags.raw.values.extend(gains.map(|gains| (tag::OPCODES_3, gains)));
            shown = None;
        }
        tags.note_denoising(settings.strength);
        let (filter, compact) = (photo.filter.shifted(x, y), settings.compact);
        Self { shape, samples, scale, region, shown: shown.unwrap_or(shape.whole()), filter, tags, compact }
    }

    /// The width in pixels, before any rotation.
    pub fn width(&self) -> usize {
        self.shape.width
    }

    /// The height in pixels, before any rotation.
    pub fn height(&self) -> usize {
        self.shape.height
    }

    /// The samples in a pixel: 3, or 1 for a monochrome sensor.
    pub fn channels(&self) -> usize {
        self.shape.channels
    }

    /// The interleaved samples, in rows.
    pub fn samples(&self) -> &[u16] {
        &self.samples
    }

    /// The sample value of black. It is above 0, so that shadows keep what lies under it.
    pub fn black(&self) -> u16 {
        self.scale.black
    }

    /// The sample value of white, which clipped highlights have.
    pub fn white(&self) -> u16 {
        self.scale.white
    }
}

impl fmt::Debug for Denoised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Denoised({}x{}x{})", self.width(), self.height(), self.channels())
    }
}
