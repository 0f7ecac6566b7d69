//! Prefetches the memory that a task needs next, a little at a time, while the multiplications keep the core busy.

use std::ops::Range;

use super::isa::{LINE, prefetch};
use super::map::Map;
use super::pool::Shared;

#[derive(Default)]
pub(super) struct Lookahead {
    /// The start of each line that is wanted.
    lines: Vec<*const f32>,
    done: usize,
    per_step: usize,
}

impl Lookahead {
    pub fn clear(&mut self) {
        self.lines.clear();
        self.done = 0;
    }

    #[inline(always)]
    pub fn add_cells(
        &mut self,
        workspace: Shared,
        map: &Map,
        rows: Range<usize>,
        vectors: Range<usize>,
        columns: Range<usize>,
    ) {
        for y in rows.filter(|_| !columns.is_empty()) {
            for vector in vectors.clone() {
                self.add(workspace.span(map.at(y, vector, columns.start), 0), columns.len() * map.cell_stride);
            }
        }
    }

    #[inline(always)]
    pub fn add(&mut self, start: *const f32, floats: usize) {
        self.lines.extend((0..floats.div_ceil(LINE)).map(|line| start.wrapping_add(line * LINE)));
    }

    /// Spreads what was added over this many calls of `step`.
    pub fn pace(&mut self, steps: usize) {
        self.per_step = self.lines.len().div_ceil(steps);
    }

    #[inline(always)]
    pub fn step(&mut self) {
        let end = self.lines.len().min(self.done + self.per_step);
        for &line in &self.lines[self.done..end] {
            prefetch(line);
        }
        self.done = end;
    }
}
