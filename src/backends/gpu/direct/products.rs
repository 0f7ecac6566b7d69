//! A plane's products. Unit `4 g + t` owns cells `2 g` and `2 g + 1` of each row, and word `t` of their blocks, and loads
//! those straight into fragments.
//!
//! Under a 3x3, cells are the right factor, whose registers a load fills as they are. The sums' lines are then outputs,
//! until they are transposed. Elsewhere cells are the left factor, and the sums' lines are cells.

use cubecl::prelude::*;

use super::blueprint::{BLOCK, Blueprint, PLANE, SIDE};
use super::fragments::{
    Lines, Products, Sums, as_left, join, keep_rolled, lines_of, multiply, opaque_zero, rounded, sums_from, widened,
    zeros,
};
use crate::backends::gpu::launch::Sizes;
use crate::backends::gpu::words::{F16_ONE, Quad, Word, four, narrow};
use crate::graph::Role;

/// A unit's first cell, in a map of these sides.
#[derive(CubeType)]
pub(super) struct Place {
    pub height: usize,
    pub width: usize,
    pub y: usize,
    pub x: usize,
}

#[cube]
pub(super) fn lane() -> usize {
    UNIT_POS as usize % PLANE
}

/// This plane's place in its split.
#[cube]
pub(super) fn seat(#[comptime] plan: Blueprint) -> usize {
    let plane = UNIT_POS as usize / PLANE;
    if comptime![plan.splits == 1] { plane } else { plane % comptime![plan.down * plan.across] }
}

/// Which share of the inputs this plane takes.
#[cube]
fn split(#[comptime] plan: Blueprint) -> usize {
    UNIT_POS as usize / comptime![plan.units() / plan.splits]
}

/// The top left cell of this unit's cube.
#[cube]
pub(super) fn corner(sizes: &Sizes, #[comptime] plan: Blueprint) -> (usize, usize) {
    let row = select(sizes.upwards != 0, (CUBE_COUNT_Z + !CUBE_POS_Z) as usize, CUBE_POS_Z as usize);
    let column = sizes.first_column + CUBE_POS_Y as usize;
    ((sizes.first_row + row) * comptime![plan.height()], column * comptime![plan.width()])
}

#[cube]
pub(super) fn own_place(sizes: &Sizes, #[comptime] plan: Blueprint) -> Place {
    let (plane, (top, left)) = (seat(plan), corner(sizes, plan));
    let (down, across) = comptime![if plan.work.role == Role::Merge { (1, 1) } else { (plan.rows, SIDE) }];
    let y = top + plane / comptime![plan.across] * down;
    let x = left + plane % comptime![plan.across] * across + lane() / 4 * comptime![2 * plan.step()];
    Place { height: sizes.height, width: sizes.width, y, x }
}

/// Where this unit's word of a cell is, and whether the map has that cell. Above and left of it, `y` and `x` wrap round.
#[cube]
pub(super) fn locate(map: &Place, block: usize, y: usize, x: usize) -> (usize, bool) {
    (((block * map.height + y) * map.width + x) * 4 + UNIT_POS as usize % 4, y < map.height && x < map.width)
}

/// This unit's word of a cell, or zeros outside the map.
#[cube]
pub(super) fn read(map: &[Word], sides: &Place, block: usize, y: usize, x: usize) -> Word {
    let (at, inside) = locate(sides, block, y, x);
    let mut word = Word::new(0u32);
    if inside {
        word = map[at];
    }
    word
}

/// `[row][fragment]` of sums that begin as the biases from `at` on. With `upright`, their lines are cells.
#[cube]
#[allow(clippy::too_many_arguments)]
pub(super) fn biased(
    biases: &[f32],
    at: usize,
    #[comptime] rows: usize,
    #[comptime] fragments: usize,
    #[comptime] upright: bool,
    #[comptime] wanted: bool,
    #[comptime] plan: Blueprint,
) -> Sums {
    if comptime![wanted] {
        let mut starts = Sequence::new();
        #[unroll]
        for fragment in 0..fragments {
            if comptime![upright] {
                let at = at + comptime![fragment * SIDE] + lane() % 4 * 4;
                let line = four::<f32>(biases[at], biases[at + 1], biases[at + 2], biases[at + 3]);
                starts.push(Lines { first: line, second: line });
            } else {
                let at = at + comptime![fragment * SIDE] + lane() / 8 * 4 + lane() / 4 % 2;
                let share = comptime![1.0 / plan.splits as f32];
                starts.push(Lines { first: Quad::new(biases[at] * share), second: Quad::new(biases[at + 2] * share) });
            }
        }
        sums_from(&starts, comptime![rows * fragments], plan.emulated)
    } else {
        zeros(comptime![rows * fragments], plan.emulated)
    }
}

/// How many blocks lie under the taps of a 3x3.
#[cube]
pub(super) fn depth(sizes: &Sizes, #[comptime] plan: Blueprint) -> usize {
    if comptime![plan.shallow] { 1usize.runtime() } else { sizes.inputs / BLOCK }
}

/// Adds this plane's share of a map's `blocks` under `side` x `side` taps, which begin one cell up and left of cells that
/// are `step` apart.
///
/// If `extra` is 1, a further block is 1 in its first channel outside the map, and 0 elsewhere.
#[cube]
#[allow(clippy::too_many_arguments)]
pub(super) fn accumulate(
    sums: &mut Sums,
    map: &[Word],
    place: &Place,
    blocks: usize,
    extra: usize,
    weights: &[Word],
    weights_at: usize,
    #[comptime] side: usize,
    #[comptime] step: usize,
    #[comptime] plan: Blueprint,
) {
    let (tall, fragments) = comptime![(plan.taps_down(side), plan.fragments())];
    let (turns, pitch) = comptime![(side / tall, if tall == 1 { step } else { 1 })];
    let rows = comptime![((plan.rows - 1) * step + tall - 1) / pitch + 1];
    let products =
        comptime![Products { rows: plan.rows, fragments, row_step: step / pitch, tap_step: 1, upright: false }];
    let round_words = comptime![plan.window_words(side) / turns];
    let share = blocks / comptime![plan.splits];
    let (rounds, touches) = (
        (share + extra) * turns,
        comptime![if plan.prefetches { (round_words / 2).div_ceil(plan.units()) } else { 0 }],
    );
    let (mut touched, mut zero) = (Array::<u32>::new(comptime![touches.max(1)]), 0u32);
    #[unroll]
    for turn in 0..touches {
        touched[turn] = 0;
        zero = opaque_zero();
    }
    for round in 0..rounds {
        if comptime![side == 2 || turns > 1 || !plan.shallow] {
            keep_rolled(plan.emulated);
        }
        // Vulkan has no prefetch. So the cube loads a value from every 32 bytes, and the next round pretends to need them.
        #[unroll]
        for turn in 0..touches {
            zero &= touched[turn];
            let word = min(2 * (comptime![turn * plan.units()] + UNIT_POS as usize), comptime![round_words - 1]);
            touched[turn] = weights[weights_at + min(round + 1, rounds - 1) * round_words + word].extract(0usize);
        }
        let round = if comptime![plan.splits == 1] {
            round
        } else {
            round + select(round < share * turns, split(plan) * share, blocks - share) * turns
        };
        let (block, top) = (round / turns, place.y + round % turns - 1);
        let at = narrow(weights_at + round * round_words + lane() + zero as usize);
        let mut words = Sequence::<Word>::new();
        #[unroll]
        for dx in 0..side {
            #[unroll]
            for index in comptime![if dx == 0 { 0 } else { (dx + step) * rows }]..comptime![(dx + step + 1) * rows] {
                let (y, x) = (top + comptime![index % rows * pitch], place.x + comptime![index / rows] - 1);
                let (from, inside) = locate(place, block, y, x);
                if comptime![side == 2] {
                    let marks = block == blocks && !inside && lane() & 3 == 0 && split(plan) == 0;
                    let mut word = four::<u32>(select(marks, F16_ONE, 0u32), 0u32, 0u32, 0u32);
                    if inside && block < blocks {
                        word = map[from];
                    }
                    words.push(word);
                } else if comptime![plan.masked] {
                    let (from, _) = locate(place, block, min(y, place.height - 1), min(x, place.width - 1));
                    words.push(map[from] & Word::new(select(inside, 0xffff_ffffu32, 0u32)));
                } else {
                    words.push(read(map, place, block, y, x));
                }
            }
            #[unroll]
            for half in 0..2usize {
                let (mut cells, mut taps) = (Sequence::new(), Sequence::new());
                #[unroll]
                for row in 0..rows {
                    let (first, second) = comptime![(dx * rows + row, (dx + step) * rows + row)];
                    cells.push(join(*words.index(first), *words.index(second), half));
                }
                #[unroll]
                for tap in 0..comptime![tall * fragments] {
                    taps.push(weights[at + comptime![((2 * dx + half) * tall * fragments + tap) * PLANE]]);
                }
                multiply(sums, &cells, &taps, products, plan.emulated);
            }
        }
    }
}

/// The sums under a 3x3, for a group of outputs.
#[cube]
pub(super) fn convolve(
    input: &[Word],
    weights: &[Word],
    biases: &[f32],
    place: &Place,
    group: usize,
    sizes: &Sizes,
    #[comptime] plan: Blueprint,
) -> Sums {
    let (fragments, blocks) = (comptime![plan.fragments()], depth(sizes, plan));
    let (rows, wanted) = comptime![(plan.rows, plan.work.biased)];
    let mut sums = biased(biases, group * comptime![fragments * SIDE], rows, fragments, false, wanted, plan);
    let weights_at = group * blocks * comptime![plan.window_words(3)];
    accumulate(&mut sums, input, place, blocks, 0usize, weights, weights_at, 3usize, 1usize, plan);
    added_up(sums, plan)
}

/// The total of every split's sums, which pass through shared memory in f16. The other splits end here.
#[cube]
pub(super) fn added_up(sums: Sums, #[comptime] plan: Blueprint) -> Sums {
    if comptime![plan.splits == 1] {
        sums
    } else {
        let (count, units) = comptime![(plan.rows * plan.fragments(), plan.units())];
        let mut stage = Shared::<[Word]>::new_slice(comptime![count * units]);
        #[unroll]
        for at in 0..count {
            stage[comptime![at * units] + UNIT_POS as usize] = rounded(&lines_of(&sums, at, plan.emulated));
        }
        sync_cube();
        // An emulated product needs every unit at its barriers, so there they all go on, and write the same.
        if split(plan) > comptime![if plan.emulated.is_some() { plan.splits } else { 0 }] {
            terminate!();
        }
        let (unit, mut totals) = (UNIT_POS as usize % comptime![units / plan.splits], Sequence::new());
        #[unroll]
        for at in 0..count {
            let (mut first, mut second) = (Quad::new(0.0f32), Quad::new(0.0f32));
            #[unroll]
            for split in 0..comptime![plan.splits] {
                let lines = widened(stage[comptime![at * units + split * units / plan.splits] + unit]);
                first += lines.first;
                second += lines.second;
            }
            totals.push(Lines { first, second });
        }
        sums_from(&totals, count, plan.emulated)
    }
}

/// Adds `[input fragment][row]` of cells times their weights, from `at` on, to `[row][fragment]` of upright sums.
///
/// Weights are `[block of outputs][input fragment][fragment]`, and a block's take `pitch` words.
#[cube]
#[allow(clippy::too_many_arguments)]
pub(super) fn project(
    sums: &mut Sums,
    cells: &Sequence<Word>,
    weights: &[Word],
    at: usize,
    #[comptime] pitch: usize,
    #[comptime] rows: usize,
    #[comptime] fragments: usize,
    #[comptime] plan: Blueprint,
) {
    let (count, together) = (cells.len(), comptime![fragments.min(2)]);
    let (mut left, mut taps) = (Sequence::new(), Sequence::new());
    #[unroll]
    for index in 0..count {
        left.push(as_left(*cells.index(index)));
    }
    #[unroll]
    for index in 0..comptime![count / rows * fragments] {
        let (input, fragment) = comptime![(index / fragments, index % fragments)];
        taps.push(weights[at + lane() + comptime![fragment / 2 * pitch + (input * together + fragment % 2) * PLANE]]);
    }
    multiply(
        sums,
        &left,
        &taps,
        comptime![Products { rows, fragments, row_step: 1, tap_step: rows, upright: true }],
        plan.emulated,
    );
}
