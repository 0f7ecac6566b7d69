//! [`Request`]: which pixels are wanted, and in what form.

use std::ops::Range;

use super::Frame;
use crate::Error;
use crate::backends::{Encoding, Format, Sample};

/// A rectangle of a picture, in pixels from its top-left corner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[allow(missing_docs)]
pub struct Region {
    pub x: usize,
    pub y: usize,
    pub width: usize,
    pub height: usize,
}

/// Which pixels are wanted, and in what form. By default: the whole picture as interleaved RGB, with black at 0 and
/// white at the type's maximum (1 for floats).
#[derive(Clone, Debug, Default)]
pub struct Request {
    region: Option<Region>,
    levels: Option<(f32, f32)>,
    bits: Option<u32>,
    pub(crate) planar: bool,
    pub(crate) gain: Option<f32>,
    pub(crate) tile_cells: Option<usize>,
}

impl Request {
    /// The default request.
    pub fn new() -> Self {
        Self::default()
    }

    /// Asks for a part of the picture. Its pixels are those of a whole run, to within rounding, unless the network
    /// depends on its whole tile, as one that pools globally does.
    pub fn region(self, region: Region) -> Self {
        Self { region: Some(region), ..self }
    }

    /// Puts black and white at these values. A black above 0 lets integers keep what lies below black.
    pub fn levels(self, black: f32, white: f32) -> Self {
        Self { levels: Some((black, white)), ..self }
    }

    /// Limits integers to this many bits, such as 10 or 12 in a `u16`.
    pub fn bits(self, bits: u32) -> Self {
        Self { bits: Some(bits), ..self }
    }

    /// Asks for three planes, one after another.
    pub fn planar(self) -> Self {
        Self { planar: true, ..self }
    }

    /// Multiplies the network's answer by this, in place of [`Denoiser::gain`](crate::Denoiser::gain).
    pub fn gain(self, gain: f32) -> Self {
        Self { gain: Some(gain), ..self }
    }

    /// Keeps tiles within this side, which sets the size of a [`Job`](crate::Job)'s steps.
    pub fn tile(self, cells: usize) -> Self {
        Self { tile_cells: Some(cells), ..self }
    }

    /// The rows and columns that are asked for.
    pub(crate) fn bounds(&self, frame: &Frame) -> Result<(Range<usize>, Range<usize>), Error> {
        let whole = Region { x: 0, y: 0, width: frame.width(), height: frame.height() };
        let Region { x, y, width, height } = self.region.unwrap_or(whole);
        let (rows, columns) = (y..y.saturating_add(height), x..x.saturating_add(width));
        if rows.is_empty() || columns.is_empty() || rows.end > whole.height || columns.end > whole.width {
            let picture = format!("{}x{}", whole.width, whole.height);
            return Err(Error::input(format!("{width}x{height} at {x},{y} is not a part of the {picture} picture")));
        }
        Ok((rows, columns))
    }

    pub(crate) fn encoding<T: Sample>(&self, gain: f32) -> Result<Encoding, Error> {
        let most_bits = 8 * T::FORMAT.bytes() as u32;
        let max = match (T::FORMAT, self.bits.unwrap_or(most_bits)) {
            (Format::F16, 16) | (Format::F32, 32) => 1.0,
            (Format::U8 | Format::U16, bits) if (1..=most_bits).contains(&bits) => ((1 << bits) - 1) as f32,
            (_, bits) => return Err(Error::input(format!("{} cannot have {bits} bits", std::any::type_name::<T>()))),
        };
        let (black, white) = self.levels.unwrap_or((0.0, max));
        let scale = gain * (white - black);
        if !scale.is_finite() {
            return Err(Error::input(format!("the levels {black} to {white} and the gain {gain} must be finite")));
        }
        Ok(Encoding { format: T::FORMAT, channels: if self.planar { 1 } else { 3 }, scale, offset: black, max })
    }
}
