//! The way of a patch into shared memory. All units of a cube fetch the next patch into registers while its planes
//! multiply this one.
//!
//! Weights are staged too: NVIDIA loads a fragment from global memory 16 bits at a time, and from shared memory whole.

use cubecl::cmma::Matrix;
use cubecl::prelude::*;

use super::blueprint::{BLOCK, Blueprint, Patch};
use super::multiply::{Share, multiply, staged_column};
use crate::backends::gpu::launch::{Along, Sizes, cube_row, own_plane, source};
use crate::backends::gpu::words::{F16_ONE, Word};

/// A run of patches, one behind the other, at one place of a map. Each begins one pixel up and left of `(y, x)`; or, if
/// it has one tap, is what a tap of the launch's own window reads for the cells from there on.
#[derive(CubeType)]
pub(super) struct Window {
    pub height: usize,
    pub width: usize,
    pub y: usize,
    pub x: usize,
    /// How many patches deep the map is. A patch past these is 1 in its first channel outside the map, and 0 elsewhere.
    pub patches: usize,
    /// How many patches the run has. With none, there is nothing to fetch.
    pub count: usize,
    /// Where the first patch's weights are. The others' follow.
    pub weights_at: usize,
}

/// This plane's seat down and across its cube, and whether it has one.
#[cube]
pub(super) fn seat(#[comptime] plan: Blueprint) -> (usize, usize, bool) {
    let plane = own_plane(comptime![(!plan.spare_planes).then_some(plan.plane)]);
    let active = if comptime![plan.spare_planes] { plane < comptime![plan.planes()] } else { true.runtime() };
    (plane / comptime![plan.across] % comptime![plan.down], plane % comptime![plan.across], active)
}

/// This cube's first place along the row, and the one after its last.
#[cube]
pub(super) fn run(sizes: &Sizes, #[comptime] plan: Blueprint) -> (usize, usize) {
    let first = sizes.first_column + CUBE_POS_Y as usize * sizes.run;
    (first, min(first + sizes.run, (sizes.width + comptime![plan.width() - 1]) / comptime![plan.width()]))
}

/// The patches under the 3x3 taps at a place along the row; none from `end` on.
#[cube]
pub(super) fn window(
    sizes: &Sizes,
    place: usize,
    end: usize,
    weights_at: usize,
    #[comptime] plan: Blueprint,
) -> Window {
    let (y, x) = (cube_row(sizes) * comptime![plan.height()], place * comptime![plan.width()]);
    let inputs =
        if comptime![plan.fixed.is_some()] { comptime![plan.fixed.unwrap().inputs].runtime() } else { sizes.inputs };
    let patches = inputs / comptime![BLOCK * plan.depth];
    Window {
        height: sizes.height,
        width: sizes.width,
        y,
        x,
        patches,
        count: select(place < end, patches, 0usize),
        weights_at,
    }
}

/// The words of a patch and of its weights that one unit holds on their way to the stage.
#[derive(CubeType)]
pub(super) struct Held {
    pixels: Array<Word>,
    weights: Array<Word>,
}

/// Room for any patch of this kernel.
#[cube]
pub(super) fn hold(#[comptime] plan: Blueprint) -> Held {
    let (pixels, weights) = comptime![plan.held_words()];
    Held { pixels: Array::<Word>::new(pixels), weights: Array::<Word>::new(weights) }
}

/// This unit's item in a turn, or the last one if it has none.
#[cube]
fn item(#[comptime] turn: usize, #[comptime] items: usize, #[comptime] units: usize) -> usize {
    let item = comptime![turn * units] + UNIT_POS as usize;
    if comptime![(turn + 1) * units > items] { min(item, comptime![items - 1]) } else { item }
}

/// Whether this unit has an item in a turn.
#[cube]
fn has_item(#[comptime] turn: usize, #[comptime] items: usize, #[comptime] units: usize) -> bool {
    if comptime![(turn + 1) * units > items] {
        (UNIT_POS as usize) < comptime![items - turn * units]
    } else {
        true.runtime()
    }
}

/// Which word of a patch an item is: its block, row, column and half of the block.
#[cube]
fn locate(item: usize, #[comptime] patch: Patch) -> (usize, usize, usize, usize) {
    let line = item / comptime![2 * patch.width];
    let (block, row) = if comptime![patch.depth == 1] {
        (0usize.runtime(), line)
    } else {
        (line / comptime![patch.height], line % comptime![patch.height])
    };
    (block, row, item / 2 % comptime![patch.width], item % 2)
}

/// Loads this unit's words of a patch's weights, which lie in memory as they will in the stage.
#[cube]
pub(super) fn fetch_weights(
    weights: &[Word],
    at: usize,
    held: &mut Array<Word>,
    #[comptime] patch: Patch,
    #[comptime] units: usize,
) {
    #[unroll]
    for turn in 0..comptime![patch.weight_words().div_ceil(units)] {
        held[turn] = weights[at + item(turn, comptime![patch.weight_words()], units)];
    }
}

#[cube]
pub(super) fn put_weights(stage: &mut [Word], held: &Array<Word>, #[comptime] patch: Patch, #[comptime] units: usize) {
    #[unroll]
    for turn in 0..comptime![patch.weight_words().div_ceil(units)] {
        if has_item(turn, comptime![patch.weight_words()], units) {
            stage[comptime![patch.words() + turn * units] + UNIT_POS as usize] = held[turn];
        }
    }
}

/// Stages the weights of a patch that does not come from a map.
#[cube]
pub(super) fn stage_weights(
    stage: &mut [Word],
    weights: &[Word],
    at: usize,
    #[comptime] patch: Patch,
    #[comptime] units: usize,
) {
    let mut held = Array::<Word>::new(comptime![patch.weight_words().div_ceil(units)]);
    fetch_weights(weights, at, &mut held, patch, units);
    put_weights(stage, &held, patch, units);
}

/// Loads this unit's words of a window's patch number `index`, and of its weights.
#[cube]
#[allow(clippy::too_many_arguments)]
pub(super) fn fetch(
    held: &mut Held,
    map: &[Word],
    weights: &[Word],
    window: &Window,
    down: &Along,
    across: &Along,
    index: usize,
    #[comptime] patch: Patch,
    #[comptime] units: usize,
) {
    let block_words = window.height * window.width * 2;
    let gathers = comptime![patch.taps_y == 1];
    let (tap, deep) = (index / window.patches, if gathers { index % window.patches } else { index });
    #[unroll]
    for turn in 0..comptime![patch.items().div_ceil(units)] {
        let (block, row, column, half) = locate(item(turn, comptime![patch.items()], units), patch);
        // Above and left of the map these wrap round, and so compare as outside too.
        let y = if gathers { source(down, window.y + row, tap / across.kernel) } else { window.y + row - 1 };
        let x = if gathers { source(across, window.x + column, tap % across.kernel) } else { window.x + column - 1 };
        let mut word = Word::new(0u32);
        let mut wanted = y < window.height && x < window.width;
        if comptime![patch.taps_y == 2] {
            word.insert(0usize, select(index == window.patches && !wanted && half == 0, F16_ONE, 0u32));
            wanted = wanted && index < window.patches;
        }
        if wanted {
            let within = block * block_words + (y * window.width + x) * 2 + half;
            word = map[deep * comptime![patch.depth] * block_words + within];
        }
        held.pixels[turn] = word;
    }
    let at = window.weights_at + index * comptime![patch.weight_words()];
    fetch_weights(weights, at, &mut held.weights, patch, units);
}

#[cube]
fn put(stage: &mut [Word], held: &Held, #[comptime] patch: Patch, #[comptime] units: usize) {
    #[unroll]
    for turn in 0..comptime![patch.items().div_ceil(units)] {
        let (block, row, column, half) = locate(comptime![turn * units] + UNIT_POS as usize, patch);
        if has_item(turn, comptime![patch.items()], units) {
            let pixel = row * comptime![patch.width] + staged_column(column, patch);
            stage[pixel * comptime![patch.pixel_words()] + block * 2 + half] = held.pixels[turn];
        }
    }
    put_weights(stage, &held.weights, patch, units);
}

/// Adds a window's patches to the sums. Its first patch is held on entry, and that of `next` on return.
#[cube]
#[allow(clippy::too_many_arguments)]
pub(super) fn accumulate(
    sums: &Sequence<Matrix<f32>>,
    share: &Share,
    stage: &mut [Word],
    held: &mut Held,
    weights: &[Word],
    map: &[Word],
    window: &Window,
    next_map: &[Word],
    next: &Window,
    down: &Along,
    across: &Along,
    #[comptime] patches: (Patch, Patch),
    #[comptime] plan: Blueprint,
) {
    let (patch, next_patch, units) = comptime![(patches.0, patches.1, plan.units())];
    let repeats = comptime![plan.repeats(&patch)];
    // Maps are two blocks deep or a multiple of that, so then no round is short.
    let whole = comptime![repeats * patch.depth <= 2 && patch.taps_y == 3 || repeats == 1 || plan.is_unrolled()];
    let count =
        if comptime![plan.fixed.is_some()] { comptime![plan.patches().unwrap()].runtime() } else { window.count };
    let rounds = (count + comptime![repeats - 1]) / repeats;
    // The short round is the first, so only a round's last turn can end the window, which keeps the code small.
    let skipped = if whole { 0usize.runtime() } else { rounds * repeats - count };
    for round in 0..rounds {
        #[unroll]
        for repeat in 0..repeats {
            let turn = round * repeats + repeat;
            if comptime![whole || repeat + 1 == repeats] || turn >= skipped {
                let index = turn - skipped;
                sync_cube();
                put(stage, &*held, patch, units);
                sync_cube();
                if comptime![repeat + 1 < repeats] || index + 1 < count {
                    fetch(held, map, weights, window, down, across, index + 1, patch, units);
                } else if next.count > 0 {
                    fetch(held, next_map, weights, next, down, across, 0, next_patch, units);
                }
                if share.active {
                    multiply(&*stage, share, sums, patch, plan);
                }
            }
        }
    }
}
