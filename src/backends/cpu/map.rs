//! Feature maps: `[row][vector of channels][column][lane]`, over a rectangle of their cells.

use std::ops::Range;

use rayon::prelude::*;

use super::functions::signed_root;
use super::isa::{LINE, flush};
use super::pool::Shared;
use super::winograd::BLOCK;
use crate::backends::Planes;
use crate::backends::regions::Region;
use crate::backends::tile::LINES_PER_TASK;

/// Floats for each cell of the network's input, if a 3x3 convolution alone reads it and it has up to four planes.
const INPUT_CELL: usize = 4;

#[inline(always)]
pub(super) fn overlap(a: Range<usize>, b: Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// Where a map lies in the workspace. Outside its region a map counts as zero.
///
/// Rows and columns are padded, so that kernels write whole blocks. What the padding holds reaches no result.
#[derive(Clone, Copy, Debug)]
pub(super) struct Map {
    pub region: Region,
    pub vectors: usize,
    pub offset: usize,
    /// Floats from one column to the next.
    pub cell_stride: usize,
    pub vector_stride: usize,
    pub row_stride: usize,
}

impl Map {
    /// Channels past `channels` in the last vector are zero.
    pub fn new(region: Region, channels: usize, lanes: usize) -> Self {
        // A block may begin at the last cell. The odd line keeps rows out of each other's cache sets.
        let vector_stride = ((region.width + BLOCK - 1) * lanes).div_ceil(LINE * 2) * LINE * 2 + LINE;
        let vectors = channels.div_ceil(lanes);
        Self { region, vectors, offset: 0, cell_stride: lanes, vector_stride, row_stride: vectors * vector_stride }
    }

    /// The network's input, with no room for unused lanes: a vector there runs on into the following cells.
    pub fn input(region: Region) -> Self {
        Self::new(region, INPUT_CELL, INPUT_CELL)
    }

    pub fn floats(&self) -> usize {
        self.region.height.next_multiple_of(BLOCK) * self.row_stride
    }

    /// The workspace index of a vector; `y` and `x` count from the map's corner, not the region's.
    #[inline(always)]
    pub fn at(&self, y: usize, vector: usize, x: usize) -> usize {
        let (y, x) = (y - self.region.top, x - self.region.left);
        self.offset + y * self.row_stride + vector * self.vector_stride + x * self.cell_stride
    }

    /// Points at the first of these cells, having checked that all lie within the workspace.
    #[inline(always)]
    pub fn cells(
        &self,
        workspace: Shared,
        rows: Range<usize>,
        vectors: Range<usize>,
        columns: Range<usize>,
    ) -> *mut f32 {
        let first = self.at(rows.start, vectors.start, columns.start);
        // The odd line at the end of a row leaves room for the widest vector, even in an input map.
        let end = self.at(rows.end - 1, vectors.end - 1, columns.end - 1) + LINE;
        debug_assert!(end <= self.offset + self.floats());
        workspace.span(first, end - first)
    }

    /// One vector of some cells of a row.
    #[inline(always)]
    pub fn line(&self, workspace: Shared, y: usize, vector: usize, columns: Range<usize>) -> *mut [f32] {
        let floats = columns.len() * self.cell_stride;
        std::ptr::slice_from_raw_parts_mut(workspace.span(self.at(y, vector, columns.start), floats), floats)
    }

    /// Fills the map from `planes`, which cover all of it, taking the signed root if asked.
    pub fn write(&self, workspace: &mut [f32], planes: &Planes, root: bool) {
        let (Region { top, left, height, width }, lanes) = (self.region, self.cell_stride);
        let lines = workspace[self.offset..][..height * self.row_stride].par_chunks_mut(self.vector_stride);
        lines.enumerate().with_min_len(LINES_PER_TASK).for_each(|(at, line)| {
            let (y, first, line) = (top + at / self.vectors, at % self.vectors * lanes, &mut line[..width * lanes]);
            line.fill(0.0);
            for (lane, plane) in (first..planes.channels).take(lanes).enumerate() {
                let values = &planes.values[(plane * planes.height + y) * planes.width + left..][..width];
                line.chunks_exact_mut(lanes).zip(values).for_each(|(cell, &value)| cell[lane] = value);
            }
            line.iter_mut().for_each(|value| *value = flush(if root { signed_root(*value) } else { *value }));
        });
    }

    /// The first `channels` channels of the region.
    pub fn read(&self, workspace: &[f32], channels: usize) -> Planes {
        let (region, lanes) = (self.region, self.cell_stride);
        let mut values = Vec::with_capacity(channels * region.height * region.width);
        for channel in 0..channels {
            for y in region.rows() {
                values.extend(region.columns().map(|x| workspace[self.at(y, channel / lanes, x) + channel % lanes]));
            }
        }
        Planes { channels, height: region.height, width: region.width, values }
    }
}
