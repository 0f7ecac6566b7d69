//! One tile's order: which samples go in, and which pixels come out.

use std::ops::Range;

use rayon::prelude::*;

use super::gpu::GpuImage;
use super::{DeviceError, Encoding, Format};
use crate::graph::Net;

/// Where a picture's samples are.
#[derive(Clone, Copy)]
pub(crate) enum Samples<'a> {
    Host(&'a [u8]),
    Gpu(GpuImage<'a>),
}

/// Where a result's pixels go.
pub(crate) enum Pixels<'a> {
    Host(&'a mut [u8]),
    Gpu(GpuImage<'a>),
}

fn out_of_reach() -> DeviceError {
    DeviceError::Unsupported { cause: "the picture is in the memory of a GPU that the denoiser does not run on".into() }
}

/// A picture's samples, in rows.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub samples: Samples<'a>,
    pub format: Format,
    /// Samples from one row to the next.
    pub stride: usize,
    /// Samples in a pixel: 1 for a mosaic, 3 for RGB, 4 for RGBA.
    pub channels: usize,
    /// `(sample - black) * scale` is what the network sees, with these counted as in [`NetKind::level_of`].
    ///
    /// [`NetKind::level_of`]: crate::NetKind::level_of
    pub black: [f32; 4],
    pub scale: [f32; 4],
}

impl<'a> Source<'a> {
    /// The samples, if they are in host memory.
    pub fn bytes(&self) -> Result<&'a [u8], DeviceError> {
        match self.samples {
            Samples::Host(bytes) => Ok(bytes),
            Samples::Gpu(_) => Err(out_of_reach()),
        }
    }

    pub fn pixel_bytes(&self) -> usize {
        self.channels * self.format.bytes()
    }
}

/// Where a tile lies along one side of a picture, in pixels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Axis {
    /// The picture's side.
    pub length: usize,
    /// The two pixels that the picture is mirrored about, so that a mosaic keeps its pattern.
    pub mirrors: [usize; 2],
    /// What the network sees. Outside the picture, it sees a mirror image.
    pub seen: Range<isize>,
    /// The pixels of the picture that this tile gives.
    pub kept: Range<usize>,
    /// How many of the first of those the tile before gives too, and how many of the last the tile after.
    pub overlaps: [usize; 2],
}

impl Axis {
    /// The picture's pixel at `at` pixels into the tile.
    pub fn mirrored(&self, at: usize) -> usize {
        let inside = at.checked_add_signed(self.seen.start).filter(|&at| at < self.length);
        let folded = (self.phase() + at) % self.period();
        inside.unwrap_or(self.mirrors[0] + folded.min(self.period() - folded))
    }

    /// The distance after which the mirrored picture repeats.
    pub fn period(&self) -> usize {
        (2 * (self.mirrors[1] - self.mirrors[0])).max(1)
    }

    /// Where in that the tile begins.
    pub fn phase(&self) -> usize {
        (self.seen.start - self.mirrors[0] as isize).rem_euclid(self.period() as isize) as usize
    }

    /// How many pixels of the tile come before the kept ones.
    pub fn margin(&self) -> usize {
        self.kept.start.wrapping_add_signed(-self.seen.start)
    }
}

/// One tile of a picture.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tile {
    pub y: Axis,
    pub x: Axis,
}

impl Tile {
    /// The row and column of the network's answer at which the kept pixels begin.
    pub fn first_kept(&self, net: &Net) -> [usize; 2] {
        let [top, left] = net.analysis().footprint.map_or([0; 2], |footprint| footprint.trim);
        [self.y.margin() - top, self.x.margin() - left]
    }

    /// How many rows and columns of that answer are not kept, at either end. Nearly all a picture's tiles have the same.
    pub fn unkept_margins(&self, net: &Net) -> [usize; 2] {
        let ([top, left], cell) = (self.first_kept(net), net.kind().cell_side());
        let [_, height, width] = net.output_shape(self.y.seen.len() / cell, self.x.seen.len() / cell);
        [top.min(height - top - self.y.kept.len()), left.min(width - left - self.x.kept.len())]
    }
}

/// The buffer that a picture's tiles are written to.
pub(crate) struct Target<'a> {
    pub pixels: Pixels<'a>,
    pub encoding: Encoding,
    /// The pixels of the picture that the buffer holds.
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

impl Target<'_> {
    /// Has `write` fill each line of a tile's kept pixels, in parallel. Lines count as in [`Encoding::lines`].
    pub fn fill(
        &mut self,
        tile: &Tile,
        write: impl Fn(usize, &mut [u8]) -> Result<(), DeviceError> + Sync,
    ) -> Result<(), DeviceError> {
        let Pixels::Host(bytes) = &mut self.pixels else { return Err(out_of_reach()) };
        let pixel_bytes = self.encoding.channels * self.encoding.format.bytes();
        let line_bytes = self.columns.len() * pixel_bytes;
        let (top, left) = (tile.y.kept.start - self.rows.start, tile.x.kept.start - self.columns.start);
        let (height, width) = (tile.y.kept.len(), tile.x.kept.len());
        bytes.chunks_mut(self.rows.len() * line_bytes).enumerate().try_for_each(|(plane, bytes)| {
            let lines = bytes[top * line_bytes..][..height * line_bytes].par_chunks_mut(line_bytes);
            lines.enumerate().with_min_len(lines_per_copy(width * pixel_bytes)).try_for_each(|(y, line)| {
                write(plane * height + y, &mut line[left * pixel_bytes..][..width * pixel_bytes])
            })
        })
    }
}

/// Enough lines to copy to outweigh the cost of waking a thread, so that a small tile wakes none.
pub(crate) fn lines_per_copy(line_bytes: usize) -> usize {
    (1_usize << 20).div_ceil(line_bytes)
}

/// The same for lines that take arithmetic.
pub(crate) const LINES_PER_TASK: usize = 16;
