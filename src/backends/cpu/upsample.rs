//! The transposed convolution: one matrix product for each of the four cells that a cell becomes.

use std::ops::Range;

use pulp::Simd;

use super::lookahead::Lookahead;
use super::map::Map;
use super::matrix::{Product, ROW_GROUP, ROW_STEP};
use super::pool::{Job, Shared};
use super::weights::Packed;

/// Cells of a row in one task: enough to pay for reading the weights, few enough to stay in the first-level cache.
const TASK_CELLS: usize = 4 * ROW_GROUP;

pub(super) struct Upsample<'a> {
    pub workspace: Shared<'a>,
    pub weights: &'a Packed,
    pub source: Map,
    /// Covers the source's region, doubled.
    pub target: Map,
}

impl Upsample<'_> {
    fn tasks_across(&self) -> usize {
        self.source.region.width.div_ceil(TASK_CELLS)
    }

    /// The row, first column and number of a task's source cells, which may run into the padding.
    fn cells(&self, task: usize) -> (usize, usize, usize) {
        let region = self.source.region;
        let (y, x) = (task / self.tasks_across(), task % self.tasks_across() * TASK_CELLS);
        (region.top + y, region.left + x, TASK_CELLS.min(region.width - x).next_multiple_of(ROW_STEP))
    }
}

impl Job for Upsample<'_> {
    fn tasks(&self) -> usize {
        self.source.region.height * self.tasks_across()
    }

    #[inline(always)]
    fn work<S: Simd>(&self, simd: S, tasks: Range<usize>, _: &mut [f32]) {
        let Self { workspace, weights, source, target } = self;
        let mut lookahead = Lookahead::default();
        for task in tasks.clone() {
            lookahead.clear();
            if task + 1 < tasks.end {
                let (y, x, count) = self.cells(task + 1);
                lookahead.add_cells(*workspace, source, y..y + 1, 0..source.vectors, x..x + count);
                lookahead.add_cells(*workspace, target, 2 * y..2 * y + 2, 0..target.vectors, 2 * x..2 * (x + count));
            }
            let (y, x, count) = self.cells(task);
            lookahead.pace(4 * weights.matrices.steps::<S>(count, target.vectors));
            for tap in 0..4 {
                let product = Product {
                    weights: &weights.matrices,
                    matrix: tap,
                    vectors: 0..target.vectors,
                    bias: Some(&weights.bias),
                    rows: count,
                    input: source.cells(*workspace, y..y + 1, 0..source.vectors, x..x + count),
                    input_vector_stride: source.vector_stride,
                    output: target.cells(
                        *workspace,
                        2 * y + tap / 2..2 * y + tap / 2 + 1,
                        0..target.vectors,
                        2 * x + tap % 2..2 * (x + count),
                    ),
                    output_vector_stride: target.vector_stride,
                    output_row_stride: 2 * target.cell_stride,
                    lookahead: &mut lookahead,
                };
                // SAFETY: `cells` checked the bounds. The maps are apart, and each target cell belongs to one task.
                unsafe { product.compute(simd) };
            }
        }
    }
}
