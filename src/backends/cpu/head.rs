//! The end of the network, run on each row of blocks while it is in the cache: the 1x1 convolution, depth-to-space and
//! the squaring.

use std::ops::Range;

use pulp::Simd;

use super::batches::Run;
use super::lookahead::Lookahead;
use super::map::{Map, Region};
use super::matrix::Product;
use super::pool::Shared;
use super::weights::Packed;

pub(super) const COLOURS: usize = 3;

pub(super) struct Head<'a> {
    pub weights: &'a Packed,
    pub lanes: usize,
    /// Pixels along a cell's side: 1 or 2.
    pub cell_side: usize,
    pub square: bool,
    /// The cells that `pixels` holds.
    pub region: Region,
    /// `[colour][row][column]`.
    pub pixels: Shared<'a>,
}

impl Head<'_> {
    /// The scratch that a run of up to `blocks` blocks needs.
    pub fn scratch_floats(weights: &Packed, lanes: usize, blocks: usize) -> usize {
        let [_, output] = Self::maps(weights, lanes, Run { index: 0, y: 0, x: 0, blocks });
        output.offset + output.floats()
    }

    /// The head's input and output for a run, as maps in a worker's scratch.
    #[inline(always)]
    fn maps(weights: &Packed, lanes: usize, run: Run) -> [Map; 2] {
        let region = Region::new(run.rows(), run.columns());
        let input = Map::new(region, weights.matrices.inputs, lanes);
        [input, Map { offset: input.floats(), ..Map::new(region, weights.bias.len(), lanes) }]
    }

    /// Where in the scratch `finish` expects the run's activations.
    #[inline(always)]
    pub fn input(&self, run: Run) -> Map {
        Self::maps(self.weights, self.lanes, run)[0]
    }

    #[inline(always)]
    pub fn finish<S: Simd>(&self, simd: S, run: Run, scratch: &mut [f32]) {
        let [input, output] = Self::maps(self.weights, S::F32_LANES, run);
        for y in overlap(run.rows(), self.region.rows()) {
            let memory = Shared::new(scratch);
            let product = Product {
                weights: &self.weights.matrices,
                matrix: 0,
                vectors: 0..output.vectors,
                bias: Some(&self.weights.bias),
                rows: input.region.width,
                input: input.cells(memory, y..y + 1, 0..input.vectors, input.region.columns()),
                input_vector_stride: input.vector_stride,
                output: output.cells(memory, y..y + 1, 0..output.vectors, output.region.columns()),
                output_vector_stride: output.vector_stride,
                output_row_stride: output.cell_stride,
                lookahead: &mut Lookahead::default(),
            };
            // SAFETY: `cells` checked the bounds, and the two maps lie apart in this worker's scratch.
            unsafe { product.compute(simd) };
            match self.cell_side {
                1 => self.write_row::<S, 1>(simd, &output, y, scratch),
                _ => self.write_row::<S, 2>(simd, &output, y, scratch),
            }
        }
    }

    /// Lists the pixels that `finish` will write.
    #[inline(always)]
    pub fn look_ahead(&self, lookahead: &mut Lookahead, run: Run) {
        let columns = overlap(run.columns(), self.region.columns());
        for y in overlap(run.rows(), self.region.rows()) {
            for line in 0..COLOURS * self.cell_side {
                let pixels = self.line(self.cell_side, line, y, &columns);
                lookahead.add(pixels.cast(), pixels.len());
            }
        }
    }

    /// The pixels that a row of cells gives to a `line`, which is `colour * side + dy`.
    #[inline(always)]
    fn line(&self, side: usize, line: usize, y: usize, columns: &Range<usize>) -> *mut [f32] {
        let (Region { top, left, height, width }, colour, dy) = (self.region, line / side, line % side);
        let start = (((colour * height + y - top) * side + dy) * width + columns.start - left) * side;
        let floats = columns.len() * side;
        std::ptr::slice_from_raw_parts_mut(self.pixels.span(start, floats), floats)
    }

    #[inline(always)]
    fn write_row<S: Simd, const SIDE: usize>(&self, simd: S, output: &Map, y: usize, scratch: &mut [f32]) {
        let (lanes, columns) = (S::F32_LANES, overlap(output.region.columns(), self.region.columns()));
        if self.square {
            let row = &mut scratch[output.at(y, 0, output.region.left)..][..output.row_stride];
            for value in S::as_mut_simd_f32s(row).0 {
                *value = simd.mul_f32s(*value, simd.abs_f32s(*value));
            }
        }
        for line in 0..COLOURS * SIDE {
            let channel = line * SIDE;
            // SAFETY: `line` checks the bounds, and these pixels are of blocks that belong to this task alone.
            let pixels = unsafe { &mut *self.line(SIDE, line, y, &columns) };
            let cells = scratch[output.at(y, channel / lanes, columns.start) + channel % lanes..].chunks_exact(lanes);
            for (pixels, cell) in pixels.as_chunks_mut::<SIDE>().0.iter_mut().zip(cells) {
                pixels.copy_from_slice(&cell[..SIDE]);
            }
        }
    }
}

fn overlap(a: Range<usize>, b: Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}
