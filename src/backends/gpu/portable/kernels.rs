//! The kernels for 3x3: direct convolution in registers, with no shared memory and no plane operations.
//!
//! A map is `[channel / 4][y][x]` of four values. A unit owns `rows` x `columns` pixels by `quads` quads of outputs.
//! Units along x and y of a cube own neighbouring pixels, and units along z other outputs of the same pixels.

use cubecl::prelude::*;

use super::blueprint::Blueprint;
use super::sums::{Held, Sums, biased, end_run, spread};
use super::weights::{Weights, load};
use crate::backends::gpu::hollow::return_if_hollow;
use crate::backends::gpu::launch::{Sizes, cube_row, input_pixel, write_answer};
use crate::backends::gpu::words::{Quad, activate_quad};
use crate::graph::Role;

/// One quad of a map, and the pixel under a unit's first tap, one up and left of `(y, x)`.
#[derive(CubeType)]
pub(super) struct Window {
    height: usize,
    width: usize,
    pub y: usize,
    pub x: usize,
}

/// Adds `count` quads of a map under `side` x `side` taps, for pixels that are `step` apart.
///
/// A quad past the map's `quads` is 1 in its first channel outside the map, and 0 elsewhere.
#[cube]
#[allow(clippy::too_many_arguments)]
fn accumulate<F: Float>(
    sums: &mut Sums<F>,
    map: &[Held<F>],
    window: &Window,
    quads: usize,
    count: usize,
    weights: &Weights<F>,
    weights_at: usize,
    #[comptime] side: usize,
    #[comptime] step: usize,
    #[comptime] plan: Blueprint,
) {
    let tap_count = comptime![side * 4 * plan.quads];
    // A pass is one column of taps on one quad. A quad's passes make a run.
    let passes = comptime![if plan.has_runs() { side } else { 1usize }];
    for round in 0..count * comptime![side / passes] {
        #[unroll]
        for turn in 0..passes {
            let (quad, dx) =
                if comptime![plan.has_runs()] { (round, turn.runtime()) } else { (round / side, round % side) };
            let taps = load::<F>(weights, weights_at + (round * passes + turn) * tap_count, tap_count, plan);
            #[unroll]
            for column in 0..comptime![plan.columns] {
                // Above and left of the map these wrap round, and so compare as outside too.
                let x = window.x + dx + column - 1;
                let first = (quad * window.height + window.y - 1) * window.width + x;
                #[unroll]
                for row in 0..comptime![(plan.rows - 1) * step + side] {
                    let mut wanted = window.y + row - 1 < window.height && x < window.width;
                    let mut pixel = Held::<F>::new(F::new(0.0f32));
                    if comptime![side == 2] {
                        pixel.insert(0usize, select(quad == quads && !wanted, F::new(1.0f32), F::new(0.0f32)));
                        wanted = wanted && quad < quads;
                    }
                    if wanted {
                        pixel = map[first + row * window.width];
                    }
                    spread::<F>(sums, pixel, &taps, row, column, side, step, plan);
                }
            }
        }
        end_run::<F>(sums, plan);
    }
}

/// This unit's first pixel. In a merge, that is on the small map.
#[cube]
pub(super) fn window(sizes: &Sizes, #[comptime] plan: Blueprint) -> Window {
    let row = if comptime![plan.begins_at_corner()] { CUBE_POS_Z as usize } else { cube_row(sizes) };
    let column =
        if comptime![plan.begins_at_corner()] { CUBE_POS_Y as usize } else { sizes.first_column + CUBE_POS_Y as usize };
    let y = (row * CUBE_DIM_Y as usize + UNIT_POS_Y as usize) * comptime![plan.rows];
    let x = (column * CUBE_DIM_X as usize + UNIT_POS_X as usize) * comptime![plan.columns];
    Window { height: sizes.height, width: sizes.width, y, x }
}

#[cube]
pub(super) fn group() -> usize {
    (CUBE_POS_X * CUBE_DIM_Z + UNIT_POS_Z) as usize
}

#[cube]
fn write<F: Float>(
    sums: &Array<Quad>,
    output: &mut [Held<F>],
    at: &Window,
    group: usize,
    slope: f32,
    #[comptime] plan: Blueprint,
) {
    let step = comptime![if plan.role == Role::Merge { 2usize } else { 1usize }];
    #[unroll]
    for pixel in 0..comptime![plan.rows * plan.columns] {
        let (y, x) = (at.y + comptime![pixel / plan.columns * step], at.x + comptime![pixel % plan.columns]);
        if y < at.height && x < at.width {
            #[unroll]
            for quad in 0..comptime![plan.quads] {
                let value = activate_quad(sums[comptime![pixel * plan.quads + quad]], slope);
                output[((group * comptime![plan.quads] + quad) * at.height + y) * at.width + x] =
                    Held::<F>::cast_from(value);
            }
        }
    }
}

/// The first step, which reads the network's input.
#[cube(launch_unchecked)]
pub(super) fn first<F: Float>(
    input: &[f32],
    weights: &Weights<F>,
    biases: &[Quad],
    output: &mut [Held<F>],
    sizes: Sizes,
    #[comptime] plan: Blueprint,
) {
    comptime![return_if_hollow!()];
    let (window, group) = (window(&sizes, plan), group());
    if group * comptime![4 * plan.quads] < sizes.outputs {
        let mut sums = biased::<F>(biases, group * comptime![plan.quads], plan);
        let tap_count = comptime![12 * plan.quads];
        for dx in 0..3usize {
            let taps = load::<F>(weights, (group * 3 + dx) * tap_count, tap_count, plan);
            #[unroll]
            for row in 0..comptime![plan.rows + 2] {
                let pixel = input_pixel(input, &sizes, window.y + row - 1, window.x + dx - 1, 0);
                spread::<F>(&mut sums, Held::<F>::cast_from(pixel), &taps, row, 0usize, 3usize, 1usize, plan);
            }
        }
        end_run::<F>(&mut sums, plan);
        write::<F>(&sums.wide, output, &window, group, sizes.slope, plan);
    }
}

#[cube]
pub(super) fn convolve<F: Float>(
    input: &[Held<F>],
    weights: &Weights<F>,
    biases: &[Quad],
    window: &Window,
    group: usize,
    quads: usize,
    #[comptime] plan: Blueprint,
) -> Array<Quad> {
    let mut sums = biased::<F>(biases, group * comptime![plan.quads], plan);
    let weights_at = group * quads * comptime![36 * plan.quads];
    accumulate::<F>(&mut sums, input, window, quads, quads, weights, weights_at, 3usize, 1usize, plan);
    sums.wide
}

/// A 3x3 convolution of one map. A unit of two columns also pools.
#[cube(launch_unchecked)]
pub(super) fn plain<F: Float>(
    input: &[Held<F>],
    weights: &Weights<F>,
    biases: &[Quad],
    output: &mut [Held<F>],
    pooled: &mut [Held<F>],
    sizes: Sizes,
    #[comptime] plan: Blueprint,
) {
    comptime![return_if_hollow!()];
    let (window, group) = (window(&sizes, plan), group());
    if group * comptime![4 * plan.quads] < sizes.outputs {
        let sums = convolve::<F>(input, weights, biases, &window, group, sizes.inputs / 4, plan);
        write::<F>(&sums, output, &window, group, sizes.slope, plan);
        if comptime![plan.columns == 2] {
            let quads = comptime![plan.quads];
            let mut largest = Array::<Quad>::new(comptime![plan.rows / 2 * quads]);
            #[unroll]
            for index in 0..comptime![plan.rows / 2 * quads] {
                let at = comptime![index / quads * 4 * quads + index % quads];
                let below = max(sums[comptime![at + 2 * quads]], sums[comptime![at + 3 * quads]]);
                largest[index] = max(max(sums[at], sums[comptime![at + quads]]), below);
            }
            let small = Window { height: window.height / 2, width: window.width / 2, y: window.y / 2, x: window.x / 2 };
            write::<F>(&largest, pooled, &small, group, sizes.slope, comptime![plan.pooled()]);
        }
    }
}

/// Upsampling, concatenation and a 3x3 convolution in one. Four groups in a row are the phases of the same outputs.
#[cube(launch_unchecked)]
pub(super) fn merge<F: Float>(
    skip: &[Held<F>],
    weights: &Weights<F>,
    biases: &[Quad],
    output: &mut [Held<F>],
    low: &mut [Held<F>],
    sizes: Sizes,
    #[comptime] plan: Blueprint,
) {
    comptime![return_if_hollow!()];
    let (at, phase, group) = (window(&sizes, plan), group() % 4, group() / 4);
    if group * comptime![4 * plan.quads] < sizes.outputs {
        let (quads, low_quads) = (sizes.inputs / 4, sizes.low_inputs / 4);
        let (skip_count, phase_count) =
            (quads * comptime![36 * plan.quads], (low_quads + 1) * comptime![16 * plan.quads]);
        let weights_at = group * (skip_count + 4 * phase_count);
        let bias_at = phase * (sizes.outputs / 4) + group * comptime![plan.quads];
        let mut sums = biased::<F>(biases, bias_at, plan);

        let large = Window { height: at.height, width: at.width, y: 2 * at.y + phase / 2, x: 2 * at.x + phase % 2 };
        accumulate::<F>(&mut sums, skip, &large, quads, quads, weights, weights_at, 3usize, 2usize, plan);
        let small = Window { height: at.height / 2, width: at.width / 2, y: at.y + phase / 2, x: at.x + phase % 2 };
        let (count, weights_at) = (low_quads + sizes.up_bias as usize, weights_at + skip_count + phase * phase_count);
        accumulate::<F>(&mut sums, &*low, &small, low_quads, count, weights, weights_at, 2usize, 1usize, plan);
        write::<F>(&sums.wide, output, &large, group, sizes.slope, plan);
    }
}

/// The last 3x3 convolution, the head and depth-to-space. One unit takes every group of outputs in turn.
#[cube(launch_unchecked)]
pub(super) fn last<F: Float>(
    input: &[Held<F>],
    weights: &Weights<F>,
    biases: &[Quad],
    output: &mut [f32],
    sizes: Sizes,
    #[comptime] plan: Blueprint,
) {
    comptime![return_if_hollow!()];
    let window = window(&sizes, plan);
    let (cell, head_plan) = comptime![(plan.cell, plan.head())];
    let head_quads = comptime![head_plan.quads];
    let head_at = sizes.outputs * sizes.inputs * 9 / 4;
    let mut head = biased::<F>(biases, sizes.outputs / 4, head_plan);
    for group in 0..sizes.outputs / comptime![4 * plan.quads] {
        let sums = convolve::<F>(input, weights, biases, &window, group, sizes.inputs / 4, plan);
        #[unroll]
        for quad in 0..comptime![plan.quads] {
            let at = head_at + (group * comptime![plan.quads] + quad) * comptime![4 * head_quads];
            let taps = load::<F>(weights, at, comptime![4 * head_quads], plan);
            #[unroll]
            for row in 0..comptime![plan.rows] {
                let pixel = activate_quad(sums[comptime![row * plan.quads + quad]], sizes.slope);
                spread::<F>(&mut head, Held::<F>::cast_from(pixel), &taps, row, 0usize, 1usize, 1usize, head_plan);
            }
        }
        end_run::<F>(&mut head, head_plan);
    }
    let answers = head.wide;
    #[unroll]
    for row in 0..comptime![plan.rows] {
        if window.y + row < sizes.height && window.x < sizes.width {
            #[unroll]
            for channel in 0..comptime![3 * cell * cell] {
                let value = answers[comptime![row * head_quads + channel / 4]].extract(comptime![channel % 4]);
                let y = (window.y + row) * cell + comptime![channel / cell % cell];
                let x = window.x * cell + comptime![channel % cell];
                write_answer(output, &sizes, value, comptime![channel / (cell * cell)], y, x, cell);
            }
        }
    }
}
