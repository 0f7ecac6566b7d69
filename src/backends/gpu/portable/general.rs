//! The f32 kernels for any convolution, for a 3x3 with a residual, and for the gated block.

use cubecl::prelude::*;

use super::blueprint::{Blueprint, GATED_ROWS};
use super::kernels::{Quad, Window, activate, biased, convolve, group, load, spread, window};
use crate::backends::gpu::launch::{Along, Sizes, source, spread_answer, target};
use crate::graph::Role;

/// A unit's sums under any window.
#[cube]
#[allow(clippy::too_many_arguments)]
fn gather(
    input: &[Quad],
    weights: &[Quad],
    biases: &[Quad],
    at: &Window,
    group: usize,
    quads: usize,
    down: &Along,
    across: &Along,
    #[comptime] plan: Blueprint,
) -> Array<Quad> {
    let mut sums = biased(biases, group * comptime![plan.quads], comptime![plan.quads], plan);
    let (count, taps) = (comptime![4 * plan.quads], down.kernel * across.kernel);
    for tap in 0..taps {
        let (dy, x) = (tap % down.kernel, source(across, at.x, tap / down.kernel));
        for quad in 0..quads {
            let filter = load(weights, ((group * quads + quad) * taps + tap) * count, count);
            #[unroll]
            for row in 0..comptime![plan.rows] {
                let y = source(down, at.y + row, dy);
                let mut pixel = Quad::new(0.0f32);
                if y < down.input && x < across.input {
                    pixel = input[(quad * down.input + y) * across.input + x];
                }
                spread(&mut sums, pixel, &filter, row, 0usize, 1usize, 1usize, plan);
            }
        }
    }
    sums
}

/// A convolution with its bias, depth-to-space, activation, residual add and second activation.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub(super) fn general(
    input: &[Quad],
    weights: &[Quad],
    biases: &[Quad],
    output: &mut [Quad],
    residual: &[Quad],
    sizes: Sizes,
    down: Along,
    across: Along,
    #[comptime] plan: Blueprint,
) {
    let (at, group) = (window(&sizes, plan), group());
    if group * comptime![4 * plan.quads] < sizes.outputs {
        let sums = if comptime![plan.role == Role::Plain] {
            convolve(input, weights, biases, &at, group, sizes.inputs / 4, plan)
        } else {
            gather(input, weights, biases, &at, group, sizes.inputs / 4, &down, &across, plan)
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
                    let mut value = activate(sums[comptime![row * plan.quads + quad]], sizes.slope);
                    if sizes.residual != 0.0f32 {
                        value = activate(value + residual[to], sizes.late_slope);
                    }
                    output[to] = value;
                }
            }
        }
    }
}

/// A convolution with its bias and depth-to-space, into the network's planar output.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub(super) fn head(
    input: &[Quad],
    weights: &[Quad],
    biases: &[Quad],
    output: &mut [f32],
    sizes: Sizes,
    down: Along,
    across: Along,
    #[comptime] plan: Blueprint,
) {
    let (at, group) = (window(&sizes, plan), group());
    let count = comptime![4 * plan.quads];
    if group * count < sizes.outputs {
        let sums = gather(input, weights, biases, &at, group, sizes.inputs / 4, &down, &across, plan);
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
pub(super) fn gated(
    input: &[Quad],
    weights: &[Quad],
    biases: &[Quad],
    output: &mut [Quad],
    sizes: Sizes,
    #[comptime] plan: Blueprint,
) {
    let (groups, pixels) = comptime![(plan.dim[2], plan.dim[0] * plan.dim[1])];
    let mut squares = Shared::<[f32]>::new_slice(comptime![GATED_ROWS * groups * pixels]);
    let mut products = Shared::<[Quad]>::new_slice(comptime![GATED_ROWS * groups * pixels]);
    let (at, group, pixel) =
        (window(&sizes, plan), UNIT_POS_Z as usize, (UNIT_POS_Y * CUBE_DIM_X + UNIT_POS_X) as usize);
    let sums = convolve(input, weights, biases, &at, group, comptime![2 * groups], plan);
    let (mix_plan, mix_at) =
        (comptime![plan.of_gated_rows()], comptime![groups * groups * 144] + group * comptime![8 * groups]);
    #[unroll]
    for turn in 0..comptime![plan.rows / GATED_ROWS] {
        #[unroll]
        for row in 0..GATED_ROWS {
            let gates = sums[comptime![(turn * GATED_ROWS + row) * 2 + 1]];
            let each = gates * gates;
            squares[(group + comptime![row * groups]) * pixels + pixel] =
                each.extract(0usize) + each.extract(1usize) + each.extract(2usize) + each.extract(3usize);
        }
        sync_cube();
        #[unroll]
        for row in 0..GATED_ROWS {
            let mut total = 0.0f32;
            for other in 0..groups {
                total += squares[(other + comptime![row * groups]) * pixels + pixel];
            }
            let own = comptime![(turn * GATED_ROWS + row) * 2];
            let gates =
                sums[comptime![own + 1]] * Quad::new((total / sizes.channels as f32 + sizes.epsilon).inverse_sqrt());
            products[(group + comptime![row * groups]) * pixels + pixel] =
                sums[own] * gates / (Quad::new(1.0f32) + (-gates).exp());
        }
        sync_cube();
        let mut mixed = biased(biases, 2 * (groups + group), 2usize, mix_plan);
        for other in 0..groups {
            let filter = load(weights, mix_at + 8 * other, 8usize);
            #[unroll]
            for row in 0..GATED_ROWS {
                spread(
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
        #[unroll]
        for index in 0..comptime![2 * GATED_ROWS] {
            let y = at.y + comptime![turn * GATED_ROWS + index / 2];
            if y < sizes.height && at.x < sizes.width {
                let to = ((2 * group + comptime![index % 2]) * sizes.height + y) * sizes.width + at.x;
                output[to] = mixed[index] + input[to];
            }
        }
    }
}
