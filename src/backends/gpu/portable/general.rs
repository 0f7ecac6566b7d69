//! The kernels for any convolution, for a 3x3 with a residual, and for the gated block.

use cubecl::prelude::*;

use super::blueprint::Blueprint;
use super::kernels::{Window, convolve, group, window};
use super::sums::{Held, biased, end_run, spread};
use super::weights::{Weights, load};
use crate::backends::gpu::hollow::return_if_hollow;
use crate::backends::gpu::launch::{Along, Sizes, source, spread_answer, target};
use crate::backends::gpu::words::{Quad, activate_quad};
use crate::graph::Role;

/// Under any window, a run has this many quads of one tap.
const RUN_QUADS: usize = 8;

/// A unit's sums under any window.
#[cube]
#[allow(clippy::too_many_arguments)]
fn gather<F: Float>(
    input: &[Held<F>],
    weights: &Weights<F>,
    biases: &[Quad],
    at: &Window,
    group: usize,
    quads: usize,
    down: &Along,
    across: &Along,
    #[comptime] plan: Blueprint,
) -> Array<Quad> {
    let mut sums = biased::<F>(biases, group * comptime![plan.quads], plan);
    let (count, taps) = (comptime![4 * plan.quads], down.kernel * across.kernel);
    // A quad in f16 is too little work to hide its loads behind.
    let together = comptime![1 + plan.half as usize];
    for tap in 0..taps {
        let (dy, x) = (tap % down.kernel, source(across, at.x, tap / down.kernel));
        for round in 0..quads / together {
            #[unroll]
            for turn in 0..together {
                let quad = together * round + turn;
                let filter = load::<F>(weights, ((group * quads + quad) * taps + tap) * count, count, plan);
                #[unroll]
                for row in 0..comptime![plan.rows] {
                    let y = source(down, at.y + row, dy);
                    let mut pixel = Held::<F>::new(F::new(0.0f32));
                    if y < down.input && x < across.input {
                        pixel = input[(quad * down.input + y) * across.input + x];
                    }
                    spread::<F>(&mut sums, pixel, &filter, row, 0usize, 1usize, 1usize, plan);
                }
            }
            let done = together * (round + 1);
            if comptime![plan.has_runs()] && (done % RUN_QUADS == 0 || done == quads) {
                end_run::<F>(&mut sums, plan);
            }
        }
    }
    sums.wide
}

#[cube]
fn add_scaled<F: Float>(value: Quad, residual: Held<F>, sizes: &Sizes) -> Quad {
    fma(Quad::cast_from(residual), Quad::new(sizes.residual), value)
}

/// A convolution with its bias, depth-to-space, activation, residual add and second activation.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub(super) fn general<F: Float>(
    input: &[Held<F>],
    weights: &Weights<F>,
    biases: &[Quad],
    output: &mut [Held<F>],
    residual: &[Held<F>],
    sizes: Sizes,
    down: Along,
    across: Along,
    #[comptime] plan: Blueprint,
) {
    comptime![return_if_hollow!()];
    let (at, group) = (window(&sizes, plan), group());
    if group * comptime![4 * plan.quads] < sizes.outputs {
        let sums = if comptime![plan.role == Role::Plain] {
            convolve::<F>(input, weights, biases, &at, group, sizes.inputs / 4, plan)
        } else {
            gather::<F>(input, weights, biases, &at, group, sizes.inputs / 4, &down, &across, plan)
        };
        let quads = sizes.outputs / (4 * down.block * across.block);
        let (phase, first) = (group * comptime![plan.quads] / quads, group * comptime![plan.quads] % quads);
        #[unroll]
        for row in 0..comptime![plan.rows] {
            let (y, x) = (target(&down, at.y + row, phase / across.block), target(&across, at.x, phase % across.block));
            if y < down.output && x < across.output {
                #[unroll]
                for quad in 0..comptime![plan.quads] {
                    let to = ((first + quad) * down.output + y) * across.output + x;
                    let mut value = activate_quad(sums[comptime![row * plan.quads + quad]], sizes.slope);
                    if sizes.residual != 0.0f32 {
                        value = activate_quad(add_scaled::<F>(value, residual[to], &sizes), sizes.late_slope);
                    }
                    output[to] = Held::<F>::cast_from(value);
                }
            }
        }
    }
}

/// A convolution with its bias and depth-to-space, into the network's planar output.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub(super) fn head<F: Float>(
    input: &[Held<F>],
    weights: &Weights<F>,
    biases: &[Quad],
    output: &mut [f32],
    sizes: Sizes,
    down: Along,
    across: Along,
    #[comptime] plan: Blueprint,
) {
    comptime![return_if_hollow!()];
    let (at, group) = (window(&sizes, plan), group());
    let count = comptime![4 * plan.quads];
    if group * count < sizes.outputs {
        let sums = gather::<F>(input, weights, biases, &at, group, sizes.inputs / 4, &down, &across, plan);
        #[unroll]
        for index in 0..comptime![plan.rows * count] {
            let value = sums[comptime![index / 4]].extract(comptime![index % 4]);
            let (channel, y) = (group * count + comptime![index % count], at.y + comptime![index / count]);
            spread_answer(output, &sizes, value, channel, y, at.x, comptime![plan.cell]);
        }
    }
}

/// The gated block. A unit has one quad of values and its quad of gates, and the units along z have all the channels of
/// their pixels. They share their squares and then their products, a few rows at a time.
#[cube(launch_unchecked)]
pub(super) fn gated<F: Float>(
    input: &[Held<F>],
    weights: &Weights<F>,
    biases: &[Quad],
    output: &mut [Held<F>],
    sizes: Sizes,
    #[comptime] plan: Blueprint,
) {
    comptime![return_if_hollow!()];
    let (groups, pixels, chunk) = comptime![(plan.dim[2], plan.dim[0] * plan.dim[1], plan.chunk().rows)];
    let mut squares = Shared::<[f32]>::new_slice(comptime![chunk * groups * pixels]);
    let mut products = Shared::<[Held<F>]>::new_slice(comptime![chunk * groups * pixels]);
    let (at, pixel) = (window(&sizes, plan), (UNIT_POS_Y * CUBE_DIM_X + UNIT_POS_X) as usize);
    // A lone group is 0 either way. Were it a constant, AMD's compiler would hold its weights in scalar registers, and spill.
    let group = if comptime![groups > 1] { UNIT_POS_Z as usize } else { min(pixel, sizes.outputs / 8 - 1) };
    let sums = convolve::<F>(input, weights, biases, &at, group, sizes.inputs / 4, plan);
    let (mix_plan, mix_at) =
        (comptime![plan.chunk()], comptime![groups * groups * 144] + group * comptime![8 * groups]);
    #[unroll]
    for turn in 0..comptime![plan.rows / chunk] {
        #[unroll]
        for row in 0..chunk {
            let gates = sums[comptime![(turn * chunk + row) * 2 + 1]];
            let each = gates * gates;
            squares[(group + comptime![row * groups]) * pixels + pixel] =
                each.extract(0usize) + each.extract(1usize) + each.extract(2usize) + each.extract(3usize);
        }
        sync_cube();
        #[unroll]
        for row in 0..chunk {
            let mut total = 0.0f32;
            for other in 0..groups {
                total += squares[(other + comptime![row * groups]) * pixels + pixel];
            }
            let own = comptime![(turn * chunk + row) * 2];
            let gates =
                sums[comptime![own + 1]] * Quad::new((total / sizes.channels as f32 + sizes.epsilon).inverse_sqrt());
            products[(group + comptime![row * groups]) * pixels + pixel] =
                Held::<F>::cast_from(sums[own] * gates / (Quad::new(1.0f32) + (-gates).exp()));
        }
        sync_cube();
        let mut mixed = biased::<F>(biases, 2 * (groups + group), mix_plan);
        // With a constant count, AMD's compiler unrolls this, keeps every weight from turn to turn, and spills.
        for other in 0..sizes.outputs / 8 {
            let filter = load::<F>(weights, mix_at + 8 * other, 8usize, plan);
            #[unroll]
            for row in 0..chunk {
                spread::<F>(
                    &mut mixed,
                    products[(other + comptime![row * groups]) * pixels + pixel],
                    &filter,
                    row,
                    0usize,
                    1usize,
                    1usize,
                    mix_plan,
                );
            }
        }
        end_run::<F>(&mut mixed, mix_plan);
        let added = mixed.wide;
        #[unroll]
        for index in 0..comptime![2 * chunk] {
            let y = at.y + comptime![turn * chunk + index / 2];
            if y < sizes.height && at.x < sizes.width {
                let to = ((2 * group + comptime![index % 2]) * sizes.height + y) * sizes.width + at.x;
                output[to] = Held::<F>::cast_from(add_scaled::<F>(added[index], input[to], &sizes));
            }
        }
    }
}
