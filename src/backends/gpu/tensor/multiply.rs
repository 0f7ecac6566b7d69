//! The implicit matrix product: each plane multiplies its rows of a staged patch by the staged weights.

use cubecl::cmma::{Matrix, MatrixIdent, MatrixLayout};
use cubecl::prelude::*;
use half::f16;

use super::blueprint::{Blueprint, Patch};

/// Eight f16 values, as the widest load that every Vulkan device has.
pub(super) type Word = Vector<u32, Const<4>>;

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
    let f = comptime![plan.fragment];
    let mut sums = Sequence::new();
    #[unroll]
    for index in 0..comptime![plan.rows * columns] {
        // SAFETY: either branch below fills it.
        let mut sum =
            unsafe { Matrix::<f32>::uninitialized(MatrixIdent::Accumulator, f, f, f, MatrixLayout::Undefined) };
        if comptime![plan.biased] {
            let start = at + comptime![index % columns * f];
            // With no stride, every pixel gets the same row.
            cmma::load_with_layout(&mut sum, &biases[start..start + f], 0, MatrixLayout::RowMajor);
        } else {
            cmma::fill(&mut sum, 0.0f32);
        }
        sums.push(sum);
    }
    sums
}

/// A fragment whose rows begin at word `at`, `pitch` words apart.
#[cube]
fn fragment(
    words: &[Word],
    at: usize,
    #[comptime] pitch: usize,
    #[comptime] ident: MatrixIdent,
    #[comptime] f: usize,
) -> Matrix<f16> {
    let layout = comptime![if ident == MatrixIdent::A { MatrixLayout::RowMajor } else { MatrixLayout::ColMajor }];
    // SAFETY: the load on the next line fills it.
    let mut matrix = unsafe { Matrix::<f16>::uninitialized(ident, f, f, f, layout) };
    cmma::load(&mut matrix, &words[at..at + 1], comptime![4 * pitch as u32]);
    matrix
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
    let f = comptime![plan.fragment];
    let count = sums.len();
    let columns = comptime![count / plan.rows];
    let (pitch, weight_pitch) = comptime![(patch.pixel_words(), patch.weight_pitch())];
    let weights_at = comptime![patch.words()] + share.weight_row * weight_pitch;
    #[unroll]
    for pass in 0..comptime![patch.depth * patch.taps_x * plan.split()] {
        let dx = comptime![pass / plan.split() % patch.taps_x];
        let word = comptime![pass / (plan.split() * patch.taps_x) * 2 + pass % plan.split()];
        let mut taps = Sequence::<Matrix<f16>>::new();
        #[unroll]
        for tap in 0..comptime![patch.taps_y * columns] {
            let along = comptime![(pass / plan.split() * patch.taps_y + tap / columns) * 2 + pass % plan.split()];
            let at = weights_at + comptime![tap % columns * f * weight_pitch + along];
            taps.push(fragment(stage, at, weight_pitch, MatrixIdent::B, f));
        }
        let first = (share.row * comptime![patch.width] + staged_column(share.column + dx, patch)) * pitch;
        #[unroll]
        for row in 0..comptime![(plan.rows - 1) * patch.step + patch.taps_y] {
            let pixels = fragment(stage, first + comptime![row * patch.width * pitch + word], pitch, MatrixIdent::A, f);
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
