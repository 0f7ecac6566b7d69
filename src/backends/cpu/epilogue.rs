//! What follows a convolution, run on each row of its result while that is in the cache: the gate, the 1x1
//! convolution, the residual add, depth-to-space and the squaring.

use std::ops::Range;

use pulp::Simd;

use super::functions::odds;
use super::isa::{activate, flush, is_fused, load, mul_add, store};
use super::lookahead::Lookahead;
use super::map::{Map, overlap};
use super::matrix::{Product, ROW_STEP};
use super::pool::Shared;
use super::weights::Packed;
use crate::backends::regions::Region;

/// Cells whose gates are normalised together, so that their roots are taken in vectors.
const GATE_CELLS: usize = 16;

/// Cells of one row in a worker's scratch: `[vector][cell][lane]`.
pub(super) struct Row<'a> {
    pub y: usize,
    pub columns: Range<usize>,
    pub values: &'a mut [f32],
    pub vectors: usize,
    /// Has room for the cells, rounded up to a multiple of [`ROW_STEP`].
    pub vector_stride: usize,
}

/// Where the finished values go.
#[derive(Clone, Copy)]
pub(super) enum Sink<'a> {
    /// Each cell becomes a block of the map, of which `skip` cells are cut off. The residual is added on the way.
    Map { map: Map, block: [usize; 2], skip: [usize; 2], residual: Option<(Map, f32)> },
    /// The network's output, `[channel][row][column]` over `region`, of which each cell gives a square.
    Planes { values: Shared<'a>, region: Region, channels: usize, block: usize, square: bool },
}

pub(super) struct Epilogue<'a> {
    pub workspace: Shared<'a>,
    /// The convolution's cells that are wanted.
    pub region: Region,
    /// The gate's epsilon.
    pub gate: Option<f32>,
    pub pointwise: Option<&'a Packed>,
    pub sink: Sink<'a>,
}

impl Epilogue<'_> {
    /// `spare` has room for the 1x1 convolution's result, laid out as the row is.
    #[inline(always)]
    pub fn finish<S: Simd>(&self, simd: S, mut row: Row, spare: &mut [f32]) {
        if !self.region.rows().contains(&row.y) {
            return;
        }
        let Some(Packed { matrices, bias }) = self.pointwise else { return self.write(simd, row) };
        if let Some(epsilon) = self.gate {
            gate(simd, &mut row, matrices.inputs, epsilon);
        }
        let stride = row.vector_stride;
        let product = Product {
            weights: matrices,
            matrix: 0,
            vectors: 0..matrices.vectors,
            bias: Some(bias),
            rows: row.columns.len().next_multiple_of(ROW_STEP),
            input: row.values[..matrices.inputs.div_ceil(S::F32_LANES) * stride].as_ptr(),
            input_vector_stride: stride,
            output: spare[..matrices.vectors * stride].as_mut_ptr(),
            output_vector_stride: stride,
            output_row_stride: S::F32_LANES,
            lookahead: &mut Lookahead::default(),
        };
        assert!(product.rows * S::F32_LANES <= stride);
        // SAFETY: both slices were checked to hold all the vectors, and they are borrowed apart.
        unsafe { product.compute(simd) };
        self.write(simd, Row { values: spare, vectors: matrices.vectors, ..row });
    }

    /// Lists what `finish` will read and write for these cells.
    #[inline(always)]
    pub fn look_ahead(&self, lookahead: &mut Lookahead, rows: Range<usize>, columns: Range<usize>) {
        let (rows, columns) = (overlap(rows, self.region.rows()), overlap(columns, self.region.columns()));
        match self.sink {
            Sink::Map { map, block, skip, residual } => {
                let spread = |cells: &Range<usize>, axis: usize, within| {
                    let place = |cell: usize| (cell * block[axis]).saturating_sub(skip[axis]);
                    overlap(place(cells.start)..place(cells.end), within)
                };
                let (rows, columns) = (spread(&rows, 0, map.region.rows()), spread(&columns, 1, map.region.columns()));
                // A gated block has just read its residual.
                for map in residual.iter().filter(|_| self.gate.is_none()).map(|(added, _)| added).chain([&map]) {
                    lookahead.add_cells(self.workspace, map, rows.clone(), 0..map.vectors, columns.clone());
                }
            }
            Sink::Planes { channels, block, .. } => {
                for (y, line) in rows.flat_map(|y| (0..channels * block).map(move |line| (y, line))) {
                    let pixels = self.line(line, y, &columns);
                    lookahead.add(pixels.cast(), pixels.len());
                }
            }
        }
    }

    /// The pixels that a row of cells gives to a `line`, which is `channel * block + dy`.
    #[inline(always)]
    fn line(&self, line: usize, y: usize, columns: &Range<usize>) -> *mut [f32] {
        let Sink::Planes { values, region: Region { top, left, height, width }, block, .. } = self.sink else {
            unreachable!("only planes have lines")
        };
        let start = (line / block * height + y * block + line % block - top) * width + columns.start * block - left;
        let floats = columns.len() * block;
        std::ptr::slice_from_raw_parts_mut(values.span(start, floats), floats)
    }

    #[inline(always)]
    fn write<S: Simd>(&self, simd: S, row: Row) {
        let (lanes, columns) = (S::F32_LANES, overlap(row.columns.clone(), self.region.columns()));
        if columns.is_empty() {
            return;
        }
        let values = &mut row.values[(columns.start - row.columns.start) * lanes..];
        match self.sink {
            Sink::Map { map, block, skip, residual } => {
                for phase in 0..block[0] * block[1] {
                    let (y, dx) = ((row.y * block[0] + phase / block[1]).wrapping_sub(skip[0]), phase % block[1]);
                    // The first cell whose pixel of this phase is at or past `x`.
                    let cell = |x: usize| (x + skip[1]).saturating_sub(dx).div_ceil(block[1]);
                    let cells = overlap(columns.clone(), cell(map.region.left)..cell(map.region.columns().end));
                    if cells.is_empty() || !map.region.rows().contains(&y) {
                        continue;
                    }
                    let pixels = cells.start * block[1] + dx - skip[1]..(cells.end - 1) * block[1] + dx - skip[1] + 1;
                    for vector in 0..map.vectors {
                        let start =
                            (phase * map.vectors + vector) * row.vector_stride + (cells.start - columns.start) * lanes;
                        let from = S::as_simd_f32s(&values[start..][..cells.len() * lanes]).0.iter().enumerate();
                        let to = map.cells(self.workspace, y..y + 1, vector..vector + 1, pixels.clone());
                        let Some((added, slope)) = residual else {
                            for (at, &value) in from {
                                // SAFETY: `cells` checked the bounds, and these cells belong to this task alone.
                                unsafe { store::<S>(to.add(at * block[1] * lanes), value) };
                            }
                            continue;
                        };
                        let added = added.cells(self.workspace, y..y + 1, vector..vector + 1, pixels.clone());
                        for (at, &value) in from {
                            let at = at * block[1] * lanes;
                            // SAFETY: as above; and no task writes the residual.
                            unsafe { store::<S>(to.add(at), activate(simd, value, load::<S>(added.add(at)), slope)) };
                        }
                    }
                }
            }
            Sink::Planes { channels, block, square, .. } => {
                for vector in 0..row.vectors {
                    for value in &mut values[vector * row.vector_stride..][..columns.len() * lanes] {
                        *value = flush(if square { *value * value.abs() } else { *value });
                    }
                }
                for line in 0..channels * block {
                    // SAFETY: `line` checks the bounds, and these pixels are of cells that belong to this task alone.
                    let pixels = unsafe { &mut *self.line(line, row.y, &columns) };
                    if block == 2 {
                        let cells = values[2 * line / lanes * row.vector_stride..].chunks_exact(lanes);
                        for (pair, cell) in pixels.as_chunks_mut().0.iter_mut().zip(cells) {
                            *pair = cell.as_chunks::<2>().0[line % (lanes / 2)];
                        }
                        continue;
                    }
                    for dx in 0..block {
                        let channel = line * block + dx;
                        let cells = values[channel / lanes * row.vector_stride..].chunks_exact(lanes);
                        for (pixels, cell) in pixels.chunks_exact_mut(block).zip(cells) {
                            pixels[dx] = cell[channel % lanes];
                        }
                    }
                }
            }
        }
    }
}

/// Multiplies the first half of the vectors by SiLU of the second, over its RMS. Each half has `channels`, then zeros.
#[inline(always)]
fn gate<S: Simd>(simd: S, row: &mut Row, channels: usize, epsilon: f32) {
    let (half, cells) = (row.vectors / 2, row.columns.len());
    let (values, gates) = row.values[..row.vectors * row.vector_stride].split_at_mut(half * row.vector_stride);
    let (stride, share) = (row.vector_stride / S::F32_LANES, 1.0 / channels as f32);
    // Each loop is a short chain, so that the core has many of its rounds under way at once.
    for first in (0..cells).step_by(GATE_CELLS) {
        let (vectors, mut factors) = (&mut S::as_mut_simd_f32s(gates).0[first..], [1.0; GATE_CELLS]);
        let count = GATE_CELLS.min(cells - first);
        for (cell, sum) in factors[..count].iter_mut().enumerate() {
            let mut squares = simd.splat_f32s(0.0);
            for vector in 0..half {
                squares = mul_add(simd, vectors[vector * stride + cell], vectors[vector * stride + cell], squares);
            }
            *sum = simd.reduce_sum_f32s(squares);
        }
        for factor in &mut factors {
            *factor = 1.0 / (*factor * share + epsilon).sqrt();
        }
        for vector in 0..half {
            for (gate, &factor) in vectors[vector * stride..][..count].iter_mut().zip(&factors) {
                *gate = simd.mul_f32s(*gate, simd.splat_f32s(factor));
            }
        }
    }
    for (values, gates) in values.chunks_mut(row.vector_stride).zip(gates.chunks_mut(row.vector_stride)) {
        let gates = &mut gates[..cells * S::F32_LANES];
        for (value, gate) in values.iter_mut().zip(&mut *gates) {
            (*value, *gate) = (*value * *gate, odds(*gate, is_fused::<S>()));
        }
        for (value, odds) in values.iter_mut().zip(gates) {
            *value /= *odds;
        }
    }
}
