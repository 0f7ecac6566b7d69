//! The way of operands into shared memory, from which NVIDIA loads a fragment four times as fast. All units of a cube
//! fetch the next operands into registers while its planes multiply these.

use cubecl::cmma::{Matrix, MatrixIdent, MatrixLayout};
use cubecl::prelude::*;
use half::f16;

use super::launch::{Word, fragment};

/// `blocks` x `lines` runs of `rows` rows each. A row is as wide as a fragment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Runs {
    pub blocks: usize,
    pub lines: usize,
    pub rows: usize,
    pub fragment: usize,
    /// Whether a spare word follows each row in the stage, which keeps a fragment's rows off each other's banks.
    pub padded: bool,
    /// Where they begin in the stage.
    pub start: usize,
    /// Of the cube.
    pub units: usize,
}

impl Runs {
    fn wide(&self) -> usize {
        self.fragment / 8
    }

    fn pitch(&self) -> usize {
        self.wide() + usize::from(self.padded)
    }

    fn items(&self) -> usize {
        self.blocks * self.lines * self.rows * self.wide()
    }

    /// The words that one unit holds.
    pub fn turns(&self) -> usize {
        self.items().div_ceil(self.units)
    }

    /// Where they end in the stage.
    pub fn end(&self) -> usize {
        self.start + self.blocks * self.lines * self.rows * self.pitch()
    }
}

#[cube]
fn has_item(#[comptime] turn: usize, #[comptime] runs: Runs) -> bool {
    if comptime![(turn + 1) * runs.units > runs.items()] {
        (UNIT_POS as usize) < comptime![runs.items() - turn * runs.units]
    } else {
        true.runtime()
    }
}

/// Loads this unit's words of the runs that begin at `first`. Those before or past the buffer repeat its last word.
#[cube]
pub fn fetch(
    held: &mut Array<Word>,
    source: &[Word],
    first: usize,
    block_words: usize,
    line_words: usize,
    #[comptime] runs: Runs,
) {
    let (run_words, lines) = comptime![(runs.rows * runs.wide(), runs.lines)];
    #[unroll]
    for turn in 0..comptime![runs.turns()] {
        let item = min(comptime![turn * runs.units] + UNIT_POS as usize, comptime![runs.items() - 1]);
        let run = item / run_words;
        let within = run / lines * block_words + run % lines * line_words + item % run_words;
        held[turn] = source[min(first + within, source.len() - 1)];
    }
}

#[cube]
pub fn put(stage: &mut [Word], held: &Array<Word>, #[comptime] runs: Runs) {
    let (wide, pitch) = comptime![(runs.wide(), runs.pitch())];
    #[unroll]
    for turn in 0..comptime![runs.turns()] {
        let item = comptime![turn * runs.units] + UNIT_POS as usize;
        if has_item(turn, runs) {
            stage[comptime![runs.start] + item / wide * pitch + item % wide] = held[turn];
        }
    }
}

/// The fragment that begins at a row of a staged run.
#[cube]
pub fn staged(
    stage: &[Word],
    run: usize,
    row: usize,
    #[comptime] ident: MatrixIdent,
    #[comptime] layout: MatrixLayout,
    #[comptime] runs: Runs,
) -> Matrix<f16> {
    let at = comptime![runs.start] + (run * comptime![runs.rows] + row) * comptime![runs.pitch()];
    fragment(stage, at, comptime![runs.pitch()], ident, layout, comptime![runs.fragment])
}
