//! The direct kernels for 3x3. A cube's x is its group of outputs, and its y and z are its column and its row.

use cubecl::prelude::*;

use super::blueprint::{BLOCK, Blueprint, PLANE, SIDE};
use super::epilogue::{finished, gather, own_targets, scatter, upright, with_residual, words_of, write_answers};
use super::fragments::keep_rolled;
use super::products::{
    Place, accumulate, added_up, biased, convolve, corner, depth, lane, locate, own_place, project, seat,
};
use crate::backends::gpu::hollow::return_if_hollow;
use crate::backends::gpu::launch::{Sizes, input_value};
use crate::backends::gpu::words::{Word, four, halves, larger};

/// The first step. Unit `t` reads plane `t`, and its places in a fragment are the three taps of a row.
#[cube(launch_unchecked)]
pub(super) fn first(
    input: &[f32],
    weights: &[Word],
    biases: &[f32],
    output: &mut [Word],
    sizes: Sizes,
    #[comptime] plan: Blueprint,
) {
    comptime![return_if_hollow!()];
    let (place, group) = (own_place(&sizes, plan), CUBE_POS_X as usize);
    let (rows, fragments) = comptime![(plan.rows, plan.fragments())];
    let mut lines = Sequence::<Word>::new();
    #[unroll]
    for row in 0..comptime![rows + 2] {
        let mut values = Sequence::<f32>::new();
        #[unroll]
        for column in 0..4usize {
            let (y, x) = (place.y + row - 1, place.x + column - 1);
            let inside = y < sizes.height && x < sizes.width;
            let at = sizes.offset + select(inside, y * sizes.row_stride + x * sizes.column_stride, 0usize);
            values.push(select(inside, input_value(input, &sizes, at, lane() % 4), 0.0f32));
        }
        let (left, own, next, right) =
            (*values.index(0usize), *values.index(1usize), *values.index(2usize), *values.index(3usize));
        lines.push(four::<u32>(halves(left, own), halves(next, 0.0f32), halves(own, next), halves(right, 0.0f32)));
    }
    let mut cells = Sequence::<Word>::new();
    #[unroll]
    for index in 0..comptime![3 * rows] {
        cells.push(*lines.index(comptime![index / rows + index % rows]));
    }
    let (pitch, wanted) = comptime![(6 * PLANE, plan.work.biased)];
    let mut sums = biased(biases, group * comptime![fragments * SIDE], rows, fragments, true, wanted, plan);
    project(&mut sums, &cells, weights, group * comptime![plan.blocks * pitch], pitch, rows, fragments, plan);
    let words = words_of(&finished(&sums, sizes.slope, comptime![rows * fragments], true, plan));
    scatter(output, &own_targets(&place, group * comptime![plan.blocks], comptime![plan.blocks], plan), &words);
}

/// A 3x3 convolution of one map. `other` is its residual, or its pooled copy if `sizes.pool` says so.
#[cube(launch_unchecked)]
pub(super) fn plain(
    input: &[Word],
    weights: &[Word],
    biases: &[f32],
    output: &mut [Word],
    other: &mut [Word],
    sizes: Sizes,
    #[comptime] plan: Blueprint,
) {
    comptime![return_if_hollow!()];
    let (place, group, blocks) = (own_place(&sizes, plan), CUBE_POS_X as usize, comptime![plan.blocks]);
    let sums = convolve(input, weights, biases, &place, group, &sizes, plan);
    let (words, targets) =
        (words_of(&upright(&sums, sizes.slope, plan)), own_targets(&place, group * blocks, blocks, plan));
    if comptime![plan.work.residual] {
        scatter(output, &targets, &with_residual(&words, &gather(&*other, &targets), &sizes, true));
    } else {
        scatter(output, &targets, &words);
        let small = Place { height: place.height / 2, width: place.width / 2, y: place.y / 2, x: place.x / 2 };
        #[unroll]
        for index in 0..comptime![plan.rows / 2 * blocks] {
            let (row, block) = comptime![(index / blocks, index % blocks)];
            let (upper, lower) = comptime![(2 * (2 * row * blocks + block), 2 * ((2 * row + 1) * blocks + block))];
            let (at, inside) = locate(&small, group * blocks + block, small.y + row, small.x);
            if inside && sizes.pool != 0 {
                other[at] = larger(
                    larger(*words.index(upper), *words.index(comptime![upper + 1])),
                    larger(*words.index(lower), *words.index(comptime![lower + 1])),
                );
            }
        }
    }
}

/// Upsampling, concatenation and a 3x3 convolution in one.
#[cube(launch_unchecked)]
pub(super) fn merge(
    skip: &[Word],
    weights: &[Word],
    biases: &[f32],
    output: &mut [Word],
    low: &[Word],
    sizes: Sizes,
    #[comptime] plan: Blueprint,
) {
    comptime![return_if_hollow!()];
    let (place, group, phase) = (own_place(&sizes, plan), CUBE_POS_X as usize, seat(plan));
    let (blocks, low_blocks, fragments) = (depth(&sizes, plan), sizes.low_inputs / BLOCK, comptime![plan.fragments()]);
    let (skip_words, phase_words) =
        (blocks * comptime![plan.window_words(3)], (low_blocks + 1) * comptime![plan.window_words(2)]);
    let (weights_at, bias_at) =
        (group * (skip_words + 4 * phase_words), phase * sizes.outputs + group * comptime![fragments * SIDE]);
    let mut sums = biased(biases, bias_at, comptime![plan.rows], fragments, false, comptime![plan.work.biased], plan);
    accumulate(&mut sums, skip, &place, blocks, 0usize, weights, weights_at, 3usize, 2usize, plan);

    let (top, left) = corner(&sizes, plan);
    let inner = top > 0
        && left > 0
        && top + comptime![plan.height()] < sizes.height
        && left + comptime![plan.width()] < sizes.width;
    let small = Place {
        height: place.height / 2,
        width: place.width / 2,
        y: place.y / 2 + phase / 2,
        x: place.x / 2 + phase % 2,
    };
    let (extra, weights_at) =
        (select(inner, 0usize, sizes.up_bias as usize), weights_at + skip_words + phase * phase_words);
    accumulate(&mut sums, low, &small, low_blocks, extra, weights, weights_at, 2usize, 1usize, plan);
    let targets = own_targets(&place, group * comptime![plan.blocks], comptime![plan.blocks], plan);
    scatter(output, &targets, &words_of(&upright(&added_up(sums, plan), sizes.slope, plan)));
}

/// The last 3x3 convolution, the head and depth-to-space. A plane takes every group of outputs in turn.
#[cube(launch_unchecked)]
pub(super) fn last(
    input: &[Word],
    weights: &[Word],
    biases: &[f32],
    output: &mut [f32],
    sizes: Sizes,
    #[comptime] plan: Blueprint,
) {
    comptime![return_if_hollow!()];
    let (place, rows, fragments) = (own_place(&sizes, plan), comptime![plan.rows], comptime![plan.fragments()]);
    let groups = sizes.outputs / comptime![fragments * SIDE];
    let head_at = groups * depth(&sizes, plan) * comptime![plan.window_words(3)];
    let mut head = biased(biases, sizes.outputs, rows, 1usize, true, comptime![plan.work.biased], plan);
    for group in 0..groups {
        keep_rolled(plan.emulated);
        let made = upright(&convolve(input, weights, biases, &place, group, &sizes, plan), sizes.slope, plan);
        let mut cells = Sequence::<Word>::new();
        #[unroll]
        for index in 0..comptime![fragments * rows] {
            cells.push(*made.index(comptime![index % rows * fragments + index / rows]));
        }
        project(&mut head, &cells, weights, head_at + group * comptime![fragments * PLANE], 0usize, rows, 1usize, plan);
    }
    write_answers(output, &head, &place, 0usize, &sizes, comptime![plan.work.cell], plan);
}
