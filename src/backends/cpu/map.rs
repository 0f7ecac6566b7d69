//! Feature maps: `[row][vector of channels][column][lane]`, over a rectangle of their level.

use std::ops::Range;

use rayon::prelude::*;

use super::isa::LINE;
use super::pool::Shared;
use super::winograd::BLOCK;
use crate::backends::Planes;

/// Floats for each cell of the network's input, which has three or four planes.
const INPUT_CELL: usize = 4;

/// A rectangle of cells at one level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Region {
    pub top: usize,
    pub left: usize,
    pub height: usize,
    pub width: usize,
}

impl Region {
    pub fn new(rows: Range<usize>, columns: Range<usize>) -> Self {
        Self { top: rows.start, left: columns.start, height: rows.len(), width: columns.len() }
    }

    pub fn rows(self) -> Range<usize> {
        self.top..self.top + self.height
    }

    pub fn columns(self) -> Range<usize> {
        self.left..self.left + self.width
    }

    pub fn doubled(self) -> Self {
        Self { top: self.top * 2, left: self.left * 2, height: self.height * 2, width: self.width * 2 }
    }

    pub fn halved(self) -> Self {
        Self { top: self.top / 2, left: self.left / 2, height: self.height / 2, width: self.width / 2 }
    }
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
        // An upsampled block is twice as wide. The odd line keeps rows out of each other's cache sets.
        let vector_stride = region.width.next_multiple_of(2 * BLOCK) * lanes + LINE;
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

    /// The workspace index of a vector; `y` and `x` count from the level's corner, not the region's.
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

    /// Fills an input map from `planes`, which cover its level, taking the signed root if asked.
    pub fn write(&self, workspace: &mut [f32], planes: &Planes, root: bool) {
        let Region { top, left, height, width } = self.region;
        let rows = workspace[self.offset..][..height * self.row_stride].par_chunks_mut(self.row_stride);
        rows.enumerate().for_each(|(y, row)| {
            // A fourth plane that the network lacks is never multiplied, so the last one may stand in for it.
            let [a, b, c, d] = [0, 1, 2, 3].map(|plane: usize| {
                let start = (plane.min(planes.channels - 1) * planes.height + top + y) * planes.width + left;
                &planes.values[start..][..width]
            });
            let cells = &mut row.as_chunks_mut::<INPUT_CELL>().0[..width];
            for (x, cell) in cells.iter_mut().enumerate() {
                *cell = [a[x], b[x], c[x], d[x]];
            }
            if root {
                cells.as_flattened_mut().iter_mut().for_each(|v| *v = v.abs().sqrt().copysign(*v));
            }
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
