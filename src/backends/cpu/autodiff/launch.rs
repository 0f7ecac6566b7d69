//! One launch of a plan on one member's maps. Its tasks write disjoint places, so threads never change a result.

use rayon::prelude::*;

use super::super::isa::{Isa, flush};
use super::cells::{self, Normaliser, Source};
use super::gemm::{Gemm, ROWS};
use super::grid::{Grid, Line};
use crate::backends::autodiff::{Function, Kernel, MapId, Op, Plan};

/// The positions of a task, which stay in the first-level cache from the kernel to its epilogue.
const RUN: usize = 12 * ROWS;
/// The positions that a weight gradient sums in registers.
const TERMS: usize = 128;
/// Sharing less than this many floats among threads costs more than it gains.
const FEWEST_SHARED: usize = 1 << 15;

/// A filter's values.
pub(super) struct Packed {
    /// `[tap][input][output]`, and with the taps reversed `[tap][output][input]`.
    pub weights: [Vec<Line>; 2],
    pub biases: Vec<f32>,
}

#[derive(Clone, Copy)]
pub(super) struct Launcher<'a> {
    pub isa: Isa,
    pub plan: &'a Plan,
    pub filters: &'a [Packed],
    pub slots: &'a [Vec<Line>],
}

impl<'a> Launcher<'a> {
    pub fn source(&self, map: MapId) -> Source<'a> {
        Source {
            grid: Grid::of(&self.plan.maps[map]),
            floats: bytemuck::cast_slice(&self.slots[self.plan.slots.of(map)]),
        }
    }

    /// The channels of a map, up to the last that is not padding.
    fn used(&self, map: MapId) -> usize {
        let layout = &self.plan.maps[map];
        layout.width() - layout.stride + layout.channels
    }

    pub fn run(&self, op: &Op, output: &mut [f32]) {
        let grid = Grid::of(&self.plan.maps[op.output]);
        let runs = output[grid.at(0)..grid.at(grid.body())].par_chunks_mut(RUN * grid.channels).enumerate();
        runs.with_min_len(FEWEST_SHARED.div_ceil(RUN * grid.channels)).for_each(|(run, to)| {
            match op.kernel {
                Kernel::Convolve { filter, transposed } => self.convolve(op, filter, transposed, run * RUN, to),
                _ => self.isa.run_loops(
                    #[inline(always)]
                    || self.fill(op, grid, run * RUN, to),
                ),
            }
            self.isa.run_loops(
                #[inline(always)]
                || self.finish(op, grid, run * RUN, to),
            );
        });
    }

    fn convolve(&self, op: &Op, index: usize, transposed: bool, first: usize, to: &mut [f32]) {
        let (filter, packed, from) = (&self.plan.filters[index], &self.filters[index], self.source(op.inputs[0]));
        let columns = if transposed { filter.inputs } else { filter.outputs };
        if transposed {
            to.fill(0.0);
        } else {
            to.chunks_exact_mut(columns).for_each(|cell| cell.copy_from_slice(&packed.biases));
        }
        // The taps of a row lie side by side, unless padding comes between.
        let used = self.used(op.inputs[0]);
        let (joined, mut segments) = (if used == from.grid.channels { filter.side } else { 1 }, [[0; 2]; 9]);
        for (segment, tap) in segments.iter_mut().zip((0..filter.taps()).step_by(joined)) {
            *segment = [from.grid.tap(first, filter.side, tap), tap * filter.inputs * filter.outputs];
        }
        self.isa.run(Gemm {
            left: from.floats,
            left_strides: [from.grid.channels, 1],
            right: bytemuck::cast_slice(&packed.weights[usize::from(transposed)]),
            segments: &segments[..filter.taps() / joined],
            terms: joined * used,
            columns,
            sums: to,
        });
    }

    /// Any other kernel. What it leaves at positions that are no cell does not count.
    #[inline(always)]
    fn fill(&self, op: &Op, grid: Grid, first: usize, to: &mut [f32]) {
        let (layout, count) = (&self.plan.maps[op.output], to.len() / grid.channels);
        let [a, b, c] = [0, 1, 2].map(|which| self.source(op.inputs[which.min(op.inputs.len() - 1)]));
        if let Kernel::Pointwise(function) = op.kernel {
            cells::pointwise(function, [a, b, c].map(|source| source.positions(first, count)), to);
            if function != Function::Copy && layout.channels < layout.stride {
                to.chunks_exact_mut(layout.stride).for_each(|part| part[layout.channels..].fill(0.0));
            }
            return;
        }
        to.fill(0.0);
        let normaliser = |epsilon, gated| Normaliser { epsilon, gated, channels: layout.channels };
        for (to, cell) in to.chunks_exact_mut(grid.channels).zip(grid.cells(first)) {
            let Some(cell @ [y, x]) = cell else { continue };
            match op.kernel {
                Kernel::Resample(table) => cells::resample(&self.plan.resamplings[table], a, layout.stride, cell, to),
                Kernel::MaxPool => cells::max_pool(a, cell, to),
                Kernel::MaxPoolGradient => cells::max_pool_gradient(a, b, cell, to),
                Kernel::Normalise { epsilon, gated } => normaliser(epsilon, gated).forward(a.cell(y, x), to),
                Kernel::NormaliseGradient { epsilon, gated } => {
                    normaliser(epsilon, gated).backward(a.cell(y, x), b.cell(y, x), to);
                }
                Kernel::Convolve { .. } | Kernel::Pointwise(_) => unreachable!("these take whole runs"),
            }
        }
    }

    #[inline(always)]
    fn finish(&self, op: &Op, grid: Grid, first: usize, to: &mut [f32]) {
        let (count, slope) = (to.len() / grid.channels, op.slope);
        if let Some(addend) = op.addend {
            for (to, addend) in to.iter_mut().zip(self.source(addend).positions(first, count)) {
                *to += addend;
            }
        }
        if let Some(mask) = op.mask {
            for (to, &mask) in to.iter_mut().zip(self.source(mask).positions(first, count)) {
                *to = flush(if mask > 0.0 { *to } else { *to * slope });
            }
        } else {
            for to in to.iter_mut() {
                *to = flush(if *to > 0.0 { *to } else { *to * slope });
            }
        }
        for (to, cell) in to.chunks_exact_mut(grid.channels).zip(grid.cells(first)) {
            if cell.is_none() {
                to.fill(0.0);
            }
        }
    }

    /// Adds to `sums`, which are the filter's weights and then its biases.
    pub fn weight_gradient(&self, index: usize, input: MapId, gradient: MapId, sums: &mut [f32]) {
        let (filter, rows) = (&self.plan.filters[index], self.used(input).next_multiple_of(ROWS));
        let (input, gradient, columns) = (self.source(input), self.source(gradient), filter.outputs);
        let (weights, biases) = sums.split_at_mut(filter.weights.len());
        // A row of taps shares its inputs, so they go through the cache together.
        weights.par_chunks_mut(filter.side * filter.inputs * columns).enumerate().for_each(|(line, sums)| {
            for first in (0..input.grid.body()).step_by(TERMS) {
                for (across, sums) in sums.chunks_mut(filter.inputs * columns).enumerate() {
                    let tap = input.grid.tap(first, filter.side, line * filter.side + across);
                    self.isa.run(Gemm {
                        left: input.floats,
                        left_strides: [1, filter.inputs],
                        right: gradient.floats,
                        segments: &[[tap, gradient.grid.at(first)]],
                        terms: TERMS.min(input.grid.body() - first),
                        columns,
                        sums: &mut sums[..rows * columns],
                    });
                }
            }
        });
        if filter.biases.iter().any(|&index| (index as usize) < self.plan.parameters) {
            for cell in gradient.floats.chunks_exact(columns) {
                biases.iter_mut().zip(cell).for_each(|(sum, value)| *sum += value);
            }
        }
    }
}
