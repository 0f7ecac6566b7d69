//! The gated block in one kernel. A cube has all the channels of its pixels. After the 3x3 it passes them through shared
//! memory, some rows at a time: units gate them in place, and planes multiply them by the 1x1.

use cubecl::cmma::Matrix;
use cubecl::prelude::*;

use super::blueprint::{BLOCK, Blueprint};
use super::fragments::store_halves;
use super::multiply::{Share, biased, multiply};
use super::stage::{accumulate, fetch, fetch_weights, hold, put_weights, run, seat, window};
use crate::backends::gpu::hollow::return_if_hollow;
use crate::backends::gpu::launch::{Along, Sizes, cube_row};
use crate::backends::gpu::words::{Pair, Wide, Word, add_scaled, pair_of};

/// Leaves a plane's rows from `first` on in the stage, as `[y][x][channel]`.
#[cube]
fn spill_rows(
    stage: &mut [Word],
    sums: &Sequence<Matrix<f32>>,
    share: &Share,
    #[comptime] first: usize,
    #[comptime] plan: Blueprint,
) {
    let (pitch, columns) = comptime![(plan.mix_patch().pixel_words(), plan.blocks * plan.split())];
    let start = share.row * comptime![plan.width() * pitch] + share.weight_row / 8;
    if share.active {
        #[unroll]
        for index in 0..comptime![plan.chunk * columns] {
            let at = start + comptime![index / columns * plan.width() * pitch + index % columns * plan.fragment.n / 8];
            store_halves(stage, sums.index(comptime![first * columns + index]), at, pitch, plan);
        }
    }
}

#[cube]
fn widen(word: Word, #[comptime] lane: usize) -> Wide {
    Wide::cast_from(pair_of(word, lane))
}

/// Multiplies the first half of each staged pixel by SiLU of the second over its RMS. Where there are units to spare,
/// several share a pixel.
#[cube]
fn gate(stage: &mut [Word], sizes: &Sizes, #[comptime] plan: Blueprint) {
    let patch = comptime![plan.mix_patch()];
    let (pixels, words) = comptime![(patch.height * patch.width, 2 * patch.depth)];
    let parts = comptime![if plan.units() >= 2 * pixels { 2usize } else { 1usize }];
    #[unroll]
    for turn in 0..comptime![(pixels * parts).div_ceil(plan.units())] {
        let item = comptime![turn * plan.units()] + UNIT_POS as usize;
        if item < comptime![pixels * parts] {
            let pixel = item % pixels * comptime![patch.pixel_words()];
            let mut squares = Wide::new(0.0f32);
            #[unroll]
            for word in 0..words {
                let gates = stage[pixel + comptime![words + word]];
                #[unroll]
                for lane in 0..4usize {
                    squares = fma(widen(gates, lane), widen(gates, lane), squares);
                }
            }
            let mean = (squares.extract(0usize) + squares.extract(1usize)) * (1.0f32 / sizes.channels as f32);
            let inverse = Wide::new((mean + sizes.epsilon).inverse_sqrt());
            #[unroll]
            for word in 0..comptime![words / parts] {
                let at = pixel + item / pixels * comptime![words / parts] + word;
                let (mut values, gates) = (stage[at], stage[at + words]);
                #[unroll]
                for lane in 0..4usize {
                    let gate = widen(gates, lane) * inverse;
                    let silu = Pair::cast_from(gate / (Wide::new(1.0f32) + (-gate).exp()));
                    values.insert(lane, u32::reinterpret(pair_of(values, lane) * silu));
                }
                stage[at] = values;
            }
        }
    }
}

/// Of a chunk's words, this unit's number `turn`: where it is staged, where it is in a map, and whether it is there.
#[cube]
fn word_of(
    sizes: &Sizes,
    place: usize,
    #[comptime] first: usize,
    #[comptime] turn: usize,
    #[comptime] plan: Blueprint,
) -> (usize, usize, bool) {
    let patch = comptime![plan.mix_patch()];
    let item = comptime![turn * plan.units()] + UNIT_POS as usize;
    let (block, pixel) =
        (item / comptime![2 * patch.height * patch.width], item / 2 % comptime![patch.height * patch.width]);
    let row = pixel / comptime![patch.width];
    let y = cube_row(sizes) * comptime![plan.height()]
        + row / comptime![plan.chunk] * comptime![plan.rows]
        + row % comptime![plan.chunk]
        + first;
    let x = place * comptime![plan.width()] + pixel % comptime![patch.width];
    let inside = block < comptime![2 * patch.depth] && y < sizes.height && x < sizes.width;
    (
        pixel * comptime![patch.pixel_words()] + 2 * block + item % 2,
        ((block * sizes.height + y) * sizes.width + x) * 2 + item % 2,
        inside,
    )
}

#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub(super) fn gated(
    input: &[Word],
    weights: &[Word],
    biases: &[f32],
    output: &mut [Word],
    sizes: Sizes,
    down: Along,
    across: Along,
    #[comptime] plan: Blueprint,
) {
    comptime![return_if_hollow!()];
    let mut stage = Shared::<[Word]>::new_aligned_slice(comptime![plan.stage_words()], 32usize);
    let mut held = hold(plan);
    let (patch, mix, units) = comptime![(plan.patch(), plan.mix_patch(), plan.units())];
    let (chunk_plan, columns, turns) =
        comptime![(plan.of_chunk(), plan.blocks * plan.split(), (2 * mix.items()).div_ceil(units))];
    let (row, lane, active) = seat(plan);
    let (first, end) = run(&sizes, plan);
    let weight_row = lane * comptime![plan.blocks * BLOCK];
    let share = Share { active, row: row * comptime![plan.rows], column: 0usize, weight_row };
    let chunk_share = Share { active, row: row * comptime![plan.chunk], column: 0usize, weight_row };
    let mix_at = comptime![plan.outputs() / (BLOCK * plan.depth) * patch.weight_words()];

    fetch(&mut held, input, weights, &window(&sizes, first, end, 0, plan), &down, &across, 0, patch, units);
    for place in first..end {
        let (here, next) = (window(&sizes, place, end, 0, plan), window(&sizes, place + 1, end, 0, plan));
        let sums = biased(biases, weight_row, columns, plan);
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

        let mut mix_weights = Array::<Word>::new(comptime![mix.weight_words().div_ceil(units)]);
        fetch_weights(weights, mix_at, &mut mix_weights, mix, units);
        #[unroll]
        for chunk in 0..comptime![plan.rows / plan.chunk] {
            let top = comptime![chunk * plan.chunk];
            // Asked for now, so that it is there when the 1x1 is done.
            let mut added = Array::<Word>::new(turns);
            #[unroll]
            for turn in 0..turns {
                let (_, at, inside) = word_of(&sizes, place, top, turn, plan);
                added[turn] = input[select(inside, at, 0usize)];
            }
            let mixed = biased(biases, comptime![plan.outputs()] + weight_row, columns, chunk_plan);
            sync_cube();
            spill_rows(&mut stage, &sums, &chunk_share, top, plan);
            sync_cube();
            gate(&mut stage, &sizes, plan);
            if comptime![chunk == 0] {
                put_weights(&mut stage, &mix_weights, mix, units);
            }
            sync_cube();
            if active {
                multiply(&stage, &chunk_share, &mixed, mix, chunk_plan);
            }
            sync_cube();
            spill_rows(&mut stage, &mixed, &chunk_share, 0usize, plan);
            sync_cube();
            #[unroll]
            for turn in 0..turns {
                let (from, to, inside) = word_of(&sizes, place, top, turn, plan);
                if inside {
                    output[to] = add_scaled(stage[from], added[turn], sizes.residual);
                }
            }
        }
    }
}
