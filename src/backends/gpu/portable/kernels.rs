//! The f32 kernels for 3x3: direct convolution in registers, with no shared memory and no plane operations.
//!
//! A map is `[channel / 4][y][x]` of four values. A unit owns `rows` x `columns` pixels by `quads` quads of outputs.
//! Units along x and y of a cube own neighbouring pixels, and units along z other outputs of the same pixels.

use cubecl::prelude::*;

use super::blueprint::Blueprint;
use crate::backends::gpu::launch::{Sizes, input_pixel, write_answer};
use crate::graph::Role;

pub(super) type Quad = Vector<f32, Const<4>>;

/// One quad of a map, and the pixel under a unit's first tap, one up and left of `(y, x)`.
#[derive(CubeType)]
pub(super) struct Window {
    height: usize,
    width: usize,
    pub y: usize,
    pub x: usize,
}

/// Adds one pixel's four channels to every sum whose taps reach it. It is `row` rows into `column` of the unit's patch.
#[cube]
#[allow(clippy::too_many_arguments)]
pub(super) fn spread(
    sums: &mut Array<Quad>,
    pixel: Quad,
    taps: &Array<Quad>,
    #[comptime] row: usize,
    #[comptime] column: usize,
    #[comptime] side: usize,
    #[comptime] step: usize,
    #[comptime] plan: Blueprint,
) {
    #[unroll]
    for dy in 0..side {
        if comptime![row >= dy && (row - dy).is_multiple_of(step) && (row - dy) / step < plan.rows] {
            #[unroll]
            for index in 0..comptime![4 * plan.quads] {
                let at = comptime![((row - dy) / step * plan.columns + column) * plan.quads + index % plan.quads];
                let value = Quad::new(pixel.extract(comptime![index / plan.quads]));
                sums[at] = fma(value, taps[comptime![dy * 4 * plan.quads + index]], sums[at]);
            }
        }
    }
}

#[cube]
pub(super) fn load(values: &[Quad], at: usize, #[comptime] count: usize) -> Array<Quad> {
    let mut loaded = Array::<Quad>::new(count);
    #[unroll]
    for index in 0..count {
        loaded[index] = values[at + index];
    }
    loaded
}

#[cube]
pub(super) fn biased(biases: &[Quad], at: usize, #[comptime] quads: usize, #[comptime] plan: Blueprint) -> Array<Quad> {
    let mut sums = Array::<Quad>::new(comptime![plan.rows * plan.columns * quads]);
    #[unroll]
    for index in 0..comptime![plan.rows * plan.columns * quads] {
        sums[index] = biases[at + comptime![index % quads]];
    }
    sums
}

/// Adds `count` quads of a map under `side` x `side` taps, for pixels that are `step` apart.
///
/// A quad past the map's `quads` is 1 in its first channel outside the map, and 0 elsewhere.
#[cube]
#[allow(clippy::too_many_arguments)]
fn accumulate(
    sums: &mut Array<Quad>,
    map: &[Quad],
    window: &Window,
    quads: usize,
    count: usize,
    weights: &[Quad],
    weights_at: usize,
    #[comptime] side: usize,
    #[comptime] step: usize,
    #[comptime] plan: Blueprint,
) {
    let tap_count = comptime![side * 4 * plan.quads];
    for pass in 0..count * side {
        let quad = pass / side;
        let taps = load(weights, weights_at + pass * tap_count, tap_count);
        #[unroll]
        for column in 0..comptime![plan.columns] {
            // Above and left of the map these wrap round, and so compare as outside too.
            let x = window.x + pass % side + column - 1;
            let first = (quad * window.height + window.y - 1) * window.width + x;
            #[unroll]
            for row in 0..comptime![(plan.rows - 1) * step + side] {
                let mut wanted = window.y + row - 1 < window.height && x < window.width;
                let mut pixel = Quad::new(0.0f32);
                if comptime![side == 2] {
                    pixel.insert(0usize, select(quad == quads && !wanted, 1.0f32, 0.0f32));
                    wanted = wanted && quad < quads;
                }
                if wanted {
                    pixel = map[first + row * window.width];
                }
                spread(sums, pixel, &taps, row, column, side, step, plan);
            }
        }
    }
}

#[cube]
pub(super) fn activate(value: Quad, slope: f32) -> Quad {
    max(value, value * Quad::new(slope))
}

/// This unit's first pixel. In a merge, that is on the small map.
#[cube]
pub(super) fn window(sizes: &Sizes, #[comptime] plan: Blueprint) -> Window {
    let y = (CUBE_POS_Z * CUBE_DIM_Y + UNIT_POS_Y) as usize * comptime![plan.rows];
    let x = (CUBE_POS_Y * CUBE_DIM_X + UNIT_POS_X) as usize * comptime![plan.columns];
    Window { height: sizes.height, width: sizes.width, y, x }
}

#[cube]
pub(super) fn group() -> usize {
    (CUBE_POS_X * CUBE_DIM_Z + UNIT_POS_Z) as usize
}

#[cube]
fn write(sums: &Array<Quad>, output: &mut [Quad], at: &Window, group: usize, slope: f32, #[comptime] plan: Blueprint) {
    let step = comptime![if plan.role == Role::Merge { 2usize } else { 1usize }];
    #[unroll]
    for pixel in 0..comptime![plan.rows * plan.columns] {
        let (y, x) = (at.y + comptime![pixel / plan.columns * step], at.x + comptime![pixel % plan.columns]);
        if y < at.height && x < at.width {
            #[unroll]
            for quad in 0..comptime![plan.quads] {
                let value = activate(sums[comptime![pixel * plan.quads + quad]], slope);
                output[((group * comptime![plan.quads] + quad) * at.height + y) * at.width + x] = value;
            }
        }
    }
}

/// The first step, which reads the network's input.
#[cube(launch_unchecked)]
pub(super) fn first(
    input: &[f32],
    weights: &[Quad],
    biases: &[Quad],
    output: &mut [Quad],
    sizes: Sizes,
    #[comptime] plan: Blueprint,
) {
    let (window, group) = (window(&sizes, plan), group());
    if group * comptime![4 * plan.quads] < sizes.outputs {
        let mut sums = biased(biases, group * comptime![plan.quads], comptime![plan.quads], plan);
        let tap_count = comptime![12 * plan.quads];
        for dx in 0..3usize {
            let taps = load(weights, (group * 3 + dx) * tap_count, tap_count);
            #[unroll]
            for row in 0..comptime![plan.rows + 2] {
                let pixel = input_pixel(input, &sizes, window.y + row - 1, window.x + dx - 1, 0);
                spread(&mut sums, pixel, &taps, row, 0usize, 3usize, 1usize, plan);
            }
        }
        write(&sums, output, &window, group, sizes.slope, plan);
    }
}

#[cube]
pub(super) fn convolve(
    input: &[Quad],
    weights: &[Quad],
    biases: &[Quad],
    window: &Window,
    group: usize,
    quads: usize,
    #[comptime] plan: Blueprint,
) -> Array<Quad> {
    let mut sums = biased(biases, group * comptime![plan.quads], comptime![plan.quads], plan);
    let weights_at = group * quads * comptime![36 * plan.quads];
    accumulate(&mut sums, input, window, quads, quads, weights, weights_at, 3usize, 1usize, plan);
    sums
}

/// A 3x3 convolution of one map. A unit of two columns also pools.
#[cube(launch_unchecked)]
pub(super) fn plain(
    input: &[Quad],
    weights: &[Quad],
    biases: &[Quad],
    output: &mut [Quad],
    pooled: &mut [Quad],
    sizes: Sizes,
    #[comptime] plan: Blueprint,
) {
    let (window, group) = (window(&sizes, plan), group());
    if group * comptime![4 * plan.quads] < sizes.outputs {
        let sums = convolve(input, weights, biases, &window, group, sizes.inputs / 4, plan);
        write(&sums, output, &window, group, sizes.slope, plan);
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
            write(&largest, pooled, &small, group, sizes.slope, comptime![plan.pooled()]);
        }
    }
}

/// Upsampling, concatenation and a 3x3 convolution in one. Four groups in a row are the phases of the same outputs.
#[cube(launch_unchecked)]
pub(super) fn merge(
    skip: &[Quad],
    weights: &[Quad],
    biases: &[Quad],
    output: &mut [Quad],
    low: &mut [Quad],
    sizes: Sizes,
    #[comptime] plan: Blueprint,
) {
    let (at, phase, group) = (window(&sizes, plan), group() % 4, group() / 4);
    if group * comptime![4 * plan.quads] < sizes.outputs {
        let (quads, low_quads) = (sizes.inputs / 4, sizes.low_inputs / 4);
        let (skip_count, phase_count) =
            (quads * comptime![36 * plan.quads], (low_quads + 1) * comptime![16 * plan.quads]);
        let weights_at = group * (skip_count + 4 * phase_count);
        let bias_at = phase * (sizes.outputs / 4) + group * comptime![plan.quads];
        let mut sums = biased(biases, bias_at, comptime![plan.quads], plan);

        let large = Window { height: at.height, width: at.width, y: 2 * at.y + phase / 2, x: 2 * at.x + phase % 2 };
        accumulate(&mut sums, skip, &large, quads, quads, weights, weights_at, 3usize, 2usize, plan);
        let small = Window { height: at.height / 2, width: at.width / 2, y: at.y + phase / 2, x: at.x + phase % 2 };
        let (count, weights_at) = (low_quads + sizes.up_bias as usize, weights_at + skip_count + phase * phase_count);
        accumulate(&mut sums, &*low, &small, low_quads, count, weights, weights_at, 2usize, 1usize, plan);
        write(&sums, output, &large, group, sizes.slope, plan);
    }
}

/// The last 3x3 convolution, the head and depth-to-space. One unit takes every group of outputs in turn.
#[cube(launch_unchecked)]
pub(super) fn last(
    input: &[Quad],
    weights: &[Quad],
    biases: &[Quad],
    output: &mut [f32],
    sizes: Sizes,
    #[comptime] plan: Blueprint,
) {
    let window = window(&sizes, plan);
    let (cell, head_plan) = comptime![(plan.cell, plan.head())];
    let head_quads = comptime![head_plan.quads];
    let head_at = sizes.outputs * sizes.inputs * 9 / 4;
    let mut head = biased(biases, sizes.outputs / 4, head_quads, plan);
    for group in 0..sizes.outputs / comptime![4 * plan.quads] {
        let sums = convolve(input, weights, biases, &window, group, sizes.inputs / 4, plan);
        #[unroll]
        for quad in 0..comptime![plan.quads] {
            let at = head_at + (group * comptime![plan.quads] + quad) * comptime![4 * head_quads];
            let taps = load(weights, at, comptime![4 * head_quads]);
            #[unroll]
            for row in 0..comptime![plan.rows] {
                let pixel = activate(sums[comptime![row * plan.quads + quad]], sizes.slope);
                spread(&mut head, pixel, &taps, row, 0usize, 1usize, 1usize, head_plan);
            }
        }
    }
    #[unroll]
    for row in 0..comptime![plan.rows] {
        if window.y + row < sizes.height && window.x < sizes.width {
            #[unroll]
            for channel in 0..comptime![3 * cell * cell] {
                let value = head[comptime![row * head_quads + channel / 4]].extract(comptime![channel % 4]);
                let y = (window.y + row) * cell + comptime![channel / cell % cell];
                let x = window.x * cell + comptime![channel % cell];
                write_answer(output, &sizes, value, comptime![channel / (cell * cell)], y, x, cell);
            }
        }
    }
}
