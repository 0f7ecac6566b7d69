//! Muon on every matrix of a network at once, in twenty launches.

mod kernels;

use std::ops::Range;

use cubecl::cmma::MatrixLayout;
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::launch::{NOWHERE, PLANES, UNITS, allocate, cubes, scalars, units, upload, words};
use crate::DeviceError;
use crate::backends::gpu::Matrices;
use crate::train::engine::{ITERATIONS, POLYNOMIAL, Step};
use kernels::{FIRST_STATE, JOB, TermsLaunch};

/// The matrices' places, and the jobs of the three products in an iteration.
#[derive(Default)]
struct Tables {
    /// For each value of the padded matrices, its parameter.
    places: Vec<u32>,
    owners: Vec<[u32; 2]>,
    /// The Gram matrix, the polynomial of it, and that times the matrix.
    jobs: [Vec<[u32; JOB]>; 3],
    gram_fragments: usize,
}

impl Tables {
    fn add(&mut self, parameters: &Range<usize>, rows: usize, f: usize) {
        let columns = parameters.len() / rows;
        let (down, across) = (rows.div_ceil(2 * f) * 2, columns.div_ceil(2 * f) * 2);
        let (first, gram) = (self.places.len() / (f * f), self.gram_fragments);
        for (fragment, within) in (0..down * across).flat_map(|fragment| (0..f * f).map(move |at| (fragment, at))) {
            let (row, column) = (fragment / across * f + within / f, fragment % across * f + within % f);
            let place = parameters.start + row * columns + column;
            self.places.push(if row < rows && column < columns { place as u32 } else { NOWHERE });
        }
        self.owners.resize((first + down * across) / 4, [first as u32 / 4, (down * across / 4) as u32]);
        self.gram_fragments += down * down;
        let mut push = |stage: usize, job: [usize; JOB]| self.jobs[stage].push(job.map(|value| value as u32));
        for row in (0..down).step_by(2) {
            let (matrix_row, gram_row) = (first + row * across, gram + row * down);
            for column in (0..down).step_by(2) {
                push(0, [matrix_row, across, first + column * across, 1, across, gram_row + column, down, 0]);
                push(
                    1,
                    [gram_row, down, gram + column * down, 1, down, gram_row + column, down, (row == column).into()],
                );
            }
            for column in (0..across).step_by(2) {
                push(2, [gram_row, down, first + column, across, 1, matrix_row + column, across, 0]);
            }
        }
    }
}

/// The buffers of a step that Muon does not own.
pub struct Operands<'a> {
    pub parameters: &'a Handle,
    pub momentum: &'a Handle,
    pub gradient: &'a Handle,
    /// One for each member.
    pub losses: &'a Handle,
    /// Receives the step's loss and whether it was taken, at `slot`.
    pub outcomes: &'a Handle,
    pub slot: usize,
}

pub struct Muon {
    matrices: Matrices,
    places: Handle,
    owners: Handle,
    jobs: Vec<Handle>,
    updates: Handle,
    squares: Handle,
    /// The matrices before and after an iteration, in turn.
    halves: [Handle; 2],
    /// The Gram matrices, and their polynomials.
    grams: [Handle; 2],
    /// Its first value is what the loss's gradient is to be multiplied by.
    pub state: Handle,
}

impl Muon {
    /// `learning` gives each matrix as its parameters and its rows.
    pub fn new(client: &Client, matrices: Matrices, learning: &[(Range<usize>, usize)]) -> Result<Self, DeviceError> {
        let (mut tables, f) = (Tables::default(), matrices.fragment);
        learning.iter().for_each(|(parameters, rows)| tables.add(parameters, *rows, f));
        let two = |bytes| Ok::<_, DeviceError>([allocate(client, bytes)?, allocate(client, bytes)?]);
        Ok(Self {
            matrices,
            places: upload(client, &tables.places)?,
            owners: upload(client, &tables.owners)?,
            jobs: tables.jobs.iter().map(|jobs| upload(client, jobs)).collect::<Result<_, _>>()?,
            updates: allocate(client, 4 * tables.places.len())?,
            squares: allocate(client, 4 * tables.owners.len())?,
            halves: two(2 * tables.places.len())?,
            grams: two(2 * tables.gram_fragments * f * f)?,
            state: upload(client, &FIRST_STATE)?,
        })
    }

    fn product(&self, client: &Client, stage: usize, [left, right, output]: [&Handle; 3], terms: [f32; 3]) {
        let (jobs, units) = (&self.jobs[stage], PLANES * self.matrices.widest_plane);
        // SAFETY: the jobs lie within the matrices and their Gram matrices, for which the buffers were made.
        unsafe {
            kernels::product::launch_unchecked(
                client,
                cubes(jobs.size_in_used() as usize / (4 * JOB)),
                CubeDim::new_1d(units as u32),
                words(left),
                words(right),
                scalars(jobs),
                words(output),
                TermsLaunch::new(terms[0], terms[1], terms[2]),
                if stage == 2 { MatrixLayout::RowMajor } else { MatrixLayout::ColMajor },
                self.matrices.fragment,
                units,
            );
        }
    }

    /// # Safety
    ///
    /// The parameters, the momentum and the gradient hold every matrix that this was made for, and `outcomes` the slot.
    pub unsafe fn step(&self, client: &Client, operands: &Operands, step: &Step) {
        use kernels::{accelerate, descend, judge, measure, normalise};
        let (chunk, chunks) = (4 * self.matrices.fragment.pow(2), self.squares.size_in_used() as usize / 4);
        let (places, squares, state) = (|| scalars(&self.places), || scalars(&self.squares), || scalars(&self.state));
        let (gradient, updates) = (|| scalars(operands.gradient), || scalars(&self.updates));
        let (losses, outcomes) = (scalars(operands.losses), scalars(operands.outcomes));
        let (momentum, owners, first) = (scalars(operands.momentum), scalars(&self.owners), scalars(&self.halves[0]));
        // SAFETY: the caller vouches for its buffers, and the others were made for the tables.
        unsafe {
            measure::launch_unchecked(client, cubes(chunks), units(), gradient(), places(), squares(), chunk);
            judge::launch_unchecked(client, cubes(1), units(), squares(), losses, state(), outcomes, operands.slot);
            let count = cubes(chunks);
            accelerate::launch_unchecked(
                client,
                count,
                units(),
                gradient(),
                places(),
                state(),
                momentum,
                updates(),
                squares(),
                chunk,
            );
            normalise::launch_unchecked(client, cubes(chunks), units(), updates(), owners, squares(), first, chunk);
        }
        let ([gram, polynomial], [constant, linear, square]) = (&self.grams, POLYNOMIAL);
        for iteration in 0..ITERATIONS {
            let (before, after) = (&self.halves[iteration % 2], &self.halves[1 - iteration % 2]);
            self.product(client, 0, [before, before, gram], [1.0, 0.0, 0.0]);
            self.product(client, 1, [gram, gram, polynomial], [square, linear, constant]);
            self.product(client, 2, [polynomial, before, after], [1.0, 0.0, 0.0]);
        }
        let (count, last) = (cubes(chunks * chunk / 2 / UNITS), scalars(&self.halves[ITERATIONS % 2]));
        let parameters = scalars(operands.parameters);
        // SAFETY: as above.
        unsafe {
            descend::launch_unchecked(client, count, units(), last, places(), state(), parameters, step.kept, step.rate)
        }
    }
}
