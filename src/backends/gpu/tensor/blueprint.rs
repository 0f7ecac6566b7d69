//! The compile-time shape of a tensor-core kernel.

use crate::backends::gpu::launch::Fixed;
use crate::graph::Role;

/// Channels in a block. A map is `[block][y][x]` of two 16-byte words.
pub(super) const BLOCK: usize = 16;

/// Words from one pixel of a single staged block to the next. The third keeps fragment loads off each other's banks.
pub(super) const PADDED_BLOCK_WORDS: usize = 3;

/// Words from one cell of the head's f32 answers to the next: a block of them, and one to pad.
pub(super) const ANSWER_WORDS: usize = 5;

/// The sides of a device's matrix product, each 8 or 16: `m` pixels of a row, by `n` outputs, over `k` inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fragment {
    pub m: usize,
    pub n: usize,
    pub k: usize,
}

/// A cube is `down` x `across` planes. Each plane owns `rows` rows of a fragment's pixels, by `blocks` blocks of outputs.
/// In a merge, the four planes down are the four phases, and their pixels lie two apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::backends::gpu) struct Blueprint {
    pub role: Role,
    pub fragment: Fragment,
    /// Whether fragments are loaded and stored through pointers of their own type, and not as words.
    pub typed: bool,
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
    /// Pixels along a cell's side, in the network's output.
    pub cell: usize,
    /// Whether a residual is added, other than a gated block's own.
    pub residual: bool,
    /// In a gated block, how many of a plane's rows pass through shared memory together.
    pub chunk: usize,
    /// Whether any bias is not zero. Sums that begin at zero need no loads.
    pub biased: bool,
    /// All but the kernels for a plain 3x3 are compiled for one convolution.
    pub fixed: Option<Fixed>,
}

/// A loop over patches that is no longer than this, in the units of [`loop_repeats`], is unrolled whole.
const LONGEST_UNROLLED: usize = 1200;

/// How many turns of so many products and loads one round of a loop must take, to be `loop_length` long.
pub(crate) fn loop_repeats(loop_length: usize, products: usize, loads: usize) -> usize {
    loop_length.div_ceil(2 * products + 3 * loads).max(1)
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
    /// Blocks that lie in each pixel after those that are multiplied.
    pub unread: usize,
}

impl Patch {
    pub fn pixel_words(&self) -> usize {
        2 * (self.depth + self.unread) + 1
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

    /// Fragments along a block of outputs.
    pub fn split(&self) -> usize {
        BLOCK / self.fragment.n
    }

    /// The products that it takes to sum over a block of inputs.
    pub fn products_a_block(&self) -> usize {
        BLOCK / self.fragment.k
    }

    pub fn step(&self) -> usize {
        if self.role == Role::Merge { 2 } else { 1 }
    }

    pub fn height(&self) -> usize {
        self.rows * if self.role == Role::Merge { 2 } else { self.down }
    }

    pub fn width(&self) -> usize {
        self.fragment.m * self.step()
    }

    pub fn pixels(&self) -> usize {
        self.height() * self.width()
    }

    /// Output channels of one cube.
    pub fn outputs(&self) -> usize {
        self.across * self.blocks * BLOCK
    }

    /// How many patches a place has, if the convolution is fixed.
    pub fn patches(&self) -> Option<usize> {
        let taps =
            |fixed: Fixed| if self.patch().taps_y == 1 { fixed.window[0].kernel * fixed.window[1].kernel } else { 1 };
        self.fixed.map(|fixed| taps(fixed) * fixed.inputs / (BLOCK * self.depth))
    }

    /// Whether the loop over patches is unrolled whole.
    pub fn is_unrolled(&self) -> bool {
        self.patches() == Some(self.repeats(&self.patch()))
    }

    /// The patch under the taps. The first step stages three pixels of four planes as one block.
    pub(super) fn patch(&self) -> Patch {
        let (height, width, step, weight_rows) = (self.height() + 2, self.width(), self.step(), self.outputs());
        match self.role {
            Role::First => Patch { height, width, depth: 1, taps_y: 3, taps_x: 1, step, weight_rows, unread: 0 },
            Role::General | Role::Head => Patch { depth: self.depth, weight_rows, ..self.head_patch() },
            _ => Patch {
                height,
                width: width + 2,
                depth: self.depth,
                taps_y: 3,
                taps_x: 3,
                step,
                weight_rows,
                unread: 0,
            },
        }
    }

    /// The patch of a merge's small map.
    pub(super) fn low_patch(&self) -> Patch {
        let (height, width) = (self.rows + 2, self.fragment.m + 2);
        Patch { height, width, depth: 1, taps_y: 2, taps_x: 2, step: 1, weight_rows: 4 * self.outputs(), unread: 0 }
    }

    /// One block of the last step's result, as the head reads it.
    pub(super) fn head_patch(&self) -> Patch {
        Patch {
            height: self.height(),
            width: self.width(),
            depth: 1,
            taps_y: 1,
            taps_x: 1,
            step: 1,
            weight_rows: BLOCK,
            unread: 0,
        }
    }

    /// A chunk of a gated block's result, as the 1x1 reads it: the gated values, and after them the gates.
    pub(super) fn mix_patch(&self) -> Patch {
        let half = self.outputs() / (2 * BLOCK);
        Patch { depth: half, unread: half, weight_rows: self.outputs(), ..self.of_chunk().head_patch() }
    }

    pub(super) fn of_chunk(&self) -> Self {
        Self { rows: self.chunk, ..*self }
    }

    /// How many patches one round of a loop takes.
    pub(super) fn repeats(&self, patch: &Patch) -> usize {
        let (passes, columns) = (patch.depth * patch.taps_x * self.products_a_block(), self.blocks * self.split());
        let loads = patch.taps_y * (columns + 1) + (self.rows - 1) * patch.step;
        let repeats = |length| loop_repeats(length, passes * patch.taps_y * columns * self.rows, passes * loads);
        let most = repeats(LONGEST_UNROLLED * self.fragment.m / 16);
        self.patches().filter(|&count| count <= most).unwrap_or(repeats(self.loop_length))
    }

    /// How many words of pixels and of weights a unit holds for the largest patch.
    pub fn held_words(&self) -> (usize, usize) {
        let (main, other) = (self.patch(), if self.role == Role::Merge { self.low_patch() } else { self.patch() });
        let most = |words: fn(&Patch) -> usize| words(&main).max(words(&other)).div_ceil(self.units());
        (most(Patch::items), most(Patch::weight_words))
    }

    /// What the stage holds after the products.
    fn epilogue_words(&self) -> usize {
        let with_weights = |patch: Patch| patch.words() + patch.weight_words();
        let spilled = self.across * self.pixels() * PADDED_BLOCK_WORDS;
        match self.role {
            Role::Merge => spilled.max(with_weights(self.low_patch())),
            Role::Last => with_weights(self.head_patch()).max(self.pixels() * ANSWER_WORDS),
            Role::Head => self.pixels() * ANSWER_WORDS,
            Role::Gated => with_weights(self.mix_patch()),
            _ => spilled,
        }
    }

    /// The shared buffer, which holds a patch and its weights, and then results.
    pub fn stage_words(&self) -> usize {
        (self.patch().words() + self.patch().weight_words()).max(self.epilogue_words())
    }

    pub fn shared_bytes(&self) -> usize {
        16 * self.stage_words()
    }
}
