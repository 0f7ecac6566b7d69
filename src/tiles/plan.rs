//! The one tiler. Tiles begin on the pooling grid and see all their context, so cropping them equals one pass. Those of
//! a network that is not local also overlap, to be blended.

use std::ops::Range;

use super::frame::Frame;
use crate::backends::{Axis, Tile};
use crate::graph::Net;

/// Past this side, a tile keeps little more of what it computes. Cells of more than 2x2 pixels get as many pixels.
const DEFAULT_SIDE_CELLS: usize = 2048;

/// How far such tiles reach into their neighbours: a difference between them is spread over twice this.
const BLEND_CELLS: usize = 16;

impl Net {
    /// The side of the smallest tile that a picture can be cut into, context included.
    pub fn smallest_tile_cells(&self) -> usize {
        Geometry::of(self).smallest_side()
    }
}

/// What a network demands of its tiles, in cells.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Geometry {
    pub grid: usize,
    /// The context, and the reach into a neighbour.
    margin: usize,
    blend: usize,
    cell_pixels: usize,
}

impl Geometry {
    pub fn of(net: &Net) -> Self {
        let (grid, analysis) = (net.grid_cells(), net.analysis());
        let blend = analysis.non_local.map_or(0, |_| BLEND_CELLS.next_multiple_of(grid));
        let context = analysis.context.max(((analysis.smallest_side - grid).div_ceil(2)).next_multiple_of(grid));
        Self { grid, margin: context + blend, blend, cell_pixels: net.kind().cell_side() }
    }

    pub fn blends(&self) -> bool {
        self.blend > 0
    }

    /// The side of a tile that keeps one step of the grid, or so much that its two overlaps never meet.
    pub fn smallest_side(&self) -> usize {
        2 * self.margin + self.grid.max(4 * self.blend)
    }

    pub fn default_side(&self) -> usize {
        (DEFAULT_SIDE_CELLS * 2 / self.cell_pixels.max(2)).max(2 * self.smallest_side())
    }

    /// The side of a tile with half the area, or else the smallest.
    pub fn halved(&self, side: usize) -> usize {
        (side * 7 / 10 / self.grid * self.grid).max(self.smallest_side())
    }

    /// Tiles of at most `side` cells, and as even as can be, that give these pixels of the frame, in reading order.
    pub fn split(&self, frame: &Frame, rows: Range<usize>, columns: Range<usize>, side: usize) -> Vec<Tile> {
        let ([lead_y, lead_x], [mirrors_y, mirrors_x]) = (frame.lead(), frame.mirrors());
        let across = self.split_axis(frame.width(), lead_x, mirrors_x, columns, side);
        let down = self.split_axis(frame.height(), lead_y, mirrors_y, rows, side);
        down.iter().flat_map(|y| across.iter().map(|x| Tile { y: y.clone(), x: x.clone() })).collect()
    }

    /// The same for one side of the bare network's input, in cells. Nothing is mirrored: what a tile would see past an
    /// end, it sees further in.
    pub fn split_bare(&self, length: usize, side: usize) -> Vec<Axis> {
        let mut pieces = Self { cell_pixels: 1, ..*self }.split_axis(length, 0, [0, length - 1], 0..length, side);
        for Axis { seen, .. } in &mut pieces {
            let cells = seen.len().min(length) as isize;
            let start = seen.start.clamp(0, length as isize - cells);
            *seen = start..start + cells;
        }
        pieces
    }

    /// The grid begins `lead` pixels before the picture.
    fn split_axis(
        &self,
        length: usize,
        lead: usize,
        mirrors: [usize; 2],
        wanted: Range<usize>,
        side: usize,
    ) -> Vec<Axis> {
        let step_pixels = self.grid * self.cell_pixels;
        let [margin, blend] = [self.margin, self.blend].map(|cells| (cells * self.cell_pixels) as isize);
        let first = (wanted.start + lead) / step_pixels;
        let steps = (wanted.end + lead).div_ceil(step_pixels) - first;
        let tiles = steps.div_ceil((side - 2 * self.margin) / self.grid);
        let edge = |tile: usize| ((first + (steps * tile).div_ceil(tiles)) * step_pixels) as isize - lead as isize;
        let inside = |at: isize| at.clamp(wanted.start as isize, wanted.end as isize) as usize;
        let shared = |tile: usize| {
            let reach = if tile.is_multiple_of(tiles) { 0 } else { blend };
            inside(edge(tile) - reach)..inside(edge(tile) + reach)
        };
        let axis = |tile| Axis {
            length,
            mirrors,
            seen: edge(tile) - margin..edge(tile + 1) + margin,
            kept: shared(tile).start..shared(tile + 1).end,
            overlaps: [shared(tile).len(), shared(tile + 1).len()],
        };
        (0..tiles).map(axis).collect()
    }
}
