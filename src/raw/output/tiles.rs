//! [`Tiles`]: the raw picture of a DNG, as tiles of lossless JPEG.

use rayon::prelude::*;

use super::compact::Curve;
use crate::{
    Region,
    raw::{Denoised, ljpeg::Encoder, raster::Dimensions},
};

/// The side of a tile, whose differences then fit a core's second-level cache.
const TILE: usize = 256;

/// darktable ignores the black level of a picture with three channels, which turns its shadows magenta, but it does
/// measure black in masked margins. So this many rows of black lie below the visible area.
const MASKED_ROWS: usize = 2;

/// A picture's size is judged from about this many tiles, and from one row in this many of each at the fewest.
const SAMPLED_TILES: usize = 64;
const ROW_STEP: usize = 15;

pub struct Tiles<'a> {
    picture: &'a Denoised,
    pub mosaic: bool,
    /// Of all that is stored, with any masked rows.
    pub shape: Dimensions,
    /// Of a tile.
    pub width: usize,
    pub height: usize,
    black_row: Vec<u16>,
}

impl<'a> Tiles<'a> {
    pub fn new(picture: &'a Denoised, mosaic: bool) -> Self {
        let channels = if mosaic { 1 } else { picture.channels() };
        let masked = if channels == 3 { MASKED_ROWS } else { 0 };
        let shape = Dimensions { width: picture.width(), height: picture.height() + masked, channels };
        let (width, height) = (tile_width(shape.width, mosaic), shape.height.next_multiple_of(16).min(TILE));
        Self { picture, mosaic, shape, width, height, black_row: vec![picture.black(); width * 3] }
    }

    fn across(&self) -> usize {
        self.shape.width.div_ceil(self.width)
    }

    pub fn count(&self) -> usize {
        self.across() * self.shape.height.div_ceil(self.height)
    }

    /// Replaces `out` with one row in every `step` of a tile.
    pub fn encode(
        &self,
        index: usize,
        step: usize,
        curve: Option<&Curve>,
        (encoder, stored): &mut (Encoder, Vec<u16>),
        out: &mut Vec<u8>,
    ) {
        let Self { picture, shape, width, height, .. } = *self;
        let (x, y) = (index % self.across() * width, index / self.across() * height);
        let tile = Region { x, y, width: width.min(shape.width - x), height: height.min(shape.height - y) };
        let row = |row| picture.samples.get(picture.shape.span(tile, row)).unwrap_or(&self.black_row[..tile.width * 3]);
        let (rows, height) = ((0..tile.height).step_by(step), height.div_ceil(step));
        if !self.mosaic && curve.is_none() {
            return encoder.encode(rows.map(row), width, height, shape.channels, out);
        }
        stored.clear();
        for index in rows {
            if self.mosaic {
                let colours: [usize; 6] = std::array::from_fn(|column| picture.filter.colour(x + column, y + index));
                let pixels = row(index).as_chunks::<3>().0.iter();
                stored.extend(pixels.zip(colours.iter().cycle()).map(|(pixel, &colour)| pixel[colour]));
            } else {
                stored.extend_from_slice(row(index));
            }
        }
        curve.into_iter().for_each(|curve| curve.encode(stored));
        // With a mosaic as two components, each site is predicted from one of its own colour.
        let (width, components) = if self.mosaic { (width / 2, 2) } else { (width, shape.channels) };
        encoder.encode(stored.chunks(tile.width * shape.channels), width, height, components, out);
    }

    /// About the bytes of all the tiles.
    pub fn likely_bytes(&self, curve: Option<&Curve>) -> usize {
        // The golden ratio spreads the sampled tiles over rows and columns alike.
        let (count, sampled) = (self.count(), self.count().min(SAMPLED_TILES));
        let place = |nth: usize| {
            if sampled == count { nth } else { ((nth as f64 * 0.618_034).fract() * count as f64) as usize }
        };
        let step = (count / 8).clamp(1, ROW_STEP) | 1;
        let bytes = |(scratch, out): &mut (_, Vec<u8>), nth: usize| {
            self.encode(place(nth), step, curve, scratch, out);
            out.len()
        };
        (0..sampled).into_par_iter().map_init(Default::default, bytes).sum::<usize>() * step * count / sampled
    }
}

/// LibRaw misreads a picture of one tile that is wider than it, and a mosaic that is exactly two tiles wide.
fn tile_width(width: usize, mosaic: bool) -> usize {
    let tile = width.div_ceil(2).next_multiple_of(16).min(TILE);
    if mosaic && 2 * tile == width { tile + 16 } else { tile }
}
