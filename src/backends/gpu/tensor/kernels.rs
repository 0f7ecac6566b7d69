//! The four tensor-core kernels. A cube's x is its group of outputs; its y and z are its place across and down the map.

use cubecl::cmma::MatrixLayout;
use cubecl::prelude::*;

use super::blueprint::{BLOCK, Blueprint, PADDED_BLOCK_WORDS, Patch};
use super::epilogue::{Pair, activate, spill, write_maps};
use super::multiply::{Share, Window, Word, accumulate, biased, multiply};
use crate::backends::gpu::layer::{Sizes, input_pixel, write_answer};

/// This plane's place down and across its cube, and whether it has one.
#[cube]
fn place(#[comptime] plan: Blueprint) -> (usize, usize, bool) {
    let plane = PLANE_POS as usize;
    let active = if comptime![plan.spare_planes] { plane < comptime![plan.planes()] } else { true.runtime() };
    (plane / comptime![plan.across] % comptime![plan.down], plane % comptime![plan.across], active)
}

#[cube]
fn window(sizes: &Sizes, #[comptime] plan: Blueprint) -> Window {
    Window {
        height: sizes.height,
        width: sizes.width,
        y: CUBE_POS_Z as usize * comptime![plan.height()],
        x: CUBE_POS_Y as usize * comptime![plan.width()],
        patches: sizes.inputs / comptime![BLOCK * plan.depth],
    }
}

#[cube]
fn two_values(pixel: Vector<f32, Const<4>>, #[comptime] first: usize) -> u32 {
    let mut pair = Vector::<f32, Const<2>>::new(pixel.extract(first));
    pair.insert(1usize, pixel.extract(comptime![first + 1]));
    u32::reinterpret(Pair::cast_from(pair))
}

/// The first layer. A staged block is four pixels of a row with four planes each; the fourth has no weights.
#[cube(launch_unchecked)]
pub(super) fn first(
    input: &[f32],
    weights: &[Word],
    biases: &[f32],
    output: &mut [Word],
    unused: &mut [Word],
    sizes: Sizes,
    #[comptime] plan: Blueprint,
) {
    let mut stage = Shared::<[Word]>::new_aligned_slice(comptime![plan.stage_words()], 32usize);
    let patch = comptime![plan.patch()];
    let (down, across, active) = place(plan);
    let group = CUBE_POS_X as usize * comptime![plan.across] + across;
    let window = window(&sizes, plan);
    // A unit converts a pixel and the next. They are the first word of its own block, and the second of an earlier one.
    let columns = comptime![patch.width + 2];
    #[unroll]
    for turn in 0..comptime![(patch.height * columns).div_ceil(plan.units())] {
        let item = comptime![turn * plan.units()] + UNIT_POS as usize;
        let (row, column) = (item / columns, item % columns);
        if row < comptime![patch.height] {
            let mut word = Word::new(0u32);
            #[unroll]
            for next in 0..2usize {
                let pixel = input_pixel(input, &sizes, window.y + row, window.x + column + next);
                word.insert(comptime![2 * next], two_values(pixel, 0usize));
                word.insert(comptime![2 * next + 1], two_values(pixel, 2usize));
            }
            let at = (row * comptime![patch.width] + column) * PADDED_BLOCK_WORDS;
            if column < comptime![patch.width] {
                stage[at] = word;
            }
            if column >= 2 {
                stage[at + 1 - 2 * PADDED_BLOCK_WORDS] = word;
            }
        }
    }
    sync_cube();
    let sums = biased(biases, group * comptime![plan.blocks * BLOCK], comptime![plan.blocks * plan.split()], plan);
    let weights_at = group * comptime![patch.weight_words(&plan)];
    let share = Share { active, row: down * comptime![plan.rows], column: 0usize, weights: weights_at };
    if active {
        multiply(&stage, weights, &share, weights_at, &sums, patch, plan);
    }
    write_maps(&mut stage, &sums, &share, across, output, unused, &sizes, plan);
}

/// A 3x3 convolution of one map, with its bias and activation, and a pooled copy if `sizes.pool` says so.
#[cube(launch_unchecked)]
pub(super) fn plain(
    input: &[Word],
    weights: &[Word],
    biases: &[f32],
    output: &mut [Word],
    pooled: &mut [Word],
    sizes: Sizes,
    #[comptime] plan: Blueprint,
) {
    let mut stage = Shared::<[Word]>::new_aligned_slice(comptime![plan.stage_words()], 32usize);
    let patch = comptime![plan.patch()];
    let (down, across, active) = place(plan);
    let group = CUBE_POS_X as usize * comptime![plan.across] + across;
    let window = window(&sizes, plan);
    let sums = biased(biases, group * comptime![plan.blocks * BLOCK], comptime![plan.blocks * plan.split()], plan);
    let weights_at = group * (sizes.inputs / BLOCK) * comptime![patch.weight_words(&plan)];
    let share = Share { active, row: down * comptime![plan.rows], column: 0usize, weights: weights_at };
    accumulate(&mut stage, input, &window, window.patches, weights, &share, &sums, patch, plan);
    write_maps(&mut stage, &sums, &share, across, output, pooled, &sizes, plan);
}

/// Upsampling, concatenation and a 3x3 convolution in one. Each plane down owns one phase.
#[cube(launch_unchecked)]
pub(super) fn merge(
    skip: &[Word],
    weights: &[Word],
    biases: &[f32],
    output: &mut [Word],
    low: &mut [Word],
    sizes: Sizes,
    #[comptime] plan: Blueprint,
) {
    let mut stage = Shared::<[Word]>::new_aligned_slice(comptime![plan.stage_words()], 32usize);
    let (patch, low_patch) = comptime![(plan.patch(), plan.low_patch())];
    let (phase, across, active) = place(plan);
    let group = CUBE_POS_X as usize * comptime![plan.across] + across;
    let bias_at = phase * sizes.outputs + group * comptime![plan.blocks * BLOCK];
    let sums = biased(biases, bias_at, comptime![plan.blocks * plan.split()], plan);

    let window = window(&sizes, plan);
    let patches = sizes.low_inputs / comptime![BLOCK * low_patch.depth];
    let small =
        Window { height: window.height / 2, width: window.width / 2, y: window.y / 2, x: window.x / 2, patches };
    let skip_words = sizes.inputs / BLOCK * comptime![patch.weight_words(&plan)];
    let phase_words = (patches + 1) * comptime![low_patch.depth * low_patch.weight_words(&plan)];
    let weights_at = group * (skip_words + 4 * phase_words);

    let share = Share { active, row: phase / 2, column: phase % 2, weights: weights_at };
    accumulate(&mut stage, skip, &window, window.patches, weights, &share, &sums, patch, plan);

    let inner = small.y > 0
        && small.x > 0
        && small.y + comptime![plan.rows] < small.height
        && small.x + comptime![plan.fragment] < small.width;
    let count = patches + select(inner, 0usize, sizes.up_bias as usize);
    let share =
        Share { active, row: phase / 2, column: phase % 2, weights: weights_at + skip_words + phase * phase_words };
    accumulate(&mut stage, &*low, &small, count, weights, &share, &sums, low_patch, plan);
    write_maps(&mut stage, &sums, &share, across, output, low, &sizes, plan);
}

/// The last 3x3 convolution, the head and depth-to-space. One cube takes every group of outputs in turn.
#[cube(launch_unchecked)]
pub(super) fn last(
    input: &[Word],
    weights: &[Word],
    biases: &[f32],
    output: &mut [f32],
    sizes: Sizes,
    #[comptime] plan: Blueprint,
) {
    let mut stage = Shared::<[Word]>::new_aligned_slice(comptime![plan.stage_words()], 32usize);
    let mut answers = Shared::<[f32]>::new_aligned_slice(comptime![BLOCK * plan.head_pitch()], 32usize);
    let patch = comptime![plan.patch()];
    let spilled =
        comptime![Patch { height: plan.height(), width: plan.width(), depth: 1, taps_y: 1, taps_x: 1, step: 1 }];
    let (down, _, active) = place(plan);
    let row = down * comptime![plan.rows];
    let window = window(&sizes, plan);
    let groups = sizes.outputs / comptime![plan.outputs()];
    let group_words = sizes.inputs / BLOCK * comptime![patch.weight_words(&plan)];

    let head = biased(biases, sizes.outputs, comptime![plan.split()], plan);
    for group in 0..groups {
        let sums = biased(biases, group * comptime![plan.outputs()], comptime![plan.blocks * plan.split()], plan);
        let share = Share { active, row, column: 0usize, weights: group * group_words };
        accumulate(&mut stage, input, &window, window.patches, weights, &share, &sums, patch, plan);
        #[unroll]
        for block in 0..comptime![plan.blocks] {
            spill(&mut stage, &sums, &share, 0usize, block, plan);
            #[unroll]
            for turn in 0..comptime![spilled.items().div_ceil(plan.units())] {
                let item = comptime![turn * plan.units()] + UNIT_POS as usize;
                if item < comptime![spilled.items()] {
                    let at = item % comptime![plan.pixels()] * PADDED_BLOCK_WORDS + item / comptime![plan.pixels()];
                    stage[at] = activate(stage[at], sizes.slope);
                }
            }
            sync_cube();
            if active {
                let at = groups * group_words + (group * comptime![plan.blocks] + block) * comptime![2 * BLOCK];
                multiply(&stage, weights, &share, at, &head, spilled, plan);
            }
        }
    }

    let (f, pitch, cell) = comptime![(plan.fragment, plan.head_pitch(), plan.cell)];
    if active {
        #[unroll]
        for index in 0..head.len() {
            let at = row * f + comptime![index % plan.split() * f * pitch + index / plan.split() * f];
            cmma::store(&mut answers[at..at + 1], head.index(index), comptime![pitch as u32], MatrixLayout::ColMajor);
        }
    }
    sync_cube();
    let (rows, columns) = comptime![(plan.height() * cell, plan.width() * cell)];
    #[unroll]
    for turn in 0..comptime![(rows * columns).div_ceil(plan.units())] {
        let item = comptime![turn * plan.units()] + UNIT_POS as usize;
        let (y, x) = (item / columns, item % columns);
        if y < rows && window.y + y / cell < sizes.height && window.x + x / cell < sizes.width {
            let at = (y % cell * cell + x % cell) * pitch + y / cell * f + x / cell;
            #[unroll]
            for colour in 0..3usize {
                let value = answers[at + comptime![colour * cell * cell * pitch]];
                write_answer(output, &sizes, value, colour, window.y * cell + y, window.x * cell + x, cell);
            }
        }
    }
}
