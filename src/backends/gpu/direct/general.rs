//! The direct kernels for any convolution.

use cubecl::prelude::*;

use super::blueprint::{BLOCK, Blueprint, PLANE, SIDE, Work};
use super::epilogue::{
    Cells, Targets, finished, gather, scatter, spread_targets, with_residual, words_of, write_answers,
};
use super::fragments::{Sums, join, keep_rolled};
use super::products::{Place, biased, own_place, project, read};
use crate::backends::gpu::hollow::return_if_hollow;
use crate::backends::gpu::launch::{Along, Sizes, settled, source};
use crate::backends::gpu::words::Word;

/// A loop of no more rounds is left to the driver to unroll, so that its loads can overlap.
const UNROLLED_ROUNDS: usize = 8;

/// A plane's upright sums under any window.
#[cube]
fn sums_under(
    input: &[Word],
    weights: &[Word],
    biases: &[f32],
    place: &Place,
    down: &Along,
    across: &Along,
    #[comptime] plan: Blueprint,
) -> Sums {
    let (rows, fragments, work) = comptime![(plan.rows, plan.fragments(), plan.work)];
    let (blocks, round_words) = comptime![(work.convolution().inputs / BLOCK, 2 * fragments.min(2) * PLANE)];
    let (group, rounds) = (CUBE_POS_X as usize, comptime![work.depth() / 2]);
    let map = Place { height: down.input, width: across.input, y: 0usize, x: 0usize };
    let mut sums =
        biased(biases, group * comptime![fragments * SIDE], rows, fragments, true, comptime![work.biased], plan);
    for round in 0..rounds {
        if comptime![rounds > UNROLLED_ROUNDS] {
            keep_rolled(plan.emulated);
        }
        let (tap, block) = (round / blocks, round % blocks);
        let mut words = Sequence::<Word>::new();
        #[unroll]
        for index in 0..comptime![2 * rows] {
            let y = source(down, place.y + comptime![index / 2], tap / across.kernel);
            words.push(read(
                input,
                &map,
                block,
                y,
                source(across, place.x + comptime![index % 2], tap % across.kernel),
            ));
        }
        let mut cells = Sequence::<Word>::new();
        #[unroll]
        for index in 0..comptime![2 * rows] {
            let (first, second) =
                (*words.index(comptime![index % rows * 2]), *words.index(comptime![index % rows * 2 + 1]));
            cells.push(join(first, second, comptime![index / rows]));
        }
        let at = (group * comptime![plan.blocks * rounds] + round) * round_words;
        project(&mut sums, &cells, weights, at, comptime![rounds * round_words], rows, fragments, plan);
    }
    sums
}

/// The residual's words, if there is one. They are asked for early, so that they are there when the sums are.
#[cube]
pub(super) fn fetch_residual(residual: &[Word], targets: &Targets, #[comptime] work: Work) -> Sequence<Word> {
    if comptime![work.residual] { gather(residual, targets) } else { Sequence::<Word>::new() }
}

/// Activates sums, adds the residual, activates again and writes.
#[cube]
pub(super) fn write_map(
    output: &mut [Word],
    sums: &Sums,
    targets: &Targets,
    added: &Sequence<Word>,
    sizes: &Sizes,
    #[comptime] work: Work,
    #[comptime] plan: Blueprint,
) {
    let activates = comptime![work.convolution().activates];
    let words = words_of(&finished(sums, sizes.slope, targets.at.len(), comptime![activates[0]], plan));
    if comptime![work.residual] {
        scatter(output, targets, &with_residual(&words, added, sizes, comptime![activates[1]]));
    } else {
        scatter(output, targets, &words);
    }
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
    let (work, blocks, cells) = comptime![(plan.work, plan.blocks, Cells { rows: plan.rows, stacked: false })];
    let (place, (down, across)) = (own_place(&sizes, plan), settled(&down, &across, comptime![work.convolution()]));
    let targets = spread_targets(&place, &down, &across, CUBE_POS_X as usize * blocks, blocks, cells, work);
    let added = fetch_residual(residual, &targets, work);
    let sums = sums_under(input, weights, biases, &place, &down, &across, plan);
    write_map(output, &sums, &targets, &added, &sizes, work, plan);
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
    let (place, (down, across)) =
        (own_place(&sizes, plan), settled(&down, &across, comptime![plan.work.convolution()]));
    let sums = sums_under(input, weights, biases, &place, &down, &across, plan);
    write_answers(output, &sums, &place, CUBE_POS_X as usize, &sizes, comptime![plan.work.cell], plan);
}
