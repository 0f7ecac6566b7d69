//! The implicit matrix product: each plane multiplies its rows of a staged patch by the staged weights.

use cubecl::cmma::{Matrix, MatrixIdent, MatrixLayout};
use cubecl::prelude::*;
use half::f16;

use super::blueprint::{Blueprint, Patch};
use super::fragments::{load, unfilled_sums};
use crate::backends::gpu::words::Word;

/// What a plane reads: the patch from this row and column on, and the staged weights from this row on.
#[derive(CubeType)]
pub(super) struct Share {
    /// False for the spare planes of a device whose planes came out narrower than its widest.
    pub active: bool,
    pub row: usize,
    pub column: usize,
    pub weight_row: usize,
}

/// `rows` x `columns` accumulators that begin as the biases from `at` on.
#[cube]
pub(super) fn biased(
    biases: &[f32],
    at: usize,
    #[comptime] columns: usize,
    #[comptime] plan: Blueprint,
) -> Sequence<Matrix<f32>> {
    let n = comptime![plan.fragment.n];
    let mut sums = Sequence::new();
    #[unroll]
    for index in 0..comptime![plan.rows * columns] {
        let mut sum = unfilled_sums(plan);
        if comptime![plan.biased] {
            let start = at + comptime![index % columns * n];
            // With no stride, every pixel gets the same row.
            cmma::load_with_layout(&mut sum, &biases[start..start + n], 0, MatrixLayout::RowMajor);
        } else {
            cmma::fill(&mut sum, 0.0f32);
        }
        sums.push(sum);
    }
    sums
}

/// Adds the staged patch times its weights to a plane's sums. Each row is loaded once for all its vertical taps.
#[cube]
pub(super) fn multiply(
    stage: &[Word],
    share: &Share,
    sums: &Sequence<Matrix<f32>>,
    #[comptime] patch: Patch,
    #[comptime] plan: Blueprint,
) {
    let (n, parts) = comptime![(plan.fragment.n, plan.products_a_block())];
    let count = sums.len();
    let columns = comptime![count / plan.rows];
    let (pitch, weight_pitch) = comptime![(patch.pixel_words(), patch.weight_pitch())];
    let weights_at = comptime![patch.words()] + share.weight_row * weight_pitch;
    #[unroll]
    for pass in 0..comptime![patch.depth * patch.taps_x * parts] {
        let dx = comptime![pass / parts % patch.taps_x];
        let word = comptime![pass / (parts * patch.taps_x) * 2 + pass % parts];
        let mut taps = Sequence::<Matrix<f16>>::new();
        #[unroll]
        for tap in 0..comptime![patch.taps_y * columns] {
            let along = comptime![(pass / parts * patch.taps_y + tap / columns) * 2 + pass % parts];
            let at = weights_at + comptime![tap % columns * n * weight_pitch + along];
            taps.push(load(stage, at, weight_pitch, MatrixIdent::B, plan));
        }
        let first = (share.row * comptime![patch.width] + staged_column(share.column + dx, patch)) * pitch;
        #[unroll]
        for row in 0..comptime![(plan.rows - 1) * patch.step + patch.taps_y] {
            let pixels = load(stage, first + comptime![row * patch.width * pitch + word], pitch, MatrixIdent::A, plan);
            #[unroll]
            for tap in 0..comptime![patch.taps_y * columns] {
                let dy = comptime![tap / columns];
                if comptime![row >= dy && (row - dy) % patch.step == 0 && (row - dy) / patch.step < plan.rows] {
                    let sum = sums.index(comptime![(row - dy) / patch.step * columns + tap % columns]);
                    cmma::execute(&pixels, taps.index(tap), sum, sum);
                }
            }
        }
    }
}

/// Where a row of the stage keeps a column.
#[cube]
pub(super) fn staged_column(x: usize, #[comptime] patch: Patch) -> usize {
    if comptime![patch.step == 2] { x % 2 * comptime![patch.width / 2] + x / 2 } else { x }
}
