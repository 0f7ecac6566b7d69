//! The matrix product that gives a convolution's output, or its input's gradient.

use cubecl::cmma::{Matrix, MatrixIdent, MatrixLayout};
use cubecl::prelude::*;
use half::f16;

use super::epilogue::{Epilogue, added, finish};
use super::grid::{GROUP, Grid, locate};
use super::launch::{PLANES, Word, is_seated, plane_of, units_of, zero_sums};
use super::stage::{Runs, fetch, put, staged};
use crate::backends::gpu::tensor::{Matrices, loop_repeats};

/// The compile-time shape of the product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Blueprint {
    pub matrices: Matrices,
    /// Of the kernel: 3 or 1.
    pub side: usize,
    /// Fragments of positions that a plane has.
    pub rows: usize,
    /// Blocks of outputs that a plane has.
    pub columns: usize,
}

impl Blueprint {
    pub fn taps(&self) -> usize {
        self.side * self.side
    }

    /// Positions of one cube.
    pub fn positions(&self) -> usize {
        PLANES * self.rows * self.matrices.side()
    }

    /// Where a weight lies among the product's.
    pub fn place(&self, output: usize, input: usize, tap: usize, inputs: usize) -> usize {
        let f = self.matrices.side();
        (((output / f * (inputs / f) + input / f) * self.taps() + tap) * f + output % f) * f + input % f
    }

    /// What one row of taps reads of one block: the pixels, and the weights.
    fn operands(&self) -> (Runs, Runs) {
        let (fragment, units, rows) = (self.matrices.side(), units_of(&self.matrices), self.positions());
        let pixels = Runs { blocks: 1, lines: 1, rows: rows + self.side - 1, fragment, padded: true, start: 0, units };
        (pixels, Runs { blocks: self.columns, rows: self.side * fragment, start: pixels.end(), ..pixels })
    }

    /// Blocks in one round of the loop.
    fn repeats(&self) -> usize {
        loop_repeats(
            self.matrices.loop_length,
            self.taps() * self.rows * self.columns,
            self.taps() * (self.rows + self.columns),
        )
    }
}

/// Adds a staged row of taps to a plane's sums.
#[cube]
fn multiply(stage: &[Word], sums: &Sequence<Matrix<f32>>, #[comptime] shape: Blueprint) {
    let (f, operands) = comptime![(shape.matrices.side(), shape.operands())];
    #[unroll]
    for tap in 0..comptime![shape.side] {
        let mut weights = Sequence::<Matrix<f16>>::new();
        #[unroll]
        for column in 0..comptime![shape.columns] {
            weights.push(staged(stage, column, tap * f, MatrixIdent::B, MatrixLayout::ColMajor, comptime![operands.1]));
        }
        #[unroll]
        for row in 0..comptime![shape.rows] {
            let first = plane_of(shape.matrices) * comptime![shape.rows * f] + comptime![row * f + tap];
            let pixels = staged(stage, 0usize, first, MatrixIdent::A, MatrixLayout::RowMajor, comptime![operands.0]);
            #[unroll]
            for column in 0..comptime![shape.columns] {
                let sum = sums.index(comptime![row * shape.columns + column]);
                cmma::execute(&pixels, weights.index(column), sum, sum);
            }
        }
    }
}

/// Convolves and adds the bias.
///
/// A cube's x is its group of outputs and its y its run of positions, of which each plane multiplies a quarter. Weights
/// are `[output block][input block][tap][output][input]`. The sums then go through shared memory, so that all units
/// can finish and write whole words.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub fn convolve(
    input: &[Word],
    packed: &[Word],
    addend: &[Word],
    mask: &[Word],
    output: &mut [Word],
    grid: Grid,
    input_blocks: usize,
    weights_at: usize,
    bias_at: usize,
    epilogue: Epilogue,
    #[comptime] shape: Blueprint,
) {
    let (f, side, repeats) = comptime![(shape.matrices.side(), shape.side, shape.repeats())];
    let (pixels, weights) = comptime![(shape.operands().0, shape.operands().1)];
    let (wide, cube_words) = comptime![(f / 8, shape.positions() * f / 8)];
    let mut stage = Shared::<[Word]>::new_aligned_slice(comptime![weights.end().max(GROUP * cube_words)], 32usize);
    let mut held_pixels = Array::<Word>::new(comptime![pixels.turns()]);
    let mut held_weights = Array::<Word>::new(comptime![weights.turns()]);
    let (seated, first_block) = (is_seated(shape.matrices), CUBE_POS_X as usize * comptime![shape.columns]);
    let cube_first = CUBE_POS_Y as usize * comptime![shape.positions()];

    // Only positions in the margins read outside their block, and their sums are not used.
    let corner = (cube_first - comptime![side / 2] * (grid.width + 2)) * wide;
    let column_words = input_blocks * comptime![shape.taps() * f * wide];
    let own_weights = weights_at + first_block * column_words;
    fetch(&mut held_pixels, input, corner, 0usize, 0usize, pixels);
    fetch(&mut held_weights, packed, own_weights, column_words, 0usize, weights);
    let sums = zero_sums(comptime![shape.rows * shape.columns], f);
    for round in 0..(input_blocks + comptime![repeats - 1]) / repeats {
        #[unroll]
        for repeat in 0..repeats {
            let block = round * repeats + repeat;
            if comptime![repeat == 0] || block < input_blocks {
                #[unroll]
                for line in 0..side {
                    put(&mut stage, &held_pixels, pixels);
                    put(&mut stage, &held_weights, weights);
                    sync_cube();
                    let (next_block, next_line) = (block + comptime![(line + 1) / side], comptime![(line + 1) % side]);
                    if comptime![line + 1 < side] || next_block < input_blocks {
                        let at = corner + (next_block * grid.span + next_line * (grid.width + 1)) * wide;
                        fetch(&mut held_pixels, input, at, 0usize, 0usize, pixels);
                        let at = own_weights + (next_block * side + next_line) * comptime![side * f * wide];
                        fetch(&mut held_weights, packed, at, column_words, 0usize, weights);
                    }
                    if seated {
                        multiply(&stage, &sums, shape);
                    }
                    sync_cube();
                }
            }
        }
    }

    #[unroll]
    for group in 0..comptime![shape.columns / GROUP] {
        if comptime![group > 0] {
            sync_cube();
        }
        if seated {
            #[unroll]
            for index in 0..comptime![shape.rows * GROUP] {
                let (row, column) = comptime![(index / GROUP, index % GROUP)];
                let within = comptime![column * cube_words + row * f * wide];
                let at = plane_of(shape.matrices) * comptime![shape.rows * f * wide] + within;
                let sum = sums.index(comptime![row * shape.columns + group * GROUP + column]);
                let halves = cmma::cast::<f32, f16, cmma::Plane>(sum);
                cmma::store(&mut stage[at..at + 1], &halves, comptime![f as u32 / 2], MatrixLayout::RowMajor);
            }
        }
        sync_cube();
        for item in range_stepped(UNIT_POS as usize, cube_words, comptime![pixels.units]) {
            let (_, _, _, real) = locate(&grid, cube_first + item / wide);
            if cube_first + item / wide < grid.span {
                #[unroll]
                for column in 0..GROUP {
                    let block = first_block + comptime![group * GROUP + column];
                    let at = (block * grid.span + cube_first) * wide + item;
                    let mut word = Word::new(0u32);
                    if real {
                        let bias = packed[bias_at + block * wide + item % wide];
                        let sums = added(stage[comptime![column * cube_words] + item], bias);
                        word = finish(sums, addend, mask, at, &epilogue);
                    }
                    output[at] = word;
                }
            }
        }
    }
}
