//! The kernels for any convolution, and for a 3x3 with a residual. A patch of the first is one tap of some channels,
//! gathered at the convolution's stride.

use cubecl::cmma::Matrix;
use cubecl::prelude::*;

use super::blueprint::{ANSWER_WORDS, BLOCK, Blueprint, PADDED_BLOCK_WORDS};
use super::epilogue::{spill, spill_answers};
use super::multiply::{Share, biased};
use super::stage::{Window, accumulate, fetch, hold, run, seat, window};
use crate::backends::gpu::hollow::return_if_hollow;
use crate::backends::gpu::launch::{Along, Sizes, cube_row, settled, spread_answer, target};
use crate::backends::gpu::words::{Word, activate, add_scaled};
use crate::graph::Role;

/// All the patches at a place along the row; none from `end` on.
#[cube]
fn patches(
    sizes: &Sizes,
    down: &Along,
    across: &Along,
    place: usize,
    end: usize,
    #[comptime] plan: Blueprint,
) -> Window {
    let taps = if comptime![plan.role == Role::Plain] { 1usize.runtime() } else { down.kernel * across.kernel };
    let own = window(sizes, place, end, 0, plan);
    let weights_at = CUBE_POS_X as usize * taps * own.patches * comptime![plan.patch().weight_words()];
    Window {
        height: down.input,
        width: across.input,
        y: own.y,
        x: own.x,
        patches: own.patches,
        count: own.count * taps,
        weights_at,
    }
}

/// Of the words that the cube writes, this unit's number `turn` in block `block` of plane `lane` across: where it was
/// spilled, where it goes, and whether it is in the map.
#[cube]
#[allow(clippy::too_many_arguments)]
fn word_of(
    sizes: &Sizes,
    down: &Along,
    across: &Along,
    place: usize,
    #[comptime] block: usize,
    #[comptime] lane: usize,
    #[comptime] turn: usize,
    #[comptime] plan: Blueprint,
) -> (usize, usize, bool) {
    let item = comptime![turn * plan.units()] + UNIT_POS as usize;
    let y = cube_row(sizes) * comptime![plan.height()] + item / comptime![2 * plan.width()];
    let x = place * comptime![plan.width()] + item / 2 % comptime![plan.width()];
    let own = CUBE_POS_X as usize * comptime![plan.outputs() / BLOCK] + comptime![lane * plan.blocks + block];
    let blocks = comptime![plan.fixed.map(|fixed| fixed.outputs / (BLOCK * fixed.block[0] * fixed.block[1])).unwrap()];
    let (row, column) = (target(down, y, own / blocks / across.block), target(across, x, own / blocks % across.block));
    let inside = item < comptime![2 * plan.pixels()] && row < down.output && column < across.output;
    let at = ((own % blocks * down.output + row) * across.output + column) * 2 + item % 2;
    ((comptime![lane * plan.pixels()] + item / 2) * PADDED_BLOCK_WORDS + item % 2, at, inside)
}

/// A convolution with its bias, depth-to-space, activation, residual add and second activation.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub(super) fn general(
    input: &[Word],
    weights: &[Word],
    biases: &[f32],
    output: &mut [Word],
    residual: &[Word],
    sizes: Sizes,
    down: Along,
    across: Along,
    #[comptime] plan: Blueprint,
) {
    comptime![return_if_hollow!()];
    let mut stage = Shared::<[Word]>::new_aligned_slice(comptime![plan.stage_words()], 32usize);
    let mut held = hold(plan);
    let (down, across) = settled(&down, &across, comptime![plan.fixed.unwrap()]);
    let (patch, turns) = comptime![(plan.patch(), (2 * plan.pixels()).div_ceil(plan.units()))];
    let each = comptime![plan.across * turns];
    let (row, lane, active) = seat(plan);
    let (first, end) = run(&sizes, plan);
    let weight_row = lane * comptime![plan.blocks * BLOCK];
    let share = Share { active, row: row * comptime![plan.rows], column: 0usize, weight_row };
    let bias_at = CUBE_POS_X as usize * comptime![plan.outputs()] + weight_row;

    fetch(
        &mut held,
        input,
        weights,
        &patches(&sizes, &down, &across, first, end, plan),
        &down,
        &across,
        0,
        patch,
        comptime![plan.units()],
    );
    for place in first..end {
        // Asked for now, so that it is there when the sums are.
        let mut added = Array::<Word>::new(comptime![plan.blocks * each]);
        if comptime![plan.residual] {
            #[unroll]
            for at in 0..comptime![plan.blocks * each] {
                let (_, to, inside) = word_of(
                    &sizes,
                    &down,
                    &across,
                    place,
                    comptime![at / each],
                    comptime![at % each / turns],
                    comptime![at % turns],
                    plan,
                );
                added[at] = residual[select(inside, to, 0usize)];
            }
        }
        let (here, next) =
            (patches(&sizes, &down, &across, place, end, plan), patches(&sizes, &down, &across, place + 1, end, plan));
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
        #[unroll]
        for block in 0..comptime![plan.blocks] {
            spill(&mut stage, &sums, &share, lane, block, plan);
            #[unroll]
            for at in 0..each {
                let (from, to, inside) =
                    word_of(&sizes, &down, &across, place, block, comptime![at / turns], comptime![at % turns], plan);
                if inside {
                    let mut word = stage[from];
                    if comptime![plan.fixed.unwrap().activates[0]] {
                        word = activate(word, sizes.slope);
                    }
                    if comptime![plan.residual] {
                        word = add_scaled(word, added[comptime![block * each + at]], sizes.residual);
                        if comptime![plan.fixed.unwrap().activates[1]] {
                            word = activate(word, sizes.late_slope);
                        }
                    }
                    output[to] = word;
                }
            }
        }
    }
}

/// A convolution with its bias and depth-to-space, into the network's planar output.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub(super) fn head(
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
    let (down, across) = settled(&down, &across, comptime![plan.fixed.unwrap()]);
    let patch = comptime![plan.patch()];
    let (row, _, active) = seat(plan);
    let (first, end) = run(&sizes, plan);
    let share = Share { active, row: row * comptime![plan.rows], column: 0usize, weight_row: 0usize };

    fetch(
        &mut held,
        input,
        weights,
        &patches(&sizes, &down, &across, first, end, plan),
        &down,
        &across,
        0,
        patch,
        comptime![plan.units()],
    );
    for place in first..end {
        let (here, next) =
            (patches(&sizes, &down, &across, place, end, plan), patches(&sizes, &down, &across, place + 1, end, plan));
        let sums = biased(biases, CUBE_POS_X as usize * BLOCK, comptime![plan.split()], plan);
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
        write_channels(&mut stage, &sums, &share, &here, output, &sizes, plan);
    }
}

/// A unit writes every other channel of a cell, so that two of them fill a run of pixels where blocks are 2 wide.
#[cube]
fn write_channels(
    stage: &mut [Word],
    sums: &Sequence<Matrix<f32>>,
    share: &Share,
    window: &Window,
    output: &mut [f32],
    sizes: &Sizes,
    #[comptime] plan: Blueprint,
) {
    spill_answers(stage, sums, share, plan);
    #[unroll]
    for turn in 0..comptime![(2 * plan.pixels()).div_ceil(plan.units())] {
        let item = comptime![turn * plan.units()] + UNIT_POS as usize;
        let (y, x) = (window.y + item / comptime![2 * plan.width()], window.x + item / 2 % comptime![plan.width()]);
        if item < comptime![2 * plan.pixels()] {
            #[unroll]
            for pair in 0..comptime![BLOCK / 2] {
                let word = stage[item / 2 * ANSWER_WORDS + comptime![pair / 2]];
                let bits = select(
                    item & 1 == 0,
                    word.extract(comptime![pair % 2 * 2]),
                    word.extract(comptime![pair % 2 * 2 + 1]),
                );
                let channel = CUBE_POS_X as usize * BLOCK + comptime![2 * pair] + item % 2;
                spread_answer(output, sizes, f32::reinterpret(bits), channel, y, x, comptime![plan.cell]);
            }
        }
    }
}
