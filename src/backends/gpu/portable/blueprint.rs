//! The compile-time shape of a portable kernel.

use crate::backends::gpu::family::Family;
use crate::backends::gpu::launch::Sizes;
use crate::graph::Role;

/// With two quads of outputs, this is as many sums as fit in registers.
const PIXELS_PER_UNIT: usize = 8;
/// A sum in f16 takes a second register, for its run.
const PIXELS_IN_F16: usize = 4;

/// A step with fewer units than this leaves a large GPU idle, so each unit takes one quad of outputs, not two.
const ENOUGH_UNITS: usize = 16384;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::backends::gpu) struct Blueprint {
    pub role: Role,
    /// Whether maps and weights are f16.
    pub half: bool,
    /// See [`Family::Packed`].
    pub words: bool,
    pub residual: bool,
    pub rows: usize,
    /// 2 for a step that pools, or else 1.
    pub columns: usize,
    pub quads: usize,
    /// Pixels along a cell's side, in the network's output.
    pub cell: usize,
    /// The cube's units along x, y and z.
    pub dim: [usize; 3],
}

impl Blueprint {
    /// Whether a launch takes in the unwanted cells above and left of the others. An offset slows this kernel by a
    /// thirtieth.
    pub fn begins_at_corner(&self) -> bool {
        self.half && self.role == Role::Gated
    }

    /// The blueprint for a step whose map, in the largest tile, has these sizes.
    pub fn choose(role: Role, sizes: &Sizes, cell: usize, family: Family) -> Self {
        let (half, words) = (family != Family::Portable, family == Family::Packed { words: true });
        let columns = 1 + sizes.pool as usize;
        let sparse = sizes.height * sizes.width * sizes.outputs / (PIXELS_PER_UNIT * 8) < ENOUGH_UNITS;
        let (quads, dim) = match role {
            Role::Last => (1, [16, 8, 1]),
            Role::Gated if half && sizes.outputs <= 32 => (2, [32, 32 / sizes.outputs, sizes.outputs / 8]),
            Role::Gated => (2, [16, (64 / sizes.outputs).max(1), sizes.outputs / 8]),
            _ if sparse => (1, [16, 2, 4]),
            Role::Merge => (2, [16, 2, 4]),
            _ => (2, [16, 4, 2]),
        };
        let residual = role == Role::Plain && sizes.residual != 0.0;
        let rows = if half { PIXELS_IN_F16 } else { PIXELS_PER_UNIT } / columns;
        Self { role, half, words, residual, rows, columns, quads, cell, dim }
    }

    /// Whether products are added in f16. At the network's two ends that would add two thirds to the error, and save little.
    pub fn has_runs(&self) -> bool {
        self.half && !matches!(self.role, Role::First | Role::Head)
    }

    /// A unit's quads of sums.
    pub fn sums(&self) -> usize {
        self.rows * self.columns * self.quads
    }

    /// The shape of a unit's pooled pixels.
    pub fn pooled(&self) -> Self {
        Self { rows: self.rows / 2, columns: 1, ..*self }
    }

    /// The shape of the head's sums.
    pub fn head(&self) -> Self {
        Self { quads: (3 * self.cell * self.cell).div_ceil(4), ..*self }
    }

    /// The rows of a gated block that pass through shared memory together: at most 12 KiB, of the 16 that every device has.
    pub fn chunk(&self) -> Self {
        Self { rows: if self.half { 4 } else { 2 }, ..*self }
    }
}
