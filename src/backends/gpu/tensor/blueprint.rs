//! The compile-time shape of a tensor-core kernel.

use super::loop_repeats;
use crate::backends::gpu::layer::Role;

/// Channels in a block. A map is `[block][y][x]` of two 16-byte words.
pub(super) const BLOCK: usize = 16;

/// Words from one pixel of a single staged block to the next. The third keeps fragment loads off each other's banks.
pub(super) const PADDED_BLOCK_WORDS: usize = 3;

/// Words from one cell of the head's f32 answers to the next: a block of them, and one to pad.
pub(super) const ANSWER_WORDS: usize = 5;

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
    /// The least length of a loop over patches, in the units of [`loop_repeats`].
    pub loop_length: usize,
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
    /// Rows of weights that are staged with it: one for each output, or in a merge for each output of each phase.
    pub weight_rows: usize,
}

impl Patch {
    pub fn pixel_words(&self) -> usize {
        2 * self.depth + 1
    }

    /// Words that hold data.
    pub fn items(&self) -> usize {
        self.height * self.width * 2 * self.depth
    }

    /// Its size in the stage, where its weights follow it.
    pub fn words(&self) -> usize {
        self.height * self.width * self.pixel_words()
    }

    /// Words from one row of weights to the next. A row is `[block][x][y]`, padded to an odd count as pixels are.
    pub fn weight_pitch(&self) -> usize {
        2 * self.depth * self.taps_x * self.taps_y + 1
    }

    pub fn weight_words(&self) -> usize {
        self.weight_rows * self.weight_pitch()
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
        let (height, width, step, weight_rows) = (self.height() + 2, self.width(), self.step(), self.outputs());
        match self.role {
            Role::First => Patch { height, width, depth: 1, taps_y: 3, taps_x: 1, step, weight_rows },
            _ => Patch { height, width: width + 2, depth: self.depth, taps_y: 3, taps_x: 3, step, weight_rows },
        }
    }

    /// The patch of a merge's small map.
    pub(super) fn low_patch(&self) -> Patch {
        let (height, width) = (self.rows + 2, self.fragment + 2);
        Patch { height, width, depth: 1, taps_y: 2, taps_x: 2, step: 1, weight_rows: 4 * self.outputs() }
    }

    /// One block of the last layer's result, as the head reads it.
    pub(super) fn head_patch(&self) -> Patch {
        Patch {
            height: self.height(),
            width: self.width(),
            depth: 1,
            taps_y: 1,
            taps_x: 1,
            step: 1,
            weight_rows: BLOCK,
        }
    }

    /// How many patches one round of a loop takes.
    pub(super) fn repeats(&self, patch: &Patch) -> usize {
        let (passes, columns) = (patch.depth * patch.taps_x * self.split(), self.blocks * self.split());
        let loads = patch.taps_y * (columns + 1) + (self.rows - 1) * patch.step;
        loop_repeats(self.loop_length, passes * patch.taps_y * columns * self.rows, passes * loads)
    }

    /// How many words of pixels and of weights a unit holds for the largest patch.
    pub fn held_words(&self) -> (usize, usize) {
        let (main, other) = (self.patch(), if self.role == Role::Merge { self.low_patch() } else { self.patch() });
        let most = |words: fn(&Patch) -> usize| words(&main).max(words(&other)).div_ceil(self.units());
        (most(Patch::items), most(Patch::weight_words))
    }

    /// The shared buffer, which holds a patch and its weights, and then results.
    pub fn stage_words(&self) -> usize {
        let with_weights = |patch: Patch| patch.words() + patch.weight_words();
        let other = match self.role {
            Role::Merge => with_weights(self.low_patch()),
            Role::Last => with_weights(self.head_patch()).max(self.pixels() * ANSWER_WORDS),
            Role::First | Role::Plain => 0,
        };
        with_weights(self.patch()).max(other).max(self.across * self.pixels() * PADDED_BLOCK_WORDS)
    }

    pub fn shared_bytes(&self) -> usize {
        16 * self.stage_words()
    }
}
