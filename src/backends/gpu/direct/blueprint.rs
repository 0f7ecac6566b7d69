//! The compile-time shape of a direct kernel.

use crate::backends::gpu::launch::Fixed;
use crate::graph::Role;

/// The units of a plane, and the side of a fragment.
pub(in crate::backends::gpu) const PLANE: usize = 32;
pub(in crate::backends::gpu) const SIDE: usize = 16;

/// Channels in a block, which is two fragments. A map is `[block][y][x]` of four words.
pub(super) const BLOCK: usize = 32;

/// What a step computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::backends::gpu) struct Work {
    pub role: Role,
    /// Whether a residual is added, other than a gated block's own.
    pub residual: bool,
    pub biased: bool,
    /// Pixels along a cell's side, in the network's output.
    pub cell: usize,
    /// All but the kernels for a plain 3x3 are compiled for one convolution.
    pub fixed: Option<Fixed>,
    /// The fragments of the network's output that the step writes.
    pub answers: usize,
}

/// A plane owns `rows` rows of 16 cells, by `blocks` blocks of outputs. A cube is `down` x `across` planes, which share
/// nothing but the cache. In a merge they are the four phases, and their cells lie two apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::backends::gpu) struct Blueprint {
    pub work: Work,
    /// The step that a gated block passes its result to.
    pub tail: Option<Work>,
    /// The blocks of its outputs that one round of a loop takes.
    pub tail_groups: usize,
    /// Whether the step's own result is stored.
    pub keeps: bool,
    pub rows: usize,
    pub blocks: usize,
    pub down: usize,
    pub across: usize,
    /// How many such sets of planes a cube has. Each takes a share of the inputs, and the first adds up their sums.
    pub splits: usize,
    /// Whether a round of the loop takes one row of taps, and not all of them.
    pub rolled: bool,
    /// Whether every cell is loaded and those outside the map are then cleared, which needs no branch.
    pub masked: bool,
    /// Whether a round brings the next one's weights into the cache.
    pub prefetches: bool,
    /// Whether the input is one block deep, and needs no loop.
    pub shallow: bool,
    /// The units of a cube, if products are worked out without matrices. That lets any device test the kernels.
    pub emulated: Option<usize>,
}

impl Blueprint {
    /// Where a tail's weights and biases begin.
    pub fn tail_at(&self) -> (usize, usize) {
        (self.blocks * (self.window_words(3) + self.fragments() * PLANE), 2 * self.blocks * BLOCK)
    }

    pub fn units(&self) -> usize {
        self.splits * self.down * self.across * PLANE
    }

    /// The distance between a plane's cells.
    pub fn step(&self) -> usize {
        if self.work.role == Role::Merge { 2 } else { 1 }
    }

    pub fn height(&self) -> usize {
        self.down * self.rows
    }

    pub fn width(&self) -> usize {
        self.across * SIDE
    }

    /// Fragments of outputs in a plane.
    pub fn fragments(&self) -> usize {
        if self.work.role == Role::Head { 1 } else { 2 * self.blocks }
    }

    /// The rows of a window of this side that one round of the loop takes.
    pub fn taps_down(&self, side: usize) -> usize {
        if self.rolled { 1 } else { side }
    }

    /// The words of a plane's weights for one block of inputs under a window of this side.
    pub fn window_words(&self, side: usize) -> usize {
        2 * side * side * self.fragments() * PLANE
    }
}

impl Work {
    pub fn convolution(&self) -> Fixed {
        self.fixed.expect("the role's kernel is compiled for one convolution")
    }

    /// That of a tail, which is the same down and across.
    pub fn stride(&self) -> usize {
        self.convolution().window[0].stride
    }

    /// Fragments of inputs under the window.
    pub fn depth(&self) -> usize {
        let Fixed { window: [down, across], inputs, .. } = self.convolution();
        down.kernel * across.kernel * inputs / SIDE
    }
}
