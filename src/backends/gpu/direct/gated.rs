//! The gated block in one kernel. A plane has all the channels of its cells, and they never leave its registers. So it
//! can go on to a next step that reads no other cells: its tail.

use cubecl::prelude::*;

use super::blueprint::{BLOCK, Blueprint, PLANE, SIDE};
use super::epilogue::{
    Cells, Targets, finished, gather, own_targets, scatter, spread_targets, with_residual, words_of, write_answers,
};
use super::fragments::{Lines, Sums, join, keep_rolled, lines_of, rounded, transposed};
use super::general::{fetch_residual, write_map};
use super::products::{Place, biased, convolve, own_place, project};
use crate::backends::gpu::hollow::return_if_hollow;
use crate::backends::gpu::launch::{Along, Sizes, settled};
use crate::backends::gpu::words::{Quad, Word, narrow};

/// One over the RMS of a cell's gates, from the squares of this unit's share of them.
#[cube]
fn inverse_rms(squares: Quad, sizes: &Sizes) -> Quad {
    let own = (squares.extract(0usize) + squares.extract(1usize)) + (squares.extract(2usize) + squares.extract(3usize));
    let half = own + plane_shuffle_xor(own, 1);
    let mean = (half + plane_shuffle_xor(half, 2)) * (1.0f32 / sizes.channels as f32);
    Quad::new((mean + sizes.epsilon).inverse_sqrt())
}

#[cube]
fn silu(value: Quad) -> Quad {
    value / (Quad::new(1.0f32) + (-value).exp())
}

/// Each row's values times SiLU of its gates over their RMS, as `[fragment][row]`. A row has its values first.
#[cube]
fn gate(sums: &Sums, sizes: &Sizes, #[comptime] plan: Blueprint) -> Sequence<Word> {
    let (rows, half) = comptime![(plan.rows, plan.blocks)];
    let upright = transposed(&finished(sums, sizes.slope, comptime![2 * rows * half], false, plan), plan.emulated);
    let mut scales = Sequence::<Lines>::new();
    #[unroll]
    for row in 0..rows {
        let (mut first, mut second) = (Quad::new(0.0f32), Quad::new(0.0f32));
        #[unroll]
        for fragment in 0..half {
            let gates = lines_of(&upright, comptime![(2 * row + 1) * half + fragment], plan.emulated);
            first = fma(gates.first, gates.first, first);
            second = fma(gates.second, gates.second, second);
        }
        scales.push(Lines { first: inverse_rms(first, sizes), second: inverse_rms(second, sizes) });
    }
    let mut products = Sequence::new();
    #[unroll]
    for index in 0..comptime![half * rows] {
        let (at, scale) = (comptime![index % rows * 2 * half + index / rows], scales.index(comptime![index % rows]));
        let (values, gates) =
            (lines_of(&upright, at, plan.emulated), lines_of(&upright, comptime![at + half], plan.emulated));
        let first = values.first * silu(gates.first * scale.first);
        let second = values.second * silu(gates.second * scale.second);
        products.push(rounded(&Lines { first, second }));
    }
    products
}

/// The block's result, as `[block][row][cell]` of words. It is written too, if it is kept.
#[cube]
#[allow(clippy::too_many_arguments)]
fn block_of(
    input: &[Word],
    weights: &[Word],
    biases: &[f32],
    output: &mut [Word],
    place: &Place,
    sizes: &Sizes,
    #[comptime] plan: Blueprint,
) -> Sequence<Word> {
    let (rows, blocks) = comptime![(plan.rows, plan.blocks)];
    let products = gate(&convolve(input, weights, biases, place, 0usize, sizes, plan), sizes, plan);
    let mut result = Sequence::new();
    #[unroll]
    for block in 0..blocks {
        let targets = own_targets(place, block, 1usize, plan);
        let added = gather(input, &targets);
        let mut sums =
            biased(biases, comptime![(blocks + block) * BLOCK], rows, 2usize, true, comptime![plan.work.biased], plan);
        let at = comptime![blocks * plan.window_words(3) + block * blocks * 2 * PLANE];
        project(&mut sums, &products, weights, at, 0usize, rows, 2usize, plan);
        let mixed = words_of(&finished(&sums, sizes.slope, comptime![2 * rows], false, plan));
        let words = with_residual(&mixed, &added, sizes, false);
        if comptime![plan.keeps] {
            scatter(output, &targets, &words);
        }
        #[unroll]
        for index in 0..words.len() {
            result.push(*words.index(index));
        }
    }
    result
}

/// The block's result under the tail's window, as `[tap][input fragment][row]`.
#[cube]
fn under_tail(result: &Sequence<Word>, #[comptime] cells: Cells, #[comptime] plan: Blueprint) -> Sequence<Word> {
    let (side, rows) = comptime![(1 + cells.stacked as usize, cells.fragments())];
    let mut factors = Sequence::new();
    #[unroll]
    for index in 0..comptime![side * side * plan.fragments() * rows] {
        let (tap, fragment) = comptime![(index / rows / plan.fragments(), index / rows % plan.fragments())];
        let (first, second) = comptime![{
            let at = |(y, x): (usize, usize)| {
                (fragment / 2 * plan.rows + side * y.min(cells.rows - 1) + tap / side) * 2 + x + tap % side
            };
            (at(cells.offset(index % rows, 0)), at(cells.offset(index % rows, 1)))
        }];
        let word = join(*result.index(first), *result.index(second), comptime![fragment % 2]);
        factors.push(word);
    }
    factors
}

#[cube(launch_unchecked)]
pub(super) fn gated(
    input: &[Word],
    weights: &[Word],
    biases: &[f32],
    output: &mut [Word],
    sizes: Sizes,
    #[comptime] plan: Blueprint,
) {
    comptime![return_if_hollow!()];
    block_of(input, weights, biases, output, &own_place(&sizes, plan), &sizes, plan);
}

/// The block, and a general convolution of it. The tail's weights and biases follow the block's.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub(super) fn gated_general(
    input: &[Word],
    weights: &[Word],
    biases: &[f32],
    output: &mut [Word],
    tail_output: &mut [Word],
    residual: &[Word],
    sizes: Sizes,
    tail_sizes: Sizes,
    down: Along,
    across: Along,
    #[comptime] plan: Blueprint,
) {
    comptime![return_if_hollow!()];
    let (tail, (weights_at, biases_at)) = comptime![(plan.tail.unwrap(), plan.tail_at())];
    let (stride, groups) = comptime![(tail.stride(), tail.convolution().outputs / BLOCK)];
    let cells = comptime![Cells { rows: plan.rows / stride, stacked: stride == 2 }];
    let (own, (down, across)) = (own_place(&sizes, plan), settled(&down, &across, comptime![tail.convolution()]));
    let factors = under_tail(&block_of(input, weights, biases, output, &own, &sizes, plan), cells, plan);

    let place = Place { height: tail_sizes.height, width: tail_sizes.width, y: own.y / stride, x: own.x / stride };
    let together = comptime![plan.tail_groups];
    for round in 0..comptime![groups / together] {
        if comptime![together < groups] {
            keep_rolled(plan.emulated);
        }
        let (mut targets, mut added) = (Sequence::<Targets>::new(), Sequence::<Sequence<Word>>::new());
        // Each group's residual is asked for a turn ahead.
        #[unroll]
        for turn in 0..comptime![together + 1] {
            if comptime![turn < together] {
                let next = spread_targets(&place, &down, &across, round * together + turn, 1usize, cells, tail);
                added.push(fetch_residual(residual, &next, tail));
                targets.push(next);
            }
            if comptime![turn >= 1] {
                let (own, rows) = comptime![(turn - 1, cells.fragments())];
                let group = round * together + own;
                let mut sums =
                    biased(biases, biases_at + group * BLOCK, rows, 2usize, true, comptime![tail.biased], plan);
                let at = narrow(weights_at + group * comptime![tail.depth() * 2 * PLANE]);
                project(&mut sums, &factors, weights, at, 0usize, rows, 2usize, plan);
                write_map(tail_output, &sums, targets.index(own), added.index(own), &tail_sizes, tail, plan);
            }
        }
    }
}

/// The block, and the 1x1 that makes the network's answer of it. Nothing is written to `unused`.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub(super) fn gated_head(
    input: &[Word],
    weights: &[Word],
    biases: &[f32],
    unused: &mut [Word],
    output: &mut [f32],
    sizes: Sizes,
    tail_sizes: Sizes,
    #[comptime] plan: Blueprint,
) {
    comptime![return_if_hollow!()];
    let (tail, (weights_at, biases_at), rows) = comptime![(plan.tail.unwrap(), plan.tail_at(), plan.rows)];
    let place = own_place(&sizes, plan);
    let result = block_of(input, weights, biases, unused, &place, &sizes, plan);
    let factors = under_tail(&result, comptime![Cells { rows, stacked: false }], plan);
    for fragment in 0..comptime![tail.answers] {
        let mut sums = biased(biases, biases_at + fragment * SIDE, rows, 1usize, true, comptime![tail.biased], plan);
        project(
            &mut sums,
            &factors,
            weights,
            weights_at + fragment * comptime![tail.depth() * PLANE],
            0usize,
            rows,
            1usize,
            plan,
        );
        write_answers(output, &sums, &place, fragment, &tail_sizes, comptime![tail.cell], plan);
    }
}
