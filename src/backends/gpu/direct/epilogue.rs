//! From sums to maps and answers, with no way through shared memory.

use cubecl::prelude::*;

use super::blueprint::{BLOCK, Blueprint, SIDE, Work};
use super::fragments::{Lines, Sums, join, lines_of, rounded, transposed};
use super::products::{Place, lane, locate};
use crate::backends::gpu::launch::{Along, Sizes, spread_answer, target};
use crate::backends::gpu::words::{Word, activate, activate_quad, add_scaled};

/// The first `count` fragments in f16, after their activation if they have one.
#[cube]
pub(super) fn finished(
    sums: &Sums,
    slope: f32,
    #[comptime] count: usize,
    #[comptime] activates: bool,
    #[comptime] plan: Blueprint,
) -> Sequence<Word> {
    let mut fragments = Sequence::new();
    #[unroll]
    for at in 0..count {
        let lines = lines_of(sums, at, plan.emulated);
        if comptime![activates] {
            fragments.push(rounded(&Lines {
                first: activate_quad(lines.first, slope),
                second: activate_quad(lines.second, slope),
            }));
        } else {
            fragments.push(rounded(&lines));
        }
    }
    fragments
}

/// The sums under a 3x3, activated and upright.
#[cube]
pub(super) fn upright(sums: &Sums, slope: f32, #[comptime] plan: Blueprint) -> Sequence<Word> {
    let count = comptime![plan.rows * plan.fragments()];
    finished(&transposed(&finished(sums, slope, count, true, plan), plan.emulated), slope, count, false, plan)
}

/// `[row][fragment]` of upright fragments as `[row][block][cell]` of a map's words.
#[cube]
pub(super) fn words_of(fragments: &Sequence<Word>) -> Sequence<Word> {
    let mut words = Sequence::new();
    #[unroll]
    for at in 0..fragments.len() {
        words.push(join(*fragments.index(comptime![at & !1]), *fragments.index(comptime![at | 1]), comptime![at % 2]));
    }
    words
}

/// Where words go in a map, and whether they are in it.
#[derive(CubeType)]
pub(super) struct Targets {
    pub at: Sequence<usize>,
    pub inside: Sequence<bool>,
}

#[cube]
fn add_target(targets: &mut Targets, map: &Place, block: usize, y: usize, x: usize) {
    let (at, inside) = locate(map, block, y, x);
    targets.at.push(at);
    targets.inside.push(inside);
}

/// For `[row][block][cell]` of a plane's words, from block `first` on, in a map of the convolution's own sides.
#[cube]
pub(super) fn own_targets(
    place: &Place,
    first: usize,
    #[comptime] blocks: usize,
    #[comptime] plan: Blueprint,
) -> Targets {
    let mut targets = Targets { at: Sequence::new(), inside: Sequence::new() };
    #[unroll]
    for index in 0..comptime![2 * plan.rows * blocks] {
        let (dy, dx) = comptime![(index / (2 * blocks) * plan.step(), index % 2 * plan.step())];
        add_target(&mut targets, place, first + comptime![index / 2 % blocks], place.y + dy, place.x + dx);
    }
    targets
}

/// Which cell of a convolution's result each line of its sums is. Unless `stacked`, a unit's two are side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Cells {
    pub rows: usize,
    pub stacked: bool,
}

impl Cells {
    /// The rows of fragments that hold them.
    pub fn fragments(&self) -> usize {
        if self.stacked { self.rows.div_ceil(2) } else { self.rows }
    }

    /// How far down and across from a unit's first cell a line is.
    pub fn offset(&self, row: usize, line: usize) -> (usize, usize) {
        if self.stacked { (2 * row + line, 0) } else { (row, line) }
    }
}

/// The same for a general convolution, after its depth-to-space.
#[cube]
#[allow(clippy::too_many_arguments)]
pub(super) fn spread_targets(
    place: &Place,
    down: &Along,
    across: &Along,
    first: usize,
    #[comptime] blocks: usize,
    #[comptime] cells: Cells,
    #[comptime] work: Work,
) -> Targets {
    let fixed = comptime![work.convolution()];
    let deep = comptime![fixed.outputs / (BLOCK * fixed.block[0] * fixed.block[1])];
    let map = Place { height: down.output, width: across.output, y: 0usize, x: 0usize };
    let mut targets = Targets { at: Sequence::new(), inside: Sequence::new() };
    #[unroll]
    for index in 0..comptime![2 * cells.fragments() * blocks] {
        let (dy, dx) = comptime![cells.offset(index / (2 * blocks), index % 2)];
        let own = first + comptime![index / 2 % blocks];
        let y = if comptime![dy < cells.rows] {
            target(down, place.y + dy, own / deep / across.block)
        } else {
            down.output
        };
        add_target(&mut targets, &map, own % deep, y, target(across, place.x + dx, own / deep % across.block));
    }
    targets
}

/// A map's words at the targets. Those outside it are never written, so any word serves for them.
#[cube]
pub(super) fn gather(map: &[Word], targets: &Targets) -> Sequence<Word> {
    let mut words = Sequence::new();
    #[unroll]
    for index in 0..targets.at.len() {
        words.push(map[select(*targets.inside.index(index), *targets.at.index(index), 0usize)]);
    }
    words
}

/// Adds the residual's words, and activates the sum if that is wanted.
#[cube]
pub(super) fn with_residual(
    words: &Sequence<Word>,
    residual: &Sequence<Word>,
    sizes: &Sizes,
    #[comptime] activates: bool,
) -> Sequence<Word> {
    let mut sums = Sequence::new();
    #[unroll]
    for index in 0..words.len() {
        let sum = add_scaled(*words.index(index), *residual.index(index), sizes.residual);
        sums.push(if comptime![activates] { activate(sum, sizes.late_slope) } else { sum });
    }
    sums
}

#[cube]
pub(super) fn scatter(map: &mut [Word], targets: &Targets, words: &Sequence<Word>) {
    #[unroll]
    for index in 0..words.len() {
        if *targets.inside.index(index) {
            map[*targets.at.index(index)] = *words.index(index);
        }
    }
}

/// Writes a fragment of the network's answers in each row. Unit `t` has channels `t`, `t + 4` and so on of both its cells,
/// and trades half of them, so that neighbouring units write neighbouring pixels.
#[cube]
pub(super) fn write_answers(
    output: &mut [f32],
    sums: &Sums,
    place: &Place,
    fragment: usize,
    sizes: &Sizes,
    #[comptime] cell: usize,
    #[comptime] plan: Blueprint,
) {
    let (keeps_first, x) = (lane() % 4 < 2, place.x + lane() % 4 / 2);
    #[unroll]
    for row in 0..comptime![plan.rows] {
        let lines = lines_of(sums, row, plan.emulated);
        #[unroll]
        for index in 0..4usize {
            let (first, second) = (lines.first.extract(index), lines.second.extract(index));
            let traded = plane_shuffle_xor(select(keeps_first, second, first), 2);
            let channel = fragment * SIDE + comptime![4 * index] + lane() % 2;
            spread_answer(output, sizes, select(keeps_first, first, traded), channel, place.y + row, x, cell);
            spread_answer(output, sizes, select(keeps_first, traded, second), channel + 2, place.y + row, x, cell);
        }
    }
}
