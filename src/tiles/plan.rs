//! Exact tiling: tiles begin on the pooling grid and see all their context, so cropping them needs no blending.

use std::ops::Range;

use super::Frame;
use crate::backends::{Axis, Tile};
use crate::net::Net;

/// What a network demands of its tiles, in cells.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Geometry {
    pub grid: usize,
    context: usize,
    cell_pixels: usize,
}

impl Geometry {
    pub fn of(net: &Net) -> Self {
        Self { grid: net.grid_cells(), context: net.context_cells(), cell_pixels: net.kind().cell_side() }
    }

    /// The side of a tile that keeps one step of the grid.
    pub fn smallest_side(&self) -> usize {
        2 * self.context + self.grid
    }

    /// The side of a tile with half the area, or else the smallest.
    pub fn halved(&self, side: usize) -> usize {
        (side * 7 / 10 / self.grid * self.grid).max(self.smallest_side())
    }

    /// Tiles of at most `side` cells, and as even as can be, that give these pixels of the frame.
    pub fn split(&self, frame: &Frame, rows: Range<usize>, columns: Range<usize>, side: usize) -> Vec<Tile> {
        let [lead_y, lead_x] = frame.red();
        let across = self.split_axis(frame.width(), lead_x, columns, side);
        let down = self.split_axis(frame.height(), lead_y, rows, side);
        down.iter().flat_map(|y| across.iter().map(|x| Tile { y: y.clone(), x: x.clone() })).collect()
    }

    /// The grid begins `lead` pixels before the picture.
    fn split_axis(&self, length: usize, lead: usize, wanted: Range<usize>, side: usize) -> Vec<Axis> {
        let (step_pixels, context_pixels) = (self.grid * self.cell_pixels, (self.context * self.cell_pixels) as isize);
        let first = (wanted.start + lead) / step_pixels;
        let steps = (wanted.end + lead).div_ceil(step_pixels) - first;
        let tiles = steps.div_ceil((side - 2 * self.context) / self.grid);
        let edge = |tile: usize| ((first + (steps * tile).div_ceil(tiles)) * step_pixels) as isize - lead as isize;
        let inside = |at: isize| at.clamp(wanted.start as isize, wanted.end as isize) as usize;
        let axis = |tile| Axis {
            length,
            seen: edge(tile) - context_pixels..edge(tile + 1) + context_pixels,
            kept: inside(edge(tile))..inside(edge(tile + 1)),
        };
        (0..tiles).map(axis).collect()
    }
}
