//! The product of [`convolve`](super::convolve) for NVIDIA's matrices, from maps to maps in registers.
//!
//! Channels come in groups of 32, which are four words. Unit `4 g + t` has word `t` of positions `g` and `g + 8` of each
//! fragment, on its way in and on its way out.

use cubecl::prelude::*;

use super::epilogue::{Epilogue, added, sloped};
use super::grid::{Grid, locate, place};
use super::launch::{UNITS, Word};
use crate::backends::gpu::direct::fragments::{
    Products, as_left, join, keep_rolled, lines_of, multiply, rounded, zeros,
};
use crate::backends::gpu::direct::{PLANE, SIDE};
use crate::backends::gpu::words::narrow;

pub const GROUP_CHANNELS: usize = 2 * SIDE;

/// The words of the weights from one group to another, under one tap.
const TAP_WORDS: usize = 4 * PLANE;

/// The compile-time shape of the product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Blueprint {
    /// Of the kernel: 3 or 1.
    pub side: usize,
    /// The fragments of positions, and the groups of outputs, that a plane has.
    pub rows: usize,
    pub groups: usize,
    /// Words in one pixel of a block.
    pub wide: usize,
    pub emulated: Option<usize>,
}

impl Blueprint {
    /// Positions of one cube.
    pub fn positions(&self) -> usize {
        UNITS / PLANE * self.rows * SIDE
    }

    /// Where a weight lies among the product's: `[output group][input group][tap][input half][output half][unit]`.
    pub fn place(&self, output: usize, input: usize, tap: usize, inputs: usize) -> usize {
        let groups = output / GROUP_CHANNELS * (inputs / GROUP_CHANNELS) + input / GROUP_CHANNELS;
        let fragment = ((groups * self.side * self.side + tap) * 2 + input / 4 % 2) * 2 + output / 4 % 2;
        let unit = (output / 8 % 4 * 2 + output % 2) * 4 + input / 8 % 4;
        (fragment * PLANE + unit) * 8 + output / 2 % 2 * 4 + input % 4
    }
}

/// Where this unit's word of a group lies at a position.
#[cube]
fn word_at(grid: &Grid, group: usize, position: usize, #[comptime] wide: usize) -> usize {
    place(grid, position, 4 * group + UNIT_POS as usize % 4, wide)
}

/// Convolves and adds the bias. A cube's x is its groups of outputs, and its y its run of positions.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub fn convolve(
    input: &[Word],
    packed: &[Word],
    addend: &[Word],
    mask: &[Word],
    output: &mut [Word],
    grid: Grid,
    input_groups: usize,
    weights_at: usize,
    bias_at: usize,
    epilogue: Epilogue,
    #[comptime] shape: Blueprint,
) {
    let Blueprint { side, rows, groups, wide, emulated } = comptime![shape];
    let (lane, first_group) = (UNIT_POS as usize % PLANE, CUBE_POS_X as usize * groups);
    let start = CUBE_POS_Y as usize * comptime![shape.positions()] + UNIT_POS as usize / PLANE * comptime![rows * SIDE];
    // A plane in a margin has no use for its sums, and reads where that is safe.
    let read = select(start >= grid.margin && start < grid.span - grid.margin, start, grid.margin) + lane / 4;
    let (corner, rounds) = (read - comptime![side / 2] * (grid.width + 2), input_groups * side);
    let products = comptime![Products { rows, fragments: 2 * groups, row_step: 1, tap_step: 0, upright: true }];
    let mut sums = zeros(comptime![2 * rows * groups], emulated);
    for round in 0..rounds {
        keep_rolled(emulated);
        let from = narrow_word(word_at(&grid, round / side, corner + round % side * (grid.width + 1), wide));
        #[unroll]
        for tap in 0..side {
            let mut words = Sequence::<Word>::new();
            #[unroll]
            for line in 0..comptime![2 * rows] {
                words.push(input[from + comptime![(8 * line + tap) * wide]]);
            }
            #[unroll]
            for half in 0..2usize {
                let (mut cells, mut taps) = (Sequence::new(), Sequence::new());
                #[unroll]
                for row in 0..rows {
                    cells.push(as_left(join(
                        *words.index(comptime![2 * row]),
                        *words.index(comptime![2 * row + 1]),
                        half,
                    )));
                }
                #[unroll]
                for fragment in 0..comptime![2 * groups] {
                    let taken = (first_group + comptime![fragment / 2]) * rounds + round;
                    let at = narrow(weights_at + taken * comptime![side * TAP_WORDS] + lane);
                    taps.push(packed[at + comptime![tap * TAP_WORDS + (2 * half + fragment % 2) * PLANE]]);
                }
                multiply(&mut sums, &cells, &taps, products, emulated);
            }
        }
    }

    // Each stage takes all the words, so that its loads overlap.
    let count = comptime![2 * rows * groups];
    let (mut words, mut places) = (Array::<Word>::new(count), Sequence::<usize>::new());
    #[unroll]
    for index in 0..count {
        let (line, group) = comptime![(index / groups, index % groups)];
        let at = comptime![2 * (line / 2 * groups + group)];
        let (even, odd) = (lines_of(&sums, at, emulated), lines_of(&sums, comptime![at + 1], emulated));
        let bias = packed[bias_at + 4 * (first_group + group) + lane % 4];
        words[index] = added(join(rounded(&even), rounded(&odd), comptime![line % 2]), bias);
        places.push(word_at(&grid, first_group + group, start + lane / 4, wide) + comptime![8 * line * wide]);
    }
    if start < grid.span {
        if epilogue.adds != 0 {
            #[unroll]
            for index in 0..count {
                words[index] = added(words[index], addend[*places.index(index)]);
            }
        }
        if epilogue.masks != 0 {
            #[unroll]
            for index in 0..count {
                words[index] = sloped(words[index], mask[*places.index(index)], epilogue.slope);
            }
        } else if epilogue.slope != 1.0f32 {
            #[unroll]
            for index in 0..count {
                words[index] = sloped(words[index], words[index], epilogue.slope);
            }
        }
        #[unroll]
        for line in 0..comptime![2 * rows] {
            let (_, _, _, real) = locate(&grid, start + lane / 4 + comptime![8 * line]);
            #[unroll]
            for index in comptime![line * groups]..comptime![(line + 1) * groups] {
                output[*places.index(index)] = words[index] & Word::new(select(real, 0xffff_ffffu32, 0u32));
            }
        }
    }
}

/// As [`narrow`], for a map: none has this many words.
#[cube]
fn narrow_word(at: usize) -> usize {
    at & 0x3fff_ffff
}
