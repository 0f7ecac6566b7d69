//! The matrix product in which every layer spends its time: rows of activations times packed weights.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::isa::{load, mul_add, prefetch, store};
use super::lookahead::Lookahead;
use super::memory::Buffer;
use crate::backends::DeviceError;

/// Vectors of outputs that the innermost loop holds for each row.
pub(super) const PANEL: usize = 2;
/// Rows come in multiples of this.
pub(super) const ROW_STEP: usize = 4;
/// A multiple of this many rows runs at full speed on every instruction set.
pub(super) const ROW_GROUP: usize = 12;

/// Weight matrices of one shape, each `[panel][input][output in the panel]`; the last panel may be one vector wide.
pub(super) struct Matrices {
    pub values: Buffer,
    pub inputs: usize,
    /// Vectors of outputs.
    pub vectors: usize,
    lanes: usize,
}

impl Matrices {
    pub fn zeros(count: usize, inputs: usize, outputs: usize, lanes: usize) -> Result<Self, DeviceError> {
        let vectors = outputs.div_ceil(lanes);
        Ok(Self { values: Buffer::new(count * inputs * vectors * lanes)?, inputs, vectors, lanes })
    }

    /// The floats of one matrix.
    pub fn floats(&self) -> usize {
        self.inputs * self.vectors * self.lanes
    }

    /// Sets the weights that lead from `input` to each output in turn.
    pub fn set_row(&mut self, matrix: usize, input: usize, mut weights: impl Iterator<Item = f32>) {
        for vector in (0..self.vectors).step_by(PANEL) {
            let width = PANEL.min(self.vectors - vector) * self.lanes;
            let start = matrix * self.floats() + vector * self.lanes * self.inputs + input * width;
            self.values[start..][..width].iter_mut().zip(&mut weights).for_each(|(to, weight)| *to = weight);
        }
    }

    /// How often a product of this size steps its lookahead.
    pub fn steps<S: Simd>(&self, rows: usize, vectors: usize) -> usize {
        rows.div_ceil(group_rows::<S>()) * vectors.div_ceil(PANEL) * self.inputs.div_ceil(S::F32_LANES)
    }
}

/// As many rows as leave registers for a panel's weights and one input.
const fn group_rows<S: Simd>() -> usize {
    if S::REGISTER_COUNT >= 32 { ROW_GROUP } else { ROW_GROUP / 2 }
}

/// `output = input x weights + bias`, for some of the output's vectors.
pub(super) struct Product<'a> {
    pub weights: &'a Matrices,
    pub matrix: usize,
    /// Starts on a panel.
    pub vectors: Range<usize>,
    /// For all the matrix's outputs, in whole vectors.
    pub bias: Option<&'a [f32]>,
    /// A multiple of [`ROW_STEP`].
    pub rows: usize,
    /// `[vector][row][lane]`.
    pub input: *const f32,
    pub input_vector_stride: usize,
    /// The first row of the first of `vectors`.
    pub output: *mut f32,
    pub output_vector_stride: usize,
    pub output_row_stride: usize,
    pub lookahead: &'a mut Lookahead,
}

impl Product<'_> {
    /// # Safety
    /// `input` must be readable and `output` writable for all the rows and vectors named, they must not overlap, and no
    /// other thread may be writing the one or using the other.
    #[inline(always)]
    pub unsafe fn compute<S: Simd>(self, simd: S) {
        assert!(self.weights.lanes == S::F32_LANES && self.rows.is_multiple_of(ROW_STEP));
        // A function of its own, so that the loop has all the registers.
        simd.vectorize(Promised(self));
    }

    /// All the rows of the panel that starts at `vector`.
    #[inline(always)]
    unsafe fn panel<S: Simd, const WIDTH: usize>(&mut self, simd: S, vector: usize) {
        let (lanes, inputs) = (S::F32_LANES, self.weights.inputs);
        let start = self.matrix * self.weights.floats() + vector * lanes * inputs;
        let weights = &self.weights.values[start..][..WIDTH * lanes * inputs];
        let mut first = [simd.splat_f32s(0.0); WIDTH];
        if let Some(bias) = self.bias {
            first.copy_from_slice(S::as_simd_f32s(&bias[vector * lanes..][..WIDTH * lanes]).0);
        }
        let group = group_rows::<S>();
        // The weights that follow these are the next to be used; each group of rows fetches its share of them.
        let pace = (WIDTH * lanes).div_ceil(self.rows.div_ceil(group));
        let mut ahead = weights.as_ptr_range().end;
        for row in (0..self.rows).step_by(group) {
            let at = Place { row, vector, weights: weights.as_ptr(), ahead, pace };
            // SAFETY: the caller's promise covers these rows, and `weights` is the whole panel.
            unsafe {
                match (group, (self.rows - row).min(group)) {
                    (ROW_GROUP, 12) => self.group::<S, 12, WIDTH>(simd, at, first),
                    (ROW_GROUP, 8) => self.group::<S, 8, WIDTH>(simd, at, first),
                    (..ROW_GROUP, 6) => self.group::<S, 6, WIDTH>(simd, at, first),
                    (..ROW_GROUP, 2) => self.group::<S, 2, WIDTH>(simd, at, first),
                    _ => self.group::<S, ROW_STEP, WIDTH>(simd, at, first),
                }
            }
            ahead = ahead.wrapping_add(pace * inputs);
        }
    }

    /// `ROWS` rows of a panel, summed in registers.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]
    unsafe fn group<S: Simd, const ROWS: usize, const WIDTH: usize>(
        &mut self,
        simd: S,
        Place { row, vector, mut weights, mut ahead, pace }: Place,
        first: [S::f32s; WIDTH],
    ) {
        let lanes = S::F32_LANES;
        let mut sums = [first; ROWS];
        let mut input = self.input.wrapping_add(row * lanes);
        let mut left = self.weights.inputs;
        // SAFETY: `weights` advances over exactly one panel; the other places are those of `compute`'s promise.
        unsafe {
            while left > 0 {
                self.lookahead.step();
                let count = left.min(lanes);
                for lane in 0..count {
                    let mut factors = first;
                    for column in 0..WIDTH {
                        factors[column] = load::<S>(weights.add(column * lanes));
                    }
                    prefetch(ahead);
                    for row in 0..ROWS {
                        let value = simd.splat_f32s(*input.add(row * lanes + lane));
                        for column in 0..WIDTH {
                            sums[row][column] = mul_add(simd, value, factors[column], sums[row][column]);
                        }
                    }
                    weights = weights.add(WIDTH * lanes);
                    ahead = ahead.wrapping_add(pace);
                }
                input = input.wrapping_add(self.input_vector_stride);
                left -= count;
            }
            let (row_stride, vector_stride) = (self.output_row_stride, self.output_vector_stride);
            let output = self.output.add((vector - self.vectors.start) * vector_stride + row * row_stride);
            for column in 0..WIDTH {
                for row in 0..ROWS {
                    store::<S>(output.add(column * vector_stride + row * row_stride), sums[row][column]);
                }
            }
        }
    }
}

/// Where a group of rows starts, and the weights that it prefetches: `pace` floats for each input, from `ahead`.
#[derive(Clone, Copy)]
struct Place {
    row: usize,
    vector: usize,
    weights: *const f32,
    ahead: *const f32,
    pace: usize,
}

/// A product for which the promise of [`Product::compute`] has been given.
struct Promised<'a>(Product<'a>);

impl WithSimd for Promised<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self(mut product) = self;
        for vector in product.vectors.clone().step_by(PANEL) {
            // SAFETY: only `compute` makes a `Promised`.
            unsafe {
                if vector + PANEL <= product.vectors.end {
                    product.panel::<S, PANEL>(simd, vector);
                } else {
                    product.panel::<S, 1>(simd, vector);
                }
            }
        }
    }
}
