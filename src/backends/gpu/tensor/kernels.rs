//! The tensor-core kernels for 3x3. A cube's x is its group of outputs; its y and z are its run of places along a row, and its row.

use cubecl::cmma::Matrix;
use cubecl::prelude::*;

use super::blueprint::{ANSWER_WORDS, BLOCK, Blueprint, PADDED_BLOCK_WORDS};
use super::epilogue::{spill, spill_answers, write_maps};
use super::multiply::{Share, biased, multiply};
use super::stage::{Window, accumulate, fetch, hold, run, seat, stage_weights, window};
use crate::backends::gpu::hollow::return_if_hollow;
use crate::backends::gpu::launch::{Along, Sizes, input_pixel, write_answer};
use crate::backends::gpu::words::{Word, activate, halves};

/// Words of the weights of one cube's 3x3 taps.
#[cube]
fn main_words(sizes: &Sizes, #[comptime] plan: Blueprint) -> usize {
    sizes.inputs / comptime![BLOCK * plan.depth] * comptime![plan.patch().weight_words()]
}

/// The first step. A staged block is four pixels of a row with four planes each; the fourth has no weights.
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
    comptime![return_if_hollow!()];
    let mut stage = Shared::<[Word]>::new_aligned_slice(comptime![plan.stage_words()], 32usize);
    let patch = comptime![plan.patch()];
    let (seat_down, lane, active) = seat(plan);
    let group = CUBE_POS_X as usize * comptime![plan.across] + lane;
    let place = sizes.first_column + CUBE_POS_Y as usize;
    let window = window(&sizes, place, 0, 0, plan);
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
                let pixel = input_pixel(input, &sizes, window.y + row - 1, window.x + column + next - 1, 0);
                word.insert(comptime![2 * next], halves(pixel.extract(0usize), pixel.extract(1usize)));
                word.insert(comptime![2 * next + 1], halves(pixel.extract(2usize), pixel.extract(3usize)));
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
    stage_weights(
        &mut stage,
        weights,
        CUBE_POS_X as usize * comptime![patch.weight_words()],
        patch,
        comptime![plan.units()],
    );
    let sums = biased(biases, group * comptime![plan.blocks * BLOCK], comptime![plan.blocks * plan.split()], plan);
    sync_cube();
    let weight_row = lane * comptime![plan.blocks * BLOCK];
    let share = Share { active, row: seat_down * comptime![plan.rows], column: 0usize, weight_row };
    if active {
        multiply(&stage, &share, &sums, patch, plan);
    }
    write_maps(&mut stage, &sums, &share, lane, output, unused, &sizes, place, plan);
}

/// A 3x3 convolution of one map, with its bias and activation, and a pooled copy if `sizes.pool` says so.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub(super) fn plain(
    input: &[Word],
    weights: &[Word],
    biases: &[f32],
    output: &mut [Word],
    pooled: &mut [Word],
    sizes: Sizes,
    down: Along,
    across: Along,
    #[comptime] plan: Blueprint,
) {
    comptime![return_if_hollow!()];
    let mut stage = Shared::<[Word]>::new_aligned_slice(comptime![plan.stage_words()], 32usize);
    let mut held = hold(plan);
    let patch = comptime![plan.patch()];
    let (row, lane, active) = seat(plan);
    let (first, end) = run(&sizes, plan);
    let weight_row = lane * comptime![plan.blocks * BLOCK];
    let share = Share { active, row: row * comptime![plan.rows], column: 0usize, weight_row };
    let bias_at = CUBE_POS_X as usize * comptime![plan.outputs()] + weight_row;
    let weights_at = CUBE_POS_X as usize * main_words(&sizes, plan);

    fetch(
        &mut held,
        input,
        weights,
        &window(&sizes, first, end, weights_at, plan),
        &down,
        &across,
        0,
        patch,
        comptime![plan.units()],
    );
    for place in first..end {
        let (here, next) =
            (window(&sizes, place, end, weights_at, plan), window(&sizes, place + 1, end, weights_at, plan));
        let sums = biased(biases, bias_at, comptime![plan.blocks * plan.split()], plan);
        accumulate(
            &sums,
            &share,
            &mut stage,
            &mut held,
            weights,
            input,
            &here,
            input,
            &next,
            &down,
            &across,
            comptime![(patch, patch)],
            plan,
        );
        write_maps(&mut stage, &sums, &share, lane, output, pooled, &sizes, place, plan);
    }
}

/// Upsampling, concatenation and a 3x3 convolution in one. Each plane down owns one phase.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub(super) fn merge(
    skip: &[Word],
    weights: &[Word],
    biases: &[f32],
    output: &mut [Word],
    low: &mut [Word],
    sizes: Sizes,
    down: Along,
    across: Along,
    #[comptime] plan: Blueprint,
) {
    comptime![return_if_hollow!()];
    let mut stage = Shared::<[Word]>::new_aligned_slice(comptime![plan.stage_words()], 32usize);
    let mut held = hold(plan);
    let (patch, low_patch) = comptime![(plan.patch(), plan.low_patch())];
    let (phase, lane, active) = seat(plan);
    let (first, end) = run(&sizes, plan);
    let (row, column, weight_row) = (phase / 2, phase % 2, lane * comptime![plan.blocks * BLOCK]);
    let share = Share { active, row, column, weight_row };
    let low_share = Share { active, row, column, weight_row: phase * comptime![plan.outputs()] + weight_row };
    let bias_at = phase * sizes.outputs + CUBE_POS_X as usize * comptime![plan.outputs()] + weight_row;
    let (patches, skip_words) = (sizes.low_inputs / BLOCK, main_words(&sizes, plan));
    let weights_at = CUBE_POS_X as usize * (skip_words + (patches + 1) * comptime![low_patch.weight_words()]);

    fetch(
        &mut held,
        skip,
        weights,
        &window(&sizes, first, end, weights_at, plan),
        &down,
        &across,
        0,
        patch,
        comptime![plan.units()],
    );
    for place in first..end {
        let (here, next) =
            (window(&sizes, place, end, weights_at, plan), window(&sizes, place + 1, end, weights_at, plan));
        let (height, width, y, x) = (here.height / 2, here.width / 2, here.y / 2, here.x / 2);
        let inner = y > 0 && x > 0 && y + comptime![plan.rows] < height && x + comptime![plan.fragment.m] < width;
        let count = patches + select(inner, 0usize, sizes.up_bias as usize);
        let small = Window { height, width, y, x, patches, count, weights_at: weights_at + skip_words };

        let sums = biased(biases, bias_at, comptime![plan.blocks * plan.split()], plan);
        let (order, back) = comptime![((patch, low_patch), (low_patch, patch))];
        accumulate(
            &sums, &share, &mut stage, &mut held, weights, skip, &here, &*low, &small, &down, &across, order, plan,
        );
        accumulate(
            &sums, &low_share, &mut stage, &mut held, weights, &*low, &small, skip, &next, &down, &across, back, plan,
        );
        write_maps(&mut stage, &sums, &share, lane, output, low, &sizes, place, plan);
    }
}

/// The last 3x3 convolution, the head and depth-to-space. One cube takes every group of outputs in turn.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub(super) fn last(
    input: &[Word],
    weights: &[Word],
    biases: &[f32],
    output: &mut [f32],
    sizes: Sizes,
    down: Along,
    across: Along,
    #[comptime] plan: Blueprint,
) {
    comptime![return_if_hollow!()];
    let mut stage = Shared::<[Word]>::new_aligned_slice(comptime![plan.stage_words()], 32usize);
    let mut held = hold(plan);
    let (patch, spilled, units) = comptime![(plan.patch(), plan.head_patch(), plan.units())];
    let (row, _, active) = seat(plan);
    let (first, end) = run(&sizes, plan);
    let share = Share { active, row: row * comptime![plan.rows], column: 0usize, weight_row: 0usize };
    let (groups, group_words) = (sizes.outputs / comptime![plan.outputs()], main_words(&sizes, plan));

    fetch(&mut held, input, weights, &window(&sizes, first, end, 0, plan), &down, &across, 0, patch, units);
    for place in first..end {
        let head = biased(biases, sizes.outputs, comptime![plan.split()], plan);
        for group in 0..groups {
            let here = window(&sizes, place, end, group * group_words, plan);
            let more = group + 1 < groups;
            let next = window(
                &sizes,
                select(more, place, place + 1),
                end,
                select(more, (group + 1) * group_words, 0usize),
                plan,
            );
            let sums = biased(biases, group * comptime![plan.outputs()], comptime![plan.blocks * plan.split()], plan);
            accumulate(
                &sums,
                &share,
                &mut stage,
                &mut held,
                weights,
                input,
                &here,
                input,
                &next,
                &down,
                &across,
                comptime![(patch, patch)],
                plan,
            );
            #[unroll]
            for block in 0..comptime![plan.blocks] {
                let at =
                    groups * group_words + (group * comptime![plan.blocks] + block) * comptime![spilled.weight_words()];
                spill(&mut stage, &sums, &share, 0usize, block, plan);
                stage_weights(&mut stage, weights, at, spilled, units);
                #[unroll]
                for turn in 0..comptime![spilled.items().div_ceil(units)] {
                    let item = comptime![turn * units] + UNIT_POS as usize;
                    if item < comptime![spilled.items()] {
                        let at = item % comptime![plan.pixels()] * PADDED_BLOCK_WORDS + item / comptime![plan.pixels()];
                        stage[at] = activate(stage[at], sizes.slope);
                    }
                }
                sync_cube();
                if active {
                    multiply(&stage, &share, &head, spilled, plan);
                }
            }
        }
        write_answers(&mut stage, &head, &share, &window(&sizes, place, end, 0, plan), output, &sizes, plan);
    }
}

/// Spreads the head's sums over the pixels of their cells. A unit writes one column of a cell.
#[cube]
fn write_answers(
    stage: &mut [Word],
    head: &Sequence<Matrix<f32>>,
    share: &Share,
    window: &Window,
    output: &mut [f32],
    sizes: &Sizes,
    #[comptime] plan: Blueprint,
) {
    let (m, cell) = comptime![(plan.fragment.m, plan.cell)];
    spill_answers(stage, head, share, plan);
    let (rows, columns) = comptime![(plan.height() * cell, plan.width() * cell)];
    #[unroll]
    for turn in 0..comptime![(plan.height() * columns).div_ceil(plan.units())] {
        let item = comptime![turn * plan.units()] + UNIT_POS as usize;
        let (y, x) = (item / columns, item % columns);
        if y * cell < rows && window.y + y < sizes.height && window.x + x / cell < sizes.width {
            let at = (y * m + x / cell) * ANSWER_WORDS;
            #[unroll]
            for index in 0..comptime![3 * cell] {
                let (colour, dy) = comptime![(index / cell, index % cell)];
                let channel = comptime![(colour * cell + dy) * cell];
                let word = stage[at + comptime![channel / 4]];
                let (first, second) =
                    (word.extract(comptime![channel % 4]), word.extract(comptime![channel % 4 + cell - 1]));
                let value = f32::reinterpret(select(x % cell == 0, first, second));
                write_answer(output, sizes, value, colour, (window.y + y) * cell + dy, window.x * cell + x, cell);
            }
        }
    }
}
