//! The compile-time shape of a tensor-core kernel.

use crate::backends::gpu::layer::Role;

/// Channels in a block. A map is `[block][y][x]` of two 16-byte words.
pub(super) const BLOCK: usize = 16;

/// Words from one pixel of a single staged block to the next. The third keeps fragment loads off each other's banks.
pub(super) const PADDED_BLOCK_WORDS: usize = 3;

/// A cube is `down` x `across` planes. Each plane owns `rows` rows of `fragment` pixels, by `blocks` blocks of outputs.
/// In a merge, the four planes down are the four phases, and their pixels lie two apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::backends::gpu) struct Blueprint {
    pub role: Role,
    /// The side of the device's matrices: 8 or 16.
    pub fragment: usize,
    /// The most units that a plane may have.
    pub plane: usize,
    /// Whether planes may be narrower than that, which leaves some with no rows of their own.
    pub spare_planes: bool,
    pub rows: usize,
    pub blocks: usize,
    pub down: usize,
    pub across: usize,
    /// Blocks of the input that are staged at a time.
    pub depth: usize,
    /// Whether the next blocks are fetched into registers while these are multiplied.
    pub prefetch: bool,
    /// Pixels along a cell's side, for the head.
    pub cell: usize,
}

/// A piece of a map in shared memory, and the taps that read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Patch {
    pub height: usize,
    pub width: usize,
    pub depth: usize,
    pub taps_y: usize,
    pub taps_x: usize,
    /// The distance between a plane's pixels. At 2, a row holds its even pixels and then its odd ones.
    pub step: usize,
}

impl Patch {
    pub fn pixel_words(&self) -> usize {
        2 * self.depth + 1
    }

    /// Words that hold data.
    pub fn items(&self) -> usize {
        self.height * self.width * 2 * self.depth
    }

    fn words(&self) -> usize {
        self.height * self.width * self.pixel_words()
    }

    /// Words of weights that one plane reads for one block of input.
    pub fn weight_words(&self, blueprint: &Blueprint) -> usize {
        self.taps_y * self.taps_x * blueprint.blocks * BLOCK * 2
    }
}

impl Blueprint {
    pub fn planes(&self) -> usize {
        self.down * self.across
    }

    pub fn units(&self) -> usize {
        self.planes() * self.plane
    }

    /// Fragments along a block.
    pub fn split(&self) -> usize {
        BLOCK / self.fragment
    }

    pub fn step(&self) -> usize {
        if self.role == Role::Merge { 2 } else { 1 }
    }

    pub fn height(&self) -> usize {
        self.rows * if self.role == Role::Merge { 2 } else { self.down }
    }

    pub fn width(&self) -> usize {
        self.fragment * self.step()
    }

    pub fn pixels(&self) -> usize {
        self.height() * self.width()
    }

    /// Output channels of one cube.
    pub fn outputs(&self) -> usize {
        self.across * self.blocks * BLOCK
    }

    /// The patch under the 3x3 taps. The first layer stages three pixels of four planes as one block.
    pub(super) fn patch(&self) -> Patch {
        let (height, width, step) = (self.height() + 2, self.width(), self.step());
        match self.role {
            Role::First => Patch { height, width, depth: 1, taps_y: 3, taps_x: 1, step },
            _ => Patch { height, width: width + 2, depth: self.depth, taps_y: 3, taps_x: 3, step },
        }
    }

    /// The patch of a merge's small map.
    pub(super) fn low_patch(&self) -> Patch {
        Patch { height: self.rows + 2, width: self.fragment + 2, depth: 2, taps_y: 2, taps_x: 2, step: 1 }
    }

    /// The shared buffer, which holds patches and then results.
    pub fn stage_words(&self) -> usize {
        let low_words = if self.role == Role::Merge { self.low_patch().words() } else { 0 };
        self.patch().words().max(low_words).max(self.across * self.pixels() * PADDED_BLOCK_WORDS)
    }

    /// Values from one of the head's outputs to the next in shared memory, padded against bank conflicts.
    pub fn head_pitch(&self) -> usize {
        self.pixels() + 4
    }

    pub fn shared_bytes(&self) -> usize {
        16 * self.stage_words() + if self.role == Role::Last { 4 * BLOCK * self.head_pitch() } else { 0 }
    }
}
