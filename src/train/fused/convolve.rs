//! The two matrix products of a convolution: one gives its output or its input's gradient, one its weights' gradient.

use cubecl::cmma::{Matrix, MatrixIdent, MatrixLayout};
use cubecl::prelude::*;
use half::f16;

use super::grid::{Grid, locate};
use super::launch::{PLANES, Pair, Word, fragment, gated, zero_sums};

/// The compile-time shape of a product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    /// The side of the device's matrices.
    pub fragment: usize,
    /// The most units that a plane may have. Where planes come out narrower, the spare ones idle.
    pub plane: usize,
    /// Of the kernel: 3 or 1.
    pub side: usize,
    /// Fragments of positions that a plane takes at a time.
    pub rows: usize,
    /// Blocks of outputs that a plane has.
    pub columns: usize,
}

impl Shape {
    pub fn taps(&self) -> usize {
        self.side * self.side
    }

    pub fn units(&self) -> usize {
        PLANES * self.plane
    }

    /// Positions of one cube.
    pub fn positions(&self) -> usize {
        PLANES * self.rows * self.fragment
    }
}

/// The position that a tap reads for `position`.
#[cube]
fn tapped(grid: &Grid, position: usize, #[comptime] tap: usize, #[comptime] side: usize) -> usize {
    let pitch = grid.width + 1;
    position - comptime![side / 2] * (pitch + 1) + comptime![tap / side] * pitch + comptime![tap % side]
}

/// Convolves, adds the bias and applies the slope where the sum, or else `gates`, is not above zero.
///
/// A cube's x is its group of outputs and its y its run of positions, of which each plane multiplies a quarter. Weights
/// are `[output block][input block][tap][output][input]`. The sums then go through shared memory, so that all units
/// can finish and write whole words.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub fn convolve(
    input: &[Word],
    packed: &[Word],
    gates: &[Word],
    output: &mut [Word],
    grid: Grid,
    input_blocks: usize,
    weights_at: usize,
    bias_at: usize,
    slope: f32,
    use_gates: u32,
    #[comptime] shape: Shape,
) {
    let (f, wide, taps) = comptime![(shape.fragment, shape.fragment / 8, shape.taps())];
    let cube_words = comptime![shape.positions() * wide];
    let mut stage = Shared::<[Word]>::new_aligned_slice(comptime![shape.columns * cube_words], 32usize);
    let (plane, first_block) = (PLANE_POS as usize, CUBE_POS_X as usize * comptime![shape.columns]);
    let cube_first = CUBE_POS_Y as usize * comptime![shape.positions()];
    let first = cube_first + plane * comptime![shape.rows * f];
    if plane < PLANES && first >= grid.margin && first < grid.span - grid.margin {
        let sums = zero_sums(comptime![shape.rows * shape.columns], f);
        for block in 0..input_blocks {
            #[unroll]
            for tap in 0..taps {
                let mut weights = Sequence::<Matrix<f16>>::new();
                #[unroll]
                for column in 0..comptime![shape.columns] {
                    let at = weights_at + ((first_block + column) * input_blocks + block) * comptime![taps * f * wide];
                    let at = at + comptime![tap * f * wide];
                    weights.push(fragment(packed, at, MatrixIdent::B, MatrixLayout::ColMajor, f));
                }
                let at = (block * grid.span + tapped(&grid, first, tap, comptime![shape.side])) * wide;
                #[unroll]
                for row in 0..comptime![shape.rows] {
                    let at = at + comptime![row * f * wide];
                    let pixels = fragment(input, at, MatrixIdent::A, MatrixLayout::RowMajor, f);
                    #[unroll]
                    for column in 0..comptime![shape.columns] {
                        let sum = sums.index(comptime![row * shape.columns + column]);
                        cmma::execute(&pixels, weights.index(column), sum, sum);
                    }
                }
            }
        }
        #[unroll]
        for index in 0..comptime![shape.rows * shape.columns] {
            let within = comptime![index % shape.columns * cube_words + index / shape.columns * f * wide];
            let at = plane * comptime![shape.rows * f * wide] + within;
            let halves = cmma::cast::<f32, f16, cmma::Plane>(sums.index(index));
            cmma::store(&mut stage[at..at + 1], &halves, comptime![f as u32 / 2], MatrixLayout::RowMajor);
        }
    }
    sync_cube();
    for item in range_stepped(UNIT_POS as usize, cube_words, comptime![shape.units()]) {
        let (_, _, _, real) = locate(&grid, cube_first + item / wide);
        if cube_first + item / wide < grid.span {
            #[unroll]
            for column in 0..comptime![shape.columns] {
                let at = ((first_block + column) * grid.span + cube_first) * wide + item;
                let mut word = Word::new(0u32);
                if real {
                    let sums = stage[comptime![column * cube_words] + item];
                    let bias = packed[bias_at + (first_block + column) * wide + item % wide];
                    let mut given = Word::new(0u32);
                    if use_gates != 0 {
                        given = gates[at];
                    }
                    #[unroll]
                    for lane in 0..4usize {
                        let pair = Pair::reinterpret(sums.extract(lane)) + Pair::reinterpret(bias.extract(lane));
                        let gate = select(use_gates != 0, given.extract(lane), u32::reinterpret(pair));
                        word.insert(lane, gated(pair, Pair::reinterpret(gate), slope));
                    }
                }
                output[at] = word;
            }
        }
    }
}

/// Sums the output's gradient times the input, for every tap, over a share of the positions.
///
/// Each plane has one tile, which is a group of outputs by one input block, and one of `shares` runs of positions. It
/// writes `[tap][output][input]` at `[share][output group][input block]`. With `biases`, one more tap reads ones.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub fn weight_gradient(
    input: &[Word],
    gradient: &[Word],
    partial: &mut [f32],
    grid: Grid,
    input_blocks: usize,
    tiles: usize,
    shares: usize,
    partial_at: usize,
    #[comptime] biases: bool,
    #[comptime] shape: Shape,
) {
    let (f, wide, taps) = comptime![(shape.fragment, shape.fragment / 8, shape.taps())];
    let count = comptime![(taps + usize::from(biases)) * shape.columns];
    let item = CUBE_POS * PLANES + PLANE_POS as usize;
    if (PLANE_POS as usize) < PLANES && item < tiles * shares {
        let (share, tile) = (item / tiles, item % tiles);
        let (first_block, block) = (tile / input_blocks * comptime![shape.columns], tile % input_blocks);
        let runs = (grid.span - 2 * grid.margin) / comptime![shape.rows * f];
        let sums = zero_sums(count, f);
        for run in share * runs / shares..(share + 1) * runs / shares {
            #[unroll]
            for row in 0..comptime![shape.rows] {
                let first = grid.margin + run * comptime![shape.rows * f] + comptime![row * f];
                let mut outputs = Sequence::<Matrix<f16>>::new();
                #[unroll]
                for column in 0..comptime![shape.columns] {
                    let at = ((first_block + column) * grid.span + first) * wide;
                    outputs.push(fragment(gradient, at, MatrixIdent::A, MatrixLayout::ColMajor, f));
                }
                #[unroll]
                for tap in 0..taps {
                    let at = (block * grid.span + tapped(&grid, first, tap, comptime![shape.side])) * wide;
                    add_tap(&sums, &outputs, &fragment(input, at, MatrixIdent::B, MatrixLayout::RowMajor, f), tap);
                }
                if biases {
                    let one = f16::cast_from(1.0f32);
                    let ones = Matrix::<f16>::from_value(MatrixIdent::B, f, f, f, MatrixLayout::RowMajor, one);
                    add_tap(&sums, &outputs, &ones, taps);
                }
            }
        }
        #[unroll]
        for index in 0..count {
            let at = partial_at + item * comptime![count * f * f] + comptime![index * f * f];
            cmma::store(&mut partial[at..at + 1], sums.index(index), comptime![f as u32], MatrixLayout::RowMajor);
        }
    }
}

#[cube]
fn add_tap(
    sums: &Sequence<Matrix<f32>>,
    outputs: &Sequence<Matrix<f16>>,
    pixels: &Matrix<f16>,
    #[comptime] tap: usize,
) {
    let columns = outputs.len();
    #[unroll]
    for column in 0..columns {
        let sum = sums.index(comptime![tap * columns + column]);
        cmma::execute(outputs.index(column), pixels, sum, sum);
    }
}
