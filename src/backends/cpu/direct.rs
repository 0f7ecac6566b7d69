//! Convolutions without Winograd's transform. A task takes some cells of a row: a dense convolution lays their patches
//! side by side for one matrix product, and a depthwise one sums its taps in registers.

use std::ops::Range;

use pulp::Simd;

use super::epilogue::{Epilogue, Row};
use super::isa::{LINE, activate, load, mul_add};
use super::lookahead::Lookahead;
use super::map::{Map, overlap};
use super::matrix::{Product, ROW_GROUP, ROW_STEP};
use super::pool::Job;
use super::weights::Packed;
use crate::graph::Window;

/// Cells of a row in one product: enough to pay for reading the weights, few enough to stay in the first-level cache.
const PRODUCT_CELLS: usize = 4 * ROW_GROUP;
/// Where memory is the limit, longer runs let the processor's own prefetching work.
const STREAM_CELLS: usize = 256;
/// Cells whose depthwise sums are in registers together.
const DEPTHWISE_GROUP: usize = 8;

#[derive(Clone, Copy)]
pub(super) enum Method<'a> {
    /// Its one matrix reads `[tap][channel]`, with each tap's channels in whole vectors.
    Product(&'a Packed),
    /// `[vector][bias, then each tap][lane]`.
    Depthwise(&'a [f32]),
    /// No convolution at all.
    Copy,
}

impl Method<'_> {
    fn task_cells(self) -> usize {
        if matches!(self, Self::Product(_)) { PRODUCT_CELLS } else { STREAM_CELLS }
    }

    /// The vectors of a row of results, and of a row of patches.
    fn vectors(self, source: &Map, lanes: usize) -> (usize, usize) {
        match self {
            Self::Product(Packed { matrices, .. }) => (matrices.vectors, matrices.inputs.div_ceil(lanes)),
            _ => (source.vectors, 0),
        }
    }

    pub fn scratch_floats(self, source: &Map, lanes: usize) -> usize {
        let (results, patches) = self.vectors(source, lanes);
        (results + patches) * (self.task_cells() * lanes + LINE)
    }
}

pub(super) struct Direct<'a> {
    pub method: Method<'a>,
    pub source: Map,
    pub window: [Window; 2],
    pub slope: f32,
    pub epilogue: Epilogue<'a>,
}

impl Direct<'_> {
    fn tasks_across(&self) -> usize {
        self.epilogue.region.width.div_ceil(self.method.task_cells())
    }

    #[inline(always)]
    fn cells(&self, task: usize) -> (usize, Range<usize>) {
        let (region, count) = (self.epilogue.region, self.method.task_cells());
        let x = region.left + task % self.tasks_across() * count;
        (region.top + task / self.tasks_across(), overlap(x..x + count, region.columns()))
    }

    /// One vector of a row of the source; empty outside it.
    #[inline(always)]
    fn line<S: Simd>(&self, y: usize, vector: usize) -> &[S::f32s] {
        if !self.source.region.rows().contains(&y) {
            return &[];
        }
        // SAFETY: no task writes a source.
        S::as_simd_f32s(unsafe { &*self.source.line(self.epilogue.workspace, y, vector, self.source.region.columns()) })
            .0
    }

    /// Fills `to` with what one tap reads for each cell from `x` on.
    #[inline(always)]
    fn gather<S: Simd>(&self, simd: S, [y, x]: [usize; 2], tap: usize, vector: usize, to: &mut [S::f32s]) {
        let [down, across] = self.window;
        let line = self.line::<S>(down.source(y, tap / across.kernel), vector);
        let first = across.source(x, tap % across.kernel).wrapping_sub(self.source.region.left);
        if let Some(inside) = line.get(first..first.wrapping_add(to.len() * across.stride)) {
            return to.iter_mut().zip(inside.chunks_exact(across.stride)).for_each(|(to, cells)| *to = cells[0]);
        }
        for (cell, to) in to.iter_mut().enumerate() {
            *to = *line.get(first.wrapping_add(cell * across.stride)).unwrap_or(&simd.splat_f32s(0.0));
        }
    }

    #[inline(always)]
    fn multiply<S: Simd>(
        &self,
        simd: S,
        weights: &Packed,
        row: &mut Row,
        patches: &mut [f32],
        lookahead: &mut Lookahead,
    ) {
        let (source, [down, across], Range { start, end }) = (&self.source, self.window, row.columns.clone());
        let rows = (end - start).next_multiple_of(ROW_STEP);
        let inside =
            source.region.rows().contains(&row.y) && overlap(start..end, source.region.columns()) == (start..end);
        let (input, input_vector_stride) = if self.window == [Window::same(1); 2] && inside {
            let cells = source.cells(self.epilogue.workspace, row.y..row.y + 1, 0..source.vectors, start..start + rows);
            (cells.cast_const(), source.vector_stride)
        } else {
            let count = down.kernel * across.kernel * source.vectors;
            for (at, line) in patches[..count * row.vector_stride].chunks_mut(row.vector_stride).enumerate() {
                let to = &mut S::as_mut_simd_f32s(line).0[..rows];
                self.gather(simd, [row.y, start], at / source.vectors, at % source.vectors, to);
            }
            (patches.as_ptr(), row.vector_stride)
        };
        lookahead.pace(weights.matrices.steps::<S>(rows, row.vectors));
        let product = Product {
            weights: &weights.matrices,
            matrix: 0,
            vectors: 0..row.vectors,
            bias: Some(&weights.bias),
            rows,
            input,
            input_vector_stride,
            output: row.values[..row.vectors * row.vector_stride].as_mut_ptr(),
            output_vector_stride: row.vector_stride,
            output_row_stride: S::F32_LANES,
            lookahead,
        };
        // SAFETY: the input is checked cells of a map that no task writes, or the patches; the output is the row.
        unsafe { product.compute(simd) };
    }

    #[inline(always)]
    fn depthwise<S: Simd>(&self, simd: S, weights: &[S::f32s], row: &Row, vector: usize, to: &mut [S::f32s]) {
        let ([down, across], region) = (self.window, self.source.region);
        let (bias, taps) = (weights[0], weights[1..].chunks_exact(across.kernel));
        for (group, to) in to.as_chunks_mut::<DEPTHWISE_GROUP>().0.iter_mut().enumerate() {
            let first = across.source(row.columns.start + group * DEPTHWISE_GROUP, 0).wrapping_sub(region.left);
            let reach = (DEPTHWISE_GROUP - 1) * across.stride + across.span();
            let mut sums = [bias; DEPTHWISE_GROUP];
            for (dy, taps) in taps.clone().enumerate() {
                let line = self.line::<S>(down.source(row.y, dy), vector);
                let whole = line.get(first..first.wrapping_add(reach));
                for (dx, &weight) in taps.iter().enumerate() {
                    if let Some(whole) = whole {
                        for (cell, sum) in sums.iter_mut().enumerate() {
                            // SAFETY: `whole` reaches to the last tap of the last cell.
                            let value = unsafe {
                                load::<S>(whole.as_ptr().add(cell * across.stride + dx * across.dilation).cast())
                            };
                            *sum = mul_add(simd, value, weight, *sum);
                        }
                        continue;
                    }
                    for (cell, sum) in sums.iter_mut().enumerate() {
                        if let Some(&value) = line.get(first.wrapping_add(cell * across.stride + dx * across.dilation))
                        {
                            *sum = mul_add(simd, value, weight, *sum);
                        }
                    }
                }
            }
            *to = sums;
        }
    }

    /// Lists what this task will write and the next will read.
    #[inline(always)]
    fn look_ahead(&self, lookahead: &mut Lookahead, task: usize, has_next: bool) {
        lookahead.clear();
        let (y, columns) = self.cells(task);
        self.epilogue.look_ahead(lookahead, y..y + 1, columns);
        if has_next {
            let ((y, columns), [down, across], source) = (self.cells(task + 1), self.window, &self.source);
            let under = |window: Window, cells: Range<usize>, within| {
                let place = |at: usize| at.saturating_sub(window.before);
                overlap(
                    place(cells.start * window.stride)..place((cells.end - 1) * window.stride + window.span()),
                    within,
                )
            };
            let (rows, columns) =
                (under(down, y..y + 1, source.region.rows()), under(across, columns, source.region.columns()));
            // The rows above these were read for the last row.
            let rows = rows.start.max(rows.end.saturating_sub(down.stride))..rows.end;
            lookahead.add_cells(self.epilogue.workspace, source, rows, 0..source.vectors, columns);
        }
    }
}

impl Job for Direct<'_> {
    fn tasks(&self) -> usize {
        self.epilogue.region.height * self.tasks_across()
    }

    #[inline(always)]
    fn work<S: Simd>(&self, simd: S, tasks: Range<usize>, scratch: &mut [f32]) {
        let vectors = self.method.vectors(&self.source, S::F32_LANES).0;
        let vector_stride = self.method.task_cells() * S::F32_LANES + LINE;
        let (values, patches) = scratch.split_at_mut(vectors * vector_stride);
        let mut lookahead = Lookahead::default();
        for task in tasks.clone() {
            let (y, columns) = self.cells(task);
            let mut row = Row { y, columns, values, vectors, vector_stride };
            if let Method::Product(weights) = self.method {
                self.look_ahead(&mut lookahead, task, task + 1 < tasks.end);
                self.multiply(simd, weights, &mut row, patches, &mut lookahead);
            }
            let values = std::mem::take(&mut row.values);
            for (vector, line) in values.chunks_mut(vector_stride).enumerate() {
                let (cells, count) = (S::as_mut_simd_f32s(line).0, row.columns.len());
                match self.method {
                    Method::Depthwise(weights) => {
                        let weights = S::as_simd_f32s(weights).0;
                        let own = &weights[vector * (weights.len() / vectors)..][..weights.len() / vectors];
                        self.depthwise(simd, own, &row, vector, &mut cells[..count.next_multiple_of(DEPTHWISE_GROUP)]);
                    }
                    Method::Copy => self.gather(simd, [y, row.columns.start], 0, vector, &mut cells[..count]),
                    Method::Product(_) => {}
                }
                for value in &mut cells[..count] {
                    *value = activate(simd, *value, simd.splat_f32s(0.0), self.slope);
                }
            }
            self.epilogue.finish(simd, Row { values, ..row }, &mut []);
        }
    }
}
