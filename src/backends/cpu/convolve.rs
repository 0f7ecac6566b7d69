//! The 3x3 convolution. A task transforms a batch of patches, multiplies them point by point, and transforms them back
//! through the bias, the activation and the pool or the epilogue, all within its core's cache.

use std::ops::Range;

use pulp::Simd;

use super::batches::{Batches, Run};
use super::epilogue::{Epilogue, Row};
use super::isa::{activate, load, store};
use super::lookahead::Lookahead;
use super::map::{Map, overlap};
use super::matrix::{Product, ROW_STEP};
use super::pool::{Job, Shared};
use super::weights::Packed;
use super::winograd::{BLOCK, PATCH, POINTS, gather, spread};
use crate::backends::regions::Region;

/// Where the activated values go.
pub(super) enum Target<'a> {
    Map { map: Map, pooled: Option<Map> },
    Epilogue(Epilogue<'a>),
}

pub(super) struct Convolve<'a> {
    pub workspace: Shared<'a>,
    pub weights: &'a Packed,
    pub slope: f32,
    /// The padding before the first row and column.
    pub lead: [usize; 2],
    /// Their channels are concatenated.
    pub sources: &'a [Map],
    pub target: Target<'a>,
    pub batches: Batches,
}

impl Job for Convolve<'_> {
    fn tasks(&self) -> usize {
        self.batches.tasks()
    }

    #[inline(always)]
    fn work<S: Simd>(&self, simd: S, tasks: Range<usize>, scratch: &mut [f32]) {
        let Batches { size, point_stride, .. } = self.batches;
        // `[point][vector][block][lane]`, with the inputs one point further on than the products.
        let (points, rest) = scratch.split_at_mut(self.batches.point_floats());
        let points = Shared::new(points);
        let mut lookahead = Lookahead::default();
        for task in tasks.clone() {
            for run in self.batches.runs(task) {
                self.spread_run(simd, run, points);
            }

            let (rows, vectors) =
                (self.batches.blocks(task).len().next_multiple_of(ROW_STEP), self.batches.vectors(task));
            self.look_ahead(&mut lookahead, task, task + 1 < tasks.end);
            lookahead.pace(POINTS * self.weights.matrices.steps::<S>(rows, vectors.len()));
            for point in 0..POINTS {
                let product = Product {
                    weights: &self.weights.matrices,
                    matrix: point,
                    vectors: vectors.clone(),
                    bias: None,
                    rows,
                    input: points.span((point + 1) * point_stride, point_stride),
                    input_vector_stride: size * S::F32_LANES,
                    output: points.span(point * point_stride, point_stride),
                    output_vector_stride: size * S::F32_LANES,
                    output_row_stride: S::F32_LANES,
                    lookahead: &mut lookahead,
                };
                // SAFETY: these are two places in this worker's scratch, each sized for a batch's inputs or outputs.
                unsafe { product.compute(simd) };
            }

            for run in self.batches.runs(task) {
                self.gather_run(simd, run, vectors.clone(), points, rest);
            }
        }
    }
}

impl Convolve<'_> {
    /// The cells that these read along an axis, as far as they lie `within`.
    #[inline(always)]
    fn under(&self, axis: usize, cells: Range<usize>, within: Range<usize>) -> Range<usize> {
        overlap(cells.start.saturating_sub(self.lead[axis])..cells.end + PATCH - BLOCK - self.lead[axis], within)
    }

    /// Lists what this task will write and the next will read.
    #[inline(always)]
    fn look_ahead(&self, lookahead: &mut Lookahead, task: usize, has_next: bool) {
        lookahead.clear();
        for run in self.batches.runs(task) {
            let (rows, columns, vectors) = (run.rows(), run.columns(), self.batches.vectors(task));
            match &self.target {
                Target::Map { map, pooled } => {
                    if let Some(pooled) = pooled {
                        lookahead.add_cells(self.workspace, pooled, halved(&rows), vectors.clone(), halved(&columns));
                    }
                    lookahead.add_cells(self.workspace, map, rows, vectors, columns);
                }
                Target::Epilogue(epilogue) => epilogue.look_ahead(lookahead, rows, columns),
            }
        }
        if has_next {
            for run in self.batches.runs(task + 1) {
                for source in self.sources {
                    let rows = self.under(0, run.rows(), source.region.rows());
                    let columns = self.under(1, run.columns(), source.region.columns());
                    lookahead.add_cells(self.workspace, source, rows, 0..source.vectors, columns);
                }
            }
        }
    }

    #[inline(always)]
    fn spread_run<S: Simd>(&self, simd: S, run: Run, points: Shared) {
        let (lanes, Batches { size, point_stride, .. }) = (S::F32_LANES, self.batches);
        let mut first_vector = 0;
        for source in self.sources {
            let rows = self.under(0, run.rows(), source.region.rows());
            for block in 0..run.blocks {
                let x = run.x + block * BLOCK;
                let columns = self.under(1, x..x + BLOCK, source.region.columns());
                for vector in 0..source.vectors {
                    let cells = source.cells(self.workspace, rows.clone(), vector..vector + 1, columns.clone());
                    let place = ((first_vector + vector) * size + run.index + block) * lanes;
                    let to = points.span(point_stride + place, (POINTS - 1) * point_stride + lanes);
                    let mut padded;
                    // SAFETY: `cells` and `span` checked the bounds, no task writes a source, and `to` is scratch.
                    unsafe {
                        let (patch, strides) = if rows.len() == PATCH && columns.len() == PATCH {
                            (cells.cast_const(), [source.row_stride, source.cell_stride])
                        } else {
                            padded = [[simd.splat_f32s(0.0); PATCH]; PATCH];
                            for dy in 0..rows.len() {
                                for dx in 0..columns.len() {
                                    let cell = cells.add(dy * source.row_stride + dx * source.cell_stride);
                                    padded[rows.start + dy + self.lead[0] - run.y]
                                        [columns.start + dx + self.lead[1] - x] = load::<S>(cell);
                                }
                            }
                            (padded.as_ptr().cast(), [PATCH * lanes, lanes])
                        };
                        spread(simd, patch, strides, to, point_stride);
                    }
                }
            }
            first_vector += source.vectors;
        }
    }

    #[inline(always)]
    fn gather_run<S: Simd>(&self, simd: S, run: Run, vectors: Range<usize>, points: Shared, scratch: &mut [f32]) {
        let (lanes, Batches { size, point_stride, .. }) = (S::F32_LANES, self.batches);
        let (rows, columns) = (run.rows(), run.columns());
        let (vector_stride, region) = (self.batches.row_stride(lanes), Region::new(rows.clone(), columns.clone()));
        let row_stride = vectors.len() * vector_stride;
        let tile = Map { region, vectors: vectors.len(), offset: 0, cell_stride: lanes, vector_stride, row_stride };
        let (memory, map, pooled) = match &self.target {
            Target::Map { map, pooled } => (self.workspace, *map, *pooled),
            Target::Epilogue(_) => (Shared::new(scratch), tile, None),
        };
        for vector in vectors.clone() {
            let bias = S::as_simd_f32s(&self.weights.bias).0[vector];
            let place = ((vector - vectors.start) * size + run.index) * lanes;
            let from = points.span(place, (POINTS - 1) * point_stride + run.blocks * lanes);
            let to = map.cells(memory, rows.clone(), vector..vector + 1, columns.clone());
            let to_pooled = pooled.map(|pooled| {
                let cells = pooled.cells(memory, halved(&rows), vector..vector + 1, halved(&columns));
                (cells, pooled.row_stride)
            });
            for block in 0..run.blocks {
                // SAFETY: `span` and `cells` checked the bounds. These vectors of these blocks belong to this task
                // alone, and a block that overhangs its map lands in the map's padding.
                unsafe {
                    let mut values = gather(simd, from.add(block * lanes), point_stride);
                    for (y, row) in values.iter_mut().enumerate() {
                        for (x, value) in row.iter_mut().enumerate() {
                            *value = activate(simd, *value, bias, self.slope);
                            store::<S>(to.add(y * map.row_stride + (block * BLOCK + x) * lanes), *value);
                        }
                    }
                    let Some((to, row_stride)) = to_pooled else { continue };
                    for (y, x) in [(0, 0), (0, 2), (2, 0), (2, 2)] {
                        // A maximum may drop a NaN. In a U-Net the skip carries it to the output.
                        let upper = simd.max_f32s(values[y][x], values[y][x + 1]);
                        let lower = simd.max_f32s(values[y + 1][x], values[y + 1][x + 1]);
                        let to = to.add(y / 2 * row_stride + (block * BLOCK + x) / 2 * lanes);
                        store::<S>(to, simd.max_f32s(upper, lower));
                    }
                }
            }
        }
        if let Target::Epilogue(epilogue) = &self.target {
            let (results, spare) = scratch.split_at_mut(tile.floats());
            for (y, values) in rows.zip(results.chunks_mut(row_stride)) {
                let row = Row { y, columns: columns.clone(), values, vectors: tile.vectors, vector_stride };
                epilogue.finish(simd, row, spare);
            }
        }
    }
}

fn halved(cells: &Range<usize>) -> Range<usize> {
    cells.start / 2..cells.end / 2
}
