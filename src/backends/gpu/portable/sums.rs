//! A unit's sums. In f16 a sum's rounding grows with its length, so products are added in short runs, and runs in f32.
//!
//! A run is a pair, of an output's even inputs and its odd ones. A pair of outputs would need one input in both lanes,
//! which half the f16 units of NVIDIA's server GPUs cannot take.

use cubecl::prelude::*;

use super::blueprint::Blueprint;
use crate::backends::gpu::words::{Quad, two, vector_of};

/// Four values as maps and weights hold them.
pub(super) type Held<F> = Vector<F, Const<4>>;

/// In f16, a GPU multiplies one with a single instruction.
type Pair<F> = Vector<F, Const<2>>;

/// `rows` x `columns` pixels by `quads` quads of outputs.
#[derive(CubeType)]
pub(super) struct Sums<F: Float> {
    /// They are whole once the last run has ended.
    pub wide: Array<Quad>,
    /// Four for each of those, if the kernel has runs.
    runs: Array<Pair<F>>,
}

/// Sums that begin as the biases from `at` on.
#[cube]
pub(super) fn biased<F: Float>(biases: &[Quad], at: usize, #[comptime] plan: Blueprint) -> Sums<F> {
    let runs = comptime![if plan.has_runs() { 4 * plan.sums() } else { 1 }];
    let mut sums = Sums::<F> { wide: Array::new(comptime![plan.sums()]), runs: Array::new(runs) };
    #[unroll]
    for index in 0..comptime![plan.sums()] {
        sums.wide[index] = biases[at + comptime![index % plan.quads]];
    }
    #[unroll]
    for index in 0..runs {
        sums.runs[index] = Pair::<F>::new(F::new(0.0f32));
    }
    sums
}

#[cube]
fn pair<F: Float>(values: Held<F>, #[comptime] first: usize) -> Pair<F> {
    two::<F>(values.extract(first), values.extract(comptime![first + 1]))
}

/// Adds one pixel's four channels to every sum whose taps reach it. It is `row` rows into `column` of the unit's patch.
#[cube]
#[allow(clippy::too_many_arguments)]
pub(super) fn spread<F: Float>(
    sums: &mut Sums<F>,
    pixel: Held<F>,
    taps: &Array<Held<F>>,
    #[comptime] row: usize,
    #[comptime] column: usize,
    #[comptime] side: usize,
    #[comptime] step: usize,
    #[comptime] plan: Blueprint,
) {
    let (lower, upper) = (pair::<F>(pixel, 0usize), pair::<F>(pixel, 2usize));
    #[unroll]
    for dy in 0..side {
        if comptime![row >= dy && (row - dy).is_multiple_of(step) && (row - dy) / step < plan.rows] {
            let first = comptime![((row - dy) / step * plan.columns + column) * plan.quads];
            #[unroll]
            for index in 0..comptime![4 * plan.quads] {
                let tap = taps[comptime![dy * 4 * plan.quads + index]];
                if comptime![plan.has_runs()] {
                    let at = comptime![4 * first + index];
                    sums.runs[at] =
                        fma(upper, pair::<F>(tap, 2usize), fma(lower, pair::<F>(tap, 0usize), sums.runs[at]));
                } else {
                    let at = comptime![first + index % plan.quads];
                    let value = Quad::new(f32::cast_from(pixel.extract(comptime![index / plan.quads])));
                    sums.wide[at] = fma(value, Quad::cast_from(tap), sums.wide[at]);
                }
            }
        }
    }
}

/// Moves the runs into f32.
#[cube]
pub(super) fn end_run<F: Float>(sums: &mut Sums<F>, #[comptime] plan: Blueprint) {
    #[unroll]
    for at in 0..comptime![if plan.has_runs() { plan.sums() } else { 0 }] {
        let mut lanes = Sequence::new();
        #[unroll]
        for index in comptime![4 * at]..comptime![4 * at + 4] {
            let run = sums.runs[index];
            lanes.push(run.extract(0usize) + run.extract(1usize));
            sums.runs[index] = Pair::<F>::new(F::new(0.0f32));
        }
        sums.wide[at] += Quad::cast_from(vector_of::<F, Const<4>>(lanes));
    }
}
