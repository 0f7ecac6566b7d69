//! From sums to maps. Fragments have no layout that a kernel may rely on, so they go through shared memory, one block
//! at a time; then all units of the cube activate, pool and write whole words.

use cubecl::cmma::Matrix;
use cubecl::prelude::*;

use super::blueprint::{ANSWER_WORDS, BLOCK, Blueprint, PADDED_BLOCK_WORDS};
use super::fragments::{store, store_halves};
use super::multiply::Share;
use crate::backends::gpu::launch::{Sizes, cube_row};
use crate::backends::gpu::words::{Word, activate, larger};
use crate::graph::Role;

/// Leaves each plane's block number `block` in the stage, as `[plane across][y][x]`.
#[cube]
pub(super) fn spill(
    stage: &mut [Word],
    sums: &Sequence<Matrix<f32>>,
    share: &Share,
    across: usize,
    #[comptime] block: usize,
    #[comptime] plan: Blueprint,
) {
    let first =
        (across * comptime![plan.pixels()] + share.row * comptime![plan.width()] + share.column) * PADDED_BLOCK_WORDS;
    let pitch = comptime![plan.step() * PADDED_BLOCK_WORDS];
    sync_cube();
    if share.active {
        #[unroll]
        for index in 0..comptime![plan.rows * plan.split()] {
            let (row, part) = comptime![(index / plan.split(), index % plan.split())];
            let sum = sums.index(comptime![(row * plan.blocks + block) * plan.split() + part]);
            store_halves(stage, sum, first + comptime![row * plan.width() * pitch + part], pitch, plan);
        }
    }
    sync_cube();
}

/// Leaves each plane's one block of sums in the stage as f32, `[y][x]`.
#[cube]
pub(super) fn spill_answers(
    stage: &mut [Word],
    head: &Sequence<Matrix<f32>>,
    share: &Share,
    #[comptime] plan: Blueprint,
) {
    let (m, n) = comptime![(plan.fragment.m, plan.fragment.n)];
    sync_cube();
    if share.active {
        #[unroll]
        for index in 0..head.len() {
            let along = comptime![index / plan.split() * m * ANSWER_WORDS + index % plan.split() * n / 4];
            let at = share.row * comptime![m * ANSWER_WORDS] + along;
            store::<f32>(stage, head.index(index), at, ANSWER_WORDS, 4usize, plan);
        }
    }
    sync_cube();
}

/// Writes a spilled block of every plane to a map whose sides are `shrink` times shorter: 1, or 2 to pool.
#[cube]
fn write_block(
    stage: &[Word],
    map: &mut [Word],
    sizes: &Sizes,
    place: usize,
    #[comptime] block: usize,
    #[comptime] shrink: usize,
    #[comptime] plan: Blueprint,
) {
    let (rows, columns) = comptime![(plan.height() / shrink, plan.width() / shrink)];
    let items = comptime![plan.across * rows * columns * 2];
    let (height, width) = (sizes.height / shrink, sizes.width / shrink);
    #[unroll]
    for turn in 0..comptime![items.div_ceil(plan.units())] {
        let item = comptime![turn * plan.units()] + UNIT_POS as usize;
        let (line, column, half) = (item / comptime![2 * columns], item / 2 % columns, item % 2);
        let (y, x) = (cube_row(sizes) * rows + line % rows, place * columns + column);
        if item < items && y < height && x < width {
            let at = (line * comptime![plan.width()] + column) * comptime![shrink * PADDED_BLOCK_WORDS] + half;
            let mut word = stage[at];
            if comptime![shrink == 2] {
                let below = at + comptime![plan.width() * PADDED_BLOCK_WORDS];
                let right = larger(stage[at + PADDED_BLOCK_WORDS], stage[below + PADDED_BLOCK_WORDS]);
                word = larger(larger(word, stage[below]), right);
            }
            let group = CUBE_POS_X as usize * comptime![plan.outputs() / BLOCK] + line / rows * comptime![plan.blocks];
            map[(((group + block) * height + y) * width + x) * 2 + half] = activate(word, sizes.slope);
        }
    }
}

/// Activates a cube's sums and writes them, and their pooled map if the step has one. `place` counts cubes' widths along the row.
#[cube]
#[allow(clippy::too_many_arguments, clippy::collapsible_if)]
pub(super) fn write_maps(
    stage: &mut [Word],
    sums: &Sequence<Matrix<f32>>,
    share: &Share,
    across: usize,
    output: &mut [Word],
    pooled: &mut [Word],
    sizes: &Sizes,
    place: usize,
    #[comptime] plan: Blueprint,
) {
    #[unroll]
    for block in 0..comptime![plan.blocks] {
        spill(stage, sums, share, across, block, plan);
        write_block(&*stage, output, sizes, place, block, 1usize, plan);
        if comptime![plan.role == Role::Plain] {
            if sizes.pool != 0 {
                write_block(&*stage, pooled, sizes, place, block, 2usize, plan);
            }
        }
    }
}
