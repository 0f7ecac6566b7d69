//! Where Muon's matrices lie, and the jobs that multiply them. Sides are padded to pairs of fragments.

use std::ops::Range;

use cubecl::cmma::MatrixLayout;
use half::f16;
use ndarray::Array2;
use rayon::prelude::*;

use super::kernels::{JOB, NOWHERE};
use crate::train::whitening::{Whitening, blocks};

/// The products of a step. The last three are one iteration.
#[derive(Clone, Copy)]
pub enum Stage {
    /// The matrix times its whitening.
    Whiten,
    /// The matrix times its transpose.
    Gram,
    /// The polynomial of that.
    Polynomial,
    /// That times the matrix.
    Iterate,
}

impl Stage {
    pub fn right_layout(self) -> MatrixLayout {
        match self {
            Self::Whiten | Self::Iterate => MatrixLayout::RowMajor,
            Self::Gram | Self::Polynomial => MatrixLayout::ColMajor,
        }
    }
}

#[derive(Default)]
pub struct Tables {
    /// For each value of the padded matrices, its parameter.
    pub places: Vec<u32>,
    pub owners: Vec<[u32; 2]>,
    /// For each stage.
    pub jobs: [Vec<[u32; JOB]>; 4],
    pub gram_fragments: usize,
    pub factor_fragments: usize,
}

/// The fragments along a side.
fn fragments(side: usize, f: usize) -> usize {
    side.div_ceil(2 * f) * 2
}

/// The row and column of each value of a padded matrix, in the order of memory.
fn cells(down: usize, across: usize, f: usize) -> impl Iterator<Item = [usize; 2]> {
    let corners = (0..down * across).map(move |fragment| (fragment / across * f, fragment % across * f));
    corners.flat_map(move |(top, left)| (0..f * f).map(move |within| [top + within / f, left + within % f]))
}

/// The factors, as the jobs of [`Stage::Whiten`] read them.
pub fn pack(whitening: &Whitening, f: usize) -> Vec<f16> {
    let padded = |factor: &Array2<f32>| {
        let side = fragments(factor.nrows(), f);
        cells(side, side, f).map(|cell| f16::from_f32(factor.get(cell).copied().unwrap_or(0.0))).collect()
    };
    whitening.par_iter().flatten().map(padded).collect::<Vec<Vec<f16>>>().concat()
}

impl Tables {
    pub fn add(&mut self, parameters: &Range<usize>, rows: usize, f: usize) {
        let columns = parameters.len() / rows;
        let (down, across) = (fragments(rows, f), fragments(columns, f));
        let (first, gram) = (self.places.len() / (f * f), self.gram_fragments);
        self.places.extend(cells(down, across, f).map(|[row, column]| {
            if row < rows && column < columns { (parameters.start + row * columns + column) as u32 } else { NOWHERE }
        }));
        self.owners.resize((first + down * across) / 4, [first as u32 / 4, (down * across / 4) as u32]);
        self.gram_fragments += down * down;
        let mut push = |stage: Stage, job: [usize; JOB]| self.jobs[stage as usize].push(job.map(|value| value as u32));
        for row in (0..down).step_by(2) {
            let (matrix_row, gram_row) = (first + row * across, gram + row * down);
            for column in (0..down).step_by(2) {
                let (to, diagonal) = (gram_row + column, (row == column).into());
                push(Stage::Gram, [matrix_row, across, first + column * across, 1, across, to, down, 0, across]);
                push(Stage::Polynomial, [gram_row, down, gram + column * down, 1, down, to, down, diagonal, down]);
            }
            for column in (0..across).step_by(2) {
                push(Stage::Iterate, [gram_row, down, first + column, across, 1, matrix_row + column, across, 0, down]);
            }
        }
        for block in blocks(columns) {
            let (side, factor) = (fragments(block.len(), f), self.factor_fragments);
            for from in (0..down).step_by(2).map(|row| first + row * across + block.start / f) {
                for column in (0..side).step_by(2) {
                    push(Stage::Whiten, [from, across, factor + column, side, 1, from + column, across, 0, side]);
                }
            }
            self.factor_fragments += side * side;
        }
    }
}
