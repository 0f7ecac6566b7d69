//! The matrix product that gives the gradient of a convolution's weights.

use cubecl::cmma::{Matrix, MatrixIdent, MatrixLayout};
use cubecl::prelude::*;
use half::f16;

use super::grid::{GROUP, Grid};
use super::launch::{PLANES, Word, is_seated, plane_of, units_of, zero_sums};
use super::stage::{Runs, fetch, put, staged};
use crate::backends::gpu::tensor::{Matrices, loop_repeats};
use crate::backends::gpu::words::Quad;

/// The compile-time shape of the product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Blueprint {
    pub matrices: Matrices,
    /// Of the kernel: 3 or 1.
    pub side: usize,
    /// Blocks of the input that a cube has, each for planes of its own.
    pub inputs: usize,
    /// Fragments of positions that a plane takes from each chunk.
    pub rows: usize,
    pub biases: bool,
}

impl Blueprint {
    /// The planes that have the same tile, and divide a chunk between them.
    pub fn parts(&self) -> usize {
        PLANES / self.inputs
    }

    /// The positions that a cube stages at a time.
    pub fn chunk(&self) -> usize {
        self.parts() * self.rows * self.matrices.side()
    }

    /// A plane's sums.
    fn fragments(&self) -> usize {
        (self.side * self.side + usize::from(self.biases)) * GROUP
    }

    /// A chunk's inputs under each row of taps, which are loaded only once, and its gradients.
    fn operands(&self) -> (Runs, Runs) {
        let (fragment, units, rows) = (self.matrices.side(), units_of(&self.matrices), self.chunk());
        let pixels = Runs { blocks: self.inputs, lines: self.side, rows, fragment, padded: false, start: 0, units };
        let (rows, start) = (rows + self.side - 1, pixels.end());
        (pixels, Runs { blocks: GROUP, lines: 1, rows, padded: true, start, ..pixels })
    }

    /// Chunks in one round of the loop.
    fn repeats(&self) -> usize {
        loop_repeats(self.matrices.loop_length, self.rows * self.fragments(), self.rows * self.side * (1 + GROUP))
    }
}

/// Adds a plane's part of the staged chunk to its sums. A tap's row moves the input, and its column moves the gradient
/// the other way, so that nine fragments serve eighteen products.
#[cube]
fn multiply(stage: &[Word], sums: &Sequence<Matrix<f32>>, block: usize, part: usize, #[comptime] shape: Blueprint) {
    let (f, side) = comptime![(shape.matrices.side(), shape.side)];
    let (pixels, gradients) = comptime![(shape.operands().0, shape.operands().1)];
    #[unroll]
    for row in 0..comptime![shape.rows] {
        let first = part * comptime![shape.rows * f] + comptime![row * f];
        let mut lines = Sequence::<Matrix<f16>>::new();
        #[unroll]
        for line in 0..side {
            lines.push(staged(stage, block * side + line, first, MatrixIdent::B, MatrixLayout::RowMajor, pixels));
        }
        #[unroll]
        for index in 0..comptime![side * GROUP] {
            let (across, column) = comptime![(index / GROUP, index % GROUP)];
            let moved = first + comptime![side - 1 - across];
            let outputs = staged(stage, column, moved, MatrixIdent::A, MatrixLayout::ColMajor, gradients);
            #[unroll]
            for line in 0..side {
                let sum = sums.index(comptime![line * side * GROUP + index]);
                cmma::execute(&outputs, lines.index(line), sum, sum);
            }
            if comptime![shape.biases && across == side / 2] {
                let one = f16::cast_from(1.0f32);
                let ones = Matrix::<f16>::from_value(MatrixIdent::B, f, f, f, MatrixLayout::RowMajor, one);
                let sum = sums.index(comptime![side * side * GROUP + column]);
                cmma::execute(&outputs, &ones, sum, sum);
            }
        }
    }
}

/// Sums the output's gradient times the input, for every tap, over a share of the positions.
///
/// Each plane has one tile, which is a group of outputs by one input block, and a part of one of `shares` sets of
/// positions. A cube adds its parts up, and writes `[tap][output][input]` at `[share][output group][input block]`. With
/// biases, one more tap reads ones.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub fn weight_gradient(
    input: &[Word],
    gradient: &[Word],
    partial: &mut [Quad],
    grid: Grid,
    input_blocks: usize,
    tiles: usize,
    shares: usize,
    partial_at: usize,
    #[comptime] shape: Blueprint,
) {
    let (f, reach, count) = comptime![(shape.matrices.side(), shape.side / 2, shape.fragments())];
    let (pixels, gradients, repeats) = comptime![(shape.operands().0, shape.operands().1, shape.repeats())];
    let (wide, inputs, parts, chunk) = comptime![(f / 8, shape.inputs, shape.parts(), shape.chunk())];
    let mut stage =
        Shared::<[Word]>::new_aligned_slice(comptime![gradients.end().max(PLANES * GROUP * f * f / 4)], 32usize);
    let mut held_pixels = Array::<Word>::new(comptime![pixels.turns()]);
    let mut held_gradients = Array::<Word>::new(comptime![gradients.turns()]);
    let (run, first_tile, runs) = (CUBE_POS * inputs / tiles, CUBE_POS * inputs % tiles, shares);
    let (block, part) = (plane_of(shape.matrices) % inputs, plane_of(shape.matrices) / inputs);

    let chunks = (grid.span - 2 * grid.margin) / chunk;
    let (first, end) = (run * chunks / runs, min((run + 1) * chunks / runs, chunks));
    let (block_words, line_words, chunk_words) = (grid.span * wide, (grid.width + 1) * wide, comptime![chunk * wide]);
    let pixels_at = first_tile % input_blocks * block_words + grid.margin * wide - reach * line_words;
    let gradients_at = first_tile / input_blocks * GROUP * block_words + (grid.margin - reach) * wide;
    fetch(&mut held_pixels, input, pixels_at + first * chunk_words, block_words, line_words, pixels);
    fetch(&mut held_gradients, gradient, gradients_at + first * chunk_words, block_words, 0usize, gradients);
    let sums = zero_sums(count, f);
    for round in range_stepped(first, end, repeats) {
        #[unroll]
        for repeat in 0..repeats {
            let next = round + comptime![repeat + 1];
            if comptime![repeat == 0] || next <= end {
                put(&mut stage, &held_pixels, pixels);
                put(&mut stage, &held_gradients, gradients);
                sync_cube();
                if next < end {
                    fetch(&mut held_pixels, input, pixels_at + next * chunk_words, block_words, line_words, pixels);
                    let at = gradients_at + next * chunk_words;
                    fetch(&mut held_gradients, gradient, at, block_words, 0usize, gradients);
                }
                if is_seated(shape.matrices) {
                    multiply(&stage, &sums, block, part, shape);
                }
                sync_cube();
            }
        }
    }
    let (fragment_words, tap_words) = comptime![(f * f / 4, GROUP * f * f / 4)];
    #[unroll]
    for tap in 0..comptime![count / GROUP] {
        if is_seated(shape.matrices) {
            #[unroll]
            for column in 0..GROUP {
                let (at, sum) =
                    (plane_of(shape.matrices) * tap_words + column * fragment_words, comptime![tap * GROUP + column]);
                cmma::store(&mut stage[at..at + 1], sums.index(sum), comptime![f as u32], MatrixLayout::RowMajor);
            }
        }
        sync_cube();
        #[unroll]
        for turn in 0..comptime![(inputs * tap_words).div_ceil(pixels.units)] {
            let item = comptime![turn * pixels.units] + UNIT_POS as usize;
            if item < inputs * tap_words && run < runs {
                let mut sum = Quad::new(0.0f32);
                #[unroll]
                for part in 0..parts {
                    sum += Quad::reinterpret(stage[comptime![part * inputs * tap_words] + item]);
                }
                let tile = run * tiles + first_tile + item / tap_words;
                partial
                    [partial_at / 4 + tile * comptime![count * fragment_words] + tap * tap_words + item % tap_words] =
                    sum;
            }
        }
        sync_cube();
    }
}
